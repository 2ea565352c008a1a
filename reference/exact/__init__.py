"""Each op from its definition, as arrays of mpmath numbers that are not rounded to the input's type."""

from kernelbite.reference.exact._elementary import acosh, exp, log, tanh
from kernelbite.reference.exact._hypdiff import hypdiff
from kernelbite.reference.exact._hyperbolic import (
    exp_map,
    hyper_projection,
    log_map,
    lorentz_distance,
    lorentz_project,
    transport,
)
from kernelbite.reference.exact._layers import gelu, linear, matmul, relu, sigmoid, softplus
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

__all__ = [
    "acosh",
    "ema",
    "exp",
    "exp_map",
    "gelu",
    "hypdiff",
    "hyper_projection",
    "linear",
    "log",
    "log_map",
    "lorentz_distance",
    "lorentz_project",
    "matmul",
    "relu",
    "roc",
    "rolling_max",
    "rolling_mean",
    "rolling_min",
    "rolling_std",
    "rolling_sum",
    "rsi",
    "sigmoid",
    "softplus",
    "tanh",
    "transport",
    "zscore",
]
