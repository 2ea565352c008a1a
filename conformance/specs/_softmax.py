"""Softmax and its relatives, whether they take two passes or rescale a running total."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbite.conformance.specs import _values as values
from kernelbite.conformance.specs._bounded import DIVISION, EXPONENTIAL, Array, Bounded, growth
from kernelbite.conformance.specs._cases import LONGEST, Case, row_cases
from kernelbite.conformance.specs._spec import Spec
from kernelbite.conformance.specs._values import Dice

IGNORED = -100

_RESCALING = EXPONENTIAL + 2
"""A step of a running total: an exponential, a product and a sum."""
_LOGARITHM = 3


def logarithms(x: Bounded, *, stores: bool) -> tuple[Bounded, Bounded]:
    """log_softmax(x), and logsumexp(x). `stores`: the steps of the latter may be kept in the inputs' type."""
    ulp, store = x.arithmetic.ulp, x.arithmetic.store if stores else 0
    top, masked = x.value.max(-1, keepdims=True), x.value == -np.inf
    below = np.where(masked, -np.inf, x.value - top)
    log_total = np.log(np.exp(below).sum(-1, keepdims=True))
    log_shares, gap = below - log_total, np.where(masked, 0, -below).astype(float)
    # x and its maximum may each be scaled by log2(e), and rounded, before one is taken from the other.
    slip = np.where(masked, 0, x.error + ulp * (x.magnitude + np.abs(top) + 3 * gap)).astype(float)
    term = slip + ulp * EXPONENTIAL + store * (gap + 1)
    moved = np.log1p(growth(log_shares, term).sum(-1, keepdims=True))
    moved = np.where(np.isinf(moved), (log_shares + term).max(-1, keepdims=True) + np.log(x.width), moved)
    summed = ulp * _RESCALING * (x.width - 1) + (ulp * _LOGARITHM + store) * (1 + log_total)
    total = x.with_error(top + log_total, moved + summed).rounded()
    shares = x.with_error(log_shares, slip + total.error).rounded().replaced(masked & np.isfinite(top), -np.inf)
    # With an infinite maximum, the shares have no meaning.
    shares = shares.replaced(np.isinf(top), np.where(x.value == np.inf, np.nan, -np.inf), np.nan)
    return shares, total.replaced(top == np.inf, np.inf, np.nan).replaced(top == -np.inf, -np.inf)


def shares_from(log_shares: Bounded) -> Bounded:
    shares = log_shares.exp()
    return shares.with_error(shares.value, np.minimum(shares.error, 1))


def softmax(x: Bounded) -> Bounded:
    """The shares add up to 1, so one that stands alone is near 1 however far its score may be off."""
    shares = shares_from(logarithms(x, stores=False)[0])
    greatest = np.arange(x.width) == x.value.argmax(-1)[..., None]
    others = np.where(greatest, 0, shares.size).sum(-1, keepdims=True)
    alone = 2 * others + x.arithmetic.roundings(_RESCALING * (x.width - 1) + DIVISION + 1)
    return shares.replaced(greatest & (alone < shares.error), shares.value, alone)


def log_softmax(x: Bounded) -> Bounded:
    return logarithms(x, stores=True)[0]


def logsumexp(x: Bounded) -> Bounded:
    return logarithms(x, stores=True)[1][..., 0]


def cross_entropy(logits: Bounded, targets: Array) -> Bounded:
    places = np.maximum(targets, 0)[:, None]
    losses = -log_softmax(logits).moved(lambda array: np.take_along_axis(array, places, -1)[:, 0])
    return losses.replaced(targets == IGNORED, 0)


def _stored_logarithms(log_shares: Bounded) -> Bounded:
    return log_shares.stored().replaced(log_shares.value == -np.inf, -np.inf)


def _softmax_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    """As y·(g − Σ g·y), or as g·y − y·Σ g·y."""
    y = shares_from(logarithms(x, stores=False)[0]).stored()
    weighted = (grad * y).stored()
    return (weighted - y * weighted.sum(),)


def _log_softmax_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    return (grad - shares_from(_stored_logarithms(log_softmax(x))) * grad.sum(),)


def _logsumexp_backward(x: Bounded, grad: Bounded) -> tuple[Bounded]:
    log_shares, total = logarithms(x, stores=True)
    from_stored = log_shares.with_error(log_shares.value, log_shares.error + (total.stored().error - total.error))
    return (grad[..., None] * shares_from(_stored_logarithms(from_stored)).stored(),)


def _cross_entropy_backward(logits: Bounded, targets: Array, grad: Bounded) -> tuple[Bounded]:
    shares = shares_from(_stored_logarithms(log_softmax(logits)))
    hits = np.equal(np.arange(logits.width), targets[:, None])
    gradient = (shares - hits).stored() * grad[:, None]
    return (gradient.replaced(targets[:, None] == IGNORED, 0),)


def _with_targets(dice: Dice, case: Case) -> tuple[Any, ...]:
    """Among them the last class, the first and the likeliest. None is masked."""
    logits = case.values.drawn(dice, case.shape)
    rows, width = logits.shape
    targets = np.asarray(dice.randint(width, size=rows), np.int64)
    targets[0::7], targets[2::7], targets[5::7] = width - 1, 0, logits[5::7].argmax(-1)
    targets = np.where(logits[np.arange(rows), targets] == -np.inf, logits.argmax(-1), targets)
    ignored = (np.arange(rows) % 4 == 3) & np.isfinite(logits.max(-1))
    return logits, np.where(ignored | (case.name == "all-ignored"), IGNORED, targets)


def _ignoring_nothing(logits: Bounded, targets: Array) -> Bounded:
    return cross_entropy(logits, targets).replaced(targets == IGNORED, 0, np.finfo(float).max)


def _cases(*kinds: values.Values) -> list[Case]:
    shapes = {"wide": (6, 300), "long": (3, 2500), "longest": (1, LONGEST)}
    wide = [Case(f"{name}-masked", shape, values.MASKED) for name, shape in shapes.items()]
    return [*row_cases(values.MASKED, values.INNER_NAN, values.INFINITE, *kinds), *wide]


def _down_columns(op: Callable[[Bounded], Bounded]) -> dict[str, Callable[[Bounded], Bounded]]:
    return {"it works down the columns, and not along the last axis": lambda x: op(x.turned).turned}


SOFTMAX = Spec("softmax", softmax, _softmax_backward, _cases(values.ALL_MASKED), mistakes=_down_columns(softmax))
LOG_SOFTMAX = Spec(
    "log_softmax", log_softmax, _log_softmax_backward, _cases(values.ALL_MASKED), mistakes=_down_columns(log_softmax)
)
LOGSUMEXP = Spec(
    "logsumexp",
    logsumexp,
    _logsumexp_backward,
    _cases(values.ALL_MASKED),
    mistakes={"the maximum is not added back": lambda x: logsumexp(x) - x.with_error(x.value.max(-1), 0)},
)
CROSS_ENTROPY = Spec(
    "cross_entropy",
    cross_entropy,
    _cross_entropy_backward,
    [*(case for case in _cases() if len(case.shape) == 2), Case("all-ignored", (3, 20))],
    _with_targets,
    mistakes={f"the target {IGNORED} is not ignored: only such rows are wrong": _ignoring_nothing},
)
