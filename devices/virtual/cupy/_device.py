"""The simulator as one of our back ends, where its memory is the real CuPy's arrays, and its stream the current one."""

import functools
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from kernelbite.core.errors import CompileError, DeviceError
from kernelbite.devices.device import Launch, Memory, cupy_memory
from kernelbite.devices.source import Source
from kernelbite.devices.virtual import streams
from kernelbite.devices.virtual._compiler import Compiler, find_compiler
from kernelbite.devices.virtual.api import queues
from kernelbite.devices.virtual.checks import Check, chosen_checks
from kernelbite.devices.virtual.cupy import _driver
from kernelbite.devices.virtual.device import SimDevice
from kernelbite.devices.virtual.module import Module


class _UnderCupy(SimDevice):
    def __init__(self, compiler: Compiler, checks: Check, like_cupy: bool) -> None:
        super().__init__(compiler, checks, like_cupy)
        self.identity += f" {cupy.__version__}" * like_cupy

    def _build(self, source: Source) -> Module:
        if not self._like_cupy:
            return super()._build(source)
        try:
            built = cupy._core.raw.RawModule(
                code=source.text, options=source.options, name_expressions=source.templates or None
            ).module
        except cupy.cuda.compiler.CompileException as error:
            raise CompileError(error.get_message()) from None
        self._symbols[source.digest] = built.mapping or {}
        return _driver.module_at(built.ptr)

    def variable(self, source: Source, name: str, nbytes: int) -> Memory:
        allocation = self.module(source).variable(name)
        unowned = cupy.cuda.UnownedMemory(allocation.ptr, allocation.size, allocation, 0)
        return Memory(cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(unowned, 0)), nbytes)

    def execute(self, launch: Launch, stream: streams.Stream | None = None) -> None:
        __tracebackhide__ = True
        work = functools.partial(super().execute, launch)
        if stream is None:
            queues.submit(cupy.cuda.get_current_stream().ptr, work)
        else:
            work(stream)

    def allocate(self, nbytes: int) -> Memory:
        try:
            return cupy_memory(cupy.empty(nbytes, np.uint8))
        except MemoryError as error:
            raise DeviceError(str(error.__cause__ or error)) from None

    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        memory.handle[: array.nbytes].set(array.reshape(-1).view(np.uint8))

    def read(self, memory: Memory, array: NDArray[Any]) -> None:
        memory.handle[: array.nbytes].get(out=array.reshape(-1).view(np.uint8))

    def finish(self) -> None:
        queues.deviceSynchronize()


_made = functools.cache(_UnderCupy)


def simulator(like_cupy: bool) -> SimDevice:
    return _made(find_compiler(), chosen_checks(), like_cupy)
