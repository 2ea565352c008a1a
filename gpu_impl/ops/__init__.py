"""Each op on a device. NumPy arrays are copied there and back; device arrays stay where they are."""

from kernelbite.gpu_impl.ops._windowed import (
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
