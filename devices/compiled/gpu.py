"""A GPU through its driver alone, in the context that the program's own CUDA runtime has made."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from kernelbite.core.errors import DeviceError
from kernelbite.devices.compiled import compiler
from kernelbite.devices.compiled.device import CompiledDevice, Span
from kernelbite.devices.device import Memory, Owner
from kernelbite.devices.faults import DeviceLost
from kernelbite.devices.source import Source

_MAJOR, _MINOR = 75, 76
_DYNAMIC_SHARED_BYTES = 8
_REGISTERS = "-maxrregcount=64"
"""The switch takes registers. With no more than these, a block of 1,024 threads still fits."""


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DeviceError(f"NVIDIA's driver is missing: {error}") from None


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        text = c_char_p()
        _driver().cuGetErrorString(status, byref(text))
        raise DeviceError(f"{function} failed: {(text.value or b'').decode() or status}")


def _asked(function: str, *arguments: object) -> int:
    _call(function, byref(answer := c_int()), *arguments)
    return answer.value


def current_index() -> int:
    return _asked("cuCtxGetDevice")


class Gpu(CompiledDevice):
    kind = "gpu"

    def __init__(self, index: int) -> None:
        super().__init__()
        _call("cuInit", 0)
        handle, name = _asked("cuDeviceGet", index), ctypes.create_string_buffer(256)
        _call("cuDeviceGetName", name, len(name), handle)
        major, minor = (_asked("cuDeviceGetAttribute", part, handle) for part in (_MAJOR, _MINOR))
        self.spec, self.name, self.architecture = f"cuda:{index}", name.value.decode(), 10 * major + minor
        self.identity = f"{self.name} | sm_{self.architecture} | driver {_asked('cuDriverGetVersion')}"

    def _load(self, source: Source, ptx: str, symbol: str) -> tuple[Any, Any]:
        module, kernel = c_void_p(), c_void_p()
        _call("cuModuleLoadData", byref(module), compiler.cubin(source, self.architecture, [_REGISTERS]))
        _call("cuModuleGetFunction", byref(kernel), module, symbol.encode())
        return module, kernel

    def _address_of(self, module: Any, symbol: str) -> int:
        _call("cuModuleGetGlobal_v2", byref(address := c_uint64()), None, module, symbol.encode())
        return address.value

    def _start(self, kernel: Any, grid: Sequence[int], block: Sequence[int], shared: int, values: list[bytes]) -> None:
        if shared:
            _call("cuFuncSetAttribute", kernel, _DYNAMIC_SHARED_BYTES, shared)
        _call("cuLaunchKernel", kernel, *grid, *block, shared, None, (c_char_p * len(values))(*values), None)
        self.finish()

    def _copy(self, to: int, source: int, nbytes: int) -> None:
        """It waits, since the program's streams need not."""
        if nbytes:
            _call("cuMemcpy", c_uint64(to), c_uint64(source), c_size_t(nbytes))
            self.finish()

    def _owner_at(self, start: int) -> Owner | None:
        return None

    def free_memory(self) -> int:
        _call("cuMemGetInfo_v2", byref(free := c_size_t()), byref(c_size_t()))
        return free.value

    def allocate(self, nbytes: int) -> Memory:
        _call("cuMemAlloc_v2", byref(address := c_uint64()), c_size_t(nbytes or 1))
        weakref.finalize(owner := Owner(), _driver().cuMemFree_v2, address).atexit = False
        return Memory(Span(address.value, owner), nbytes, owner)

    def finish(self) -> None:
        try:
            _call("cuCtxSynchronize")
        except DeviceError as error:  # such an error stays with the context, and every later call fails
            raise DeviceLost(f"a kernel lost the CUDA context: {error}") from None
