"""Layer norm and RMS norm."""

from typing import Any

import numpy as np

from kernelbite.conformance.specs import _values as values
from kernelbite.conformance.specs._bounded import Bounded
from kernelbite.conformance.specs._cases import Case, row_cases
from kernelbite.conformance.specs._libraries import UNLIKE
from kernelbite.conformance.specs._reductions import PADDED_LANES, padded_variances
from kernelbite.conformance.specs._spec import Spec
from kernelbite.conformance.specs._values import Dice, Values

_EPS_OUTSIDE = "eps is added outside the root"
_EPS_IGNORED = "eps is ignored, or is a constant of the kernel's"
_WEIGHT_IGNORED = "the weight is ignored"
_USUAL_EPS = (0.0, 1e-5, 1e-6, 1e-8, 1e-12)

_SMALL = Values(
    "small",
    lambda dice, rows, width: values.NOISE.rows(dice, rows, width) / 500,
    "is eps misplaced, or a square kept in half?",
)
_SAME_ROWS = Values(
    "same-rows",
    lambda dice, rows, width: dice.normal(size=width) + dice.normal(size=(rows, width)) / 10,
    values.ALIKE.cause,
)
_FIRST, *_REST = row_cases(values.NAN, values.INFINITE, setting=1e-5, layouts=tuple(UNLIKE))
_CASES = [
    _FIRST,
    Case("large-eps", (5, 24), setting=0.3),
    Case("small-eps", (5, 24), _SMALL, setting=1e-6),
    Case("tiny-eps", (5, 24), _SMALL, setting=1e-12),
    *_REST,
    Case("narrow-offset", (24, 7), values.OFFSET, setting=1e-5),
    Case("tall", (1000, 8), _SAME_ROWS, setting=1e-5),
]


def _scale(mean_square: Bounded, eps: float) -> Bounded:
    return (mean_square + eps).rsqrt(least=eps)


def _over_rows(terms: Bounded) -> Bounded:
    return terms.moved(lambda array: array.reshape(-1, terms.width).T).sum()[:, 0]


def layer_norm(x: Bounded, weight: Bounded, bias: Bounded, eps: float) -> Bounded:
    return _normalised(x, _scale(x.variance(), eps), weight, bias)


def _normalised(x: Bounded, scale: Bounded, weight: Bounded, bias: Bounded) -> Bounded:
    return (x - x.mean()) * scale * weight + bias


def _layer_norm_backward(x: Bounded, weight: Bounded, bias: Bounded, eps: float, grad: Bounded) -> tuple[Bounded, ...]:
    scale = _scale(x.variance(), eps).stored()
    unit, weighted = (x - x.mean().stored()) * scale, grad * weight
    dx = scale * (weighted - weighted.mean() - unit * (weighted * unit).mean())
    return dx, _over_rows(grad * unit), _over_rows(grad)


def rms_norm(x: Bounded, weight: Bounded, eps: float) -> Bounded:
    """Llama's form goes back to the inputs' type before the weight."""
    return (x * _scale((x * x).mean(), eps)).stored() * weight


def _rms_norm_backward(x: Bounded, weight: Bounded, eps: float, grad: Bounded) -> tuple[Bounded, ...]:
    scale = _scale((x * x).mean(), eps).stored()
    unit, weighted = x * scale, (grad * weight).stored()
    return scale * (weighted - unit * (weighted * unit).mean()), _over_rows((grad * unit.stored()).stored())


def _with_weight(dice: Dice, case: Case) -> tuple[Any, ...]:
    """A few weights are 0, for a backward that divides the output by them."""
    weight = dice.weights(case.shape[-1:])
    weight[3:-1:1000] = 0
    return case.values.drawn(dice, case.shape), weight, case.setting


def _with_bias(dice: Dice, case: Case) -> tuple[Any, ...]:
    """A bias would hide the errors of tiny values."""
    x, weight, eps = _with_weight(dice, case)
    return x, weight, dice.normal(size=weight.shape) * (0 if case.values is values.TINY else 0.5), eps


def _ones(like: Bounded) -> Bounded:
    return like.arithmetic.given(np.ones(like.value.shape))


LAYER_NORM = Spec(
    "layer_norm",
    layer_norm,
    _layer_norm_backward,
    _CASES,
    _with_bias,
    mistakes={
        _WEIGHT_IGNORED: lambda x, w, b, eps: layer_norm(x, _ones(w), b, eps),
        "the bias is ignored": lambda x, w, b, eps: layer_norm(x, w, b * 0, eps),
        "the bias is added before the weight": lambda x, w, b, eps: layer_norm(x, w, b * w, eps),
        _EPS_IGNORED: lambda x, w, b, eps: [layer_norm(x, w, b, other) for other in _USUAL_EPS],
        _EPS_OUTSIDE: lambda x, w, b, eps: _normalised(x, _ones(x) / (x.variance().sqrt() + eps), w, b),
        "the variance is divided by n - 1": lambda x, w, b, eps: _normalised(
            x, _scale(x.variance() * x.width / (x.width - 1), eps), w, b
        ),
        PADDED_LANES: lambda x, w, b, eps: [_normalised(x, _scale(v, eps), w, b) for v in padded_variances(x)],
    },
    setting_cause="is eps misplaced?",
)
RMS_NORM = Spec(
    "rms_norm",
    rms_norm,
    _rms_norm_backward,
    _CASES,
    _with_weight,
    mistakes={
        _WEIGHT_IGNORED: lambda x, w, eps: rms_norm(x, _ones(w), eps),
        "it multiplies by 1 + weight, as Gemma does": lambda x, w, eps: rms_norm(x, w + 1, eps),
        _EPS_IGNORED: lambda x, w, eps: [rms_norm(x, w, other) for other in _USUAL_EPS],
        _EPS_OUTSIDE: lambda x, w, eps: (x / ((x * x).mean().sqrt() + eps)).stored() * w,
        "the mean is taken off, as in layer norm": lambda x, w, eps: rms_norm(x - x.mean(), w, eps),
    },
    setting_cause="is eps misplaced?",
)
