"""Each op from its definition, as arrays of mpmath numbers that are not rounded to the input's type."""

from kernelbite.reference.exact._windowed import (
    ema,
    roc,
    rolling_max,
    rolling_mean,
    rolling_min,
    rolling_std,
    rolling_sum,
    rsi,
    zscore,
)

__all__ = ["ema", "roc", "rolling_max", "rolling_mean", "rolling_min", "rolling_std", "rolling_sum", "rsi", "zscore"]
