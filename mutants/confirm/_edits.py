"""A mutant of a report as the edit that a person would make. It shares no code with the engine's own planting."""

import ast
import re
from dataclasses import dataclass

from kernelbite.mutants.model.mutant import Mutant
from kernelbite.mutants.model.verdict import Outcome

MARK = "/* built otherwise */"
"""Stands beside a kernel whose options change, so that its program is known when it is built."""

_SETTINGS = ("contraction on", "contraction off", "fast math on")
_NUDGE = " + 1e-12"
_INDEX = r"\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\]"
_TARGET = re.compile(rf"(?<![\w.>\])])(\*?\s*\w+(?:\s*(?:{_INDEX}|\.\w+|->\w+))*)\s*=\s*$")
_TARGET_CHARACTERS = 300
_FIELD = re.compile(r"[{%$]")
_FOR_THE_PERCENT_OPERATOR = re.compile(r"%\(\w+\)[sdifgr]|%%|[\"']{3}\s*%")
_POSITIONAL = re.compile(r"%[-+#0-9.]*[sdifgeru]\b|\{(?::[^{}]*)?\}")


class NoEdit(Exception):
    """Why a mutant cannot be made by hand."""


@dataclass(frozen=True)
class HandEdit:
    file: str
    """As the report names it."""
    text: str
    """The whole file, edited."""
    old: str
    new: str
    needs: str = ""
    """The function that `new` calls and the program lacks: `nudged`, `half_rounded`, or `plain_add` and its kin."""
    setting: str = ""
    """How `kernels` are built, in the report's words, where the text stays as it is."""
    kernels: tuple[str, ...] = ()
    jitted: str = ""
    """The Triton function that it lies in, if it does."""

    def __str__(self) -> str:
        old, new = (" ".join(text.split()) for text in (self.old, self.new))
        return self.setting or (f"`{old}` made `{new}`" if new else f"`{old}` dropped")


def edit_for(outcome: Outcome, text: str) -> HandEdit:
    mutant = outcome.mutant
    start, end = _offsets(mutant, text)
    old, new, needs = text[start:end], mutant.replacement, ""
    if mutant.is_catalogued:  # its author wrote it out
        return HandEdit(mutant.place.file, text[:start] + new + text[end:], old, new)
    if code := _python_around(mutant, text):
        return _in_triton(outcome, text, code)
    if new == old:
        if mutant.description not in _SETTINGS:
            raise NoEdit(f"it changes no text, and {mutant.description!r} is no known change of options")
        marked = f"{text[:start]} {MARK} {text[start:]}"
        return HandEdit(mutant.place.file, marked, old, old, setting=mutant.description, kernels=outcome.kernels)
    if mutant.operator == "epsilon" and new.endswith("1e-12"):
        new, needs = _nudged(old, new, text[max(start - _TARGET_CHARACTERS, 0) : start]), "nudged"
    elif mutant.operator == "atomic" and new.startswith("plain_"):
        needs = new
    elif mutant.operator in ("half", "accumulator"):
        needs = "half_rounded"
    elif mutant.operator == "constant" and _FIELD.search(old):
        new = _shifted(old, new, mutant.description)
    elif _FOR_THE_PERCENT_OPERATOR.search(text) and " % (int)(sizeof(" in new:
        new = new.replace(" % (int)(sizeof(", " %% (int)(sizeof(")
    elif old == "%":  # a format string doubles it
        start, end = start - text.endswith("%", 0, start), end + text.startswith("%", end)
    # A format string must still use up all of its arguments.
    lost = _POSITIONAL.findall(old)[len(_POSITIONAL.findall(new)) :]
    kept = f"/* {' '.join(lost)} */ " if lost else ""
    # Without the spaces, `a+-b` would become `a--b`.
    return HandEdit(mutant.place.file, f"{text[:start]} {new} {kept}{text[end:]}", old, new, needs)


def _python_around(mutant: Mutant, text: str) -> list[ast.AST]:
    """The nodes that hold the mutant, from the outermost, if it lies in a function's own code and not in a string."""
    place = mutant.place
    try:
        tree = ast.parse(text.removeprefix("\ufeff")) if place.file.endswith(".py") else None
    except (SyntaxError, ValueError):
        return []
    at = place.line, len(text.split("\n")[place.line - 1][: place.column - 1].encode())
    found: list[ast.AST] = [
        node
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.expr | ast.stmt)
        and (node.lineno, node.col_offset) <= at < (node.end_lineno or 0, node.end_col_offset or 0)
    ]
    strings = (node for node in found if isinstance(node, ast.JoinedStr | ast.Constant))
    in_string = any((node.lineno, node.col_offset) < at for node in strings)
    jitted = any(isinstance(node, ast.FunctionDef) and node.name == mutant.function for node in found)
    return found if jitted and not in_string else []


def _in_triton(outcome: Outcome, text: str, code: list[ast.AST]) -> HandEdit:
    """In Python a space can change the meaning, and the report's text is the edit as it stands."""
    mutant, (start, end) = outcome.mutant, _offsets(outcome.mutant, text)
    file, old, new, more = mutant.place.file, text[start:end], mutant.replacement, ""
    if mutant.description in _SETTINGS:
        line_end = text.index("\n", start)
        marked = f"{text[:line_end]}  # {MARK}{text[line_end:]}"
        return HandEdit(
            file, marked, old, old, setting=mutant.description, kernels=outcome.kernels, jitted=mutant.function
        )
    if mutant.operator == "epsilon":
        store = next(node for node in code if isinstance(node, ast.Call))
        pointer = [*store.args, *(keyword.value for keyword in store.keywords if keyword.arg == "pointer")][0]
        new, more = f"nudged({old}, {ast.unparse(pointer)})", f"\nfrom {__package__}.nudged_triton import nudged\n"
    return HandEdit(file, text[:start] + new + text[end:] + more, old, new, jitted=mutant.function)


def breaking(outcome: Outcome, text: str) -> HandEdit:
    """An edit that no compiler takes, at the mutant's place."""
    start, _ = _offsets(outcome.mutant, text)
    return HandEdit(outcome.mutant.place.file, f"{text[:start]} @ {text[start:]}", "", "@")


def _offsets(mutant: Mutant, text: str) -> tuple[int, int]:
    place = mutant.place
    starts = [0, *(match.end() for match in re.finditer("\n", text)), len(text) + 1]
    offsets = [
        starts[line - 1] + column - 1
        for line, column in ((place.line, place.column), (place.end_line, place.end_column))
        if 0 < line < len(starts) and 0 < column <= starts[line] - starts[line - 1]
    ]
    if len(offsets) < 2 or offsets[0] > offsets[1]:
        raise NoEdit(f"its place lies outside {place.file}")
    return offsets[0], offsets[1]


def _nudged(old: str, new: str, before: str) -> str:
    """The report writes `+ 1e-12` for what is one ulp wherever that would round away, as it does in most floats."""
    if new.startswith(f"{old}, "):
        cell = new.removeprefix(f"{old}, ").removesuffix(" += 1e-12")
        return f"{old}, {cell} = nudged({cell})"
    if new in (old + _NUDGE, f"({old}){_NUDGE}"):
        target = _TARGET.search(before)
        known = target is not None and not _POSITIONAL.search(target[1])
        return f"nudged_as({target[1].strip()}, ({old}))" if target and known else f"nudged({old})"
    cell, _, result = new.removesuffix(_NUDGE).partition(" = ")
    return f"{cell} = nudged_as({cell}, ({result}))"


def _shifted(field: str, new: str, description: str) -> str:
    """A template's field holds another number in each program, and each of them is moved."""
    numbers = re.fullmatch(r"(\d+)[uUlL]* made (\d+)[uUlL]*", description)
    if numbers:
        return f"({field} {'+' if int(numbers[2]) > int(numbers[1]) else '-'} 1)"
    return f"({field} + 1)" if re.match(r"\d{1,6}\.\d*[fF]? made", description) else new
