"""The windowed ops: float64 series of any leading shape, with time on the last axis."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kernelbite.core.arguments import check_series, whole_number
from kernelbite.core.errors import InputError
from kernelbite.gpu_impl._call import call_on
from kernelbite.gpu_impl.sources import KERNELS
from kernelbite.models import constants

# Kernels count the bars of a row in 32 bits, and look up to two windows away.
_MOST_BARS = 10**9

_SUM = {"SUM_HEADROOM": constants.SUM_HEADROOM, "SUM_TURNOVER": constants.SUM_TURNOVER}
_MOMENTS = {
    "MOMENTS_HEADROOM": constants.MOMENTS_HEADROOM,
    "MOMENTS_CANCELLATION": constants.MOMENTS_CANCELLATION,
    "LEAST_SCATTER": constants.LEAST_SCATTER,
}


class _Tuning(NamedTuple):
    """Launch shapes. They change the speed, never the bits."""

    stretches: int
    """To a group: a multiple of `teams`, and no more than its `teams * width` threads."""
    teams: int
    width: int
    """A power of two."""
    unroll: int
    fold_unroll: int
    block_group: int
    bar_group: int

    def tile(self) -> dict[str, int]:
        return {
            "STRETCHES": self.stretches,
            "TURNS": self.stretches // self.teams,
            "WIDTH": self.width,
            "PITCH": self.width + 1,  # odd, which spreads a column over the banks of shared memory
            "UNROLL": self.unroll,
            "FOLD_UNROLL": self.fold_unroll,
        }


_GPU = _Tuning(stretches=32, teams=4, width=32, unroll=8, fold_unroll=4, block_group=8, bar_group=256)
# A whole row is bound by latency, so rows are spread thinly, and many threads share what need not be done in order.
_GPU_BY_ROWS = _GPU._replace(stretches=8, teams=4, width=64, fold_unroll=16)
# Small, so that a checker has few idle threads to simulate and a short series still spans several groups.
_CPU = _Tuning(stretches=4, teams=2, width=8, unroll=1, fold_unroll=1, block_group=4, bar_group=64)
# One thread, which then needs no tile.
_CPU_IN_BULK = _CPU._replace(stretches=1, teams=1, width=1)
_BULK = 2**13
"""Values in all. With fewer, a call's own cost outweighs the tile's."""


def rolling_sum(x: Any, window: int, *, device: str | None = None) -> Any:
    """Sum of the last `window` bars; NaN until they exist, and while one is missing."""
    return _Series(x, device).fold("rolling_sum", whole_number("window", window), _SUM)


def rolling_mean(x: Any, window: int, *, device: str | None = None) -> Any:
    """Mean of the last `window` bars. That of equal values is exactly their value."""
    return _Series(x, device).fold("rolling_mean", whole_number("window", window), _SUM)


def rolling_std(x: Any, window: int, ddof: int = 0, *, device: str | None = None) -> Any:
    """Standard deviation of the last `window` bars, with the divisor `window - ddof`; NaN unless that is positive."""
    window, ddof = whole_number("window", window), whole_number("ddof", ddof, least=0)
    series = _Series(x, device)
    if window <= ddof:
        window, ddof = series.bars + 1, 0
    return series.fold("rolling_std", window, _MOMENTS, series.capped(window - ddof))


def zscore(x: Any, window: int, *, device: str | None = None) -> Any:
    """How many standard deviations each bar lies above the mean of the last `window` bars; NaN if they are equal."""
    return _Series(x, device).fold("zscore", whole_number("window", window), _MOMENTS)


def rolling_min(x: Any, window: int, *, device: str | None = None) -> Any:
    """Least of the last `window` bars, with −0 below +0."""
    return _Series(x, device).extremes("rolling_min", whole_number("window", window))


def rolling_max(x: Any, window: int, *, device: str | None = None) -> Any:
    """Greatest of the last `window` bars, with +0 above −0."""
    return _Series(x, device).extremes("rolling_max", whole_number("window", window))


def ema(x: Any, span: int, *, device: str | None = None) -> Any:
    """Exponential moving average with the weight 2/(span + 1), from the first value present."""
    alpha = np.float64(2 / (whole_number("span", span) + 1))
    return _Series(x, device).by_rows("ema", 0, alpha)


def rsi(x: Any, period: int, *, device: str | None = None) -> Any:
    """Wilder's relative strength index, from 0 to 100."""
    period = whole_number("period", period)
    series = _Series(x, device)
    return series.by_rows("rsi", 1, series.capped(period))


def roc(x: Any, period: int, *, device: str | None = None) -> Any:
    """Change over `period` bars, as a fraction of the earlier value; NaN if that is 0."""
    period = whole_number("period", period)
    series = _Series(x, device)
    return series.run("roc", series.rows * series.bars, series.tuning.bar_group, series.capped(period))


class _Series:
    """An op's input, seen as a matrix of rows and bars, and the device that will take it."""

    def __init__(self, x: Any, device: str | None) -> None:
        self._call = call_on(x, device)
        self._x = self._call.adopt(x)
        check_series(self._x)
        self.bars: int = self._x.shape[-1]
        self.rows: int = math.prod(self._x.shape[:-1]) if self.bars else 0
        if self.bars > _MOST_BARS:
            raise InputError(f"x has {self.bars:,} bars on its last axis, and the kernels take at most {_MOST_BARS:,}")
        in_bulk = self._call.device.kind == "cpu" and self.rows * self.bars >= _BULK
        self.tuning = _GPU if self._call.device.like_gpu else _CPU_IN_BULK if in_bulk else _CPU

    def capped(self, window: int) -> np.int32:
        """All windows longer than the series give the same result."""
        return np.int32(min(window, self.bars + 1))

    def fold(self, kernel: str, window: int, defines: Mapping[str, float], *args: np.generic) -> Any:
        stretch = max(window, constants.SHORTEST_STRETCH)
        return self._in_stretches(kernel, window, stretch, self.tuning, defines, args)

    def by_rows(self, kernel: str, window: int, argument: np.generic) -> Any:
        """`window` is how far back the fold looks."""
        tuning = _GPU_BY_ROWS if self.tuning is _GPU else self.tuning
        return self._in_stretches(kernel, window, max(self.bars, 1), tuning, {}, (argument,))

    def _in_stretches(
        self, kernel: str, window: int, stretch: int, tuning: _Tuning, defines: Mapping[str, float], args: Any
    ) -> Any:
        length, group = self.capped(stretch), tuning.teams * tuning.width
        threads = -(-self._pieces(length) // tuning.stretches) * group
        return self.run(kernel, threads, group, self.capped(window), length, *args, **defines, **tuning.tile())

    def extremes(self, kernel: str, window: int) -> Any:
        block = self.capped(window)
        return self.run(kernel, self._pieces(block), self.tuning.block_group, block)

    def run(self, kernel: str, threads: int, group: int, *args: np.generic, **defines: float) -> Any:
        call, shape = self._call, tuple(self._x.shape)
        x, out = call.input(self._x), call.output(shape, np.float64)
        sizes = np.int64(self.rows), np.int32(self.bars)
        call.launch(KERNELS / f"{kernel}.cl", kernel, threads, group, x, out, *sizes, *args, defines=defines)
        return call.result(out, shape, np.float64)

    def _pieces(self, length: np.int32) -> int:
        return self.rows * -(-self.bars // int(length))
