"""Whether a test module, by being imported, may change what the tests of other modules see."""

import ast
from collections.abc import Iterator
from pathlib import Path

_BODIES_THAT_WAIT = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def acts_at_import(module: Path) -> bool:
    """Outside its functions, it stores into something, or makes a call and drops the result."""
    try:
        return any(map(_acts, _run_at_import(ast.parse(module.read_bytes()))))
    except (OSError, SyntaxError, ValueError):  # no Python, such as a doctest's page
        return False


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    is_main = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
    if not (is_main or isinstance(node, _BODIES_THAT_WAIT)):
        for child in ast.iter_child_nodes(node):
            yield from _run_at_import(child)


def _acts(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return ast.unparse(node.value.func) != "pytest.importorskip"
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
