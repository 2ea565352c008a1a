"""The two comparisons: the same bits, and within a number of ulps."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance._arrays import is_bfloat16, to_numpy
from kernelbite.conformance._difference import Difference
from kernelbite.conformance._ulps import ulp_distance
from kernelbite.core.errors import InputError

__all__ = ["Difference", "assert_bit_identical", "assert_within_ulps", "difference", "is_vacuous"]


def assert_bit_identical(
    actual: object, expected: object, *, vacuous_ok: bool = False, label: str | None = None
) -> None:
    """Assert that two arrays have the same shape, type and bits. Any NaN equals any NaN; −0 differs from +0.

    Takes NumPy, CuPy, pyopencl, torch and JAX arrays, lists and scalars. Comparing nothing, or only NaN with NaN,
    fails unless `vacuous_ok`. `label` names `actual` in the failure.
    """
    __tracebackhide__ = True
    got, want = to_numpy(actual), to_numpy(expected)
    halves = _bfloat16(actual, got), _bfloat16(expected, want)
    if got.shape != want.shape or halves[0] != halves[1] or not _same_type(got, want):
        raise AssertionError(_mismatch(got, want, halves, label))
    found = difference(got, want, bfloat16=halves[0])
    if found is not None:
        raise AssertionError(f"{label or 'actual'} differs from the reference " + "\n".join(found.describe()))
    if not vacuous_ok and is_vacuous(got):
        raise AssertionError(_vacuous(got, label))


def assert_within_ulps(
    actual: object, expected: object, ulps: float, *, vacuous_ok: bool = False, label: str | None = None
) -> None:
    """Assert that each of `actual` is at most `ulps` units in the last place of its own type from `expected`.

    `expected` has the same type, a wider float type, or mpmath numbers; it is not rounded first, so a correctly rounded
    result is within 0.5. Real and imaginary parts are judged apart, and an integer's ulp is 1. The two zeros are equal.
    A NaN matches only a NaN, and an infinity only what rounds to it. The rest is as in `assert_bit_identical`.
    """
    __tracebackhide__ = True
    if isinstance(ulps, bool) or not isinstance(ulps, float | int | Real) or not 0 <= ulps < math.inf:
        raise InputError(f"ulps must be a finite number, 0 or more, not {ulps!r}")
    got, want = to_numpy(actual), to_numpy(expected)
    if got.dtype.kind not in "biufc":
        raise InputError(f"actual must hold floats, complex numbers, integers or bools, not {got.dtype}")
    halves = _bfloat16(actual, got), _bfloat16(expected, want)
    if got.shape != want.shape or not _wide_enough(got, want, halves):
        raise AssertionError(_mismatch(got, want, halves, label))
    if got.dtype != want.dtype or got.tobytes() != want.tobytes():
        distances = ulp_distance(got.ravel(), want.ravel(), bfloat16=halves[0])
        beyond = distances > ulps
        if beyond.any():
            first = beyond.argmax()
            found = Difference(beyond.reshape(got.shape), got.flat[first], want.flat[first], distances[beyond], halves)
            bound = f"{ulps} {'ulp' if ulps == 1 else 'ulps'}"
            raise AssertionError(
                f"{label or 'actual'} is more than {bound} from the reference " + "\n".join(found.describe())
            )
    if not vacuous_ok and is_vacuous(got):
        raise AssertionError(_vacuous(got, label))


def difference(actual: object, expected: object, *, bfloat16: bool = False) -> Difference | None:
    """Where two arrays of one shape and type differ in their bits, NaNs aside. Vacuity is not judged here.

    `bfloat16` says that both hold such values as float32.
    """
    got, want = to_numpy(actual), to_numpy(expected)
    if got.shape != want.shape or not _same_type(got, want):
        raise InputError(_mismatch(got, want, (False, False), None))
    if got.dtype.kind in "OV":
        raise InputError(f"arrays of type {got.dtype} cannot be compared bit for bit: give arrays of numbers")
    if got.dtype == want.dtype and got.tobytes() == want.tobytes():
        return None
    mask = np.asarray(_unequal(got, want))
    if not mask.any():
        return None
    got, want = got[mask], want[mask]
    distances = ulp_distance(got, want, bfloat16=bfloat16) if got.dtype.kind in "biufc" else None
    return Difference(mask, got[0], want[0], distances, (bfloat16, bfloat16))


def is_vacuous(array: NDArray[Any]) -> bool:
    """Whether `array` is empty or all NaN, so that agreeing with it shows nothing."""
    if array.size == 0:
        return True
    last = array.item(-1)
    if last == last:
        return False
    return bool(np.isnan(array.real).all() and (array.dtype.kind != "c" or np.isnan(array.imag).all()))


def _unequal(got: NDArray[Any], want: NDArray[Any]) -> Any:
    if got.dtype.kind == "c":
        return _unequal(got.real, want.real) | _unequal(got.imag, want.imag)
    if got.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            return ((got != want) | (np.signbit(got) != np.signbit(want))) & ~(np.isnan(got) & np.isnan(want))
    if got.dtype.kind in "mM":
        return got.view(np.int64) != want.view(np.int64)
    return got != want


def _bfloat16(array: object, host: NDArray[Any]) -> bool:
    return array is not host and is_bfloat16(array)


def _same_type(got: NDArray[Any], want: NDArray[Any]) -> bool:
    return got.dtype == want.dtype or (got.dtype.kind == want.dtype.kind and got.dtype.kind in "US")


def _wide_enough(got: NDArray[Any], want: NDArray[Any], halves: tuple[bool, bool]) -> bool:
    if halves[1]:
        return halves[0]
    if got.dtype == want.dtype:
        return True
    if got.dtype.kind not in "fc":
        return False
    return want.dtype.kind == "O" or (want.dtype.kind == got.dtype.kind and want.itemsize > got.itemsize)


def _mismatch(got: NDArray[Any], want: NDArray[Any], halves: tuple[bool, bool], label: str | None) -> str:
    if got.shape != want.shape:
        return f"{label or 'actual'} has shape {got.shape}, expected shape {want.shape}"
    types = ["bfloat16" if half else array.dtype for array, half in zip((got, want), halves, strict=True)]
    return f"{label or 'actual'} has dtype {types[0]}, expected dtype {types[1]}"


def _vacuous(got: NDArray[Any], label: str | None) -> str:
    cause = f"both are empty, with shape {got.shape}" if got.size == 0 else "every value is NaN on both sides"
    return (
        f"comparing {label or 'actual'} with the reference is vacuous: {cause}. Pass vacuous_ok=True if that is meant"
    )
