"""The lines of a user's file, and what a mutant does to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from kernelbite.mutants.model.mutant import Mutant

_LANGUAGES = {".py": "python", ".cl": "opencl", ".c": "c"}
_TOKEN = re.compile(r"\w+|[-+*/%<>=!&|^]+|.", re.DOTALL)
_CONTEXT = 300
"""The most characters kept on each side of a mutant. A generated kernel may be one line, with thousands of them."""


@dataclass(frozen=True)
class DiffRow:
    """A line of a diff, cut where the change begins and ends."""

    sign: str
    """`-`, `+`, or a space for a line that stays."""
    number: int
    before: str
    changed: str = ""
    after: str = ""

    @property
    def text(self) -> str:
        return self.before + self.changed + self.after


def is_pseudo(file: str) -> bool:
    """Source that could not be traced to a file has a name such as `<source 1a2b3c4d>`."""
    return file.startswith("<") and file.endswith(">")


def language(file: str) -> str:
    """By the names that Prism, the highlighter of the public report viewer, uses."""
    return _LANGUAGES.get(PurePath(file).suffix, "cpp")


def lines(text: str) -> list[str]:
    """Not `splitlines`, which also breaks at form feeds and so counts differently from a compiler."""
    return re.split(r"\r?\n", text)


def diff(mutant: Mutant, source: list[str], limit: int = 6) -> tuple[list[DiffRow], int]:
    """Up to `limit` rows of each sign with their common indent removed, and how many more there are."""
    place = mutant.place
    old = source[place.line - 1 : place.end_line]
    if not old:
        return [], 0
    start, end = place.column - 1, place.end_column - 1
    head = old[0][:start] if start <= _CONTEXT else "..." + old[0][start - _CONTEXT : start]
    tail = old[-1][end : end + _CONTEXT] + ("..." if len(old[-1]) > end + _CONTEXT else "")
    old[-1] = old[-1][:end] + tail
    old[0] = head + old[0][start:]
    was, now = "\n".join(old), head + "\n".join(lines(mutant.replacement)) + tail
    if was == now:
        return [DiffRow(" ", place.line, old[0].strip())], 0
    new = now.split("\n")
    if len(old) == len(new) and any(one == other for one, other in zip(old[1:-1], new[1:-1], strict=True)):
        return _line_by_line(place.line, old, new, limit)
    head, tail = _shared_ends(was, now)
    above, below = head.count("\n"), tail.count("\n")
    head, tail = head.rpartition("\n")[2], tail.partition("\n")[0]
    removed, added = (
        _rows(sign, place.line + above, side[above : len(side) - below], head, tail)
        for sign, side in (("-", old), ("+", new))
    )
    shown = removed[:limit] + added[:limit]
    return _dedent(shown), len(removed) + len(added) - len(shown)


def _line_by_line(first: int, old: list[str], new: list[str], limit: int) -> tuple[list[DiffRow], int]:
    """For edits on several lines, without those between them."""
    changed = [(number, *pair) for number, pair in enumerate(zip(old, new, strict=True), first) if pair[0] != pair[1]]
    rows = [
        row
        for number, was, now in changed[:limit]
        for sign, text in (("-", was), ("+", now))
        for row in _rows(sign, number, [text], *_shared_ends(was, now))
    ]
    return _dedent(rows), 2 * len(changed) - len(rows)


def _shared_ends(was: str, now: str) -> tuple[str, str]:
    """The whole tokens that both start with and end with: a mutant often rewrites more than it changes."""
    old, new = _TOKEN.findall(was), _TOKEN.findall(now)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    return "".join(old[:start]), "".join(old[len(old) - end :])


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _rows(sign: str, first: int, side: list[str], head: str, tail: str) -> list[DiffRow]:
    rows = []
    for at, text in enumerate(side):
        start = len(head) if at == 0 else 0
        end = len(text) - len(tail) if at == len(side) - 1 else len(text)
        rows.append(DiffRow(sign, first + at, text[:start], text[start:end], text[end:]))
    return rows


def _dedent(rows: list[DiffRow]) -> list[DiffRow]:
    indents = [row.text[: -len(row.text.lstrip(" \t"))] for row in rows if row.text.strip()]
    cut = _shared(min(indents, default=""), max(indents, default=""))
    return [
        DiffRow(
            row.sign,
            row.number,
            row.before[cut:],
            row.changed[max(0, cut - len(row.before)) :],
            row.after[max(0, cut - len(row.before + row.changed)) :],
        )
        for row in rows
    ]
