"""The operators that change how one kernel is compiled: `fmad` and `fast-math`."""

import re
from collections.abc import Iterator

from kernelbite.mutants.languages.c.emit.rewrite import Change
from kernelbite.mutants.languages.c.hazards.risks import Risk
from kernelbite.mutants.languages.c.operators.candidates import Context, PerKernel, Setting
from kernelbite.mutants.languages.c.parse.tree import Function, Node
from kernelbite.mutants.languages.operators import FLUSHING

_CONTRACT = re.compile(r"#pragma (OPENCL FP_CONTRACT|STDC FP_CONTRACT|clang fp contract \() (\w+)(?: \))?")
_FAST = re.compile(r"--?use_fast_math|-cl-fast-relaxed-math|-cl-unsafe-math-optimizations")
_EXACT = re.compile(r"--?(ftz|prec-div|prec-sqrt)[= ]\w+|-cl-fp32-correctly-rounded-divide-sqrt")
_FLUSH = re.compile(rf"--?ftz[= ]true|-cl-denorms-are-zero|{_FAST.pattern}")
_KEEP = re.compile(r"--?ftz[= ]false")
_EXACT_CALLS = re.compile(r"f?(abs|min|max)f?|copysignf?|v(load|store).*|as_\w+|__\w+_as_\w+|select|make_\w+|nanf?")


def _settings(context: Context, kernel: Function) -> Iterator[Setting]:
    reaches = [context.once(_reaches, function) for function in kernel.reach()]
    products, affected = (max((one[kind] for one in reaches if kind in one), default=None) for kind in ("*", "fast"))
    fast = any(map(_FAST.fullmatch, context.options))
    if products is not None and not (fast and context.dialect.fast_math_contracts):
        off, change = context.dialect.flip_contraction(context.options, context.once(contraction_pragmas))
        yield Setting("fmad", f"contraction {'on' if off else 'off'}", change, products)
    if affected is None:
        return
    if not fast:
        options = (
            *(option for option in context.options if not _EXACT.fullmatch(option)),
            *context.dialect.fast_options,
        )
        yield Setting("fast-math", "fast math on", Change(options=options), affected)
    flushes = any(map(_FLUSH.fullmatch, context.options))
    kept = tuple(option for option in context.options if not (_FLUSH.fullmatch(option) or _KEEP.fullmatch(option)))
    change = Change(options=kept if flushes else (*kept, context.dialect.fast_options[0]))
    yield Setting(FLUSHING, f"flushing {'off' if flushes else 'on'}", change, affected)


SETTINGS = PerKernel(_settings)


def _reaches(context: Context, function: Function) -> dict[str, Risk]:
    """How far its products can reach, and how far all that fast math changes, if it has any."""
    nodes = [node for node in function.body.walk() if _rounds(node)]
    kinds = {
        "*": [node for node in nodes if node.word in ("*", "*=")],
        "fast": [node for node in nodes if context.dialect.fast_math_has_doubles or node.type.bits == 32],
    }
    return {kind: max(map(context.risks.of_value, found)) for kind, found in kinds.items() if found}


def contraction_pragmas(context: Context) -> dict[int, str]:
    return {index: match[2] for index, text in enumerate(context.texts) if (match := _CONTRACT.fullmatch(text))}


def _rounds(node: Node) -> bool:
    if node.type.kind != "float" or node.is_constant:
        return False
    if node.kind == "call":
        return not node.callee and not _EXACT_CALLS.fullmatch(node.word)
    return node.kind in ("binary", "assign") and node.word[0] in "+-*/"
