"""What the host code of a build's other sources takes from the headers that they share with a kernel."""

import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from kernelbite.mutants.languages.c.compiled._slicing import Slicer
from kernelbite.mutants.languages.c.compiled.files import code_and_macros, text_of, through_macros
from kernelbite.mutants.languages.c.parse.tokens import File, ParseError, Span, Token

_NOWHERE = (Span(File("", "", "", []), 0, 0),)


def words_used(ours: Collection[Path], units: Sequence[Sequence[Path]]) -> dict[Path, set[str]]:
    """For each of `ours`, the words in the host code of the units that include it, and in the macros among those."""
    used: dict[Path, set[str]] = defaultdict(set)
    for unit in (unit for unit in units if not set(unit).isdisjoint(ours)):
        words = through_macros((word for path in unit if path not in ours for word in _host_words(text_of(path))), unit)
        for path in set(unit).intersection(ours):
            used[path] |= words
    return used


@functools.lru_cache(maxsize=256)
def _host_words(text: str) -> set[str]:
    code, _ = code_and_macros(text)
    try:
        return {token.text for token in Slicer([Token(word, _NOWHERE) for word in code]).host_code()}
    except (ParseError, IndexError):  # the branches of an #if need not be whole by themselves
        return set(code)
