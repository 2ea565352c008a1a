"""The product of two matrices."""

from typing import Any

import numpy as np

from kernelbite.conformance.specs import _values as values
from kernelbite.conformance.specs._bounded import Array
from kernelbite.conformance.specs._cases import LONG, Case, of_layouts, of_values
from kernelbite.conformance.specs._libraries import UNLIKE
from kernelbite.conformance.specs._spec import Spec
from kernelbite.conformance.specs._values import Dice, Values


def _pairs(dice: Dice, rows: int, width: int) -> Array:
    """Large numbers, of which the second half repeats the first."""
    half = dice.scales("large")[0] * dice.uniform(0.5, 1, (rows, (width + 1) // 2))
    return np.tile(half, 2)[:, :width] + dice.normal(size=(rows, width))


_CANCELLING = Values(
    "cancelling", _pairs, "the products are large and their sum is not: is it taken in half precision?"
)


def _factors(dice: Dice, case: Case) -> tuple[Any, ...]:
    a, (_, inner) = case.values.drawn(dice, case.shape), case.shape
    if case.values is _CANCELLING:
        return a, np.where(np.arange(inner) < inner / 2, 1, -1)[:, None] * _pairs(dice, case.columns, inner).T
    if case.values in (values.WHOLE, values.ALIKE, values.ZERO, values.HUGE, values.INNER_NAN):
        return a, case.values.drawn(dice, (case.columns, inner)).T
    return a, dice.weights((inner, case.columns))


def _sized(rows: int, inner: int, columns: int) -> Case:
    return Case(f"{rows}x{inner}x{columns}", (rows, inner), columns=columns, about="width")


_SIZES = [(33, 35, 37), (1, 1, 1), (1, 40, 9), (9, 40, 1), (7, 1, 5), (31, 17, 15), (5, 129, 3), (64, 64, 64)]
_KINDS = (values.LARGE, values.HUGE, values.TINY, values.OFFSET, values.ZERO, values.INNER_NAN, values.INFINITE)

MATMUL = Spec(
    "matmul",
    lambda a, b: a @ b,
    lambda a, b, grad: (grad @ b.turned, a.turned @ grad),
    [
        Case("plain", (32, 32), columns=32),
        *(_sized(*sizes) for sizes in _SIZES),
        *of_values(Case("", (9, 22), columns=13), *_KINDS, _CANCELLING),
        *of_layouts(Case("", (12, 24), columns=40), *UNLIKE),
        Case("tall", (259, 9), columns=20),
        Case("wide", (20, 9), columns=259),
        Case("many-tiles", (130, 67), columns=129),
        Case("whole-tiles", (256, 192), columns=128),
        Case("most-rows", (LONG, 2), columns=3),
        *of_values(Case("long", (3, LONG), columns=5), values.NOISE, values.ALIKE, values.WHOLE),
    ],
    _factors,
    multiplies_matrices=True,
)
