"""CuPy's default memory pool, as one that pools nothing. A real one would hide a stray access, and a stale read."""

import sys
from collections.abc import Callable
from typing import Any

import cupy
from cupy.cuda import memory, memory_hook

from kernelbite.devices.device import Owner
from kernelbite.devices.virtual.api.errors import OUT_OF_MEMORY

_UNIT = 512
"""CuPy rounds each size up to this. The accounts do so too, and the allocations do not."""


class _Memory(memory.Memory, Owner):  # type: ignore[misc]
    release: Callable[[int, int, int], None] | None = None

    def __del__(self, ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.release is not None and not ending():
            self.release(self.size, self.ptr, id(self))


class _Pool(memory.MemoryPool):  # type: ignore[misc]
    _used = 0

    def malloc(self, size: int) -> Any:
        rounded, limit, made = -(-size // _UNIT) * _UNIT, self.get_limit(), None
        _tell("malloc_preprocess", size=size, mem_size=rounded)
        try:
            if limit and self._used + rounded > limit:
                raise memory.OutOfMemoryError(rounded, self._used, limit)
            made = self._allocate(size, rounded)
        finally:
            ptr, identity = (0, 0) if made is None else (made.ptr, id(made))
            _tell("malloc_postprocess", size=size, mem_size=rounded, mem_ptr=ptr, pmem_id=identity)
        return memory.MemoryPointer(made, 0)

    def used_bytes(self) -> int:
        return self._used

    total_bytes = used_bytes

    def _allocate(self, size: int, rounded: int) -> _Memory:
        _tell("alloc_preprocess", mem_size=rounded)
        try:
            made = _Memory(size)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise memory.OutOfMemoryError(rounded, self._used) from error
        _tell("alloc_postprocess", mem_size=rounded, mem_ptr=made.ptr)
        made.release = self._release
        self._used += rounded
        return made

    def _release(self, size: int, ptr: int, identity: int) -> None:
        rounded = -(-size // _UNIT) * _UNIT
        self._used -= rounded
        for event in ("free_preprocess", "free_postprocess") if ptr else ():
            _tell(event, mem_size=rounded, mem_ptr=ptr, pmem_id=identity)


def _tell(event: str, **details: int) -> None:
    for hook in memory_hook.get_memory_hooks().values():
        getattr(hook, event)(device_id=0, **details)


def install(module: Any) -> None:
    module._default_memory_pool = _Pool()
    memory.set_allocator(module._default_memory_pool.malloc)
