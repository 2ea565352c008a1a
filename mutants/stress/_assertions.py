"""Finding the two arrays in a failed `assert` that does its own arithmetic, such as `abs(y - want).max() < 1e-5`."""

import ast
import linecache
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from kernelbite.conformance.compare.arrays import to_numpy

FINITE = "isfinite"
"""The name of a comparison whose only demand is that there is no NaN."""


def operands(frame: FrameType, line: int) -> tuple[str, Any, Any] | None:
    """What to call the comparison, and its arrays. They are computed again, and so must come out the same twice."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except SyntaxError:
        return None
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Assert))
    failed = next((node for node in found if node.lineno <= line <= (node.end_lineno or 0)), None)
    for node in _parts(failed.test, tree, range(frame.f_code.co_firstlineno, line)) if failed else ():
        match node:
            case ast.BinOp(left, ast.Sub(), right) | ast.Compare(left, [ast.Eq()], [right]):
                if (first := _value(left, frame)) is not None and (second := _value(right, frame)) is not None:
                    return "assert", first, second
            case ast.Call(ast.Attribute(holder, "isfinite" | "isnan"), arguments):
                if (values := _value(arguments[0] if arguments else holder, frame)) is not None:
                    return FINITE, values, np.where(np.isnan(host := to_numpy(values)), 0, host)
    return None


def _parts(test: ast.expr, tree: ast.AST, before: range) -> Iterator[ast.AST]:
    """Those of the condition, and then of what was last assigned to each name in it."""
    yield from ast.walk(test)
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign) and node.lineno in before)
    last = {ast.unparse(node.targets[0]): node for node in sorted(assignments, key=lambda node: node.lineno)}
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Lt | ast.LtE):
        for node in ast.walk(test.left):
            if isinstance(node, ast.Name) and node.id in last:
                yield from ast.walk(last[node.id].value)


def _value(node: ast.expr, frame: FrameType) -> Any:
    """None unless it is an array or a NumPy scalar, or `pytest.approx` of one."""
    code, names = compile(ast.Expression(node), "<assert>", "eval"), {**frame.f_globals, **frame.f_locals}
    try:
        value, again = (getattr(one, "expected", one) for one in (eval(code, names), eval(code, names)))
        steady = hasattr(value, "dtype") and to_numpy(value).tobytes() == to_numpy(again).tobytes()
    except Exception:  # the user's code, which may not bear being run again
        return None
    return value if steady else None
