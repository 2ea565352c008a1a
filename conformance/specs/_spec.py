"""What is declared of an op, so that any implementation of it can be tested."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernelbite.conformance.specs._bounded import Array, Bounded
from kernelbite.conformance.specs._cases import LONGEST, Case
from kernelbite.conformance.specs._values import Dice

FLOATS = ("float16", "bfloat16", "float32", "float64")


def one_array(dice: Dice, case: Case) -> tuple[Any, ...]:
    x = case.values.drawn(dice, case.shape)
    return (x,) if case.setting is None else (x, case.setting)


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    forward: Callable[..., Bounded]
    """Takes the subject's arguments, with each array of floats as `Bounded`."""
    backward: Callable[..., tuple[Bounded, ...]] | None
    """Takes the upstream gradient after those, and gives a gradient for each of the first few."""
    cases: Sequence[Case]
    arguments: Callable[[Dice, Case], tuple[Any, ...]] = one_array
    """Arrays of floats are then rounded to the type under test."""
    mistakes: Mapping[str, Callable[..., Bounded | list[Bounded]]] = field(default_factory=dict)
    """Wrong formulas, by the words that name them. A failure that fits a result of one has its cause."""
    setting_cause: str = ""
    """What is likely, if a case passes with the first one's setting."""
    dtypes: Sequence[str] = FLOATS
    widths: Sequence[int] = range(1, LONGEST + 1)
    multiplies_matrices: bool = False
    gives_indices: bool = False
    pooled: Callable[[Array, Array], Array] | None = None
    """Where the gradient is not unique: from the first input and a gradient, the part of it that is."""

    @functools.cached_property
    def parameters(self) -> list[str]:
        return [name for name, it in inspect.signature(self.forward).parameters.items() if it.default is it.empty]
