"""The headers that are left to the compiler, parsed once and kept in the cache."""

import functools
import json
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from clang import cindex

from kernelbite.core import cache
from kernelbite.core.files import sizes_and_times
from kernelbite.mutants.languages.c.parse.tokens import ParseError

FILE = "/kernelbite/headers.h"
KEEP_GOING = 0x200
"""Without it, a missing file silences all later errors, and no template is instantiated."""
WITH_MACROS = cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
_AS_HEADER = cindex.TranslationUnit.PARSE_INCOMPLETE | WITH_MACROS | 0x10  # for serialisation
_REDECLARED = ("exception specification in declaration does not match", "non-constexpr declaration of")
"""clang says so of the runtime's `operator delete` and of its `std::exp` and kin, and keeps the first declaration."""


@dataclass(frozen=True)
class Precompiled:
    code: bytes
    error: str
    """The first, if clang found any. It is not the headers' own compiler, and most of them do no harm."""
    stamps: dict[str, list[int]]
    """The size and time of each file that was read."""


def precompiled(text: str, arguments: tuple[str, ...]) -> Precompiled:
    found = _stored(text, arguments)
    if sizes_and_times(found.stamps) != found.stamps:
        cache.store("headers", _key(text, arguments), _compile(text, arguments))
        _stored.cache_clear()
        found = _stored(text, arguments)
    return found


@functools.lru_cache(maxsize=4)
def _stored(text: str, arguments: tuple[str, ...]) -> Precompiled:
    entry = cache.cached("headers", _key(text, arguments), lambda: _compile(text, arguments))
    notes, _, code = entry.partition(b"\n")
    return Precompiled(code, *json.loads(notes))


def _key(text: str, arguments: tuple[str, ...]) -> str:
    return f"{metadata.version('libclang-ng')} {_AS_HEADER} {arguments}\n{text}"


def _compile(text: str, arguments: tuple[str, ...]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="kernelbite-") as folder:
        saved = Path(folder, "headers.pch")
        try:
            unit = cindex.Index.create().parse(FILE, list(arguments), [(FILE, text)], _AS_HEADER | KEEP_GOING)
            unit.save(str(saved))
        except (cindex.TranslationUnitLoadError, cindex.TranslationUnitSaveError) as error:
            raise ParseError(f"libclang cannot precompile the headers in {folder}: {error}") from None
        errors = [one for one in unit.diagnostics if one.severity >= cindex.Diagnostic.Error]
        errors = [one for one in errors if not one.spelling.startswith(_REDECLARED)]
        first = f"{errors[0].location.file}:{errors[0].location.line}: {errors[0].spelling}" if errors else ""
        stamps = sizes_and_times({one.include.name for one in unit.get_includes()})
        return json.dumps([first, stamps]).encode() + b"\n" + saved.read_bytes()
