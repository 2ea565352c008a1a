"""How far apart the two arrays of a comparison are, and how far they may be."""

import functools
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance.compare.arrays import to_numpy
from kernelbite.conformance.compare.narrow import dtype_named, float_info
from kernelbite.mutants.stress.records import Compared, Element, Key, Side

_CHUNK = 1 << 20
_SAMPLE = 1 << 16
_PICKED = 32
"""Of each kind of offending element, in each chunk."""


def dtype_of(array: object) -> str:
    dtype = getattr(array, "dtype", None)
    return (to_numpy(array).dtype.name if dtype is None else str(getattr(dtype, "name", dtype))).removeprefix("torch.")


@functools.cache
def limits_of(dtype: str) -> tuple[float, float, float]:
    """A type's eps, least normal number and largest. Those of integers are 0, 0 and their largest."""
    kind = dtype_named("float16" if dtype == "complex32" else dtype)
    if kind.kind in "iub":
        return 0.0, 0.0, 1.0 if kind.kind == "b" else float(np.iinfo(kind).max)
    info = float_info(kind)
    return float(info.eps), float(info.tiny), float(info.max)


def typical_size(values: NDArray[Any]) -> float:
    sizes = np.abs(_wide(values.flat[:: values.size // _SAMPLE | 1]))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0


def measure(
    key: Key, call: str, pair: tuple[Any, Any], tolerance: tuple[float, float] | None, focus: tuple[int, ...] | None
) -> Compared | None:
    """None unless both are numbers. As in the libraries, `rtol` is relative to the second."""
    arrays = [to_numpy(one) for one in pair]
    if not all(one.dtype.kind in "biufc" and one.size for one in arrays):
        return None
    first, second = np.broadcast_arrays(*arrays)
    dtypes, typical = [dtype_of(one) for one in pair], [typical_size(one) for one in arrays]
    (rtol, atol), eps = tolerance or (0.0, 0.0), max(limits_of(dtype)[0] for dtype in dtypes)
    worst, relative, share, rounding, held, could_be_zero = (0.0, atol), 0.0, 0.0, 0.0, True, [True, True]
    picked: list[int] = []
    differing = 0
    with np.errstate(all="ignore"):
        for start, one, other in _chunks(first, second):
            finite = np.isfinite(one), np.isfinite(other)
            both, allowed = finite[0] & finite[1], atol + rtol * np.abs(other)
            error = np.where(both, np.abs(one - other), 0)
            scaled = error / np.maximum(np.maximum(np.abs(one), np.abs(other)), max(typical) or 1)
            unlike = ~both & (one != other) & ~(np.isnan(one) & np.isnan(other))
            beyond = np.flatnonzero(error > allowed)
            differing += int(np.count_nonzero(error) + np.count_nonzero(unlike))
            held &= not (beyond.size or unlike.any())
            worst = max(worst, (float(error.max()), float(np.where(both, allowed, atol)[error.argmax()])))
            relative = max(relative, _most(scaled))
            share = max(share, np.inf if unlike.any() else _most(error / allowed))
            rounding = max(rounding, _most(np.where(allowed > 0, eps * np.abs(other) / allowed, 0)))
            could_be_zero[0] &= bool((np.abs(other) <= allowed).all() and finite[1].all())
            could_be_zero[1] &= bool((np.abs(one) <= atol).all())
            kinds = [np.flatnonzero(unlike & kind) for kind in (*finite, ~finite[0] & ~finite[1])]
            kinds.append(beyond[np.argsort(-scaled[beyond], kind="stable")])
            picked += [start + int(at) for kind in kinds for at in kind[:_PICKED]]
    wanted = (at for at in (picked if focus is None else focus) if at < first.size)
    elements = tuple(Element(at, (complex(first.flat[at]), complex(second.flat[at]))) for at in wanted)
    sides = [_side(*given) for given in zip(arrays, dtypes, typical, could_be_zero, strict=True)]
    figures = *worst, relative, share, rounding, differing
    return Compared(key, call, tolerance, held, first.shape, (sides[0], sides[1]), *figures, elements)


def _side(values: NDArray[Any], dtype: str, typical: float, could_be_zero: bool) -> Side:
    digest = zlib.crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    finite, nan = bool(np.isfinite(values).all()), bool(np.isnan(values).any())
    return Side(dtype, digest, typical, not values.any(), finite, nan, could_be_zero)


def _chunks(first: NDArray[Any], second: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
    flat = [one.reshape(-1) if one.flags.c_contiguous else one.flat for one in (first, second)]
    for start in range(0, first.size, _CHUNK):
        yield start, _wide(flat[0][start : start + _CHUNK]), _wide(flat[1][start : start + _CHUNK])


def _wide(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(complex if values.dtype.kind == "c" else float)


def _most(values: NDArray[Any]) -> float:
    return float(np.fmax.reduce(values, initial=0))
