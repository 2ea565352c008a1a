"""`exact` anchors everything else, so it is itself held to pandas, to fractions and to closed forms."""

import statistics
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest

from kernelbite.reference import exact

WIDE = [1e100, 3e-100, -1e100, 1e-100, 0.1, 7e99, -2e-100, 0.0, 1e18]


def fraction(number):
    mantissa, exponent = number.man_exp
    return Fraction(int(abs(mantissa)) * (-1 if number < 0 else 1)) * Fraction(2) ** int(exponent)


def wilder(series, period):
    def average(moves):
        seeded = pd.concat([pd.Series([moves[:period].mean()], moves.index[[period - 1]]), moves[period:]])
        return seeded.ewm(alpha=1 / period, adjust=False).mean()

    changes = series.diff().dropna()
    gain, loss = average(changes.clip(lower=0)), average(-changes.clip(upper=0))
    return (100 * gain / (gain + loss)).reindex(series.index)


PANDAS = {
    "rolling_sum": lambda s, w: s.rolling(w).sum(),
    "rolling_mean": lambda s, w: s.rolling(w).mean(),
    "rolling_std": lambda s, w: s.rolling(w).std(ddof=0),
    "zscore": lambda s, w: (s - s.rolling(w).mean()) / s.rolling(w).std(ddof=0),
    "rolling_min": lambda s, w: s.rolling(w).min(),
    "rolling_max": lambda s, w: s.rolling(w).max(),
    "ema": lambda s, w: s.ewm(span=w, adjust=False, ignore_na=True).mean().where(s.notna()),
    "rsi": wilder,
    "roc": lambda s, w: s / s.shift(w) - 1,
}


@pytest.mark.parametrize("name", PANDAS)
def test_agrees_with_pandas_on_tame_data(name):
    x = np.random.default_rng(1).normal(size=80)
    x[[0, 4, 30, 31, 60]] = np.nan, np.nan, np.inf, np.nan, -np.inf
    expected = PANDAS[name](pd.Series(np.where(np.isfinite(x), x, np.nan)), 6).to_numpy()
    assert np.isfinite(expected).sum() > 40
    np.testing.assert_allclose(getattr(exact, name)(x, 6).astype(float), expected, rtol=1e-10)


def test_nothing_is_lost_between_1e100_and_its_reciprocal():
    values = [Fraction(value) for value in WIDE]
    average = values[0]
    for t in range(1, len(values)):
        average += Fraction(2 / 5) * (values[t] - average)
        assert abs(fraction(exact.ema(WIDE, 4)[t]) / average - 1) < 2**-300
        if t >= 2:
            window = values[t - 2 : t + 1]
            assert fraction(exact.rolling_sum(WIDE, 3)[t]) == sum(window)
            assert abs(fraction(exact.rolling_mean(WIDE, 3)[t]) / statistics.mean(window) - 1) < 2**-1000
            assert abs(fraction(exact.rolling_std(WIDE, 3, 1)[t]) ** 2 / statistics.variance(window) - 1) < 2**-1000
            square = (values[t] - statistics.mean(window)) ** 2 / statistics.pvariance(window)
            assert abs(fraction(exact.zscore(WIDE, 3)[t]) ** 2 / square - 1) < 2**-1000


@pytest.mark.parametrize("name", PANDAS)
def test_mpmaths_own_precision_is_neither_used_nor_changed(name):
    usual = getattr(exact, name)(WIDE, 3)
    with mpmath.workprec(5):
        coarse = getattr(exact, name)(WIDE, 3)
        assert mpmath.mp.prec == 5
    assert all(isinstance(number, mpmath.mpf) for number in coarse)
    assert list(coarse[3:]) == list(usual[3:])
