"""Attention, and the rotary embedding that goes before it."""

import dataclasses
import math
from typing import Any

import numpy as np

from kernelbite.conformance.specs import _values as values
from kernelbite.conformance.specs._bounded import Array, Bounded, joined
from kernelbite.conformance.specs._cases import LONG, Case, of_layouts, of_values, of_widths
from kernelbite.conformance.specs._libraries import UNLIKE
from kernelbite.conformance.specs._softmax import logarithms, shares_from, softmax
from kernelbite.conformance.specs._spec import Spec
from kernelbite.conformance.specs._values import Dice, Values


def _scale(q: Bounded) -> Bounded:
    return q.arithmetic.given(q.width).rsqrt()


def _scores(q: Bounded, k: Bounded, causal: bool, ahead: int = 0) -> Bounded:
    scores = (q @ k.turned) * _scale(q)
    return scores.replaced(causal & ~np.tri(q.value.shape[-2], scores.width, ahead, dtype=bool), -np.inf)


def attention(q: Bounded, k: Bounded, v: Bounded, causal: bool, ahead: int = 0) -> Bounded:
    """The probabilities may be stored before they meet v, and their total be that of the stored ones."""
    return softmax(_scores(q, k, causal, ahead)).stored().stored() @ v


def _attention_backward(q: Bounded, k: Bounded, v: Bounded, causal: bool, grad: Bounded) -> tuple[Bounded, ...]:
    """FlashAttention's, which takes the probabilities anew from the scores, with the forward's total and output."""
    shares = shares_from(logarithms(_scores(q, k, causal), stores=False)[0]).stored().stored()
    expected = (grad * (shares @ v).stored()).sum()
    slopes = (shares * (grad @ v.turned - expected) * _scale(q)).stored()
    return slopes @ k, slopes.turned @ q, shares.turned @ grad


def _normal(dice: Dice, rows: int, width: int) -> Array:
    return dice.normal(size=(rows, width))


def _sizes(scale: float, in_float16: float) -> Any:
    return lambda dice, *shape: dice.uniform(0.5, 1, shape) * (in_float16 if dice.dtype == "float16" else scale)


_PEAKED = Values("peaked", lambda *draw: 8 * _normal(*draw), "does an exponential overflow, or lack its rescaling?")
_LARGE = Values("large", _sizes(100, 100), "are the scores kept in half precision, or is their maximum not taken off?")
_NEGATIVE = Values(
    "negative", _sizes(12, 12), "all scores are negative: does their maximum start from 0, or padding count?"
)
_FAR_BELOW = Values(
    "far-below",
    _sizes(1e7, 3e4),
    "all scores are far below 0: is the mask, or the start of their maximum, a finite number?",
    gradient=False,
)
_RISING = Values("rising", _sizes(1, 1), "the scores rise along the keys: is a running total not rescaled?")
_FLAT = Values("flat", lambda *draw: _normal(*draw) / 8, values.ALIKE.cause)

_NAN_KEYS = Values(
    "nan-keys", _normal, "is a NaN in k or v lost, or does it spread to other heads?", gradient=False, nan=True
)


def _queries_keys_values(dice: Dice, case: Case) -> tuple[Any, ...]:
    kind, shape = case.values, (*case.shape[:2], case.keys or case.shape[2], case.shape[3])
    q, k, v = (dice.normal(size=each) for each in (case.shape, shape, shape))
    if kind is not values.NOISE:
        q = kind.drawn(dice, case.shape)
    if kind in (_PEAKED, _LARGE, _NEGATIVE, _FAR_BELOW):
        k = kind.drawn(dice, shape) * (1 if kind is _LARGE else -1)
    if kind is _RISING:
        k = k / 4 + np.linspace(-4, 4, shape[2])[:, None]
    if kind is _NAN_KEYS:
        k[0, 0, shape[2] // 2, 0] = v[0, -1, shape[2] // 2, 0] = np.nan
    if kind is values.TINY:
        return q, k, (v + 0.5) * dice.scales("tiny")[1], case.setting
    return q, k, values.ALIKE.drawn(dice, shape) if kind is _FLAT else v + 0.5, case.setting


def _both_ways(*cases: Case) -> list[Case]:
    masked = (dataclasses.replace(case, name=f"causal-{case.name}", setting=True) for case in cases)
    return [case for pair in zip(cases, masked, strict=True) for case in pair]


def _attending(name: str, *shape: int, **fields: Any) -> Case:
    return Case(name, shape, setting=False, **fields)


def _of_lengths(*lengths: int) -> list[Case]:
    return [_attending(f"length-{length}", 1, 1, length, 16, about="length") for length in lengths]


ATTENTION = Spec(
    "attention",
    attention,
    _attention_backward,
    [
        *_both_ways(_attending("plain", 1, 1, 32, 32), _attending("heads", 2, 3, 19, 16), *_of_lengths(33, 1, 65, 129)),
        *_both_ways(*of_values(_attending("", 1, 2, 21, 16), _PEAKED, _LARGE, _NEGATIVE, _FAR_BELOW)),
        *_both_ways(*of_values(_attending("", 1, 1, 150, 16), _RISING)),
        *of_values(_attending("", 1, 2, 9, 16), values.ZERO, values.TINY, values.INNER_NAN),
        *of_values(_attending("", 1, 3, 9, 16), _NAN_KEYS),
        *_of_lengths(2, 31, 64, 127),
        *of_widths(_attending("", 1, 2, 9, 0), 1, 7, 33, 64, 80, 128),
        *of_layouts(_attending("", 2, 3, 10, 16), "heads-inside", *UNLIKE),
        _attending("more-keys", 2, 2, 5, 16, keys=70),
        _attending("fewer-keys", 2, 2, 70, 16, keys=5),
        _attending("one-query", 1, 2, 1, 16, keys=257),
        *_both_ways(_attending("many-tiles", 2, 2, 136, 64), _attending("whole-tiles", 1, 1, 256, 128)),
        Case("causal-length-520", (1, 1, 520, 8), setting=True, about="length"),
        _attending("long", 1, 1, 3, 16, keys=LONG, values=_FLAT),
        Case("causal-long", (1, 1, 300, 16), _FLAT, setting=True),
    ],
    _queries_keys_values,
    mistakes={
        "the scores are not scaled by 1/√width": lambda q, k, v, causal: attention(q / _scale(q), k, v, causal),
        "the scores are scaled by 1/width": lambda q, k, v, causal: attention(q * _scale(q), k, v, causal),
        "the scores are scaled for a width that is padded to a power of two": lambda q, k, v, causal: attention(
            q * math.sqrt(q.width / 2 ** math.ceil(math.log2(q.width))), k, v, causal
        ),
        "causal is ignored": lambda q, k, v, causal: attention(q, k, v, not causal),
        "the causal mask is off by one": lambda q, k, v, causal: [attention(q, k, v, causal, by) for by in (1, -1)],
    },
    setting_cause="is the causal mask wrong?",
    multiplies_matrices=True,
)


def _rotated(x: Bounded) -> Bounded:
    return joined([-x[..., x.width // 2 :], x[..., : x.width // 2]])


def rope(x: Bounded, cos: Bounded, sin: Bounded) -> Bounded:
    return (x * cos).stored() + (_rotated(x) * sin).stored()


def _interleaved(x: Bounded, cos: Bounded, sin: Bounded) -> list[Bounded]:
    order = np.arange(x.width).reshape(-1, 2).T.ravel()
    tables = [(cos, sin), (cos[..., order], sin[..., order])]
    return [rope(x[..., order], *table)[..., np.argsort(order)] for table in tables]


def _with_angles(dice: Dice, case: Case) -> tuple[Any, ...]:
    """Both halves of a table are alike, as a model's are, so a kernel may read only one."""
    length, width = case.shape[-2:]
    angles = np.tile(dice.uniform(-np.pi, np.pi, (length, width // 2)), 2)
    return case.values.drawn(dice, case.shape), np.cos(angles), np.sin(angles)


ROPE = Spec(
    "rope",
    rope,
    lambda x, cos, sin, grad: (rope(grad, cos, -sin),),
    [
        Case("plain", (1, 1, 8, 32)),
        Case("heads", (2, 3, 5, 16)),
        *of_widths(Case("", (2, 2, 3, 0)), 34, 2, 6, 30, 64, 80, 128, 130, 256, 258),
        *(Case(f"length-{length}", (1, 2, length, 8), about="length") for length in (1, 33, 257)),
        *of_values(Case("", (1, 2, 6, 16)), values.LARGE, values.HUGE, values.TINY, values.ZERO, values.NAN),
        *of_values(Case("", (1, 2, 6, 16)), values.INFINITE),
        *of_layouts(Case("", (2, 3, 5, 16)), "heads-inside", *UNLIKE),
        Case("many-heads", (2, 33, 2, 8)),
        Case("long", (1, 1, LONG, 8)),
    ],
    _with_angles,
    mistakes={
        "it turns the other way: is the minus on the wrong half?": lambda x, cos, sin: rope(x, cos, -sin),
        "it pairs neighbours, as GPT-J does, and not the two halves": _interleaved,
    },
    widths=range(2, LONG, 2),
)
