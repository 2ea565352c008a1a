"""Any library's array as a NumPy array, without importing a library that the caller does not use."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.core.errors import InputError


def to_numpy(array: object) -> NDArray[Any]:
    """The values of `array` on the host, in native byte order. It may share memory with `array`.

    NumPy has no bfloat16, so that comes back as float32, which holds every value exactly.
    """
    host = array if type(array) is np.ndarray else _fetch(array)
    if host.dtype.kind == "V" and host.dtype.name == "bfloat16":
        return host.astype(np.float32)
    return host if host.dtype.isnative else host.astype(host.dtype.newbyteorder("="))


def is_bfloat16(array: object) -> bool:
    if isinstance(array, list | tuple):
        return bool(array) and is_bfloat16(array[0])
    dtype = getattr(array, "dtype", None)
    if isinstance(dtype, np.dtype):
        return dtype.kind == "V" and dtype.name == "bfloat16"
    return str(dtype) == "torch.bfloat16"


def belongs(array: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(array, kind)


def _fetch(array: Any) -> NDArray[Any]:
    if belongs(array, "cupy", "ndarray"):
        return np.asarray(array.get())
    if belongs(array, "pyopencl.array", "Array"):
        return _from_pyopencl(array)
    if belongs(array, "torch", "Tensor"):
        tensor = array.detach().cpu().resolve_conj().resolve_neg()
        return np.asarray((tensor.float() if is_bfloat16(array) else tensor).numpy())
    if isinstance(array, list | tuple):
        return _from_sequence(array)
    return np.asarray(array)


def _from_sequence(items: list[Any] | tuple[Any, ...]) -> NDArray[Any]:
    nested = any(isinstance(item, list | tuple) or getattr(item, "shape", None) is not None for item in items)
    if not nested:
        return np.asarray(items)
    parts = [to_numpy(item) for item in items]
    shapes = {part.shape for part in parts}
    if len(shapes) > 1:
        raise InputError(f"the items of a list have different shapes, {sorted(shapes)}: compare them one by one")
    # Stacking would promote the narrower arrays, and hide a wrong type.
    types = {str(item.dtype) for item in items if getattr(item, "ndim", 0)}
    if len(types) > 1:
        raise InputError(f"the arrays of a list have different types, {sorted(types)}: compare them one by one")
    return np.stack(parts)


def _from_pyopencl(array: Any) -> NDArray[Any]:
    """`Array.get` refuses strided arrays, so copy the stretch of the buffer that the array spans."""
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    opencl = sys.modules["pyopencl"]
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = np.empty(sum(map(abs, reaches)) + array.dtype.itemsize, np.uint8)
    queue = array.queue or opencl.CommandQueue(array.context)
    if isinstance(array.base_data, opencl.MemoryObjectHolder):
        opencl.enqueue_copy(queue, span, array.base_data, src_offset=array.offset - before, wait_for=array.events)
    else:
        return np.asarray(array.get(queue))
    return np.ndarray(array.shape, array.dtype, span, before, array.strides)
