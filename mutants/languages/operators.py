"""The Operator interface, and its registry. The names are known with no operator or parser loaded."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelbite.core.errors import KernelbiteError
from kernelbite.core.registry import Registry

FLUSHING = "flushing"
"""No operator of a run: it is made only to confirm the cause of a failure."""


@dataclass(frozen=True)
class Operator:
    """Where one kind of bug can be planted.

    A package adds one by an entry point in `kernelbite.operators`. Its name is then good for `--operator` and for
    `bites` marks, and its mutants are scored like any others.
    """

    finders: Mapping[str, Sequence[object]]
    """By language: what finds its sites, or `module:attribute` to load that only once the language is met.

    Each language says what a finder is. For "opencl" and "cuda" it is a `Finder` of `c.operators.candidates`.
    For "triton" it takes a `Function` of `triton.function` and a `Flow`, and yields changes.
    Kernels that nvcc builds get the mutants of "cuda". For "nvcc" it is a `Finder` of `c.compiled.launches`.
    """


def finders(language: str) -> list[Any]:
    """Those of all operators, in their order. One that several operators share comes once."""
    found = []
    for name in OPERATORS.names:
        if not isinstance(operator := OPERATORS[name], Operator):
            raise KernelbiteError(f"the operator {name!r} is a {type(operator).__name__}, not an Operator")
        try:
            given = operator.finders.get(language, ())
            found += [pkgutil.resolve_name(one) if isinstance(one, str) else one for one in given]
        except (ImportError, AttributeError, ValueError) as error:
            raise KernelbiteError(f"the operator {name!r} cannot be loaded: {error}") from None
    return list(dict.fromkeys(found))


_FIRST = (
    *("epsilon", "nan-count", "fmad", "fast-math", "precision", "barrier", "atomic", "bounds"),
    *("arithmetic", "comparison", "constant", "call", "statement"),
)
_OF_A_LAUNCH = ("grid", "launch-axes", "shared-bytes")
LATER = (
    *("input", "mask", "other", "cast", "stride", "axis", "program-id", "accumulator", *_OF_A_LAUNCH),
    *("first-element", "output", "swap", "term", "floor", "guard", "infinity", "int32", "half", "rounding", "digit"),
)
"""Users' catalogued bugs could have these names before the operators had them, and still may.

In a program of a host that is older than they are, their mutants are scored only where the project asks."""
_OURS = (*_FIRST, *LATER)
OPERATORS: Registry[Operator] = Registry(
    "operator", {name: f"kernelbite.mutants.languages._built_in:{name.upper().replace('-', '_')}" for name in _OURS}
)
"""A mutant that several of them propose belongs to the first."""
