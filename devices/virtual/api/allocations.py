"""The runtime's allocations, copies and fills."""

import gc
import sys
import weakref
from collections.abc import Callable
from typing import Any

from kernelbite.devices.virtual import memory, streams
from kernelbite.devices.virtual.api import errors, queues
from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.refusal import refusal

CALLS = Calls()

_PAGEABLE, _PINNED, _DEVICE, _MANAGED = range(4)
_TO_DEVICE, _TO_HOST, _WITHIN_DEVICE = 1, 2, 3
_NO_DEVICE = -2
_RELEASE_THRESHOLD, _RESERVED_NOW, _USED_NOW = 4, 5, 7
_RESERVED_AT_ONCE = 32 << 20
_ADVICE, _HOST = range(1, 7), -1

on_allocation: list[Callable[[int, int], None]] = []
"""Each is told the address and size of new memory."""

_held: dict[int, tuple[memory.Allocation, int]] = {}
_of_the_pool: weakref.WeakSet[memory.Allocation] = weakref.WeakSet()
_pools_settings = {_RELEASE_THRESHOLD: 0, _RESERVED_NOW: 0}


def _allocate(size: int, kind: int) -> int:
    if not size:
        return 0
    try:
        if size > memory.free_memory():
            gc.collect()
        allocation = memory.Allocation(size, written=kind != _DEVICE)
    except memory.OutOfMemoryError as error:
        raise errors.runtime_error(errors.OUT_OF_MEMORY, str(error)) from None
    _held[allocation.ptr] = allocation, kind
    queues.keep_for_graphs(allocation)
    for hear in on_allocation:
        hear(allocation.ptr, size)
    return allocation.ptr


def _free(ptr: int, stream: int = 0, forget: Callable[[int, None], object] = _held.pop) -> None:
    forget(ptr, None)  # bound early, for the time when the interpreter has emptied this module


def free_all() -> None:
    _held.clear()


def is_allocated(ptr: int) -> bool:
    """Did one of these calls return it, and is it not yet freed?"""
    return ptr in _held


CALLS.update(
    malloc=lambda size: _allocate(size, _DEVICE),
    mallocManaged=lambda size, flags=0: _allocate(size, _MANAGED),
    hostAlloc=lambda size, flags: _allocate(size, _PINNED),
    memGetInfo=lambda: (memory.free_memory(), memory.capacity()),
    **dict.fromkeys(("free", "freeAsync", "freeHost"), _free),
)
CALLS.constant("hostRegister hostUnregister deviceSetMemPool")
CALLS.constant("deviceGetMemPool deviceGetDefaultMemPool", 1)
CALLS.update(memPoolSetAttribute=lambda pool, attr, value: _pools_settings.update({attr: value}))


@CALLS.add
def mallocAsync(size: int, stream: int) -> int:
    """From the device's own pool, which here keeps only the account of what it has reserved."""
    if ptr := _allocate(size, _DEVICE):
        _of_the_pool.add(_held[ptr][0])
        memPoolTrimTo(0, _pools_settings[_RESERVED_NOW])
    return ptr


@CALLS.add
def memPoolTrimTo(pool: int, size: int) -> None:
    kept = max(min(size, _pools_settings[_RESERVED_NOW]), memPoolGetAttribute(pool, _USED_NOW))
    _pools_settings[_RESERVED_NOW] = -(-kept // _RESERVED_AT_ONCE) * _RESERVED_AT_ONCE


CALLS.update(mallocFromPoolAsync=lambda size, pool, stream: mallocAsync(size, stream))


@CALLS.add
def memPoolGetAttribute(pool: int, attr: int) -> int:
    if attr == _USED_NOW:
        return sum(allocation.size for allocation in _of_the_pool)
    if attr not in _pools_settings:
        raise refusal(f"the attribute {attr} of the device's memory pool")
    return _pools_settings[attr]


@CALLS.add
def memPrefetchAsync(devPtr: int, count: int, dstDevice: int, stream: int) -> None:
    if dstDevice not in (0, _HOST):
        raise errors.runtime_error(errors.INVALID_DEVICE)


@CALLS.add
def memAdvise(devPtr: int, count: int, advice: int, device: int) -> None:
    if advice not in _ADVICE:
        raise errors.runtime_error(errors.INVALID_VALUE, f"there is no advice {advice}")


@CALLS.add
def pointerGetMemoryType(ptr: int) -> int:
    allocation = memory.find(ptr)
    return _PAGEABLE if allocation is None else _held.get(allocation.ptr, (None, _DEVICE))[1]


@CALLS.add
def pointerGetAttributes(ptr: int) -> Any:
    kind = pointerGetMemoryType(ptr)
    places = (_NO_DEVICE, 0) if kind == _PAGEABLE else (0, ptr)
    return sys.modules["cupy_backends.cuda.api.runtime"].PointerAttributes(*places, ptr * (kind != _DEVICE), kind)


def _check(ptr: int, size: int, *, on_device: bool) -> None:
    allocation = memory.find(ptr)
    if allocation is None and (on_device or not ptr):
        raise errors.runtime_error(errors.INVALID_VALUE, f"no allocation holds the address {ptr:#x}")
    if allocation is not None and ptr + size > allocation.ptr + allocation.size:
        why = f"{size:,} bytes from byte {ptr - allocation.ptr:,} of an allocation of {allocation.size:,}"
        raise errors.runtime_error(errors.INVALID_VALUE, why)


@CALLS.add
def memcpyAsync(dst: int, src: int, size: int, kind: int, stream: int) -> None:
    __tracebackhide__ = True
    if not size:
        return
    _check(dst, size, on_device=kind in (_TO_DEVICE, _WITHIN_DEVICE))
    _check(src, size, on_device=kind in (_TO_HOST, _WITHIN_DEVICE))

    def copy(stream: streams.Stream) -> None:
        __tracebackhide__ = True
        stream.touch(src, size, False, "a copy")
        stream.touch(dst, size, True, "a copy")
        memory.copy(dst, src, size)
        if memory.find(dst) is None:  # a copy to pageable memory has ended when the call returns
            stream.synchronize()

    queues.submit(stream, copy)


@CALLS.add
def memcpy(dst: int, src: int, size: int, kind: int) -> None:
    __tracebackhide__ = True
    memcpyAsync(dst, src, size, kind, 0)
    if {pointerGetMemoryType(dst), pointerGetMemoryType(src)} != {_DEVICE}:
        queues.streamSynchronize(0)


@CALLS.add
def memcpy2DAsync(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int, stream: int
) -> None:
    for row in range(height):
        memcpyAsync(dst + row * dpitch, src + row * spitch, width, kind, stream)


@CALLS.add
def memcpy2D(dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int) -> None:
    for row in range(height):
        memcpy(dst + row * dpitch, src + row * spitch, width, kind)


@CALLS.add
def memsetAsync(ptr: int, value: int, size: int, stream: int = 0) -> None:
    __tracebackhide__ = True

    def fill(stream: streams.Stream) -> None:
        __tracebackhide__ = True
        stream.touch(ptr, size, True, "a fill")
        memory.fill(ptr, value & 0xFF, size)

    if size:
        _check(ptr, size, on_device=True)
        queues.submit(stream, fill)


CALLS["memset"] = memsetAsync
