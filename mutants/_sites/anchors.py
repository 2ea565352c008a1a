"""Where an edit can be switched, and where a probe can tell that it was reached.

A switch wraps a whole computation, out to where a compiler would round anyway: a stored value, an index, a condition,
an argument of one of the program's functions. So what is contracted is the same, switched or single.
"""

from collections.abc import Sequence

from kernelbite.mutants._sites.plan import Anchor, Plan
from kernelbite.mutants._sites.tree import JUMPS, Node
from kernelbite.mutants._sites.wiring import called

_STATEMENT_ROLES = ("statement", "start", "step")


class Anchors:
    def __init__(self, plan: Plan, group_calls: set[str]) -> None:
        self._plan = plan
        self._texts: Sequence[str] = plan.texts
        self._group_calls = group_calls
        self.probes = 0

    def switch(self, node: Node) -> Anchor | None:
        if node.kind in JUMPS:
            return self._anchor(node)
        holder = next((outer for outer in node.lineage() if _can_hold(outer)), None)
        if holder is None or _is_fixed(node):
            return None
        calls_barrier = not self._group_calls.isdisjoint(called(self._texts, holder.tokens))
        if calls_barrier or any(inner.kind in ("lambda", "block") for inner in holder.walk()):
            return None
        return self._anchor(holder)

    def probe(self, node: Node) -> int | None:
        if _is_fixed(node):
            return None
        holder = node if node.kind in JUMPS else None
        for outer in () if holder else node.lineage():
            if _can_hold(outer):
                holder = outer
            if outer.role in (*_STATEMENT_ROLES, "branch", "right") and holder:
                break
        if holder is None:
            return None
        anchor = self._anchor(holder)
        if anchor.probe is None:
            anchor.probe = self.probes
            self.probes += 1
        return anchor.probe

    def _anchor(self, node: Node) -> Anchor:
        if node.tokens not in self._plan.anchors:
            anchor = Anchor(node.tokens, "statement" if node.role in _STATEMENT_ROLES else "value")
            if node.kind in JUMPS:
                anchor.form = "jump"
            elif node.parent and node.parent.kind in ("list", "construct") and _is_narrowed(node):
                anchor.cast = f"({node.converted.name})"  # in braces, C++ lets only a constant be narrowed
            self._plan.anchors[node.tokens] = anchor
        return self._plan.anchors[node.tokens]


def _is_fixed(node: Node) -> bool:
    return any(outer.fixed for outer in node.lineage())


def _is_narrowed(node: Node) -> bool:
    return node.converted.kind in ("int", "float") and node.converted.count == 1 and node.converted != node.type


def _can_hold(node: Node) -> bool:
    if node.kind in ("list", "construct", "variable", "statement", "block", "if", "switch", "loop", "asm", *JUMPS):
        return False
    if node.role in ("argument", "branch") and node.type.kind == "int" and node.type.bits < 32:
        return False  # the switch would widen it, and another overload might be chosen
    if node.role == "argument":
        # A built-in function's constant argument may be folded into it, as in pow(x, 2).
        return node.parent is not None and (node.parent.callee is not None or node.parent.kind == "construct")
    return node.role not in ("", "target", "receiver") and node.type.kind != "array"
