"""Functions of one element, and SwiGLU."""

import dataclasses
from typing import Any

import numpy as np

from kernelbite.conformance.specs import _values as values
from kernelbite.conformance.specs._bounded import DIVISION, EXPONENTIAL, Array, Bounded
from kernelbite.conformance.specs._cases import LONG, LONGEST, Case, of_layouts, of_values, of_widths
from kernelbite.conformance.specs._libraries import UNLIKE
from kernelbite.conformance.specs._spec import Spec
from kernelbite.conformance.specs._values import Dice, Values, by_row

_PI = np.arccos(np.longdouble(-1))
_SLOPE = np.longdouble(np.sqrt(2 / _PI))
_CUBIC = np.longdouble("0.044715")
_ERF = 8
"""OpenCL's 16 ulps of a number below 1, in ulps of 1."""
_ERF_TERMS = 160
_ERF_END = 7
"""Past it, erf is 1 to within 5e-23."""
_SATURATED = 800
"""Past it, a sigmoid is 0 or 1 in float64."""


def sigmoid(x: Bounded) -> Bounded:
    """1/(1 + e), where an error in e = exp(−x) is damped by s·(1 − s)."""
    near = np.clip(x.value, -_SATURATED, _SATURATED)
    s, rest = 1 / (1 + np.exp(-near)), 1 / (1 + np.exp(near))
    slip = np.where(near == x.value, x.error, 0) + x.arithmetic.ulp * (EXPONENTIAL + 2 * np.abs(near))
    return x.with_error(s, s * rest * np.expm1(slip) * np.exp(slip)).rounded(1 + DIVISION)


def tanh(x: Bounded) -> Bounded:
    """It may be 2·sigmoid(2x) − 1, or minus that of −x, so its error near 0 is absolute."""
    doubled = x.with_error(2 * np.abs(x.value), 2 * x.error)
    return x.with_error(np.tanh(x.value), (sigmoid(doubled) * 2 - 1).error)


def _erf(x: Array) -> Array:
    """2/√π·exp(−x²)·Σ 2ⁿx²ⁿ⁺¹/(2n + 1)!!, whose terms have one sign. NumPy has none, and `math` only in float64."""
    x = np.clip(x, -_ERF_END, _ERF_END)
    series, doubled = np.ones_like(x), 2 * x * x
    for n in range(_ERF_TERMS, 0, -1):
        series = 1 + series * doubled / (2 * n + 1)
    return np.asarray(2 / np.sqrt(_PI).astype(x.dtype) * np.exp(-x * x) * x * series)


def _normal_cdf(x: Bounded) -> Bounded:
    # The slope of erf times its argument is under ½, so two roundings of the argument add an ulp at most.
    error = (_ERF + 1) * x.arithmetic.ulp + 2 * _ERF_TERMS * np.finfo(x.value.dtype).eps
    return (x.with_error(_erf(x.value / np.sqrt(x.value.dtype.type(2))), error) + 1) * 0.5


def _gated(x: Bounded, gate: Bounded) -> Bounded:
    """At −inf the limit is 0, and the product NaN."""
    return (x * gate).replaced(x.value == -np.inf, 0, np.nan)


def gelu(x: Bounded) -> Bounded:
    return _gated(x, _normal_cdf(x))


def _gelu_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    density = (x * x * -0.5).exp() * (1 / np.sqrt(2 * _PI))
    return (grad * (_normal_cdf(x) + x * density),)


def _gelu_angle(x: Bounded) -> Bounded:
    return (x + x * x * x * _CUBIC) * _SLOPE


def gelu_tanh(x: Bounded) -> Bounded:
    return _gated(x, (tanh(_gelu_angle(x)) + 1) * 0.5)


def _gelu_tanh_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    t, slope = tanh(_gelu_angle(x)), (x * x * (3 * _CUBIC) + 1) * _SLOPE
    return (grad * (t + 1 + x * (1 - t * t) * slope) * 0.5,)


def silu(x: Bounded) -> Bounded:
    return _gated(x, sigmoid(x))


def _silu_slope(x: Bounded) -> Bounded:
    s = sigmoid(x)
    return s + x * s * (1 - s)


def swiglu(a: Bounded, b: Bounded) -> Bounded:
    return silu(a).stored() * b


def _sigmoid_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    y = sigmoid(x).stored()
    return ((grad * (1 - y).stored()).stored() * y,)


def _tanh_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    y = tanh(x).stored()
    return (grad * (1 - (y * y).stored()).stored(),)


_OF_B = [dataclasses.replace(kind, name=f"{kind.name}-b") for kind in (values.LARGE, values.NAN)]


def _two_arrays(dice: Dice, case: Case) -> tuple[Any, ...]:
    pair = case.values.drawn(dice, case.shape), dice.weights(case.shape) * dice.choice([0.1, 1, 1.3], case.shape)
    return pair[::-1] if case.values in _OF_B else pair


def _sweep(dice: Dice, rows: int, width: int) -> Array:
    ends = by_row([0.1, 2, 6, 20, 120, dice.scales("underflow")[0]], rows)
    return np.asarray(ends * (np.linspace(-1, 1, width) + dice.uniform(-1, 1, (rows, width)) / width))


_SWEEP = Values("sweep", _sweep, "does an exponential overflow, or is a tail clamped or approximated?")
_KINDS = (values.LARGE, values.HUGE, values.TINY, values.NEGATIVE, values.ZERO, values.NAN, values.INFINITE)


def _cases(*layouts: str) -> list[Case]:
    return [
        Case("plain", (8, 32)),
        *of_values(Case("", (6, 500)), _SWEEP),
        *of_widths(Case("", (3, 0)), 33, 1, 2, 7, 31, 127, 128, 129, 1023, 1024, 1025),
        *of_values(Case("", (9, 29)), *_KINDS),
        *of_layouts(Case("", (6, 24)), *layouts),
        Case("one-element", (1, 1), about="width"),
        Case("three-axes", (2, 3, 20)),
        Case("many-rows", (259, 5)),
        Case("most-rows", (LONG, 2)),
        *of_widths(Case("", (2, 0)), 4096),
        Case("longest", (1, LONGEST)),
        *of_values(Case("round", (6, 128)), _SWEEP, values.LARGE, values.NAN),
    ]


GELU = Spec("gelu", gelu, _gelu_backward, _cases(), mistakes={"it is the tanh form: see specs.gelu_tanh": gelu_tanh})
GELU_TANH = Spec(
    "gelu_tanh", gelu_tanh, _gelu_tanh_backward, _cases(), mistakes={"it is the erf form: see specs.gelu": gelu}
)
SILU = Spec("silu", silu, lambda x, grad: (grad * _silu_slope(x),), _cases())
SIGMOID = Spec("sigmoid", sigmoid, _sigmoid_backward, _cases())
TANH = Spec("tanh", tanh, _tanh_backward, _cases())
SWIGLU = Spec(
    "swiglu",
    swiglu,
    lambda a, b, grad: ((grad * b).stored() * _silu_slope(a), grad * silu(a).stored()),
    [*_cases(*UNLIKE), *of_values(Case("", (9, 29)), *_OF_B)],
    _two_arrays,
    mistakes={
        "a and b are swapped": lambda a, b: swiglu(b, a),
        "the gate is sigmoid(a), and not a·sigmoid(a)": lambda a, b: sigmoid(a).stored() * b,
    },
)
