"""The devices on which the forms of a compiled kernel run: `cuda-sim`, as the device or as the checker, and a GPU."""

import ctypes
import functools
import struct
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.core.errors import CompileError
from kernelbite.devices.compiled import compiler, symbols
from kernelbite.devices.device import Device, Launch, Memory, Owner, View
from kernelbite.devices.source import Source

ADDRESS = struct.Struct("Q")


@dataclass(frozen=True)
class Inner(View):
    """Of a buffer that follows the kernel's own arguments, because its address lies inside one of them."""

    parameter: int = 0
    at: int = 0


@dataclass(frozen=True)
class Span:
    """The handle of a `Memory`."""

    ptr: int
    keeps: object = None


@dataclass(frozen=True)
class Loaded:
    """One form of one kernel."""

    module: Any
    kernel: Any
    variables: dict[str, str]
    """The symbol of each, by its name in C++."""


class CompiledDevice(Device):
    """A source has one kernel, which its `templates` names. An argument that is no `Memory` is its bytes."""

    language = "nvcc"
    strict_options = ()
    architecture: int

    def _build(self, source: Source) -> Loaded:
        ptx = compiler.ptx(source, self.architecture)
        (wanted,) = source.templates
        found = [symbol for symbol in symbols.kernels_in(ptx) if symbols.expression_for(symbol) == wanted]
        if not found:
            raise CompileError(f"compiled by itself, {symbols.launch_name(wanted)} has another signature")
        module, kernel = self._load(source, ptx, found[0])
        return Loaded(module, kernel, {symbols.spelled(symbol): symbol for symbol in symbols.variables_in(ptx)})

    def machine_code(self, source: Source, kernels: frozenset[str], *, by_library: bool) -> object:
        from kernelbite.devices.elf import loaded_parts

        return loaded_parts(compiler.cubin(source, self.architecture))

    def variable(self, source: Source, name: str, nbytes: int) -> Memory:
        loaded: Loaded = self.module(source)
        return Memory(Span(self._address_of(loaded.module, loaded.variables[name])), nbytes)

    def with_state(self, launch: Launch, name: str, nbytes: int) -> tuple[Launch, Memory]:
        return launch, self.variable(launch.source, name, nbytes)

    def execute(self, launch: Launch) -> None:
        __tracebackhide__ = True
        loaded: Loaded = self.module(launch.source)
        block = (*(launch.group or ()), 1, 1, 1)[:3]
        grid = [threads // size for threads, size in zip((*launch.threads, 1, 1), block, strict=False)]
        # A form is a module of its own, with its own copy of each variable that it uses.
        used = [(name, theirs) for name, theirs in launch.variables if name in loaded.variables]
        used = [one for one in used if compiler.CONSTANT + one[0].rpartition("::")[2] not in launch.source.options]
        pairs = [(theirs, self.variable(launch.source, name, theirs.nbytes)) for name, theirs in used]
        for theirs, ours in pairs:
            self._copy(ours.handle.ptr, theirs.handle.ptr, theirs.nbytes)
        self._start(loaded.kernel, grid, block, launch.shared_bytes, _packed(launch.passed))
        for theirs, ours in pairs:
            self._copy(theirs.handle.ptr, ours.handle.ptr, theirs.nbytes)

    def memory_at(self, start: int, nbytes: int) -> Memory:
        """One of the program's allocations."""
        return Memory(Span(start), nbytes, self._owner_at(start))

    def view(self, memory: Memory, start: int, nbytes: int) -> Memory:
        return Memory(Span(memory.handle.ptr + start, memory), nbytes, memory.owner)

    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        self._copy(memory.handle.ptr, array.ctypes.data, array.nbytes)

    def read(self, memory: Memory, array: NDArray[Any]) -> None:
        self._copy(array.ctypes.data, memory.handle.ptr, array.nbytes)

    @abstractmethod
    def _load(self, source: Source, ptx: str, symbol: str) -> tuple[Any, Any]:
        """The module, and its kernel."""

    @abstractmethod
    def _address_of(self, module: Any, symbol: str) -> int: ...

    @abstractmethod
    def _start(self, kernel: Any, grid: Sequence[int], block: Sequence[int], shared: int, values: list[bytes]) -> None:
        """It has ended when this returns."""

    @abstractmethod
    def _copy(self, to: int, source: int, nbytes: int) -> None:
        """Either may be the host's memory."""

    @abstractmethod
    def _owner_at(self, start: int) -> Owner | None: ...


class Simulated(CompiledDevice):
    spec = "cuda-sim"
    kind = "checker"
    architecture = 80

    def __init__(self, *, screening: bool) -> None:
        """For `screening` it has every check on, and knows nothing of the program's streams, which are a GPU's."""
        from kernelbite.devices.virtual import memory, streams
        from kernelbite.devices.virtual.checks import ALL_CHECKS
        from kernelbite.devices.virtual.device import simulator

        super().__init__()
        self._memory, self._simulator = memory, simulator(checks=ALL_CHECKS if screening else None)
        self.name, self.identity = self._simulator.name, self._simulator.identity
        self.order = streams.DEFAULT

    def _load(self, source: Source, ptx: str, symbol: str) -> tuple[Any, Any]:
        from kernelbite.devices.virtual.module import Module

        module = Module(ptx, {compiler.FILE: source.text}, fusing="--fmad=false" not in source.options)
        return module, module.kernel(symbol)

    def _address_of(self, module: Any, symbol: str) -> int:
        return int(module.variable(symbol).ptr)

    def _start(self, kernel: Any, grid: Sequence[int], block: Sequence[int], shared: int, values: list[bytes]) -> None:
        __tracebackhide__ = True
        kernel.launch(grid, block, values, shared_bytes=shared, checks=self._simulator.checks, stream=self.order)

    def _copy(self, to: int, source: int, nbytes: int) -> None:
        if nbytes:
            self._memory.copy(to, source, nbytes)

    def _owner_at(self, start: int) -> Owner | None:
        return self._memory.find(start)

    def restore(self, memory: Memory, content: NDArray[np.uint8]) -> None:
        """What nothing had written still counts as never written."""
        ctypes.memmove(memory.handle.ptr, content.ctypes.data, content.nbytes)

    def free_memory(self) -> int:
        return self._simulator.free_memory()

    def allocate(self, nbytes: int) -> Memory:
        made = self._simulator.allocate(nbytes)
        return Memory(Span(made.handle.data.ptr, made), nbytes, made.owner)

    def finish(self) -> None:
        """A launch has ended when it returns. To wait would hide a race between the program's streams."""


@functools.cache
def device_named(spec: str) -> CompiledDevice:
    if spec == Simulated.spec:
        return Simulated(screening=False)
    from kernelbite.devices.compiled.gpu import Gpu

    return Gpu(int(spec.partition(":")[2]))


@functools.cache
def checker() -> Simulated:
    return Simulated(screening=True)


def _packed(passed: Iterable[tuple[Any, View]]) -> list[bytes]:
    values: list[bytearray] = []
    for value, view in passed:
        if isinstance(view, Inner):
            ADDRESS.pack_into(values[view.parameter], view.at, value.handle.ptr + view.offset)
        elif isinstance(value, Memory):
            values.append(bytearray(ADDRESS.pack(value.handle.ptr + view.offset) + view.tail))
        else:
            values.append(bytearray(value))
    return list(map(bytes, values))
