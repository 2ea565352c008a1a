"""What decides whether a statement or an operand runs."""

from collections.abc import Iterator

from kernelbite.mutants._sites.tree import JUMPS, Node


def escapes(statement: Node) -> list[Node]:
    """The jumps that can leave `statement`."""
    if statement.kind in JUMPS:
        return [statement]
    caught = {"loop": ("break", "continue"), "switch": ("break",)}.get(statement.kind, ())
    return [jump for child in statement.having("statement") for jump in escapes(child) if jump.kind not in caught]


def exits(loop: Node) -> list[Node]:
    """The jumps that end `loop` early."""
    return [jump for body in loop.having("statement") for jump in escapes(body) if jump.kind != "continue"]


def tests_around(node: Node) -> Iterator[Node]:
    """The conditions of the branches and loops in which `node` lies, from the inside out."""
    for inner in node.lineage():
        if inner.parent is None:
            return
        if inner.role == "right":
            yield inner.parent.children[0]
        elif inner.role in ("statement", "branch", "step"):
            yield from inner.parent.having("condition")


def atoms(condition: Node) -> Iterator[Node]:
    """The tests that `&&`, `||` and `!` join."""
    if condition.kind == "logical" or (condition.kind == "unary" and condition.word == "!"):
        for operand in condition.children:
            yield from atoms(operand)
    else:
        yield condition


def loop_around(node: Node) -> Node | None:
    return next((outer for outer in node.lineage() if outer.kind == "loop"), None)


class Control:
    def __init__(self) -> None:
        self._escapes: dict[Node, list[Node]] = {}

    def jumps_past(self, node: Node) -> Iterator[Node]:
        """The jumps that can keep `node` from running, or from running again."""
        for inner in node.lineage():
            outer = inner.parent
            if outer and outer.kind == "loop" and inner.role != "start":
                yield from exits(outer)
            elif outer and outer.kind == "block":
                for earlier in outer.children[: outer.children.index(inner)]:
                    if earlier not in self._escapes:
                        self._escapes[earlier] = escapes(earlier)
                    yield from self._escapes[earlier]
