"""A harder input as text to paste into the tests."""

import ast
import linecache
import textwrap
from collections.abc import Iterable
from pathlib import Path

from kernelbite.mutants.stress._bench import Subject, place_of
from kernelbite.mutants.stress.hardenings import Hardening
from kernelbite.mutants.stress.records import Draw


def text_for(subject: Subject, hardening: Hardening, inputs: frozenset[int]) -> str:
    """A function that changes an array, and a copy of the test that calls it, or else the lines that must."""
    draws = list({(one.line.file, one.span): one for one in subject.plain.draws if one.input in inputs}.values())
    name = hardening.name.replace("e-", "e_minus_").replace("-", "_")
    body = "\n".join(hardening.statement.split("; "))
    if any(one.call.startswith(("torch", "Tensor")) for one in draws):
        body = f"with torch.no_grad():\n{textwrap.indent(body, '    ')}"
    helper = f"def {name}(x):\n{textwrap.indent(body, '    ')}\n    return x"
    function = subject.test.partition("[")[0].rpartition("::")[2]
    suffix = f"_{min(inputs)}" if len(inputs) == 1 < len(subject.inputs) else ""
    if copy := _copy_of(function, draws, name, helper, suffix):
        return copy
    lines = [f"# {place_of(one.line)}, for a copy of {subject.test}:\n{_statement(one, draws, name)}" for one in draws]
    return "\n\n\n".join([helper, *dict.fromkeys(lines)])


def _copy_of(function: str, draws: list[Draw], name: str, helper: str, suffix: str) -> str:
    """Nothing, unless all of the draws are made in the test's own body."""
    file = draws[0].line.file
    for node in ast.walk(ast.parse(_source(file))):
        if isinstance(node, ast.FunctionDef) and node.name == function:
            lines = range((node.decorator_list[0] if node.decorator_list else node).lineno, (node.end_lineno or 0) + 1)
            if all(one.line.file == file and one.line.number in lines for one in draws):
                text = _wrapped(file, lines, draws, name)
                text = text.replace(f"def {function}(", f"def {function}_{name}{suffix}(", 1)
                if not node.col_offset:
                    return f"{helper}\n\n\n{text}"
                # Below a function of the module, a method would be taken for a part of that, and never run.
                copy, first = text.split("\n"), node.body[0]
                at = min(one.lineno for one in (first, *getattr(first, "decorator_list", ()))) - lines.start
                copy.insert(at, textwrap.indent(helper, copy[at][: first.col_offset]) + "\n")
                return "\n".join([f"# Beside {function}, in its class", *copy]) if first.lineno > node.lineno else ""
    return ""


def _statement(draw: Draw, draws: list[Draw], helper: str) -> str:
    file, first, last = draw.line.file, draw.span[0] or draw.line.number, draw.span[1] or draw.line.number
    around = (node for node in ast.walk(ast.parse(_source(file))) if isinstance(node, ast.stmt))
    spans = (range(node.lineno, (node.end_lineno or 0) + 1) for node in around)
    lines = min((span for span in spans if first in span and last in span), key=len, default=range(first, last + 1))
    inside = (one for one in draws if one.line.file == file and one.line.number in lines)
    return textwrap.dedent(_wrapped(file, lines, inside, helper))


def _wrapped(file: str, lines: range, draws: Iterable[Draw], helper: str) -> str:
    """Those lines, with each draw made an argument of `helper`. Columns count bytes."""
    text = {number: linecache.getline(file, number).rstrip("\n").encode() for number in lines}
    marks = []
    for first, last, start, end in (one.span for one in draws):
        marks += [(first, start, f"{helper}("), (last, end, ")")]
    for number, column, mark in sorted(marks, key=lambda mark: mark[1] or 0, reverse=True):
        if number in text and column is not None:
            text[number] = text[number][:column] + mark.encode() + text[number][column:]
    return b"\n".join(text.values()).decode()


def _source(file: str) -> str:
    return "".join(linecache.getlines(file)) if Path(file).suffix == ".py" else ""
