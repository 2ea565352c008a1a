"""On a real GPU, every call goes to NVIDIA's libcudart. Those that register and launch kernels are seen on the way."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelbite.devices.cudart._kernels import LAUNCH_CONFIG, Entry, Kernels
from kernelbite.devices.cudart.declarations import Declarations, is_per_thread, plain_name, words
from kernelbite.devices.cudart.launches import Call, Unit
from kernelbite.devices.virtual.api.functions import unfit_shape
from kernelbite.devices.virtual.ptx.unit import Unit as Ptx

_PER_THREAD = 2
_ATTRIBUTES = "cudaFuncAttributes"


class Forwarded(Kernels):
    simulated = False

    def __init__(self, declared: Declarations) -> None:
        super().__init__(declared)
        self._real = _runtime(declared.real)
        self._hosts: dict[Entry, int] = {}
        self._index = functools.cache(lambda unit: Ptx(unit.ptx))

    def functions(self) -> Callable[[str], Callable[..., Any] | int]:
        watched: dict[str, Callable[..., Any]] = {
            "__cudaRegisterFatBinary": lambda result, wrapper: self.add_unit(result, wrapper),
            "__cudaRegisterFatBinaryEnd": lambda _, unit: self.loaded(unit),
            "__cudaRegisterFunction": lambda _, *given: self._add_kernel(*given),
            "__cudaRegisterVar": lambda _, *given: self.add_variable(*given),
            "__cudaRegisterManagedVar": lambda _, *given: self.add_variable(*given),
            "__cudaGetKernel": self._add_handle,
            "cudaGetKernel": self._add_handle,
        }

        def function_of(name: str) -> Callable[..., Any] | int:
            if name == "kernelbite_site":
                return self.site
            address, plain = ctypes.cast(self._real[name], ctypes.c_void_p).value or 0, plain_name(name)
            if plain in ("__cudaLaunchKernel", "cudaLaunchKernel", "cudaLaunchCooperativeKernel"):
                return functools.partial(self._launch, name)
            if plain == "cudaLaunchKernelExC":
                return functools.partial(self._launch_configured, name)
            return functools.partial(self._watch, name, watched[name]) if name in watched else address

        return function_of

    def parameter_sizes(self, entry: Entry) -> list[int]:
        function = self._index(entry.unit).functions.get(entry.symbol)
        return [parameter.size for parameter in function.parameters] if function else []

    def is_capturing(self, stream: int) -> bool:
        status = ctypes.c_int()
        self._call("cudaStreamIsCapturing", stream, ctypes.addressof(status))
        return bool(status.value)

    def address_of(self, unit: Unit, variable: str) -> int:
        address, host = ctypes.c_uint64(), unit.registered[variable][0]
        if self._call("cudaGetSymbolAddress", ctypes.addressof(address), host):  # a managed one is known by its value
            self._call("cudaGetLastError")
            return ctypes.c_uint64.from_address(host).value
        return address.value

    def allocation_at(self, address: int) -> tuple[int, int] | None:
        start, size = ctypes.c_uint64(), ctypes.c_size_t()
        failed = _driver().cuMemGetAddressRange_v2(ctypes.byref(start), ctypes.byref(size), ctypes.c_uint64(address))
        return None if failed else (start.value, size.value)

    def unfit(self, call: Call) -> str:
        answer = ctypes.create_string_buffer(self.declared.size(_ATTRIBUTES))
        if self._call("cudaFuncGetAttributes", ctypes.addressof(answer), self._hosts[Entry(call.unit, call.symbol)]):
            return "the kernel cannot be loaded"
        get = functools.partial(self.declared.get, _ATTRIBUTES, ctypes.addressof(answer))
        if call.block[0] * call.block[1] * call.block[2] > get("maxThreadsPerBlock"):
            return f"a block of {call.block} has more than {get('maxThreadsPerBlock'):,} threads"
        return unfit_shape(call.grid, call.block, call.shared_bytes, get("maxDynamicSharedSizeBytes"))

    def synchronize(self) -> None:
        self._call("cudaDeviceSynchronize")

    def _call(self, name: str, *arguments: Any) -> int:
        return ctypes.c_int(self._whole(name)(*arguments)).value

    def _whole(self, name: str) -> Any:
        return self.declared.prototype(name)((name, self._real))

    def _watch(self, name: str, see: Callable[..., None], *arguments: Any) -> int:
        result: int = self._whole(name)(*arguments)
        see(result, *arguments)
        return result

    def _add_kernel(self, unit: int, host: int, *rest: int) -> None:
        self.add_kernel(unit, host, *rest)
        self._hosts[self.entries[host]] = host

    def _add_handle(self, _: int, handle: int, host: int) -> None:
        if host in self.entries:
            self.entries[ctypes.c_uint64.from_address(handle).value] = self.entries[host]

    def _is_readable(self, kernel: int) -> bool:
        return kernel in self.entries and bool(self.entries[kernel].unit.ptx)

    def _launch(self, name: str, kernel: int, grid: Any, block: Any, pointers: int, shared: int, stream: int) -> int:
        __tracebackhide__ = True
        if not self._is_readable(kernel):
            return self._call(name, kernel, grid, block, pointers, shared, stream)

        def start(call: Call) -> int:
            sizes, kept = (type(grid)(*size) for size in (call.grid, call.block)), _pointers(call)
            return self._call(name, kernel, *sizes, ctypes.addressof(kept), call.shared_bytes, call.stream)

        stream = stream or _PER_THREAD * is_per_thread(name)
        entry, cooperative = self.entries[kernel], "Cooperative" in name
        return self.launch(entry, words(grid), words(block), pointers, shared, stream, cooperative, start)

    def _launch_configured(self, name: str, config: int, kernel: int, pointers: int) -> int:
        __tracebackhide__ = True
        if not self._is_readable(kernel):
            return self._call(name, config, kernel, pointers)
        declared = self.declared
        grid, block, shared, stream, attributes = self.configured(config)

        def start(call: Call) -> int:
            same = {field: declared.get(LAUNCH_CONFIG, config, field) for field in ("attrs", "numAttrs")}
            shape: dict[str, Any] = {
                "gridDim": call.grid,
                "blockDim": call.block,
                "dynamicSmemBytes": call.shared_bytes,
            }
            copy, kept = ctypes.create_string_buffer(declared.size(LAUNCH_CONFIG)), _pointers(call)
            declared.fill(LAUNCH_CONFIG, ctypes.addressof(copy), {**same, **shape, "stream": call.stream})
            return self._call(name, ctypes.addressof(copy), kernel, ctypes.addressof(kept))

        # Another kernel in its place would not get its attributes, such as the size of a cluster.
        stream = stream or _PER_THREAD * is_per_thread(name)
        return self.launch(self.entries[kernel], grid, block, pointers, shared, stream, bool(attributes), start)


def _pointers(call: Call) -> Any:
    return (ctypes.c_char_p * (len(call.arguments) + 1))(*call.arguments)


def _runtime(path: str) -> ctypes.CDLL:
    """The one that torch has loaded, if it has, since each has a current device and a last error of its own."""
    with contextlib.suppress(OSError):
        return ctypes.CDLL(Path(path).name, os.RTLD_NOLOAD)
    return ctypes.CDLL(path)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
