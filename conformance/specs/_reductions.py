"""Sums, moments and extremes of rows."""

import numpy as np

from kernelbite.conformance.specs import _values as values
from kernelbite.conformance.specs._bounded import Array, Bounded
from kernelbite.conformance.specs._cases import LONGEST, Case, row_cases
from kernelbite.conformance.specs._spec import FLOATS, Spec

_CASES = row_cases(values.NAN, values.INFINITE)
_EXTREME_CASES = [
    *row_cases(values.NAN, values.INFINITE, values.MASKED, values.ALL_MASKED),
    Case("longest-noise", (1, LONGEST)),  # its maximum comes last
]
_ORDERED = (*FLOATS, "int32", "int64")

PADDED_LANES = "lanes past the row's end add (0 - mean)² to the variance"


def padded_variances(x: Bounded) -> list[Bounded]:
    """As a kernel has it that centres its padding too, for each likely size of block."""
    padded = {-(-x.width // block) * block for block in 2 ** np.arange(2, 14)}
    return [x.variance() + x.mean() * x.mean() * float(total / x.width - 1) for total in sorted(padded - {x.width})]


def _spread(grad: Bounded, x: Bounded) -> Bounded:
    return grad.moved(lambda array: np.broadcast_to(array[..., None], x.value.shape))


def _reversed(x: Bounded) -> Bounded:
    return x[..., ::-1]


def _max_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    """Pooled. Tied maxima may share the gradient evenly, by a count and a quotient in the inputs' type."""
    ties = _are_maxima(x.value).sum(-1, keepdims=True)
    shares = (_spread(grad, x) / x.arithmetic.given(ties).stored()).stored() * ties
    return (shares.replaced(ties == 1, grad.value[..., None]).replaced(~_is_first_maximum(x.value), 0),)


def _pooled(x: Array, gradient: Array) -> Array:
    """With the shares of tied maxima added up at the first of them."""
    tied = np.where(_are_maxima(x), gradient, 0)
    return np.asarray(gradient - tied + _is_first_maximum(x) * tied.sum(-1, keepdims=True))


def _are_maxima(x: Array) -> Array:
    return np.asarray(x == x.max(-1, keepdims=True))


def _is_first_maximum(x: Array) -> Array:
    return np.asarray(np.arange(x.shape[-1]) == x.argmax(-1)[..., None])


def _padded_variance(x: Bounded) -> list[Bounded]:
    return [variance[..., 0] for variance in padded_variances(x)]


SUM = Spec("sum", lambda x: x.sum()[..., 0], lambda x, grad: (_spread(grad, x),), _CASES)
MEAN = Spec("mean", lambda x: x.mean()[..., 0], lambda x, grad: (_spread(grad, x) / x.width,), _CASES)
VAR = Spec(
    "var",
    lambda x: x.variance()[..., 0],
    lambda x, grad: ((_spread(grad, x) * 2 / x.width).stored() * (x - x.mean().stored()).stored(),),
    _CASES,
    mistakes={
        "the variance is divided by n - 1, and ddof is 0 here": lambda x: (
            x.variance()[..., 0] * x.width / (x.width - 1)
        ),
        PADDED_LANES: _padded_variance,
    },
)
CUMSUM = Spec(
    "cumsum",
    lambda x: x.cumsum(),
    lambda x, grad: (_reversed(_reversed(grad).cumsum()),),
    _CASES,
    mistakes={"each sum leaves its own element out": lambda x: x.cumsum() - x},
)
MAX = Spec(
    "max",
    lambda x: x.with_error(x.value.max(-1), 0),
    _max_backward,
    _EXTREME_CASES,
    mistakes={
        "the maximum starts from 0, or a row is padded with 0": lambda x: x.with_error(x.value.max(-1, initial=0), 0),
        "the maximum starts from FLT_MIN, which is the least positive number": lambda x: x.with_error(
            x.value.max(-1, initial=x.arithmetic.tiny), 0
        ),
    },
    dtypes=_ORDERED,
    pooled=_pooled,
)
ARGMAX = Spec(
    "argmax",
    lambda x: x.arithmetic.given(x.value.argmax(-1)),
    None,
    _EXTREME_CASES,
    mistakes={
        "a tie goes to the last maximum, and NumPy takes the first": lambda x: x.arithmetic.given(
            x.width - 1 - _reversed(x).value.argmax(-1)
        )
    },
    dtypes=_ORDERED,
    gives_indices=True,
)
