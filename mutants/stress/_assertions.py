"""Finding the arrays in a check that does its own arithmetic, such as `assert abs(y - want).max() < 1e-5`.

No hook sees those, so the operands are read from the check's source, and computed again in its frame.
"""

import ast
import contextlib
import functools
import itertools
import linecache
import re
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from kernelbite.conformance.compare.arrays import to_numpy
from kernelbite.mutants.stress.records import ASSERTED, FINITE, Line

Pair = tuple[str, Any, Any]
"""What to call a comparison, and its arrays."""

_FAILS = re.compile(r"raise\b|(\w+\.)?fail\(|assert False|sys\.exit\(")
_ASSERTS = re.compile(r"self\.assert\w+\(")
_OF_EQUALS = re.compile(r"close|equal|approx|err|diff", re.IGNORECASE)
_OF_BOUNDS = re.compile(r"less|greater", re.IGNORECASE)
_MOST_STEPS = 4
"""So many assignments may lie between a check and its arrays."""


class Check(NamedTuple):
    """An `assert`, a call of one of unittest's, or an `if` that fails the test."""

    lines: range
    condition: ast.expr
    following: range
    """The lines of the next statement in its block, if there is one."""

    def raises_at(self, line: int) -> bool:
        """An exception of that line is the check's verdict, and no mishap in its condition."""
        return line > (self.condition.end_lineno or 0)


def check_at(file: str, line: int) -> Check | None:
    return next((check for check in _checks(file) if line in check.lines), None)


def pairs_in(check: Check, frame: FrameType) -> list[Pair]:
    """Those of its condition; or with none, of what was last assigned to the names in that, and so on."""
    last = {
        name.id: node.value
        for node in _assignments(frame.f_code.co_filename)
        if frame.f_code.co_firstlineno <= node.lineno < check.lines.start
        for name in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(name, ast.Name) and node.value
    }
    parts = [check.condition]
    for _ in range(_MOST_STEPS):
        if found := [pair for part in parts for pair in _pairs(part, frame)]:
            return found
        names = (node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name))
        parts = [last.pop(name) for name in names if name in last]
    return []


class Watcher:
    """For `sys.settrace`. It reads one check once that has first run, and jumps over those before it."""

    def __init__(self, line: Line, read: Callable[[Check, FrameType], object]) -> None:
        self._line, self._read = line, read
        self._inside: tuple[Check, FrameType] | None = None
        self._is_done = False

    def __call__(self, frame: FrameType, event: str, _: object) -> "Watcher | None":
        if self._is_done or frame.f_code.co_filename != self._line.file:
            return None
        if self._inside is None and event == "line":
            self._meet(frame)
        elif (
            self._inside
            and frame is self._inside[1]
            and (event != "line" or frame.f_lineno not in self._inside[0].lines)
        ):
            self._is_done = True
            self._read(*self._inside)
        return self

    def _meet(self, frame: FrameType) -> None:
        check, target = check_at(self._line.file, frame.f_lineno), range(0)
        while check and check.lines.start != self._line.number and check.following:
            target = check.following
            check = check_at(self._line.file, target.start)
        with contextlib.suppress(ValueError, RuntimeWarning):  # not every jump is allowed
            # A statement's code need not begin on its first line.
            if start := next((line for _, _, line in frame.f_code.co_lines() if line in target), None):
                frame.f_lineno = start  # type: ignore[misc]
            self._inside = (check, frame) if check and check.lines.start == self._line.number else None


def _pairs(node: ast.AST, frame: FrameType) -> Iterator[Pair]:
    """The outermost, since what lies inside an operand is the test's own arithmetic."""
    if found := _pair(node, frame):
        yield found
    else:
        for child in ast.iter_child_nodes(node):
            yield from _pairs(child, frame)


def _pair(node: ast.AST, frame: FrameType) -> Pair | None:
    match node:
        case ast.Call(ast.Attribute(holder, "isfinite" | "isnan"), arguments):
            values = _value(arguments[0] if arguments else holder, frame)
            return None if values is None else (FINITE, values, np.where(np.isnan(host := to_numpy(values)), 0, host))
        case ast.BinOp(left, ast.Sub(), right) | ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            compares = True
        case ast.Call(function, [left, right, *_]) if not _OF_BOUNDS.search(name := ast.unparse(function)):
            compares = bool(_OF_EQUALS.search(name.rpartition(".")[2]))
        case _:
            return None
    # In `1 - cosine(a, b)` and `(a - b).sum() == 0`, the arrays lie further in.
    if any(isinstance(one, ast.Constant) for one in (left, right)):
        return None
    if (first := _value(left, frame)) is None or (second := _value(right, frame)) is None:
        return None
    return (ASSERTED, first, second) if compares or np.shape(first) == np.shape(second) != () else None


def _value(node: ast.expr, frame: FrameType) -> Any:
    """None unless it is an array, a float, a list of numbers or `pytest.approx` of one, and the same twice."""
    try:
        code, names = compile(ast.Expression(node), "<assert>", "eval"), {**frame.f_globals, **frame.f_locals}
        value, again = (getattr(one, "expected", one) for one in (eval(code, names), eval(code, names)))
        if not (hasattr(value, "dtype") or isinstance(value, float | complex | list)):
            return None
        host = to_numpy(value)
        steady = host.dtype.kind in "biufc" and host.tobytes() == to_numpy(again).tobytes()
    except Exception:  # the user's code, which may not bear being run again
        return None
    return (value if hasattr(value, "dtype") else host) if steady else None


@functools.cache
def _checks(file: str) -> list[Check]:
    found = []
    for node, field in itertools.product(ast.walk(_tree(file)), ("body", "orelse", "finalbody")):
        block = block if isinstance(block := getattr(node, field, None), list) else []
        for statement, following in itertools.zip_longest(block, block[1:]):
            if condition := _condition(statement):
                found.append(Check(_lines(statement), condition, _lines(following) if following else range(0)))
    return found


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _condition(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Assert(test) if not isinstance(test, ast.Constant):
            return test
        case ast.If(test, [*_, last], []) if _FAILS.match(ast.unparse(last)):
            return test
        case ast.Expr(call) if _ASSERTS.match(ast.unparse(call)):
            return call
    return None


@functools.cache
def _assignments(file: str) -> list[ast.Assign | ast.AnnAssign]:
    found = (node for node in ast.walk(_tree(file)) if isinstance(node, ast.Assign | ast.AnnAssign))
    return sorted(found, key=lambda node: node.lineno)


@functools.cache
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return ast.Module([], [])
