"""What a test module may change for the tests of other modules, merely by being imported."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_BODIES_THAT_WAIT = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class AtImport(NamedTuple):
    acts: bool
    """Outside its functions, it stores into something, makes a call and drops the result, or asks for plugins."""
    imports: frozenset[str]
    """Any of these may act in its turn. Python's own are left out."""


def at_import(module: Path) -> AtImport:
    try:
        nodes = list(_run_at_import(ast.parse(module.read_bytes())))
    except (OSError, SyntaxError, ValueError):  # no Python, such as a doctest's page
        nodes = []
    names = (name for node in nodes for name in _imported(node))
    foreign = (name for name in names if name.partition(".")[0] not in sys.stdlib_module_names)
    return AtImport(any(map(_acts, nodes)), frozenset(foreign))


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if isinstance(node, _BODIES_THAT_WAIT):
        return
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        children = [*node.orelse]
    for child in children:
        yield from _run_at_import(child)


def _acts(node: ast.AST) -> bool:
    match node:
        case ast.Expr():
            calls = (one for one in ast.walk(node) if isinstance(one, ast.Call))
            return any(ast.unparse(call.func) != "pytest.importorskip" for call in calls)
        case ast.Attribute() | ast.Subscript():
            return not isinstance(node.ctx, ast.Load)
        case ast.AugAssign() | ast.Name(id="pytest_plugins"):
            return True
    return False


def _imported(node: ast.AST) -> list[str]:
    """What `from` takes may be a module."""
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
