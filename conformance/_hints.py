"""The likely cause of a difference, where its pattern points to one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance._compare import Difference
from kernelbite.conformance._trial import Trial
from kernelbite.gpu_impl._devices.guards import POISON

_ROUNDING_ULPS = 4
_ENOUGH_FOR_A_PATTERN = 4


def hint(trial: Trial, actual: NDArray[Any], expected: NDArray[Any], found: Difference) -> str:
    """A line for the failure message, or nothing."""
    if actual.dtype.kind != "f" or actual.ndim == 0:
        return ""
    got, want = actual[found.mask], expected[found.mask]
    if set(got.tobytes()) == {POISON}:
        return "those bars hold what the buffer was filled with: is a store missing?"
    if found.count >= _ENOUGH_FOR_A_PATTERN and (shift := _shift(actual, expected)):
        return f"the output is the reference, one bar {shift}: is an index off by one?"
    if np.isnan(want[0]) != np.isnan(got[0]):
        return _missing_value(trial, expected, found)
    if (got == want).all():
        return "only the signs of zeros differ"
    if (got == 0).all() and (np.abs(want) < np.finfo(want.dtype).tiny).all():
        return "subnormal results came out as 0: are they flushed?"
    if found.largest_ulps is not None and found.largest_ulps <= _ROUNDING_ULPS:
        return "the differences are of rounding size: is a*b+c contracted, or the order of operations changed?"
    with np.errstate(all="ignore"):
        offsets = got - want
        if found.count >= _ENOUGH_FOR_A_PATTERN and (np.abs(offsets / offsets[0] - 1) < 0.25).all():
            return f"every difference is about {offsets[0]:+.1g}: is a constant added?"
    return ""


def _shift(actual: NDArray[Any], expected: NDArray[Any]) -> str:
    for word, got, want in (
        ("late", actual[..., 1:], expected[..., :-1]),
        ("early", actual[..., :-1], expected[..., 1:]),
    ):
        if np.isfinite(want).sum() >= _ENOUGH_FOR_A_PATTERN and np.array_equal(got, want, equal_nan=True):
            return word
    return ""


def _missing_value(trial: Trial, expected: NDArray[Any], found: Difference) -> str:
    """For a first difference that is NaN on one side: the missing input that it follows."""
    *row, bar = found.index
    shape = found.mask.shape
    rows = [array[tuple(row)] for array in trial.inputs if array.shape == shape and array.dtype.kind == "f"]
    gaps = [(int(at), values[at]) for values in rows for at in np.flatnonzero(~np.isfinite(values[: bar + 1]))[-1:]]
    if not gaps:
        return ""
    at, value = max(gaps, key=lambda gap: gap[0])
    cause = f"the input is {'NaN' if np.isnan(value) else 'infinite'} at bar {at:,}"
    expected = expected[tuple(row)]
    if np.isnan(found.actual):
        follows_the_gap = np.isnan(expected[at:bar]).all()
        return f"{cause}, and the NaN lasts too long: is the state never cleared?" if follows_the_gap else ""
    if not np.isnan(expected[at : bar + 1]).all():
        return ""
    length = int(np.append(found.mask[tuple(row)][bar:], False).argmin())
    spans = [name for name, value in trial.case.arguments.items() if isinstance(value, int) and value == length > 1]
    if spans:
        return f"{cause}, and the differences last one {spans[0]}: is the NaN count lost?"
    return f"{cause}: is a test for missing values lost?"
