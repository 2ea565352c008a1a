"""One `@triton.jit` function as its file has it, and the changes that an operator can propose in it."""

import ast
import bisect
import functools
import hashlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kernelbite.devices.triton.specialisation import Function as Given

_BUILT_IN = ("range", "min", "max", "float", "int", "len", "isinstance", "getattr", "hasattr", "print")
_ATOMS = ast.Name | ast.Constant | ast.Call | ast.Attribute | ast.Subscript
_COMMENT = re.compile(r"#.*")


class Call(NamedTuple):
    node: ast.Call
    name: str = ""
    """What Triton or Python calls it, however it was imported. Empty for any other function."""
    module: str = ""
    helper: int | None = None
    """Its place among the program's functions, if it is one of them."""
    receiver: ast.expr | None = None
    """For a method, the tensor."""

    @property
    def operands(self) -> list[ast.expr]:
        return [*([self.receiver] if self.receiver else []), *self.node.args]

    def argument(self, position: int, keyword: str) -> ast.expr | None:
        """None, too, where `None` is passed."""
        named = (one.value for one in self.node.keywords if one.arg == keyword)
        found = next(named, None) or next(iter(self.operands[position:]), None)
        return None if isinstance(found, ast.Constant) and found.value is None else found


@dataclass(frozen=True)
class Change:
    """What a finder yields."""

    operator: str
    node: ast.AST
    """The expression or statement whose meaning changes. It decides whether the mutant is risky."""
    start: int
    end: int
    shown: str
    description: str
    planted: str
    """The same as `shown`, unless it calls `support`."""
    risky: bool = False
    """For a change to a whole function, of which `node` tells nothing."""


class Function:
    def __init__(self, given: Given, text: str) -> None:
        """`text` is its lines with the file's indentation. Offsets count from their start."""
        self.given, self.text, self.names = given, text, dict(given.names)
        self.tree = parse(text)
        self._starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        head = self.tree.args
        self.parameters = [*head.posonlyargs, *head.args, *filter(None, [head.vararg]), *head.kwonlyargs]
        self.nodes = [node for statement in self.tree.body for node in _in_order(statement)]
        """Those of its body, in the order of the text."""

    @functools.cached_property
    def tl(self) -> str:
        """What it calls `triton.language`, or nothing."""
        ways = {("module", "triton.language"): "{}", ("module", "triton"): "{}.language"}
        return next(
            (form.format(name) for way, form in ways.items() for name in self.names if self.names[name] == way), ""
        )

    def call(self, node: ast.Call) -> Call:
        dotted = ast.unparse(node.func)
        parts = dotted.split(".")
        for size in range(len(parts), 0, -1):
            match self.names.get(".".join(parts[:size])):
                case ("function", index) if size == len(parts):
                    return Call(node, helper=index)
                case ("object", module, name, _) if size == len(parts) and module.startswith("triton."):
                    return Call(node, name, module)
                case ("module", module) if module.partition(".")[0] == "triton" and "(" not in dotted:
                    return Call(node, parts[-1], ".".join([module, *parts[size:-1]]))
                case ("module" | "object" | "chooser", *_) if "(" not in dotted:
                    return Call(node)
        if isinstance(node.func, ast.Attribute):
            return Call(node, node.func.attr, receiver=node.func.value)
        return Call(node, dotted, "builtins") if dotted in _BUILT_IN else Call(node)

    def calls(self, within: ast.AST | None = None) -> list[Call]:
        return [self.call(node) for node in (ast.walk(within) if within else self.nodes) if isinstance(node, ast.Call)]

    def above(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.tree:
            node = self.parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(one for one in (node, *self.above(node)) if isinstance(one, ast.stmt))

    def span(self, node: ast.AST) -> tuple[int, int]:
        at = vars(node)
        return self._offset(at["lineno"], at["col_offset"]), self._offset(at["end_lineno"], at["end_col_offset"])

    def position(self, offset: int) -> tuple[int, int]:
        """The line within the text and the column, from 1."""
        line = bisect.bisect(self._starts, offset)
        return line, offset - self._starts[line - 1] + 1

    def written(self, node: ast.AST) -> str:
        """Fit to stand alone: one that lay on several lines inside brackets gets its own."""
        text = self.text[slice(*self.span(node))]
        return f"({text})" if "\n" in text and isinstance(node, ast.expr) and not _stands_alone(text) else text

    def atom(self, node: ast.AST) -> str:
        """Fit to be an operand."""
        return self.written(node) if isinstance(node, _ATOMS) else f"({self.text[slice(*self.span(node))]})"

    def replace(self, operator: str, node: ast.AST, text: str, description: str, planted: str = "") -> Change:
        """`text` must bind as tightly as its place needs."""
        return Change(operator, node, *self.span(node), text, description, planted or text)

    def swap(self, operator: str, node: ast.AST, between: tuple[ast.AST, ast.AST], new: str) -> Change:
        """Another sign between two operands."""
        start, end = self.span(between[0])[1], self.span(between[1])[0]
        code = _COMMENT.sub(lambda comment: " " * len(comment[0]), self.text[start:end])
        (sign, *_) = re.finditer(r"[^\s()\\]+", code)
        return Change(operator, node, start + sign.start(), start + sign.end(), new, f"{sign[0]} made {new}", new)

    def keep(self, operator: str, node: ast.AST, part: ast.AST, description: str) -> Change:
        """Only `part` of an expression is left."""
        enclosed = isinstance(self.parents[node], ast.stmt | ast.Call | ast.keyword)
        return self.replace(operator, node, self.written(part) if enclosed else self.atom(part), description)

    def drop(self, operator: str, statement: ast.stmt, description: str) -> Change:
        return self.replace(operator, statement, "pass", description)

    def id(self, change: Change, identity: object) -> str:
        """A hash of `identity`, which names the function, and of the statement and its change.

        A statement that is repeated is told by the branches that it lies in. If that is not enough, it is told by
        the number of its twins and the statement before it, so that a waiver goes stale and does not pass to another.
        """
        statement = self.statement(change.node)
        start, end = self._head(statement)
        parts = self.text[start : change.start], self.text[change.start : change.end], self.text[change.end : end]
        key: list[object] = [identity, *map(_squeezed, (*parts, change.shown))]
        twins = self._twins.get(self._words(statement), [])
        if twins[1:]:
            key.append(branches := self._branches(statement))
            if (twins := [twin for twin in twins if self._branches(twin) == branches])[1:]:
                earlier = [node for node in self.nodes[: self.nodes.index(statement)] if isinstance(node, ast.stmt)]
                key += [len(twins), twins.index(statement), earlier and self._words(earlier[-1])]
        return hashlib.sha256(repr([*key, change.description * (statement is self.tree)]).encode()).hexdigest()[:8]

    @functools.cached_property
    def _twins(self) -> dict[str, list[ast.stmt]]:
        twins: dict[str, list[ast.stmt]] = {}
        for node in self.nodes:
            if isinstance(node, ast.stmt):
                twins.setdefault(self._words(node), []).append(node)
        return twins

    def _branches(self, statement: ast.stmt) -> list[tuple[str, bool]]:
        chain = [statement, *(node for node in self.above(statement) if isinstance(node, ast.stmt))]
        pairs = itertools.pairwise(chain[:-1])
        return [(self._words(outer), inner in getattr(outer, "orelse", ())) for inner, outer in pairs]

    def _words(self, statement: ast.stmt) -> str:
        return _squeezed(self.text[slice(*self._head(statement))])

    def _head(self, statement: ast.stmt) -> tuple[int, int]:
        """Without the statements inside it, or a function's parameters."""
        start, end = self.span(statement)
        body = getattr(statement, "body", None)
        return start, start if statement is self.tree else self.span(body[0])[0] if body else end

    def _offset(self, line: int, byte: int) -> int:
        start = self._starts[line - 1]
        return start + len(self.text[start : start + byte].encode()[:byte].decode())


def parse(text: str) -> ast.FunctionDef:
    """It may be indented. Its first line is line 1."""
    indented = text[0].isspace()
    module = ast.increment_lineno(ast.parse("if 1:\n" * indented + text), -indented)
    return next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))


def _in_order(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if hasattr(child, "lineno") or isinstance(child, ast.withitem | ast.comprehension):
            yield from _in_order(child)


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\\]|,(?=\s*[)\]])", "", _COMMENT.sub("", text))


def _stands_alone(text: str) -> bool:
    try:
        ast.parse(text, mode="eval")
    except SyntaxError:
        return False
    return True
