"""The operators that change an expression: `bounds`, `comparison`, `arithmetic`, `constant` and `call`."""

import dataclasses
import re
from collections.abc import Iterator

from kernelbite.mutants.languages.c.emit.rewrite import Parts
from kernelbite.mutants.languages.c.hazards.aliases import Cell
from kernelbite.mutants.languages.c.operators.candidates import Candidate, Context, Obstacle, grouped, operand
from kernelbite.mutants.languages.c.operators.numerics import is_fixed_value, is_not_finite, verdict_if_present
from kernelbite.mutants.languages.c.parse import built_ins, conditions
from kernelbite.mutants.languages.c.parse.tree import COMPARISONS, JUMPS, ORDERINGS, Function, Node

_BOUNDARY = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_REVERSED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "!=", "!=": "=="}
_SWAPPED = {"+": "-", "-": "+", "*": "/", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&", "^": "|"}
_PAIRS = (
    ("min", "max"), ("fmin", "fmax"), ("sin", "cos"), ("sinh", "cosh"), ("asin", "acos"), ("sinpi", "cospi"),
    ("floor", "ceil"), ("any", "all"), ("__any_sync", "__all_sync"), ("__shfl_up_sync", "__shfl_down_sync"),
    ("atomic_min", "atomic_max"), ("atomicMin", "atomicMax"),
)  # fmt: skip
_OPPOSITE = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}
_DROPPED = re.compile(
    r"(native_|half_|__)?(f?abs|r?sqrt|cbrt|exp(2|10|m1)?|log(2|10|1p)?|a?tanh?|a(sin|cos)h|erfc?|round|rint|trunc|sign"
    r"|powr?|pown|copysign|fmod|ldexp|hypot|saturate|clamp|normalize|recip)f?|(\w*_)?conj|cuConjf?"
)
_MOST_TABLE_ENTRIES = 4


def expressions(context: Context, function: Function) -> Iterator[Candidate | Obstacle]:
    for node in context.once(open_nodes, function):
        if node.kind == "asm":
            yield Obstacle(
                "statement", node.tokens, f"{node.word} is a header's macro" if node.word else "inline assembly"
            )
        else:
            yield from _of_node(context, function, node)


def open_nodes(context: Context, function: Function) -> list[Node]:
    """Those in which a change is a bug of the kernel's own, with a verdict that repeats."""
    found, waiting = [], [function.body]
    while waiting:
        node = waiting.pop()
        if node.kind == "asm":
            found.append(node)
        elif not _is_plumbing(context, node):
            found.append(node)
            waiting += reversed(_worth_visiting(context, node))
    return found


def _is_plumbing(context: Context, node: Node) -> bool:
    if node.converted.kind == "other" and node.kind in ("variable", "binary"):  # the flags of a sampler
        return True
    if node.kind == "call" and not node.callee and built_ins.PLUMBING.fullmatch(node.word):
        return True
    return node.type.kind == "float" and is_not_finite(context, node)


def _worth_visiting(context: Context, node: Node) -> list[Node]:
    children = node.children
    if node.word in ("/", "%", "/=", "%=") and node.type.kind == "int" and children[-1].kind != "literal":
        return children[:1]  # a changed divisor may be zero
    if node.kind == "call" and not node.callee and node.word.endswith("_sync"):
        return children[1:]  # a wrong mask is undefined
    if node.kind == "list" and all(child.is_constant for child in children):
        if [context.text(child).strip("{ }") for child in children] == ["0"]:
            return []
        return children if len(children) <= _MOST_TABLE_ENTRIES else [children[0], children[-1]]
    if node.kind == "loop" and node.word == "do":
        return [child for child in children if child.kind != "literal"]
    return children


def _of_node(context: Context, function: Function, node: Node) -> Iterator[Candidate | Obstacle]:
    if verdict_if_present(context, node) is not None:
        return
    if node.kind == "literal":
        yield from _constant(context, node)
    elif node.kind == "index" and node.children[1].type.kind == "int":
        yield from _index(context, *node.children)
    elif node.kind == "binary" and node.word in COMPARISONS and _exists(context, node, _REVERSED[node.word]):
        yield from _comparison(context, node)
    elif node.kind == "binary" and node.word in _SWAPPED:
        yield from _arithmetic(context, function, node)
    elif node.kind == "logical":
        yield _rejoined(context, "comparison", node, "&&" if node.word == "||" else "||")
    elif node.kind == "unary" and node.word in ("-", "~", "!"):
        inner = node.children[0]
        if not (inner.kind == "literal" and _value(inner) == 0):
            operator = "comparison" if node.word == "!" else "arithmetic"
            yield context.replace(operator, node, (inner.outer,), f"{node.word} dropped")
    elif node.kind == "assign" and node.word in ("+=", "-=", "*=", "/=") and node.role != "step":
        word = _SWAPPED[node.word[0]] + "="
        may_divide_integers = word == "/=" and (node.type.kind == "int" or function.template)
        if node.type.kind != "pointer" and not may_divide_integers and _exists(context, node, word):
            yield context.swap("arithmetic", node, word)
    elif node.kind == "call" and node.pivot >= 0:
        yield from _call(context, node)
    if _is_bare_condition(node):
        negated = context.replace("comparison", node, ("!", node.tokens), "condition negated")
        yield dataclasses.replace(negated, pivot=None)


def _is_bare_condition(node: Node) -> bool:
    chooses = node.role == "condition" and node.parent is not None and node.parent.kind in ("if", "choice")
    return (
        chooses and node.kind in ("name", "member", "index", "call") and (node.type.kind, node.type.count) == ("int", 1)
    )


def _value(literal: Node) -> float | None:
    if literal.kind != "literal" or literal.word in ("true", "false"):
        return None
    try:
        if literal.type.kind == "int":
            return conditions.integer(literal.word)
        digits = literal.word.replace("'", "").rstrip("fFhHlL")
        return float.fromhex(digits) if digits[:2] in ("0x", "0X") else float(digits)
    except (ValueError, OverflowError):  # a suffix of the user's own
        return None


def _constant(context: Context, node: Node) -> Iterator[Candidate]:
    parent, value = node.parent, _value(node)
    assert parent
    if node.role == "index" or node.converted.kind == "pointer" or (node.role == "condition" and parent.kind == "loop"):
        return
    if node.word in ("true", "false"):
        new = "true" if node.word == "false" else "false"
    elif value is None:
        return
    elif node.type.kind == "float":
        new = repr(value + 1 if value < 1e6 else 1.0) + re.sub(r".*[^fFhHlL]", "", node.word)
    else:
        off_by_one_already = parent.word in ORDERINGS or (parent.role == "index" and parent.word in ("+", "-"))
        if parent.kind == "binary" and off_by_one_already and node.converted.kind == "int":
            return
        is_limit = (value >= 127 or (value >= 31 and parent.word in ("<<", ">>"))) and (int(value) + 1).bit_count() == 1
        is_flag = value == 1 and (node.converted.name in ("bool", "_Bool") or _is_truth(context, node))
        spell = hex if node.word[:2] in ("0x", "0X") else str  # the base decides whether a large one is unsigned
        new = spell(int(value) + (-1 if is_limit or is_flag else 1)) + re.sub(r".*[^uUlL]", "", node.word)
    yield Candidate("constant", node, node.tokens, (new,), f"{node.word} made {new}", context.risks.of_value(node))


def _is_truth(context: Context, one: Node) -> bool:
    """Whether this 1 goes to a variable that is only ever given 0 or 1."""
    if one.role != "value" or one.parent is None or one.parent.kind not in ("assign", "variable"):
        return False
    return context.once(_is_flag, context.aliases.cell(one.parent))


def _is_flag(context: Context, cell: Cell) -> bool:
    return {value and context.text(value) for value in context.aliases.sources(cell)} == {"0", "1"}


def _index(context: Context, base: Node, index: Node) -> Iterator[Candidate]:
    moved: Parts = (index.tokens, " + 1")
    if index.kind in ("choice", "assign", "logical") or (index.kind == "binary" and index.word not in "+-*/%"):
        moved = ("(", index.tokens, ") + 1")
    parts, framed = moved, "{}"
    if base.type.kind == "array" and base.type.count and "host" not in context.aliases.traits(base):
        if base.type.count == 1:
            return
        # Past the end of a variable lies garbage, and no verdict on garbage repeats.
        parts = ("(", *moved, ") % (int)(sizeof(", base.tokens, ") / sizeof(*", base.outer, "))")
        array = "".join(context.texts[base.tokens.start : base.tokens.stop])
        framed = f"({{}}) % (int)(sizeof({array}) / sizeof({array}[0]))"
    reach = context.risks.of_value(index)
    yield Candidate("bounds", index, index.tokens, parts, "index off by one", reach, shown=moved, framed=framed)


def _comparison(context: Context, node: Node) -> Iterator[Candidate]:
    left, right = node.children
    if node.word not in ORDERINGS or _picks_an_extreme(context, node):
        yield context.swap("comparison", node, _REVERSED[node.word])
    elif left.converted.kind not in ("int", "pointer"):
        # Only an input that can be set to the very threshold tells < from <=.
        plain = all(one.kind in ("name", "index") for one in node.children) or 0 in (_value(left), _value(right))
        yield context.swap("comparison", node, (_BOUNDARY if plain else _REVERSED)[node.word])
    else:
        parent = node.parent
        assert parent
        guards = node in context.risks.guards
        yield context.swap("bounds" if guards or parent.kind == "loop" else "comparison", node, _BOUNDARY[node.word])
        branches = parent.having("statement")
        # A guard that jumps is dropped by dropping its jump.
        jumps = any(inner.kind in JUMPS for branch in branches for inner in (branch, *branch.children))
        if guards and parent.kind == "if" and len(branches) == 1 and not (jumps or node.has_effects):
            yield context.replace("bounds", node, ("1",), "guard dropped")


def _picks_an_extreme(context: Context, test: Node) -> bool:
    """As in `a < b ? a : b` and `if (a < b) a = b`, where a tie can go either way."""
    if test.role != "condition" or test.parent is None:
        return False
    chosen = test.parent.children[1:]
    if test.parent.kind == "if" and len(chosen) == 1:
        statements = chosen[0].children if chosen[0].kind == "block" else chosen
        chosen = statements[0].children if len(statements) == 1 and statements[0].word == "=" else []
    texts = {context.text(one) for one in chosen}
    left = context.text(test.children[0])
    absolute = texts == {left, f"- {left}"} and test.children[0].type.kind == "int"
    return absolute or texts == {context.text(one) for one in test.children}


def _arithmetic(context: Context, function: Function, node: Node) -> Iterator[Candidate]:
    left, right = node.children
    if node.type.kind == "pointer":
        if not (node.parent and node.parent.type.kind == "pointer" and node.parent.kind == "binary"):
            yield context.replace("bounds", node, grouped(node, node.tokens, " + 1"), "address off by one")
    elif left.type.kind == "pointer" or _value(right) == (1 if node.word in "*/" else 0):
        return
    elif node.word == "*" and (node.type.kind == "int" or function.template):
        if not _value(left) == _value(right) == 2 and _exists(context, node, "+"):
            yield _rejoined(context, "arithmetic", node, "+")
    elif node.word in "&|^":
        yield _rejoined(context, "arithmetic", node, _SWAPPED[node.word])
    elif _exists(context, node, _SWAPPED[node.word]):
        yield context.swap("arithmetic", node, _SWAPPED[node.word])


def _exists(context: Context, node: Node, word: str) -> bool:
    """Whether the operands of `node` may have the operator `word` too."""
    return node.callee is None or word in context.overloaded


def _rejoined(context: Context, operator: str, node: Node, word: str) -> Candidate:
    """Change an operator for one that binds otherwise."""
    left, right = (
        (one.outer,) if one.word in COMPARISONS and node.kind == "logical" else operand(one) for one in node.children
    )
    return context.replace(operator, node, grouped(node, *left, f" {word} ", *right), f"{node.word} made {word}")


def _call(context: Context, node: Node) -> Iterator[Candidate]:
    given = node.having("argument")
    if node.role == "statement" and not node.word.startswith("atomic"):
        return
    prefix, name, suffix = re.fullmatch(r"(native_|half_|__(?=\w+f$))?(.*?)(f?)", node.word).groups("")  # type: ignore[union-attr]
    if name in _OPPOSITE and not node.callee and not node.having("receiver"):
        yield context.swap("call", node, prefix + _OPPOSITE[name] + suffix)
    elif not given or any(one.has_effects for one in given[1:]) or all(map(is_fixed_value, given)):
        return
    elif name in ("fma", "mad") and not node.callee:
        product = (*operand(given[0]), " * ", *operand(given[1]))
        yield context.replace("call", node, grouped(node, *product), "last term dropped")
    elif _DROPPED.fullmatch(node.word) and (given[0].type.kind, given[0].type.count) == (
        node.type.kind,
        node.type.count,
    ):
        dropped = context.replace("call", node, operand(given[0]), f"{node.word} dropped")
        if context.dialect.converts_vectors and node.type.count > 1 and node.type.name != given[0].type.name:
            # abs() gives an unsigned vector, and vectors are not converted unasked.
            parts = (f"convert_{node.type.name.replace('unsigned ', 'u')}(", given[0].tokens, ")")
            dropped = dataclasses.replace(dropped, parts=parts, shown=dropped.parts)
        yield dropped
