"""The ops that take more than 2³¹ elements, at both ends of such arrays. `_huge.py` says how they fit."""

import math
from typing import Any
from unittest import mock

import numpy as np
import pytest
from numpy.typing import NDArray

from kernelbite.conformance.suite._huge import End, Huge
from kernelbite.conformance.suite._hyperbolic_cases import WIDE, noise, ordinary
from kernelbite.gpu_impl import ops as windowed
from kernelbite.gpu_impl.ops import elementary, hyperbolic
from kernelbite.reference import ordered
from kernelbite.reference.ordered import elementary as ordered_elementary
from kernelbite.reference.ordered import hyperbolic as ordered_hyperbolic

Array = NDArray[Any]

_ROWS = 3
# They fill whole groups, since a spare thread may read row 0. With the first, only the elements pass 2³¹, and an index
# that wraps stays near its buffer. With the second, the rows and their stripes do too.
_MANY, _MORE = 2**30 + 32, 2**36 + 2**31 + 32
_ENDS = {"first": ("first", _MORE), "last": ("last", _MANY), "last-of-more": ("last", _MORE)}
at_each_end = pytest.mark.parametrize(("end", "rows"), _ENDS.values(), ids=_ENDS)


def _check(huge: Huge, label: str, outputs: tuple[Any, ...], expected: Any) -> None:
    """Not by `assert_bit_identical`, whose hashes are the same on every device: some skip the last end."""
    for output, wanted in zip(outputs, expected if isinstance(expected, tuple) else (expected,), strict=True):
        assert np.any(np.nan_to_num(wanted)), "an output that is never written would pass"
        if not np.array_equal(got := huge.values(output, wanted.shape), wanted, equal_nan=True):
            where = f"at the {huge.end} end of an output of {list(output.shape)}"
            pytest.fail(f"{label} gives {got.tolist()} {where}, expected {wanted.tolist()}", pytrace=False)


def _tall(huge: Huge, rows: int, *arrays: Array) -> list[Any]:
    return [huge.tensor(array, (rows, *array.shape[1:])) for array in arrays]


def _singles(*arrays: Array) -> list[Array]:
    return [array.astype(np.float32) for array in arrays]


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "acosh"])
def test_elementary(name: str) -> None:
    huge, x = Huge("first"), np.array([1.5, 2, 3], np.float32)
    outputs = huge.call(getattr(elementary, name), *_tall(huge, _MORE, x))
    _check(huge, name, outputs, getattr(ordered_elementary, name)(x))


def _check_series(name: str, end: End, rows: int, *, tiled: bool = True) -> None:
    huge, x = Huge(end), noise("huge", _ROWS, 3) + 2
    # Most take the tile of the other tests, since a CPU's way with many values would cost each a compile.
    with mock.patch("kernelbite.gpu_impl.ops._windowed._BULK", math.inf if tiled else 0):
        outputs = huge.call(getattr(windowed, name), *_tall(huge, rows, x), 2)
    _check(huge, name, outputs, getattr(ordered, name)(x, 2))


@at_each_end
@pytest.mark.parametrize("name", ["rolling_sum", "rolling_min"])
def test_series(name: str, end: End, rows: int) -> None:
    _check_series(name, end, rows)


@at_each_end
def test_series_with_no_tile(end: End, rows: int) -> None:
    _check_series("rolling_sum", end, rows, tiled=False)


@pytest.mark.parametrize("name", ["rolling_mean", "rolling_std", "zscore", "rolling_max", "ema", "rsi", "roc"])
def test_series_with_no_index_of_its_own(name: str) -> None:
    """The last end would cost each a compile."""
    _check_series(name, "first", _MORE)


@at_each_end
@pytest.mark.parametrize("name", ["lorentz_project", "lorentz_distance", "exp_map", "transport"])
def test_hyperbolic_rows(name: str, end: End, rows: int) -> None:
    huge, inputs = Huge(end), _singles(*ordinary(name, _ROWS, 3))
    y = getattr(ordered_hyperbolic, name)(*inputs)
    _check(huge, name, huge.call(getattr(hyperbolic, name), *_tall(huge, rows, *inputs)), y)
    name, inputs = f"{name}_backward", inputs + _singles(noise("grad", *y.shape))
    gradients = huge.call(getattr(hyperbolic, name), *_tall(huge, rows, *inputs))
    _check(huge, name, gradients, getattr(ordered_hyperbolic, name)(*inputs))


@at_each_end
def test_hyper_projection(end: End, rows: int) -> None:
    """The time is √(‖x‖² − (n/N)²), and n/N rounds to 0 or 1. These rows make it a power of two."""
    huge = Huge(end)
    x = np.array([[4, 0, 0], [0, 0, -2]] if end == "first" else [[2, 2, 3], [1, 0, -2]], np.float32)
    time, grad = np.array([[4], [2]], np.float32), np.array([[1, 2, 3, 4], [5, 6, 7, 8]], np.float32)
    outputs = huge.call(hyperbolic.hyper_projection, *_tall(huge, rows, x))
    _check(huge, "hyper_projection", outputs, np.hstack([time, x]))
    outputs = huge.call(hyperbolic.hyper_projection_backward, *_tall(huge, rows, x, grad))
    _check(huge, "hyper_projection_backward", outputs, grad[:, 1:] + grad[:, :1] * x / time)


@at_each_end
@pytest.mark.parametrize("width", [3, WIDE])
def test_log_map(width: int, end: End, rows: int) -> None:
    """The other rows have no upstream gradient, and so add nothing to the sums."""
    huge = Huge(end)
    x, m, c, grad = _singles(*ordinary("log_map", _ROWS, width), noise("grad", _ROWS, 2, width))
    inputs = *_tall(huge, rows, x), huge.tensor(m, m.shape), huge.tensor(c, c.shape)
    _check(huge, "log_map", huge.call(hyperbolic.log_map, *inputs), ordered_hyperbolic.log_map(x, m, c))
    gradients = huge.call(hyperbolic.log_map_backward, *inputs, *_tall(huge, rows, grad))
    _check(huge, "log_map_backward", gradients, ordered_hyperbolic.log_map_backward(x, m, c, grad))


@pytest.mark.parametrize("end", ["first", "last"])
def test_log_map_at_the_most_centroids(end: End) -> None:
    """The first threads sum the centroids' gradient, and the last the curvatures'. That of x needs every centroid."""
    huge, count = Huge(end), 10**9
    x, m, c, grad = _singles(*ordinary("log_map", 1, 3), noise("grad", 1, 2, 3))
    inputs = huge.tensor(x, x.shape), *_tall(huge, count, m, c)
    _check(huge, "log_map", huge.call(hyperbolic.log_map, *inputs), ordered_hyperbolic.log_map(x, m, c))
    upstream, which = huge.tensor(grad, (1, count, 3)), 1 if end == "first" else 2
    gradient = huge.call(hyperbolic.log_map_backward, *inputs, upstream, without="log_map_to_rows")[which]
    _check(huge, "log_map_backward", (gradient,), ordered_hyperbolic.log_map_backward(x, m, c, grad)[which])
