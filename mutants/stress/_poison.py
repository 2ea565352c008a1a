"""Filling fresh memory with one byte."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbite.devices import stand_in
from kernelbite.mutants.hosts.conditions import CONDITIONS
from kernelbite.mutants.stress._callers import Callers
from kernelbite.mutants.stress._wrapping import on_import, wrap


def install(callers: Callers) -> None:
    """The real CuPy's memory is filled by its host's allocator."""

    def filling(fill: Callable[[Any, int], None], make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        made = make(*args, **kwargs)
        if CONDITIONS.fill is not None and not callers.is_inside and callers.is_projects(callers.nearest()):
            with callers.inside():
                fill(made, CONDITIONS.fill)
        return made

    def makers(fill: Callable[[Any, int], None], holder: Any, *names: str) -> None:
        for name in names:
            wrap(holder, name, functools.partial(filling, fill))

    def cupy(module: Any) -> None:
        if (shown := stand_in.active()) and shown.imitation:
            makers(lambda made, byte: _set(made.data.ptr, byte, made.nbytes), module, "empty", "empty_like")

    def torch(module: Any) -> None:
        makers(_fill_tensor, module, "empty", "empty_like", "empty_strided")
        makers(_fill_tensor, module.Tensor, "new_empty", "new_empty_strided")

    def allocated(address: int, nbytes: int) -> None:
        if CONDITIONS.fill:
            _set(address, CONDITIONS.fill, nbytes)

    makers(_fill_array, np, "empty", "empty_like")
    on_import("kernelbite.devices.virtual.api.allocations", lambda module: module.on_allocation.append(allocated))
    on_import("cupy", cupy)
    on_import("torch", torch)
    on_import("pyopencl", _fill_buffers)


def _set(address: int, byte: int, nbytes: int) -> None:
    """Behind the simulator's back, so that the memory still counts as never written."""
    if nbytes:
        ctypes.memset(address, byte, nbytes)


def _fill_array(made: Any, byte: int) -> None:
    if isinstance(made, np.ndarray) and made.dtype.kind in "iufc":
        _set(made.ctypes.data, byte, made.nbytes)


def _fill_tensor(made: Any, byte: int) -> None:
    import torch

    if torch.compiler.is_compiling() or type(made) is not torch.Tensor or made.layout != torch.strided:
        return
    storage = made.untyped_storage()
    if made.is_cpu or (made.is_cuda and stand_in.active()):
        _set(storage.data_ptr(), byte, storage.nbytes())
    elif made.is_cuda and not torch.cuda.is_current_stream_capturing():
        storage.fill_(byte)


def _fill_buffers(cl: Any) -> None:
    @functools.cache
    def queue_of(context: Any) -> Any:
        return cl.CommandQueue(context)

    def fill(buffer: Any) -> None:
        from_host = cl.mem_flags.USE_HOST_PTR | cl.mem_flags.COPY_HOST_PTR
        if CONDITIONS.fill is not None and buffer is not None and not buffer.flags & from_host:
            byte = np.uint8(CONDITIONS.fill)
            cl.enqueue_fill_buffer(queue_of(buffer.context), buffer, byte, 0, buffer.size).wait()

    def allocated(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        fill(buffer := original(*args, **kwargs))
        return buffer

    def pools(tools: Any) -> None:
        for allocator in (tools.MemoryPool, tools.AllocatorBase):
            wrap(allocator, "__call__", allocated)
            wrap(allocator, "allocate", allocated)

    wrap(cl, "Buffer", allocated)
    on_import("pyopencl.tools", pools)
