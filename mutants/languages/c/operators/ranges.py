"""The operators that cost a number range or digits: `infinity`, `int32`, `accumulator`, `half`, `rounding`, `digit`."""

import dataclasses
import re
from collections.abc import Iterator

from kernelbite.mutants.languages.c.dialects import narrower
from kernelbite.mutants.languages.c.emit.rewrite import Parts
from kernelbite.mutants.languages.c.hazards.control import loop_around
from kernelbite.mutants.languages.c.operators.arguments import is_read, uses_in
from kernelbite.mutants.languages.c.operators.candidates import Candidate, Context, Joint, grouped, operand
from kernelbite.mutants.languages.c.operators.expressions import open_nodes
from kernelbite.mutants.languages.c.operators.numerics import is_fixed_value
from kernelbite.mutants.languages.c.operators.settings import contraction_pragmas
from kernelbite.mutants.languages.c.parse import built_ins
from kernelbite.mutants.languages.c.parse.tree import COMPARISONS, Function, Node
from kernelbite.mutants.languages.literals import FINITE, mistyped

_LIMITS = r"(\w+ :: )*numeric_limits < [\w :]+ > :: "
_ENDLESS = re.compile(
    rf"(float |double )?(?P<minus>- )?(float |double )?(INFINITY|HUGE_VALF?|CUDART_INF(_F)?|(FLT|DBL)_MAX|MAXFLOAT"
    rf"|__builtin_(inf|huge_val)f?|1\.?0*f? / 0\.0*f?|{_LIMITS}(infinity|max|(?P<lowest>lowest))"
    r"|\w*as_(float|double) 0[xX](7|(?P<sign>[fF]))([fF]80{5}|[fF]{2}0{13})[uUlL]*)"
)
_LOWEST = re.compile(
    rf"(INT(\d\d)?|L?LONG|SHRT)_MIN|{_LIMITS}(lowest|min)|- (214748364[78]|922337203685477580[78])[lL]*( - 1[lL]*)?"
)
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_PINNED = re.compile(r"__[fd](add|sub|mul|div)_r[nzud]")
_FUSED = re.compile(r"fmaf?|__fmaf?_r[nzud]")
_RENAMED = (
    (re.compile(r"(__h(?:add|sub|mul)2?)_rn"), r"\1"),
    (re.compile(r"(convert_u?(?:char|short|int|long)\d*(?:_sat)?)_rt[epn]"), r"\1"),
    (re.compile(r"(convert_(?:float|double)\d*|vstorea?_half\d*)_rt[zpn]"), r"\1"),
    (re.compile(r"(__(?:float|double|half)2u?(?:int|ll))_r[nud]"), r"\1_rz"),
    (re.compile(r"(__\w+2(?:float|half|bfloat16)|__[fd](?:sqrt|rcp))_r[zud]"), r"\1_rn"),
)
"""A rounding that was chosen, and the one that a cast or the plain function has."""


def infinities(context: Context, function: Function) -> Iterator[Candidate]:
    """One that is only compared with is left to `nan-count`."""
    waiting = [function.body]
    while waiting:
        node = waiting.pop()
        is_number = node.type.kind in ("float", "int") and node.type.count == 1 and node.kind != "variable"
        text = context.text(node) if is_number and len(node.tokens) < 32 and is_fixed_value(node) else ""
        if node.type.kind == "float" and (endless := _ENDLESS.fullmatch(text)):
            sign = "-" if bool(endless["minus"]) != bool(endless["lowest"] or endless["sign"]) else ""
            new, words = sign + FINITE + "f" * (node.type.bits <= 32), f"{sign}infinity made {sign}{FINITE}"
        elif node.role == "value" and _LOWEST.fullmatch(text) and not node.type.name.startswith("u"):
            new, words = "0", "the lowest integer made 0"
        else:
            waiting += reversed(node.children) if node.kind != "asm" else ()
            continue
        if node.parent and node.parent.word not in COMPARISONS:
            yield Candidate("infinity", node, node.tokens, (new,), words, context.risks.of_value(node))


def wide_integers(context: Context, function: Function) -> Iterator[Candidate | Joint]:
    for one in function.parameters if function.launch_names else ():
        uses = context.once(uses_in, function).get(one.key, [])
        if _is_wide(one) and uses and all(map(is_read, uses)):
            yield Joint.of([_in_32_bits(context, use, one.word) for use in uses])
    for node in context.once(open_nodes, function):
        for value in node.children if node.kind == "variable" and _is_wide(node) and not node.type.reference else ():
            if _can_be_large(value) and node.key not in context.borrowed:
                yield _in_32_bits(context, value, node.word)


def _is_wide(node: Node) -> bool:
    return (node.type.kind, node.type.bits, node.type.count) == ("int", 64, 1)


def _can_be_large(value: Node) -> bool:
    if not _is_wide(value) or value.is_constant or built_ins.POSITION.fullmatch(value.word):
        return False
    if value.kind == "cast":
        return value.children[0].type.kind == "float" or _can_be_large(value.children[0])
    return not (value.kind == "binary" and value.word in ("%", "&", ">>") and value.children[1].is_constant)


def _in_32_bits(context: Context, value: Node, name: str) -> Candidate:
    inner: Parts = (value.tokens,) if value.kind in ("name", "index", "member", "call") else ("(", value.tokens, ")")
    parts: Parts = (f"({narrower(value.type)})", *inner)
    if value.role == "argument" and value.parent and not value.parent.callee:
        parts = (*parts, " + 0 * ", value.tokens)  # as an int, it would fit no overload of `min`
    return Candidate("int32", value, value.tokens, parts, f"{name} held in 32 bits", context.risks.of_value(value))


def halves(context: Context, function: Function) -> Iterator[Candidate]:
    """Each running sum of floats, and the first of the other results."""
    floats = [node for node in context.once(open_nodes, function) if _is_float(node)]
    floats = [node for node in floats if node.pivot not in context.borrowed]
    sums = [node for node in floats if _is_running_sum(context, node)]
    for node in sums:
        target, value = node.children
        result = (value.tokens,) if node.word == "=" else (target.outer, f" {node.word[0]} ", *operand(value))
        name = "".join(context.texts[target.tokens.start : target.tokens.stop])
        yield _halved(context, "accumulator", node, (target.outer, " = "), result, f"{name} kept in half precision")
    computed = (node for node in floats if node.kind == "binary" and node.word in "+-*/" and not node.is_constant)
    results = (node for node in computed if node.parent and node.parent not in sums and node.parent.kind != "binary")
    if result_node := next(results, None):
        yield _halved(context, "half", result_node, (), (result_node.tokens,), "computed in half precision")


def _is_float(node: Node) -> bool:
    return (node.type.kind, node.type.bits, node.type.count) == ("float", 32, 1)


def _is_running_sum(context: Context, node: Node) -> bool:
    if node.kind != "assign" or node.role != "statement" or not loop_around(node) or len(node.children) != 2:
        return False
    target, value = node.children
    if node.word != "=":
        return node.word in ("+=", "-=") and not (target.has_effects or value.is_constant)
    adds = value.word in ("+", "-", "mad") or _FUSED.fullmatch(value.word)
    return (
        bool(adds)
        and target.kind == "name"
        and any(one.kind == "name" and one.key == target.key for one in value.walk())
    )


def _halved(context: Context, operator: str, node: Node, before: Parts, value: Parts, words: str) -> Candidate:
    parts, needed = context.dialect.half(value)
    candidate = context.replace(operator, node, (*before, *parts), words)
    return dataclasses.replace(candidate, shown=(*before, "half_rounded(", *value, ")"), helpers=needed)


def roundings(context: Context, function: Function) -> Iterator[Candidate]:
    """They are compiled singly: a switch would keep the compiler from fusing what they let go."""
    contracts = not context.dialect.flip_contraction(context.options, context.once(contraction_pragmas))[0]
    for node in context.once(open_nodes, function):
        if node.kind != "call" or node.callee or node.pivot < 0:
            continue
        given = [(*_cast(node, one), *operand(one)) for one in node.having("argument")]
        if pinned := _PINNED.fullmatch(node.word):
            parts = (*given[0], f" {_SIGNS[pinned[1]]} ", *given[1])
        elif (
            _FUSED.fullmatch(node.word) and len(given) == 3 and (not contracts or node.word[-2:] in ("rz", "ru", "rd"))
        ):
            parts = (*given[0], " * ", *given[1], " + ", *given[2])
        else:
            for pattern, plain in _RENAMED:
                if named := pattern.fullmatch(node.word):
                    yield context.swap("rounding", node, named.expand(plain))
            continue
        candidate = context.replace("rounding", node, grouped(node, *parts), f"the rounding of {node.word} let go")
        yield dataclasses.replace(candidate, singly=True)


def _cast(call: Node, given: Node) -> Parts:
    return () if given.type == call.type or call.type.count > 1 else (f"({call.type.name})",)


def digits(context: Context, function: Function) -> Iterator[Candidate]:
    """A threshold is left alone, since only an input that lies on it could tell."""
    for node in context.once(open_nodes, function):
        if node.kind == "literal" and node.type.kind == "float":
            number = node.word.rstrip("fFhHlL")
            user = next(one for one in node.lineage() if one is not node and one.kind not in ("unary", "cast"))
            if user.word not in COMPARISONS and (new := mistyped(number)):
                new += node.word.removeprefix(number)
                reach = context.risks.of_value(node)
                yield Candidate("digit", node, node.tokens, (new,), f"{node.word} made {new}", reach)
