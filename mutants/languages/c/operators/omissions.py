"""The operators that leave out a part of an expression: `term`, `floor` and `guard`."""

import dataclasses
import re
from collections.abc import Iterator

from kernelbite.mutants.languages.c.hazards.risks import Risk
from kernelbite.mutants.languages.c.operators.arguments import is_load, is_scalar_input
from kernelbite.mutants.languages.c.operators.candidates import Candidate, Context, operand
from kernelbite.mutants.languages.c.operators.expressions import open_nodes
from kernelbite.mutants.languages.c.operators.numerics import is_fixed_value, is_not_finite, verdict_if_present
from kernelbite.mutants.languages.c.parse import built_ins
from kernelbite.mutants.languages.c.parse.tree import Function, Node
from kernelbite.mutants.languages.hints import FLOOR

_EXTREME = re.compile(r"(?:f|__h)?(min|max)f?")


def omissions(context: Context, function: Function) -> Iterator[Candidate]:
    for node in context.once(open_nodes, function):
        if node.kind == "binary" and node.word in ("+", "-") and node.type.kind == "float" and not node.is_constant:
            yield from _terms(context, function, node)
        elif node.kind == "call" and not node.callee and (extreme := _EXTREME.fullmatch(node.word)):
            yield from _floor(context, node, "floor" if extreme[1] == "max" else "ceiling")
        elif node.kind == "choice" and len(node.children) == 3:
            yield from _fallback(context, node)
        elif (node.kind, node.word) == ("logical", "&&"):
            yield from _conditions(context, node)


def _terms(context: Context, function: Function, node: Node) -> Iterator[Candidate]:
    """One that is an input as it stands is left to `input`."""
    left, right = node.children
    ways = [(left, right, "last")]
    if node.word == "+" and not (left.kind == "binary" and left.word in ("+", "-")):
        ways.append((right, left, "first"))
    for kept, dropped, which in ways:
        if kept.type == node.type and not (is_load(context, dropped) or is_scalar_input(context, function, dropped)):
            yield _keep(context, "term", node, kept, dropped, f"the {which} term dropped")


def _floor(context: Context, node: Node, words: str) -> Iterator[Candidate]:
    given = node.having("argument")
    limits = [one for one in given if is_fixed_value(one) or (one.kind in ("name", "member") and _is_floor(one))]
    if node.type.kind == "float" and len(given) == 2 and len(limits) == 1 and not is_not_finite(context, limits[0]):
        kept = given[given[0] is limits[0]]
        if kept.type == node.type:
            yield _keep(context, "floor", node, kept, limits[0], f"the {words} dropped")


def _is_floor(name: Node) -> bool:
    """A running maximum is none, whatever it is called."""
    store = name.parent and name.parent.parent
    is_running = store is not None and store.kind == "assign" and store.children[0].word == name.word
    return bool(FLOOR.search(name.word)) and not is_running


def _fallback(context: Context, node: Node) -> Iterator[Candidate]:
    """`c ? work : 0` always does the work. Where both sides are work, or neither, there is no guard."""
    test, *branches = node.children
    idle = [one for one in branches if is_fixed_value(one)] or [one for one in branches if one.kind == "name"]
    if len(idle) == 1 and not _tests_for_missing(context, test) and not test.has_effects:
        kept = branches[branches[0] is idle[0]]
        if not kept.contains(_divides_integers) and node.type.kind != "record":
            yield _unguarded(context, node, kept, test, "the guard dropped")


def _conditions(context: Context, node: Node) -> Iterator[Candidate]:
    left, right = node.children
    if not (right.has_effects or _tests_for_missing(context, right)):
        yield _unguarded(context, node, left, right, "the last condition dropped")
    is_alone = left.kind != "logical" and not left.has_effects
    if is_alone and not (_tests_for_missing(context, left) or right.contains(_divides_integers)):
        yield _unguarded(context, node, right, left, "the first condition dropped")


def _tests_for_missing(context: Context, test: Node) -> bool:
    """`nan-count` drops such a one."""
    return verdict_if_present(context, test.children[0] if test.word == "!" else test) is not None


def _unguarded(context: Context, node: Node, kept: Node, test: Node, words: str) -> Candidate:
    """What is kept now runs where it did not."""
    candidate = _keep(context, "guard", node, kept, test, words)
    exposed = test is node.children[0] and kept.contains(_touches)
    return dataclasses.replace(candidate, reach=max(Risk.MEMORY if exposed else Risk.VALUES, candidate.reach))


def _keep(context: Context, operator: str, node: Node, kept: Node, dropped: Node, words: str) -> Candidate:
    alone = node.role in ("value", "argument", "condition", "index") or node.outer != node.tokens
    candidate = context.replace(operator, node, (kept.outer,) if alone else operand(kept), words)
    return dataclasses.replace(candidate, reach=max(candidate.reach, context.risks.of_dropping(dropped)))


def _divides_integers(node: Node) -> bool:
    return node.word in ("/", "%") and node.type.kind == "int" and not node.children[-1].is_constant


def _touches(node: Node) -> bool:
    """It may access memory, loop, or wait for other threads."""
    if node.kind == "call":
        special = (built_ins.GROUP_CALL, built_ins.WARP_CALL, built_ins.ADDRESSED)
        if node.has_effects or any(pattern.fullmatch(node.word) for pattern in special):
            return True
    accesses = node.kind in ("index", "member", "assign", "asm", "lambda") or (node.kind, node.word) == ("unary", "*")
    return accesses or bool(node.callee or node.origin)
