"""The arguments of a CuPy kernel, as buffers that can be copied and values that can be passed again."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from kernelbite.devices.device import Memory, View
from kernelbite.mutants.hosts.cupy._device import bytes_at

_WIDEST_ALIGNMENT = 16


class Arguments(NamedTuple):
    values: tuple[Any, ...]
    views: tuple[View | None, ...]
    opaque: bool


class _Stretch(NamedTuple):
    """The bytes that a kernel can reach through one argument."""

    start: int
    stop: int
    pointer: Any
    tail: bytes


def arguments(given: Sequence[Any]) -> Arguments:
    """Arrays that overlap become one buffer, or the checker's copies would hide a race between them."""
    values: list[Any] = list(map(_by_value, given))
    views: list[View | None] = [None] * len(given)
    stretches = {at: stretch for at, value in enumerate(given) if (stretch := _stretch(value))}
    for group in _overlapping(stretches):
        first, stop = stretches[group[0]], max(stretches[at].stop for at in group)
        # A copy is aligned, so each array keeps its alignment in it only if the buffer starts so too.
        start = first.start - (first.start % _WIDEST_ALIGNMENT if len(group) > 1 else 0)
        start = max(start, first.pointer.mem.ptr)
        memory = bytes_at(first.pointer + (start - first.pointer.ptr), stop - start)
        for at in group:
            array = given[at]
            layout = (array.dtype.name, array.shape, array.strides) if isinstance(array, cupy.ndarray) else ()
            values[at], views[at] = memory, View(stretches[at].pointer.ptr - start, stretches[at].tail, *layout)
    plain = Memory | int | float | complex | np.generic | np.ndarray | None
    return Arguments(tuple(values), tuple(views), not all(isinstance(value, plain) for value in values))


def _overlapping(stretches: dict[int, _Stretch]) -> list[list[int]]:
    groups: list[list[int]] = []
    reached = 0
    for at in sorted(stretches, key=lambda at: stretches[at][:2]):
        if stretches[at].start >= reached:
            groups.append([])
        groups[-1].append(at)
        reached = max(reached, stretches[at].stop)
    return groups


def _stretch(value: Any) -> _Stretch | None:
    if isinstance(value, cupy.cuda.MemoryPointer) and value.mem.size:
        return _Stretch(value.mem.ptr, value.mem.ptr + value.mem.size, value, b"")
    if not isinstance(value, cupy.ndarray):
        return None
    # Every array is passed as a `CArray`. A parameter that is a pointer takes its first field.
    tail, first = _words(value.size, *value.shape, *value.strides), value.data.ptr
    if not value.size:
        return _Stretch(first, first, value.data, tail)
    reaches = [(size - 1) * stride for size, stride in zip(value.shape, value.strides, strict=True)]
    before, after = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return _Stretch(first + before, first + after + value.itemsize, value.data, tail)


def _by_value(value: Any) -> Any:
    """What CuPy's own kernels are launched with, as NumPy's values. Any other is left as it is."""
    match type(value).__module__, type(value).__name__:
        case "cupy._core._carray", "Indexer":
            content = _words(value.size, *value.shape, *[0] * value.ndim)
            return np.frombuffer(content, f"V{len(content)}")
        case "cupy._core._scalar", "CScalar" if hasattr(value, "descr"):
            return np.frombuffer(ctypes.string_at(value.ptr, value.descr.itemsize), value.descr)
        case "cupy._core._scalar", "CScalar":  # CuPy 13 does not show the address, which is the object's first field
            address = ctypes.c_void_p.from_address(id(value) + object.__basicsize__)
            dtype = np.dtype(value.get_numpy_type())
            return np.frombuffer(ctypes.string_at(address, dtype.itemsize), dtype)
    return value


def _words(*values: int) -> bytes:
    return struct.pack(f"{len(values)}q", *values)
