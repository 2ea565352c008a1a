"""Which files of a build are the user's to mutate, and what can be told of them without a preprocessor."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelbite.core.c_lexer import lex
from kernelbite.devices.cuda import toolkit

_LIBRARY = re.compile(r"(cub|thrust|cuda/std|cutlass|cute|Eigen|glm|torch|ATen|c10|pybind11|gtest|gmock|catch2)/.*")
_INSTALLED = re.compile(r"/(site|dist)-packages/|^/usr/(local/)?include/|/include/python3[.\d]+/")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
_KERNEL = re.compile(r"__global__ [^;{}#]*?\bvoid (?:\w*(?i:launch_bounds)\w* \([^;{}]*?\) )?(\w+) \([^;{}#]*\{")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")


def is_library(header: str, found: Path) -> bool:
    """Is it another project's, even if it has been copied into this one? `header` is as the include spells it."""
    is_theirs = _LIBRARY.fullmatch(header) or _INSTALLED.search(str(found)) or toolkit.is_header(found)
    return bool(is_theirs) and not header.startswith("/")


def is_inline(path: Path) -> bool:
    """Has torch's `load_inline` written it, from a string?"""
    return path.name == "cuda.cu" and (path.parent / "main.cpp").exists() and (path.parent / "build.ninja").exists()


def units_among(files: Sequence[Path]) -> list[list[Path]]:
    """Each source with its headers. They are known to be among `files`, but not by which search path."""
    folders = [*dict.fromkeys(folder for file in files for folder in file.parents[:3])]
    return [with_headers(file, folders) for file in files if file.suffix not in _HEADERS]


def with_headers(source: Path, folders: Sequence[Path]) -> list[Path]:
    """Resolved, whatever conditions stand around the includes, and less those of libraries."""
    paths = [source.resolve()]
    for path in paths:  # it grows meanwhile
        for header in _INCLUDE.findall(text_of(path)):
            found = next((one for folder in (path.parent, *folders) if (one := folder / header).is_file()), None)
            if found and not is_library(header, found.resolve()) and found.resolve() not in paths:
                paths.append(found.resolve())
    return paths


def text_of(path: Path) -> str:
    """Nothing, if a build has deleted it."""
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def kernels_defined(paths: Iterable[Path]) -> set[str]:
    """Those that are spelled out, and not made by a macro."""
    texts = (text for text in map(text_of, paths) if "__global__" in text)
    return {name for text in texts for name in _KERNEL.findall(" ".join(code_and_macros(text)[0]))}


def through_macros(words: Iterable[str], paths: Sequence[Path]) -> set[str]:
    """With the words of each macro among them that those files define."""
    found, macros = set(words), [code_and_macros(text_of(path))[1] for path in paths]
    while more := {word for some in macros for name in found & some.keys() for word in some[name]} - found:
        found |= more
    return found


@functools.lru_cache(maxsize=256)
def code_and_macros(text: str) -> tuple[list[str], dict[str, set[str]]]:
    """The words outside all directives, and those in each macro's definitions."""
    lexemes, code, macros = lex(text), list[str](), dict[str, set[str]]()
    starts = [at for at, lexeme in enumerate(lexemes) if lexeme.opens_line]
    for start, stop in itertools.pairwise([*starts, len(lexemes)]):
        words = [lexeme.text for lexeme in lexemes[start:stop]]
        if words[:2] == ["#", "define"] and words[2:]:
            macros.setdefault(words[2], set()).update(words[3:])
        code += words if words[0] != "#" else ()
    return code, macros
