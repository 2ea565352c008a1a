"""What the folds promise beyond small cases: long windows, a steady cost, and bits that no launch shape changes."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from kernelbite.conformance import assert_bit_identical
from kernelbite.gpu_impl import ops
from kernelbite.gpu_impl._call import call_on
from kernelbite.gpu_impl.ops import _windowed as launches
from kernelbite.gpu_impl.sources import KERNELS
from kernelbite.models import constants
from kernelbite.reference import ordered
from kernelbite.reference.ordered import _windowed as twins

FOLDS = ["rolling_sum", "rolling_mean", "rolling_std", "zscore"]
LONG = 2**20 + 1


def prices(*shape):
    return 100 * np.exp(np.random.default_rng(2).normal(0, 0.005, shape).cumsum(axis=-1))


def rough(*shape):
    x, dice = prices(*shape), np.random.default_rng(3).random(shape)
    x[dice < 0.006] = 1e18
    x[dice < 0.003] = np.nan
    x[..., 100:180] = 0.1
    return x


def test_a_sum_of_a_million_like_terms_keeps_its_bound():
    """Uncompensated, its roundings would all lean one way."""
    total = ops.rolling_sum(np.full(LONG, 0.1), LONG)[-1]
    assert total == pytest.approx(0.1 * LONG, rel=2**-40)


def test_moments_of_a_million_bars_keep_their_bound_with_an_outlier_at_each_end():
    """Either end, taken as the shift, would cancel 19 bits."""
    x = np.full(LONG, 0.1)
    x[[0, -1]] = 1e9 / 7
    share = 2 / LONG
    std = (x[0] - 0.1) * math.sqrt(share * (1 - share))
    assert ops.rolling_std(x, LONG)[-1] == pytest.approx(std, rel=2**-40)


@pytest.mark.parametrize("name", ["rolling_sum", "zscore"])
@pytest.mark.parametrize("window", [24, 600])
def test_rebuilds_stay_rare(name, window, monkeypatch):
    """Each costs a window of work, so gaps, flat runs, zeros and outliers may cause a few, but not one a bar."""
    x = prices(20 * window)
    x[2 * window : 4 * window] = np.nan
    x[6 * window + 5 : 9 * window] = 101.3
    x[11 * window + 5 : 14 * window] = 0
    x[[16 * window + 5, 18 * window + 5]] = 1e18, 1e308
    rebuilt = []
    replace = twins._Fold.replace
    monkeypatch.setattr(twins._Fold, "replace", lambda *args: (rebuilt.append(args[1].sum()), replace(*args)))
    assert_bit_identical(getattr(ops, name)(x, window), getattr(ordered, name)(x, window))
    assert 1 <= sum(rebuilt) <= 6


@pytest.mark.parametrize("name", FOLDS)
def test_the_launch_shape_does_not_change_the_bits(name, monkeypatch):
    """A GPU takes the CPU's tile, and a CPU the GPU's."""
    for_gpu, for_cpu = launches._GPU, launches._CPU
    monkeypatch.setattr(launches, "_GPU", for_cpu)
    monkeypatch.setattr(launches, "_CPU", for_gpu._replace(unroll=1, fold_unroll=1))
    x = rough(5, 700)
    for window in (2, 32, 75):
        assert_bit_identical(getattr(ops, name)(x, window), getattr(ordered, name)(x, window))


@pytest.mark.parametrize("name", [*FOLDS, "ema", "rsi"])
def test_many_values_have_the_bits_of_few(name):
    """A CPU then folds them with no tile."""
    x = rough(launches._BULK // 700 + 1, 700)
    for window in (1, 2, 32, 75, 701):
        expected = getattr(ordered, name)(x, window)
        assert_bit_identical(getattr(ops, name)(x, window), expected, vacuous_ok=True)


def test_one_thread_folding_a_whole_row_gets_the_bits_of_the_parallel_kernel(tmp_path):
    text = Path(__file__).with_name("one_thread.cl").read_text()
    file = tmp_path / "one_thread.cl"
    file.write_text(re.sub(r'#include "', f'#include "{KERNELS.as_posix()}/', text))
    x = rough(1500)
    for window in (5, 40):
        call = call_on(x, None)
        out = call.output((2, x.size), np.float64)
        sizes = map(np.int32, (x.size, window, max(window, constants.SHORTEST_STRETCH)))
        call.launch(file, "one_thread", 1, 1, call.input(x), out, *sizes, defines=launches._SUM | launches._MOMENTS)
        expected = np.stack([ops.rolling_mean(x, window), ops.zscore(x, window)])
        assert_bit_identical(call.result(out, (2, x.size), np.float64), expected)
