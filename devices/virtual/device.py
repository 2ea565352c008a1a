"""The simulator as one of our back ends."""

import ctypes
import functools
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.core.errors import DeviceError
from kernelbite.devices import stand_in
from kernelbite.devices.cuda import nvrtc, toolkit
from kernelbite.devices.device import Device, Launch, Memory, View, cupy_memory
from kernelbite.devices.source import Source
from kernelbite.devices.virtual import _build, _library, memory, streams
from kernelbite.devices.virtual._compiler import Compiler, find_compiler
from kernelbite.devices.virtual.checks import ALL_CHECKS, Check, chosen_checks
from kernelbite.devices.virtual.module import Kernel, Module
from kernelbite.devices.virtual.standin.array import MemoryPointer, ndarray
from kernelbite.devices.virtual.standin.streams import current_stream

_made: dict[tuple[Compiler, Check, bool], "SimDevice"] = {}


def simulator(*, like_cupy: bool = False, checks: Check | None = None) -> "SimDevice":
    """With `like_cupy`, it flushes float32 subnormals whatever the options say, as CuPy's compilations do."""
    key = (find_compiler(), chosen_checks() if checks is None else checks, like_cupy)
    if key not in _made:
        _made[key] = SimDevice(*key)
    return _made[key]


class SimDevice(Device):
    spec = "cuda-sim"
    language = "cuda"
    kind = "checker"
    strict_options = nvrtc.STRICT_OPTIONS
    _assembles = True

    def __init__(self, compiler: Compiler, checks: Check, like_cupy: bool) -> None:
        super().__init__()
        self.compiler, self.checks, self._like_cupy = compiler, checks, like_cupy
        skipped = [name.lower() for name, check in Check.__members__.items() if not checks & check]
        self.name = "CUDA simulated on the CPU" + f"; not checked: {', '.join(skipped)}" * bool(skipped)
        if like_cupy and (shown := stand_in.active()) and shown.imitation:
            self.name += '; CuPy is an imitation, and pip install "kernelbite[cupy]" brings the real one'
        compilers = f"{_library.identity(compiler)} | {nvrtc.version()}, headers {toolkit.versions()}"
        self.identity = f"{compilers} | checks {int(checks)}{' | as CuPy' * like_cupy}"
        self._symbols: dict[str, dict[str, str]] = {}

    def _build(self, source: Source) -> Module:
        cubin = _build.compiled(source, like_cupy=self._like_cupy, assembled=self._assembles)
        self._symbols[source.digest] = cubin.symbols
        return _build.module_of(source, cubin)

    def as_compiled(self, source: Source) -> Source:
        return _build.with_all_options(source, like_cupy=self._like_cupy)

    def kernel(self, source: Source, name: str) -> Kernel:
        module: Module = self.module(source)
        return module.kernel(self._symbols[source.digest].get(name, name))

    def most_threads(self, source: Source, kernel: str) -> float:
        return self.kernel(source, kernel).most_threads

    def variable(self, source: Source, name: str, nbytes: int) -> Memory:
        return Memory(ndarray(nbytes, np.uint8, MemoryPointer(self.module(source).variable(name), 0)), nbytes)

    def machine_code(self, source: Source, kernels: frozenset[str], *, by_library: bool) -> object:
        """A GPU's, so that the verdict is the one that a GPU would get."""
        from kernelbite.devices.elf import loaded_parts

        return loaded_parts(_build.compiled(source, like_cupy=by_library).code)

    def execute(self, launch: Launch, stream: streams.Stream | None = None) -> None:
        __tracebackhide__ = True
        block = (*(launch.group or ()), 1, 1, 1)[:3]
        grid = tuple(threads // (size or 1) for threads, size in zip((*launch.threads, 1, 1), block, strict=False))
        kernel, args = self.kernel(launch.source, launch.kernel), [_argument(*pair) for pair in launch.passed]
        stream = stream or current_stream().order
        # A variant is a module of its own, with its own copy of each variable that the host has asked for.
        pairs = [(theirs, self.variable(launch.source, name, theirs.nbytes)) for name, theirs in launch.variables]
        for theirs, ours in pairs:
            memory.copy(_address(ours), _address(theirs), theirs.nbytes)
        kernel.launch(grid, block, args, shared_bytes=launch.shared_bytes, checks=self.checks, stream=stream)
        for theirs, ours in pairs:
            memory.copy(_address(theirs), _address(ours), theirs.nbytes)

    def free_memory(self) -> int:
        # The race check keeps 24 bytes for each element that a launch touches.
        return memory.free_memory() // (2 if self.checks & Check.RACES else 1)

    def allocate(self, nbytes: int) -> Memory:
        try:
            return cupy_memory(ndarray(nbytes, np.uint8, MemoryPointer(memory.Allocation(nbytes), 0)))
        except MemoryError as error:
            raise DeviceError(str(error)) from None

    def view(self, memory: Memory, start: int, nbytes: int) -> Memory:
        return Memory(memory.handle[start : start + nbytes], nbytes, memory.owner)

    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        _copy(_address(memory), array.ctypes.data, array.nbytes, memory)

    def restore(self, memory: Memory, content: NDArray[np.uint8]) -> None:
        """What nothing had written still counts as never written."""
        ctypes.memmove(_address(memory), content.ctypes.data, content.nbytes)

    def read(self, memory: Memory, array: NDArray[Any]) -> None:
        _copy(array.ctypes.data, _address(memory), array.nbytes, memory)

    def finish(self) -> None:
        streams.synchronize()


class _Screening(SimDevice):
    """ptxas takes most of a compile, and tells only what fits a GPU. The device that is screened for finds that out."""

    _assembles = False


@functools.cache
def screening(compiler: Compiler, *, like_cupy: bool) -> SimDevice:
    """For launches that another device is to run."""
    return _Screening(compiler, ALL_CHECKS, like_cupy)


def _address(bytes: Memory) -> int:
    return int(bytes.handle.data.ptr)


def _copy(to: int, source: int, nbytes: int, within: Memory) -> None:
    if nbytes > within.nbytes:
        raise ValueError(f"{nbytes:,} bytes do not fit a buffer of {within.nbytes:,}")
    if nbytes:
        memory.copy(to, source, nbytes)


def _argument(value: Any, view: View) -> bytes:
    """By CuPy's rules: a Python int or float is 8 bytes wide, whatever the parameter."""
    if isinstance(value, Memory):
        return struct.pack("Q", _address(value) + view.offset) + view.tail
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size == 1):
        return value.tobytes()
    if isinstance(value, np.ndarray):
        raise TypeError("You are trying to pass a numpy.ndarray of size > 1 as a kernel parameter")
    if isinstance(value, bool | float | complex):
        return np.asarray(value).tobytes()
    address = getattr(getattr(value, "data", value), "ptr", value)
    if address is None or isinstance(address, int):
        return struct.pack("Q", (address or 0) % 2**64)
    raise TypeError(f"Unsupported type {type(value)}")
