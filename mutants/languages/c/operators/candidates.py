"""A mutant as an operator proposes it, and what operators may ask about the code around it."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kernelbite.mutants.languages.c.dialects import Dialect
from kernelbite.mutants.languages.c.emit.rewrite import Change, Edit, Parts
from kernelbite.mutants.languages.c.hazards.aliases import Aliases
from kernelbite.mutants.languages.c.hazards.risks import Risk, Risks
from kernelbite.mutants.languages.c.parse.tree import Function, Node

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Candidate:
    operator: str
    node: Node
    """The smallest node that holds the edit."""
    tokens: range
    parts: Parts
    """What replaces `tokens`."""
    description: str
    reach: Risk
    shown: Parts | None = None
    """The replacement as a person would write it, in either language, where `parts` is not that."""
    pivot: int | None = None
    """The token to which the mutant belongs, if it lies in a macro. None if it is about `tokens` as a whole."""
    helpers: tuple[str, ...] = ()
    """Definitions that `parts` needs."""
    framed: str = "{}"
    """What the report puts around `shown`. It is no part of the id."""
    singly: bool = False
    """Behind a switch it would be another bug, or none."""


@dataclass(frozen=True)
class Joint:
    """One mutant that takes several edits in a function. Its place runs from the first that is typed to the last."""

    planted: Sequence[Candidate]
    typed: Sequence[Edit]
    """The same bug as a person would write it."""

    @classmethod
    def of(cls, planted: Sequence[Candidate]) -> "Joint":
        return cls(planted, [Edit(one.tokens, one.parts) for one in planted])

    @property
    def operator(self) -> str:
        return self.planted[0].operator


@dataclass(frozen=True)
class Obstacle:
    """A site that an operator had to pass over."""

    operator: str
    tokens: range
    reason: str


@dataclass(frozen=True)
class Setting:
    """A mutant that changes how a kernel is compiled."""

    operator: str
    description: str
    change: Change
    reach: Risk


@dataclass(frozen=True)
class Context:
    dialect: Dialect
    options: tuple[str, ...]
    """Those that are left to the compiler."""
    texts: Sequence[str]
    borrowed: frozenset[int]
    """The tokens that were spelled in a library."""
    functions: Sequence[Function]
    aliases: Aliases
    risks: Risks
    _kept: dict[object, Any] = field(default_factory=dict)

    def once(self, question: Callable[..., _Answer], *about: object) -> _Answer:
        """`question(self, *about)`, worked out only the first time: for what many nodes ask alike."""
        if (question, about) not in self._kept:
            self._kept[question, about] = question(self, *about)
        answer: _Answer = self._kept[question, about]
        return answer

    @functools.cached_property
    def overloaded(self) -> set[str]:
        """The operators that the program defines."""
        return {word for before, word in itertools.pairwise(self.texts) if before == "operator"}

    def text(self, node: Node) -> str:
        return " ".join(word for word in self.texts[node.tokens.start : node.tokens.stop] if word not in "()")

    def replace(self, operator: str, node: Node, parts: Parts, description: str) -> Candidate:
        """Put `parts` in the place of an expression."""
        pivot = node.pivot if node.pivot >= 0 else None
        return Candidate(operator, node, node.tokens, parts, description, self.risks.of_value(node), pivot=pivot)

    def swap(self, operator: str, node: Node, word: str) -> Candidate:
        """Change an operator for one that binds as tightly, or a function for another."""
        tokens, description = range(node.pivot, node.pivot + 1), f"{self.texts[node.pivot]} made {word}"
        reach = self.risks.of_value(node)
        return Candidate(operator, node, tokens, (word,), description, reach, pivot=node.pivot)

    def drop(self, operator: str, statement: Node, description: str) -> Candidate:
        reach = self.risks.of_dropping(statement)
        return Candidate(operator, statement, statement.tokens, ("(void)0",), description, reach, shown=("",))


Finder = Callable[[Context, Function], Iterable[Candidate | Joint | Obstacle]]
"""What an operator registers. It is called for each function that a kernel reaches, and proposes its mutants there."""


@dataclass(frozen=True)
class PerKernel:
    """Registered in place of a `Finder` by an operator that changes no code."""

    find: Callable[[Context, Function], Iterable[Setting]]


def operand(node: Node) -> Parts:
    """`node`, fit to stand beside any operator."""
    loose = node.kind in ("binary", "logical", "choice", "assign") and node.outer == node.tokens
    return ("(", node.tokens, ")") if loose else (node.outer,)


def grouped(node: Node, *parts: str | range) -> Parts:
    """`parts`, fit to stand in the place of `node`."""
    free = node.outer != node.tokens or node.role in ("value", "index", "argument", "statement", "condition")
    return parts if free else ("(", *parts, ")")
