"""All three versions of each op take, and refuse, the same arguments."""

import inspect

import numpy as np
import pytest

from kernelbite.core.errors import InputError
from kernelbite.gpu_impl import ops
from kernelbite.reference import exact, ordered

NAMES = ["rolling_sum", "rolling_mean", "rolling_std", "zscore", "rolling_min", "rolling_max", "ema", "rsi", "roc"]
PARAMETER = {"ema": "span", "rsi": "period", "roc": "period"}
X = np.random.default_rng(0).normal(size=(2, 3, 7))

each_version = pytest.mark.parametrize("module", [exact, ordered, ops], ids=["exact", "ordered", "ops"])
each_op = pytest.mark.parametrize("name", NAMES)


@each_version
@each_op
def test_a_bad_window_is_named(module, name):
    parameter = PARAMETER.get(name, "window")
    for bad in (0, -3, 2.5, True, np.True_, "3", None, float("nan"), float("inf"), [3]):
        with pytest.raises(InputError, match=f"^{parameter} must be a whole number of at least 1, not"):
            getattr(module, name)(X, **{parameter: bad})


@each_version
def test_a_bad_ddof_is_named(module):
    for bad in (-1, 0.5, True):
        with pytest.raises(InputError, match="ddof must be a whole number of at least 0"):
            module.rolling_std(X, 3, ddof=bad)


@each_version
@each_op
def test_a_bad_series_is_named(module, name):
    bad = [
        (X.astype(np.float32), "float64, not float32"),
        (np.arange(5), "float64, not int64"),
        (X.astype(complex), "float64, not complex128"),
        (None, "float64, not object"),
        (np.float64(1), "0-d"),
        ([[1.0, 2.0], [3.0]], "not an array of numbers"),
    ]
    for x, cause in bad:
        with pytest.raises(InputError, match=cause):
            getattr(module, name)(x, 2)


def test_more_bars_than_a_kernel_can_count_are_refused():
    with pytest.raises(InputError, match="1,000,000,001 bars"):
        ops.rolling_sum(np.broadcast_to(1.0, 10**9 + 1), 2)


@each_version
def test_whole_numbers_of_other_types_lists_and_masks_are_taken(module):
    for window in (2, 2.0, np.uint8(2), np.float32(2)):
        np.testing.assert_array_equal(module.rolling_sum([1.0, 2.0, 4.0], window).astype(float), [np.nan, 3, 6])
    masked = np.ma.array([1.0, 2.0, 4.0, 8.0], mask=[0, 1, 0, 0])
    np.testing.assert_array_equal(module.rolling_sum(masked, 2).astype(float), [np.nan, np.nan, np.nan, 12])


@each_version
@each_op
def test_leading_axes_are_separate_series(module, name):
    op = getattr(module, name)
    alone = [[op(row, 3).astype(float) for row in matrix] for matrix in X]
    np.testing.assert_array_equal(op(X, 3).astype(float), alone)
    for shape in [(0,), (0, 5), (2, 0), (2, 0, 5)]:
        assert op(np.empty(shape), 3).shape == shape


@each_version
@each_op
def test_a_window_longer_than_the_series(module, name):
    for window in (2**32 + 2, 10**30, 10**400):
        result = getattr(module, name)(X, window).astype(float)
        if name == "ema":
            np.testing.assert_allclose(result, np.broadcast_to(X[..., :1], X.shape), rtol=0, atol=1e-7)
        else:
            assert result.shape == X.shape
            assert np.isnan(result).all()


@each_version
def test_std_is_nan_unless_the_window_exceeds_ddof(module):
    for window, ddof in [(3, 3), (3, 10**30), (10**30, 10**30 - 1)]:
        assert np.isnan(module.rolling_std(np.ones(5), window, ddof).astype(float)).all()
    assert module.rolling_std([1.0, 1.0, 4.0], 3, 2).astype(float)[-1] == np.sqrt(6)


@each_op
def test_the_three_have_the_same_arguments(name):
    def arguments(module):
        return [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]

    assert arguments(exact) == arguments(ordered)
    assert arguments(ops) == [*arguments(exact), ("device", None)]
