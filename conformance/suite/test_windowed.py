"""The conformance tests of the windowed ops."""

import functools
import math

import numpy as np
import pytest
from numpy.typing import NDArray

from kernelbite.conformance import Case, assert_bit_identical
from kernelbite.conformance.declare.case_run import CaseRun
from kernelbite.conformance.suite import _series as series
from kernelbite.conformance.suite._windowed import OPS
from kernelbite.devices.guards import watching_memory

TestRollingSum = OPS["rolling_sum"].tests()
TestRollingMean = OPS["rolling_mean"].tests()
TestRollingStd = OPS["rolling_std"].tests()
TestZscore = OPS["zscore"].tests()
TestRollingMin = OPS["rolling_min"].tests()
TestRollingMax = OPS["rolling_max"].tests()
TestEma = OPS["ema"].tests()
TestRsi = OPS["rsi"].tests()
TestRoc = OPS["roc"].tests()

# The window, the series, and the value at its last bar. Well-known libraries get the first eight wrong.
KNOWN = {
    "rolling_sum-outlier": (3, [2, 9, 1e16, 2, 6, 3], 11),
    "rolling_mean-outlier": (3, [1, 1e16, 1, 2, 3, 4, 5], 4),
    "rolling_std-outliers": (3, [1e17, 1e12, 8, 6, 4], 1.632993161855452),
    "rolling_std-outlier": (3, [1e5, 0.1, 0.2, 0.3, 0.4], 0.08164965809277261),
    "rolling_std-constant": (3, [1000, 0.3, 0.1, 0.1, 0.1, 0.1], 0),
    "zscore-constant": (3, [0.1, 0.1, 0.1, 0.1, 0.1], math.nan),
    "rolling_mean-infinite": (2, [1, math.inf, 3, 4, 6], 5),
    "rsi-wilder": (3, [10, 11, 10, 12, 11], 54.54545454545455),
    "zscore-step": (5, [7, 0, 0, 0, 0, 5], 2),
    "ema-gap": (3, [math.nan, 8, 4, math.nan, 2], 4),
    "roc-gap": (2, [4, math.nan, 5], 0.25),
}


def _arguments(name: str, window: int) -> dict[str, int]:
    return {next(iter(OPS[name].cases[0].arguments)): window}


@functools.cache
def _known(case: str) -> CaseRun:
    name, (window, x, _) = case.partition("-")[0], KNOWN[case]
    return CaseRun(OPS[name], Case(inputs=np.array(x, float), arguments=_arguments(name, window)))


@pytest.mark.parametrize("case", KNOWN, ids=str)
@pytest.mark.parametrize("which", ["subject", "ordered", "exact"], ids=["kernel", "ordered", "exact"])
def test_known_value(which: str, case: str) -> None:
    trial, expected = _known(case), KNOWN[case][-1]
    got = float(getattr(trial.op, which)(*trial.inputs, **trial.case.arguments)[-1])
    allowed = (0 if which == "exact" else trial.limits["allowed"][-1]) + (math.ulp(expected) if expected else 0)
    if not (math.isnan(got) if math.isnan(expected) else abs(got - expected) <= allowed):
        pytest.fail(f"{trial} of {trial.inputs[0].tolist()} ends in {got!r}, expected {expected!r}", pytrace=False)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("rolling_min", [0.0, -0.0, -0.0, -0.0, 0.0]), ("rolling_max", [0.0, 0.0, -0.0, 0.0, 0.0])],
    ids=["rolling_min", "rolling_max"],
)
def test_minus_zero_is_below_zero(name: str, expected: list[float]) -> None:
    """`exact` cannot tell: mpmath has one zero."""
    _same(OPS[name].subject(np.array([0.0, 0.0, -0.0, -0.0, 0.0, 0.0]), 2)[1:], expected, f"{name}(window=2)")


@functools.cache
def _futures(cut: int) -> NDArray[np.float64]:
    """Rows that agree before `cut`."""
    dice = series.Dice("futures")
    past = dice.noise(cut)
    return np.array([past + future for future in (dice.noise(7), [1e18, -1e18] * 3 + [0], [math.nan] * 7)])


@pytest.mark.parametrize("name", OPS, ids=str)
def test_no_bar_depends_on_a_later_one(name: str) -> None:
    subject = OPS[name].subject
    for cut in (7, 20):
        x = _futures(cut)
        alone = subject(x[0, :cut], 5)
        _same(subject(x, 5)[:, :cut], np.tile(alone, (3, 1)), f"{name}(x, 5), with bars after the first {cut},")


def test_many_values_have_the_bits_of_few() -> None:
    """A CPU then folds them with no tile. An outlier that leaves makes a fold read its window again."""
    row = series.Dice("many").noise(700)
    row[300], row[400] = 1e18, math.nan
    expected = OPS["rolling_sum"].ordered(np.array(row), 5)
    with watching_memory() as findings:
        sums = OPS["rolling_sum"].subject(np.tile(row, (12, 1)), 5)
    _same(sums, np.tile(expected, (12, 1)), "rolling_sum(x, 5) of 8,400 values")
    assert not findings


def _same(actual: object, expected: object, label: str) -> None:
    """Without a traceback, which would cost a mutation run more than the test does."""
    finding = ""
    try:
        assert_bit_identical(actual, expected, label=label)
    except AssertionError as failure:
        finding = str(failure)
    if finding:
        pytest.fail(finding, pytrace=False)
