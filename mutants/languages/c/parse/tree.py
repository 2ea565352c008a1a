"""A typed syntax tree over the expanded tokens, the same for both languages."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal[
    "block", "if", "switch", "loop", "return", "break", "continue", "goto", "asm", "variable", "statement",
    "literal", "constant", "name", "member", "lane", "index", "unary", "binary", "logical", "assign", "choice",
    "cast", "call", "construct", "list", "lambda", "expression",
]  # fmt: skip
Role = Literal[
    "", "statement", "start", "step", "condition", "value", "target", "index", "argument", "receiver", "branch",
    "left", "right",
]  # fmt: skip
Origin = Literal["", "library", "collective"]
"""Of a function that is neither built in nor the program's. A collective one may wait for other threads."""

ORDERINGS = ("<", "<=", ">", ">=")
COMPARISONS = (*ORDERINGS, "==", "!=")
NARROW_FLOATS = {"__half": "f2", "__nv_bfloat16": "bfloat16", "c10::Half": "f2", "c10::BFloat16": "bfloat16"}
"""Records that are numbers, and NumPy's names for them."""
JUMPS = ("return", "break", "continue", "goto")


@dataclass(frozen=True)
class Type:
    kind: Literal["float", "int", "pointer", "array", "record", "void", "other"]
    name: str = ""
    """As the compiler would spell it, without qualifiers. For a pointer, that of its target, address space and all."""
    bits: int = 0
    count: int = 1
    """Lanes of a vector, or elements of an array; 0 if unknown."""
    reference: bool = False
    """A reference through which one may write."""
    fields: tuple["Field", ...] = ()
    element: "Type | None" = None
    view: bool = False
    """It is a library's record around a pointer, such as a span, and is taken for that pointer."""


@dataclass(frozen=True)
class Field:
    name: str
    key: int
    type: Type
    hidden: bool = False
    """It is private to a library."""


VOID = Type("void")


@dataclass(eq=False, slots=True)
class Node:
    """A statement or an expression. Parentheses and implicit conversions have no nodes of their own."""

    kind: Kind
    tokens: range
    type: Type = VOID
    children: list["Node"] = field(default_factory=list)
    word: str = ""
    """Its operator, or the name of its variable, field or function."""
    pivot: int = -1
    """The token of its operator or function name."""
    key: int = 0
    """Of a variable or field: the same wherever it is declared or used."""
    callee: "Function | None" = None
    role: Role = ""
    parent: "Node | None" = None
    fixed: bool = False
    """It must be known at compile time, or cannot take a wrapping for another reason."""
    outer: range = range(0)
    """Its tokens with the parentheses around it."""
    converted: Type = VOID
    """Its type after implicit conversions."""
    indirect: bool = False
    """It is a call through a pointer, or of a virtual method."""
    origin: Origin = ""
    """Of the function that it calls."""
    refers: bool = False
    """It is a call into a library that gives a reference."""
    lent: bool = False
    """It is handed to a library in such a way that the call may change it."""
    _below: dict[object, bool] = field(default_factory=dict, repr=False)
    _above: dict[object, "Node | None"] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.outer = self.tokens
        self.converted = self.type

    def adopt(self, child: "Node | None", role: Role = "") -> None:
        if child is not None:
            child.parent, child.role = self, role
            self.children.append(child)

    def having(self, role: Role) -> list["Node"]:
        return [child for child in self.children if child.role == role]

    def walk(self) -> Iterator["Node"]:
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)

    def lineage(self) -> Iterator["Node"]:
        """This node, its parent, and so on."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def contains(self, test: Callable[["Node"], bool]) -> bool:
        """Whether this node or one in it passes. Answers are kept by `test`, so the tree must be complete."""
        if test not in self._below:
            unknown = [self]
            for node in unknown:
                unknown += [child for child in node.children if test not in child._below]
            for node in reversed(unknown):
                node._below[test] = any(child._below[test] for child in node.children) or test(node)
        return self._below[test]

    def nearest(self, test: Callable[["Node"], bool]) -> "Node | None":
        """The first of its lineage that passes. Answers are kept as in `contains`."""
        passed, found = [], None
        for node in self.lineage():
            if test in node._above:
                found = node._above[test]
                break
            passed.append(node)
            if test(node):
                found = node
                break
        for node in passed:
            node._above[test] = found
        return found

    def each_around(self, test: Callable[["Node"], bool]) -> Iterator["Node"]:
        """All of its lineage that pass."""
        node = self.nearest(test)
        while node is not None:
            yield node
            node = node.parent and node.parent.nearest(test)

    @property
    def is_constant(self) -> bool:
        return not self.contains(_varies)

    @property
    def has_effects(self) -> bool:
        return self.contains(_acts)


def _varies(node: Node) -> bool:
    return node.kind in ("name", "member", "call")


def _acts(node: Node) -> bool:
    return (
        node.kind == "assign"
        or (node.kind == "call" and any(child.converted.kind == "pointer" for child in node.children))
        or (node.callee is not None and node.callee.writes)
        or any(child.lent for child in node.children)
    )


@dataclass(eq=False)
class Function:
    """One function, one instance of a template, or the initialiser of a constant at file scope."""

    name: str
    name_token: int
    body: Node
    result: Type = VOID
    parameters: list[Node] = field(default_factory=list)
    launch_names: list[str] = field(default_factory=list)
    """Empty unless it is a kernel."""
    template: bool = False
    obstacle: str = ""
    """Why it cannot be mutated."""
    uses: list["Function"] = field(default_factory=list)
    opaque: bool = False
    """It is called in a way that we cannot follow, or we cannot see what it does."""

    @functools.cached_property
    def writes(self) -> bool:
        """Whether it may change anything but its own variables, other than through a pointer that it is given."""
        return any(parameter.type.reference for parameter in self.parameters) or any(
            node.kind == "assign" and node.children[0].kind == "member" and not node.children[0].children
            for node in self.body.walk()
        )

    def reach(self) -> list["Function"]:
        """Itself and all that it may call."""
        found = {self: None}
        waiting = [self]
        while waiting:
            for used in waiting.pop().uses:
                if used not in found:
                    found[used] = None
                    waiting.append(used)
        return list(found)


@dataclass(frozen=True)
class Definition:
    """A function as it is written, whether or not a kernel reaches it."""

    name: str
    head: range
    """Its tokens before the body."""
    name_token: int
    body: range
    result: Type
    result_spelling: str
    kernel: bool
    constexpr: bool
