"""CuPy's new memory is zeroed, and has an owner."""

import ctypes
from collections.abc import Callable
from typing import Any

import cupy

from kernelbite.devices import stand_in
from kernelbite.devices.device import Owner
from kernelbite.mutants.hosts.conditions import CONDITIONS
from kernelbite.mutants.hosts.cupy._graphs import is_capturing


class _Allocation(cupy.cuda.UnownedMemory, Owner):  # type: ignore[misc]
    """CuPy's own classes of memory take no weak references. Every view of an array holds this one instead."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._owner.mem, name)


class _Allocator:
    def __init__(self, allocate: Callable[[int], Any]) -> None:
        self._allocate = allocate

    def __getattr__(self, name: str) -> Any:
        return getattr(self._allocate, name)

    def __call__(self, nbytes: int) -> Any:
        pointer = self._allocate(nbytes)
        if not nbytes or isinstance(pointer.mem, Owner):
            return pointer
        # The pool hands back the last run's right answer, which would hide a mutant that drops a store.
        # In a graph, though, the zeros would be written again at every launch.
        if stand_in.active():  # behind the simulator's back, so that new memory still counts as never written
            ctypes.memset(pointer.ptr, CONDITIONS.fill or 0, nbytes)
        elif not is_capturing(cupy.cuda.get_current_stream()):
            pointer.memset_async(CONDITIONS.fill or 0, nbytes)
        size = pointer.mem.ptr + pointer.mem.size - pointer.ptr
        return cupy.cuda.MemoryPointer(_Allocation(pointer.ptr, size, pointer, pointer.device_id), 0)


def install() -> None:
    set_allocator = cupy.cuda.set_allocator

    def hooked(allocator: Any = None) -> None:
        set_allocator(allocator)
        set_allocator(_Allocator(cupy.cuda.get_allocator()))

    hooked(cupy.cuda.get_allocator())
    cupy.cuda.set_allocator = cupy.cuda.memory.set_allocator = hooked
