"""Each op in NumPy, in its kernel's order of operations, and so with its kernel's bits."""

from kernelbite.reference.ordered._windowed import (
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
