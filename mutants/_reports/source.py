"""The lines of a user's file, and what a mutant does to them."""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath

from kernelbite.mutants._model import Mutant

_LANGUAGES = {".py": "python", ".cl": "opencl", ".c": "c"}


@dataclass(frozen=True)
class Row:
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


def diff(mutant: Mutant, source: list[str], limit: int = 6) -> tuple[list[Row], int]:
    """Up to `limit` rows of each sign with their common indent removed, and how many more there are."""
    place = mutant.place
    old = source[place.line - 1 : place.end_line]
    if not old:
        return [], 0
    head, tail = old[0][: place.column - 1], old[-1][place.end_column - 1 :]
    new = lines(head + mutant.replacement + tail)
    if new == old:
        return [Row(" ", place.line, old[0].strip())], 0
    removed, added = (_rows(sign, place.line, side, head, tail) for sign, side in (("-", old), ("+", new)))
    while min(len(removed), len(added)) > 1 and removed[0].text == added[0].text:
        del removed[0], added[0]
    while min(len(removed), len(added)) > 1 and removed[-1].text == added[-1].text:
        del removed[-1], added[-1]
    shown = removed[:limit] + added[:limit]
    return _dedent(shown), len(removed) + len(added) - len(shown)


def _rows(sign: str, first: int, side: list[str], head: str, tail: str) -> list[Row]:
    rows = []
    for at, text in enumerate(side):
        start = len(head) if at == 0 else 0
        end = len(text) - len(tail) if at == len(side) - 1 else len(text)
        rows.append(Row(sign, first + at, text[:start], text[start:end], text[end:]))
    return rows


def _dedent(rows: list[Row]) -> list[Row]:
    indents = [row.text[: -len(row.text.lstrip(" \t"))] for row in rows if row.text.strip()]
    cut = len(os.path.commonprefix(indents))  # noqa: RUF071  (these are not paths)
    return [
        Row(
            row.sign,
            row.number,
            row.before[cut:],
            row.changed[max(0, cut - len(row.before)) :],
            row.after[max(0, cut - len(row.before + row.changed)) :],
        )
        for row in rows
    ]
