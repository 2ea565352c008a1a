"""The device on which the variants of a user's CuPy kernels run."""

import ctypes
import functools
from typing import Any

import cupy
import numpy as np

from kernelbite.devices import stand_in
from kernelbite.devices.cuda.device import CudaDevice
from kernelbite.devices.device import Device, Launch, Memory, compile_error, cupy_memory
from kernelbite.devices.source import Source
from kernelbite.devices.virtual import memory


class _CupyDevice(CudaDevice):
    """Compiles through CuPy, so that a variant gets the headers and options that the user's own program got."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._most_threads: dict[tuple[str, str], int] = {}

    def _build(self, source: Source) -> Any:
        unhooked = cupy._core.raw.RawModule
        module = unhooked(code=source.text, options=source.options, name_expressions=source.templates or None)
        try:
            with self.gpu:
                module.compile()
        except cupy.cuda.compiler.CompileException as error:
            raise compile_error(self.spec, error.get_message()) from None
        return module

    def function(self, source: Source, name: str) -> Any:
        kernel = self.module(source).get_function(name)

        def launch(grid: Any, block: Any, args: Any, shared_mem: int) -> None:
            # Without asking, a kernel may have 48 KB less its static shared memory.
            if shared_mem and shared_mem > kernel.max_dynamic_shared_size_bytes:
                kernel.max_dynamic_shared_size_bytes = shared_mem
            kernel(grid, block, args, shared_mem=shared_mem)

        return launch

    def most_threads(self, source: Source, kernel: str) -> float:
        if (key := (source.digest, kernel)) not in self._most_threads:
            self._most_threads[key] = self.module(source).get_function(kernel).max_threads_per_block
        return self._most_threads[key]

    def variable(self, source: Source, name: str, nbytes: int) -> Memory:
        with self.gpu:
            return bytes_at(self.module(source).get_global(name), nbytes)

    def execute(self, launch: Launch) -> None:
        # A variant is a module of its own, with its own copy of each variable that the host has asked for.
        pairs = [(theirs, self.variable(launch.source, name, theirs.nbytes)) for name, theirs in launch.variables]
        for theirs, ours in pairs:
            ours.handle[...] = theirs.handle
        super().execute(launch)
        for theirs, ours in pairs:
            theirs.handle[...] = ours.handle


@functools.cache
def device_at(index: int) -> Device:
    simulated = stand_in.active()
    return simulated.device(like_cupy=True) if simulated else _CupyDevice(index)


def size_of(module: Any, name: str, pointer: Any) -> int:
    if stand_in.active():
        variable = memory.find(pointer.ptr)
        return variable.size if variable else 0
    size, handle = ctypes.c_size_t(), ctypes.c_void_p(module.module.ptr)
    status = ctypes.CDLL("libcuda.so.1").cuModuleGetGlobal_v2(None, ctypes.byref(size), handle, name.encode())
    if status:
        raise cupy.cuda.driver.CUDADriverError(status)
    return size.value


def bytes_at(pointer: Any, nbytes: int) -> Memory:
    return cupy_memory(cupy.ndarray(nbytes, np.uint8, pointer))
