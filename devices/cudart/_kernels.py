"""A program's device code, as it registers that, and its launches: what is the same on the simulator and on a GPU."""

import ctypes
import functools
import struct
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelbite.devices.cudart import _process, launches
from kernelbite.devices.cudart.declarations import Declarations, words
from kernelbite.devices.cudart.launches import Call, Size, Unit
from kernelbite.devices.nvcc.compiles import MARKER

LAUNCH_CONFIG = "cudaLaunchConfig_st"

_FATBIN, _PTX = 0xBA55ED50, 1
_PACKED = 0xA000
"""The flags of an entry that is compressed, in either way."""

Start = Callable[[Call], int]
"""Does the launch, and returns the program's error code."""


@dataclass(frozen=True)
class Entry:
    unit: Unit
    symbol: str


class Kernels(launches.Gpu):
    def __init__(self, declared: Declarations) -> None:
        self.declared = declared
        self.units: dict[int, Unit] = {}
        self.entries: dict[int, Entry] = {}
        """By the address of the host's function, or by a handle."""
        self.unheeded = ""
        """A launch or a copy that was rejected, unless the program has asked for the last error since."""

    @abstractmethod
    def functions(self) -> Callable[[str], Callable[..., Any] | int]:
        """What gives each of the stand-in's functions by its name: one of Python's, or the address of another."""

    @abstractmethod
    def parameter_sizes(self, entry: Entry) -> list[int]: ...

    def is_capturing(self, stream: int) -> bool:
        return False

    def add_unit(self, handle: int, wrapper: int) -> None:
        self.units[handle] = Unit(_ptx_in(ctypes.c_uint64.from_address(wrapper + 8).value))

    def add_kernel(self, unit: int, host: int, _: int, name: int, *rest: int) -> None:
        self.entries[host] = Entry(self.units[unit], ctypes.string_at(name).decode())

    def add_variable(self, unit: int, host: int, _: int, name: int, external: int, size: int, *rest: int) -> None:
        if MARKER not in (symbol := ctypes.string_at(name).decode()):
            self.units[unit].registered[symbol] = host, size

    def loaded(self, unit: int) -> None:
        if launches.on_load is not None:
            launches.on_load(self.units[unit])

    def site(self, key: int) -> int:
        return int(launches.on_site is not None and launches.on_site(ctypes.string_at(key).decode()))

    def configured(self, config: int) -> tuple[Size, Size, int, int, dict[int, int]]:
        """A `cudaLaunchConfig_t`: the grid, the block, the shared bytes, the stream, and where each attribute is."""
        declared, attribute = self.declared, "cudaLaunchAttribute_st"
        get = functools.partial(declared.get, LAUNCH_CONFIG, config)
        grid, block = (
            words((ctypes.c_uint * 3).from_address(config + declared.place(LAUNCH_CONFIG, name)))
            for name in ("gridDim", "blockDim")
        )
        places = [get("attrs") + index * declared.size(attribute) for index in range(get("numAttrs"))]
        given = {declared.get(attribute, at, "id"): at + declared.place(attribute, "val") for at in places}
        return grid, block, get("dynamicSmemBytes"), get("stream"), given

    def launch(
        self,
        entry: Entry,
        grid: Size,
        block: Size,
        pointers: int,
        shared: int,
        stream: int,
        cooperative: bool,
        start: Start,
    ) -> int:
        __tracebackhide__ = True
        _process.leave_if_passed()
        sizes, statuses = self.parameter_sizes(entry), [0]
        places = (ctypes.c_uint64 * len(sizes)).from_address(pointers)
        arguments = tuple(map(ctypes.string_at, places, sizes))
        how = stream, cooperative, self.is_capturing(stream), lambda call: statuses.append(start(call))
        call = Call(entry.unit, entry.symbol, grid, block, shared, arguments, *how)
        if self.unfit(call):
            return start(call)
        _process.note_launch()
        (launches.interceptor or Call.run)(call)
        return statuses[-1]


def _ptx_in(fatbin: int) -> str:
    magic, _, header, size = struct.unpack("<IHHQ", ctypes.string_at(fatbin, 16))
    at, end = fatbin + header, fatbin + header + size * (magic == _FATBIN)
    while at < end:
        kind, _, header, size, flags = struct.unpack("<HHIQ24xQ", ctypes.string_at(at, 48))
        if kind == _PTX and not flags & _PACKED:
            return ctypes.string_at(at + header, size).rstrip(b"\0").decode(errors="replace")
        at += header + size
    return ""
