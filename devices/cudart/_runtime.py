"""The runtime's calls for the device, memory, streams and events, in C's form: results go through pointers."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from kernelbite.devices.cudart.declarations import Declarations, put_float, put_int, put_word, words
from kernelbite.devices.virtual import memory
from kernelbite.devices.virtual.api import allocations, errors, properties, queues
from kernelbite.devices.virtual.refusal import refusal

Calls = dict[str, Callable[..., Any]]

_SHARED = allocations.CALLS | queues.CALLS
_PITCH = 512
_A_GPUS_MEMORY = 40 << 30
_DEVICE, _NO_DEVICE = 2, -2
_AS_THEY_ARE = """
    memcpy memcpyAsync memcpy2D memcpy2DAsync memset memsetAsync deviceSynchronize streamDestroy streamSynchronize
    streamQuery streamWaitEvent eventDestroy eventRecord eventSynchronize eventQuery
"""
_GIVING_A_WORD = "streamCreate streamCreateWithFlags streamCreateWithPriority eventCreate eventCreateWithFlags"
_HINTS = """
    cudaProfilerStart cudaProfilerStop cudaSetDeviceFlags cudaDeviceSetCacheConfig cudaFuncSetCacheConfig
    cudaDeviceSetSharedMemConfig cudaFuncSetSharedMemConfig cudaMemAdvise cudaMemPrefetchAsync cudaStreamAttachMemAsync
    cudaHostRegister cudaHostUnregister cudaMemPoolTrimTo cudaMemPoolSetAttribute cudaStreamSetAttribute
    cudaCtxResetPersistingL2Cache
"""
"""They change a GPU's speed, and no result."""


def calls(declared: Declarations, symbol: Callable[[int], memory.Allocation]) -> Calls:
    """`symbol` gives the variable that the host knows by an address."""
    served: Calls = {_in_c(name): _SHARED[name] for name in _AS_THEY_ARE.split()}
    served |= {_in_c(name): _giving(put_word, _SHARED[name]) for name in _GIVING_A_WORD.split()}
    served |= dict.fromkeys(_HINTS.split(), lambda *_: None)
    return served | _of_the_device(declared) | _of_memory(declared) | _of_symbols(symbol) | _of_streams()


def _in_c(name: str) -> str:
    return f"cuda{name[0].upper()}{name[1:]}"


def _giving(put: Callable[[int, Any], None], function: Callable[..., Any]) -> Callable[..., None]:
    def call(out: int, *arguments: int) -> None:
        __tracebackhide__ = True
        if not out:
            raise errors.runtime_error(errors.INVALID_VALUE)
        put(out, function(*arguments))

    return call


def _of_the_device(declared: Declarations) -> Calls:
    names = {number: name.removeprefix("cudaDevAttr") for name, number in declared.enums.items() if "DevAttr" in name}
    limits = {0: 1024, 1: 1 << 20, 2: 8 << 20}  # of the stack, printf's buffer and the heap

    def require(device: int, *_: int) -> None:
        if device:
            raise errors.runtime_error(errors.INVALID_DEVICE)

    def attribute(number: int, device: int) -> int:
        require(device)
        name = names.get(number, str(number))
        if name not in properties.ATTRIBUTES and not ("Support" in name or "Launch" in name or "Persisting" in name):
            raise refusal(f"a value for cudaDevAttr{name}")
        return properties.ATTRIBUTES.get(name, 0)

    def get_properties(out: int, device: int) -> None:
        require(device)
        declared.fill("cudaDeviceProp", out, properties.properties() | {"memoryPoolsSupported": 1})

    def priorities(least: int, greatest: int) -> None:
        put_int(least, 0)
        put_int(greatest, -5)

    return {
        **dict.fromkeys(("cudaSetDevice", "cudaInitDevice"), require),
        **dict.fromkeys(
            ("cudaGetDevice", "cudaDeviceCanAccessPeer", "cudaChooseDevice"), _giving(put_int, lambda *_: 0)
        ),
        "cudaGetDeviceCount": _giving(put_int, lambda: 1),
        "cudaGetDeviceProperties": get_properties,
        "cudaDeviceGetAttribute": _giving(put_int, attribute),
        "cudaDriverGetVersion": lambda out: ctypes.CDLL(declared.real).cudaRuntimeGetVersion(ctypes.c_void_p(out)),
        "cudaDeviceGetLimit": _giving(put_word, lambda limit: limits.get(limit, 0)),
        "cudaDeviceSetLimit": limits.__setitem__,
        "cudaDeviceGetStreamPriorityRange": priorities,
        "cudaDeviceReset": allocations.free_all,
    }


def _of_memory(declared: Declarations) -> Calls:
    def pitched(out: int, pitch: int, width: int, height: int) -> None:
        put_word(pitch, width + -width % _PITCH)
        put_word(out, _allocate("malloc", (width + -width % _PITCH) * height))

    def solid(out: int, extent: Any) -> None:
        width, height, depth = words(extent, ctypes.c_uint64)
        pitched(out, out + 8, width, height * depth)
        put_word(out + 16, width)
        put_word(out + 24, height)

    def fill_rows(start: int, pitch: int, value: int, width: int, height: int, stream: int = 0) -> None:
        for row in range(height):
            allocations.memsetAsync(start + row * pitch, value, width, stream)

    def copy_solid(given: int, stream: int = 0) -> None:
        def field(name: str, count: int) -> Any:
            return tuple((ctypes.c_uint64 * count).from_address(given + declared.place("cudaMemcpy3DParms", name)))

        if field("srcArray", 1)[0] or field("dstArray", 1)[0]:
            raise refusal("textures (cudaMemcpy3D)")
        (width, height, depth), kind = field("extent", 3), declared.get("cudaMemcpy3DParms", given, "kind")
        for layer in range(depth):
            ends = []
            for end in ("dst", "src"):
                (start, pitch, _, rows), (x, y, z) = field(f"{end}Ptr", 4), field(f"{end}Pos", 3)
                ends += [start + ((z + layer) * rows + y) * pitch + x, pitch]
            _SHARED["memcpy2DAsync"](*ends, width, height, kind, stream)

    def room(free: int, total: int) -> None:
        put_word(free, memory.free_memory())
        put_word(total, memory.capacity())

    def describe(out: int, address: int) -> None:
        kind = allocations.pointerGetMemoryType(address)
        places = {"devicePointer": address * bool(kind), "hostPointer": address * (kind != _DEVICE)}
        declared.fill("cudaPointerAttributes", out, places | {"type": kind, "device": 0 if kind else _NO_DEVICE})

    def on_the_device(address: int, flags: int) -> int:
        if memory.find(address) is None:
            raise refusal("kernels' use of memory that cudaHostRegister has pinned (cudaHostGetDevicePointer)")
        return address

    allocators: Calls = {
        "cudaMalloc": lambda size: _allocate("malloc", size),
        "cudaMallocAsync": lambda size, stream: _allocate("mallocAsync", size, stream),
        "cudaMallocManaged": lambda size, flags: _allocate("mallocManaged", size),
        "cudaMallocHost": lambda size: _allocate("hostAlloc", size, 0),
        "cudaHostAlloc": lambda size, flags: _allocate("hostAlloc", size, flags),
        "cudaHostGetDevicePointer": on_the_device,
        "cudaDeviceGetDefaultMemPool": lambda device: 1,
    }
    return {
        **{name: _giving(put_word, function) for name, function in allocators.items()},
        **dict.fromkeys(("cudaFree", "cudaFreeHost", "cudaFreeAsync"), _free),
        **dict.fromkeys(("cudaMemset2D", "cudaMemset2DAsync"), fill_rows),
        **dict.fromkeys(("cudaMemcpy3D", "cudaMemcpy3DAsync"), copy_solid),
        "cudaMallocPitch": pitched,
        "cudaMalloc3D": solid,
        "cudaMemGetInfo": room,
        "cudaPointerGetAttributes": describe,
    }


def _allocate(how: str, size: int, *rest: int) -> int:
    if memory.capacity() < size + memory.Allocation.used < _A_GPUS_MEMORY:
        raise refusal(f"the memory for {size:,} bytes more, which a GPU has: raise {memory.CAP}")
    return int(_SHARED[how](size, *rest))


def _free(address: int, stream: int | None = None) -> None:
    if address and not allocations.is_allocated(address):
        raise errors.runtime_error(errors.INVALID_VALUE)
    if stream is None:
        queues.deviceSynchronize()
    _SHARED["free"](address)


def _of_symbols(symbol: Callable[[int], memory.Allocation]) -> Calls:
    def copy(writes: bool, first: int, second: int, size: int, offset: int, kind: int, *stream: int) -> None:
        __tracebackhide__ = True
        variable = symbol(first if writes else second)
        if offset + size > variable.size:
            raise errors.runtime_error(errors.INVALID_VALUE)
        ends = (variable.ptr + offset, second) if writes else (first, variable.ptr + offset)
        _SHARED["memcpyAsync" if stream else "memcpy"](*ends, size, kind, *stream)

    return {
        **dict.fromkeys(("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync"), functools.partial(copy, True)),
        **dict.fromkeys(("cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync"), functools.partial(copy, False)),
        "cudaGetSymbolAddress": _giving(put_word, lambda host: symbol(host).ptr),
        "cudaGetSymbolSize": _giving(put_word, lambda host: symbol(host).size),
    }


def _of_streams() -> Calls:
    def call_back(stream: int, function: int, data: int, flags: int) -> None:
        queues.streamSynchronize(stream)
        ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int, ctypes.c_uint64)(function)(stream, 0, data)

    def run_on_host(stream: int, function: int, data: int) -> None:
        queues.streamSynchronize(stream)
        ctypes.CFUNCTYPE(None, ctypes.c_uint64)(function)(data)

    return {
        "cudaEventElapsedTime": _giving(put_float, queues.eventElapsedTime),
        "cudaEventRecordWithFlags": lambda event, stream, flags: queues.eventRecord(event, stream),
        "cudaStreamGetFlags": lambda stream, out: put_int(out, _SHARED["streamGetFlags"](stream)),
        "cudaStreamGetPriority": lambda stream, out: put_int(out, _SHARED["streamGetPriority"](stream)),
        "cudaStreamGetDevice": lambda stream, out: put_int(out, 0),
        **dict.fromkeys(("cudaStreamIsCapturing", "cudaStreamGetCaptureInfo"), lambda _, out, *rest: put_int(out, 0)),
        "cudaStreamAddCallback": call_back,
        "cudaLaunchHostFunc": run_on_host,
    }
