"""What host code takes from a kernel's files, where the device's view of those does not show it."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from kernelbite.mutants.languages.c.compiled._slicing import Slicer
from kernelbite.mutants.languages.c.compiled.files import code_and_macros, text_of, through_macros
from kernelbite.mutants.languages.c.parse.tokens import File, ParseError, Span, Token

_CONDITION = re.compile(r"(?m)^[ \t]*#[ \t]*(if|else|elif|endif)(.*)")
_SIDES = {"def__CUDA_ARCH__": "device", "defined__CUDA_ARCH__": "device"}
_SIDES |= {"ndef__CUDA_ARCH__": "host", "!defined__CUDA_ARCH__": "host"}
_NOWHERE = (Span(File("", "", "", []), 0, 0),)


def words_used(ours: Collection[Path], units: Sequence[Sequence[Path]]) -> dict[Path, set[str]]:
    """For each of `ours`, the words in such host code as includes it, and in the macros among those."""
    hidden = through_macros((word for path in ours for word in _only_for_the_host(text_of(path))), [*ours])
    used = {path: set(hidden) for path in ours}
    for unit in (unit for unit in units if not set(unit).isdisjoint(ours)):
        words = through_macros((word for path in unit if path not in ours for word in _host_words(text_of(path))), unit)
        for path in set(unit).intersection(ours):
            used[path] |= words
    return used


def _only_for_the_host(text: str) -> Iterator[str]:
    """The words under `#ifndef __CUDA_ARCH__` and the like."""
    sides: list[str] = []
    parts = _CONDITION.split(text) if "__CUDA_ARCH__" in text else []
    for directive, rest, code in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if directive == "if":
            sides.append(_SIDES.get(re.sub(r"/[/*].*|[\s()]", "", rest), ""))
        elif directive == "endif":
            del sides[-1:]
        else:
            sides[-1:] = ["host" if sides[-1:] == ["device"] else ""]
        yield from code_and_macros(code)[0] if "host" in sides else ()


@functools.lru_cache(maxsize=256)
def _host_words(text: str) -> set[str]:
    code, _ = code_and_macros(text)
    try:
        return {token.text for token in Slicer([Token(word, _NOWHERE) for word in code]).host_code()}
    except (ParseError, IndexError):  # the branches of an #if need not be whole by themselves
        return set(code)
