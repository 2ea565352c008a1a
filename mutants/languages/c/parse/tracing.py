"""From the text that a compiler was given back to the user's files, token by token."""

import bisect
import copy
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelbite.core.c_lexer import Lexeme, lex
from kernelbite.devices.source import HARNESS
from kernelbite.mutants.languages.c.parse._alignment import Aligner
from kernelbite.mutants.languages.c.parse._python_strings import lex_strings
from kernelbite.mutants.languages.c.parse._search import Search
from kernelbite.mutants.languages.c.parse.tokens import File, Span
from kernelbite.mutants.languages.language import label_of
from kernelbite.mutants.languages.snippets import Frame, has_snippets, snippets
from kernelbite.mutants.model.patch import Patch

UNTRACED = "<source>"

Traced = tuple[list[Lexeme], list[Span]]

_SCAN_PREFIX = "psc_"
"""pyopencl puts it before the names in its scans."""


class Tracer:
    """Finds and names the files in which a program was spelled. It reads each file once."""

    def __init__(
        self,
        root: Path,
        *,
        libraries: Sequence[Path] = (),
        ours: Path | None = None,
        patch: Patch | None = None,
        loaded: Sequence[Path] | None = None,
        wrapping: bool = False,
    ) -> None:
        """`loaded` are the files that the process has read, the likeliest first; without it, all the project's.

        With `wrapping`, a library's code around the user's snippets is traced too.
        A file in the folder `ours` is kernelbite's own, and has the same identity wherever that is installed.
        """
        self._loaded = loaded
        self._ours = ours
        self._wrapping = wrapping
        self._patch = patch
        self._root = root.resolve()
        self._libraries = [path.resolve() for path in libraries]
        self._files: dict[Path, File] = {}
        self._frames: dict[Frame, File] = {}
        self._search = Search(self._root)
        self._aligner = Aligner()

    def former(self) -> "Tracer | None":
        """The tracer of earlier releases, which went by likeness alone. Stored ids were made with it."""
        if self._loaded is None:
            return None
        former = copy.copy(self)
        former._loaded = None
        return former

    @property
    def paths(self) -> dict[str, Path]:
        """Of the files read so far, by label."""
        return {file.label: path for path, file in self._files.items()}

    def label(self, path: Path) -> str:
        return label_of(path, self._root)

    def read(self, path: Path) -> File:
        path = path.resolve()
        if path not in self._files:
            text = path.read_text(encoding="utf-8", errors="replace")
            text = self._patch.apply(text) if self._patch and self._patch.file == path else text
            label = self.label(path)
            identity = label.removeprefix("src/")
            if self._ours and path.is_relative_to(self._ours):
                identity = f"kernelbite/{path.relative_to(self._ours).as_posix()}"
            parts = list(lex_strings(text)) if path.suffix == ".py" else [lex(text)]
            library = any(path.is_relative_to(folder) for folder in self._libraries)
            lexemes = [lexeme for part in parts for lexeme in part]
            self._files[path] = File(label, identity, text, lexemes, library, parts if path.suffix == ".py" else ())
        return self._files[path]

    def trace(self, text: str, hints: Sequence[Path]) -> Traced:
        """The tokens of `text`, and where each was spelled."""
        unknown = _untraced(text)
        lexemes = unknown.lexemes
        spans = [Span(unknown, lexeme.start, lexeme.end) for lexeme in lexemes]
        if has_snippets(text):
            return lexemes, self._trace_snippets(text, lexemes, spans, hints)
        for start, end, named, line in _stretches(lexemes):
            piece = lexemes[start:end]
            if self._ours and named == HARNESS:
                harness = File(HARNESS, HARNESS, text, lexemes, library=True)
                spans[start:end] = [Span(harness, lexeme.start, lexeme.end) for lexeme in piece]
                continue
            path = self._find(named, hints)
            found = _at_line(piece, self.read(path), line) if path else None
            if found is None:
                found = self._align(piece, [path, *hints] if path else hints)
            spans[start:end] = [new or old for new, old in zip(found, spans[start:end], strict=True)]
        return lexemes, spans

    def _trace_snippets(
        self, text: str, lexemes: list[Lexeme], untraced: Sequence[Span], hints: Sequence[Path]
    ) -> list[Span]:
        """All but the marked snippets is a library's wrapping."""
        wrapping = File("<library>", "<library>", text, lexemes, library=True)
        spans = [Span(wrapping, lexeme.start, lexeme.end) for lexeme in lexemes]
        if self._wrapping:
            plain = [lexeme._replace(text=lexeme.text.removeprefix(_SCAN_PREFIX)) for lexeme in lexemes]
            found = self._align(plain, hints)
            spans = [new or old for new, old in zip(found, untraced, strict=True)]
        starts = [lexeme.start for lexeme in lexemes]
        for snippet in snippets(text):
            start, end = bisect.bisect_left(starts, snippet.start), bisect.bisect_left(starts, snippet.end)
            piece, unknown = lexemes[start:end], untraced[start:end]
            if snippet.frame and len(written := self._in_frame(snippet.frame)) == len(piece):
                unknown = written
                texts = (span.file.text[span.start : span.end] for span in written)
                piece = [lexeme._replace(text=text) for lexeme, text in zip(piece, texts, strict=True)]
            exact = _as_literal(piece, self.read(snippet.path), snippet.line) if snippet.path.is_file() else None
            found = exact or self._align(piece, [snippet.path, *hints])
            spans[start:end] = [new or old for new, old in zip(found, unknown, strict=True)]
            for span in spans[start:end]:
                span.snippet = True
        return spans

    def _in_frame(self, frame: Frame) -> list[Span]:
        if frame not in self._frames:
            self._frames[frame] = _untraced("".join(frame))
            self._frames[frame].is_frame = True
        file, start = self._frames[frame], len(frame.before)
        return [Span(file, start + lexeme.start, start + lexeme.end) for lexeme in lex(frame.text)]

    def _find(self, name: str, hints: Sequence[Path]) -> Path | None:
        folders = (Path.cwd(), self._root, *(hint.parent for hint in hints)) if name else ()
        return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)  # noqa: PTH113

    def _align(self, piece: Sequence[Lexeme], hints: Sequence[Path]) -> list[Span | None]:
        files = [self.read(path) for path in self._search.likely(piece, hints, self._loaded)]
        return self._aligner.align(piece, files, likeness_only=self._loaded is None)


def _untraced(text: str) -> File:
    return File(f"<source {hashlib.sha256(text.encode()).hexdigest()[:8]}>", UNTRACED, text, lex(text))


def _stretches(lexemes: Sequence[Lexeme]) -> Iterator[tuple[int, int, str, int]]:
    """The runs of tokens between `#line` directives, each with the file and line that it claims."""
    start, name, line = 0, "", 1
    for index, lexeme in enumerate(lexemes):
        if lexeme.text == "#" and lexeme.opens_line:
            end = next((at for at in range(index + 1, len(lexemes)) if lexemes[at].opens_line), len(lexemes))
            words = " ".join(one.text for one in lexemes[index + 1 : end])
            if directive := re.match(r'(?:line )?(\d+)(?: "(.*?)")?', words):
                if start < index:
                    yield start, index, name, line
                start, name, line = end, directive[2] or name, int(directive[1])
    if start < len(lexemes):
        yield start, len(lexemes), name, line


def _at_line(piece: Sequence[Lexeme], file: File, line: int) -> list[Span | None] | None:
    """The spans of `piece`, if `file` has just those tokens from `line` on."""
    if not 0 < line <= len(file.line_starts):
        return None
    offset = file.line_starts[line - 1]
    first = bisect.bisect_left(file.lexemes, offset, key=lambda lexeme: lexeme.start)
    there = file.lexemes[first : first + len(piece)]
    if [lexeme.text for lexeme in there] != [lexeme.text for lexeme in piece]:
        return None
    return [Span(file, lexeme.start, lexeme.end) for lexeme in there]


def _as_literal(piece: Sequence[Lexeme], file: File, line: int) -> list[Span | None] | None:
    """The spans of `piece`, if it is a whole string of `file`: the first one from `line` on, else the last before."""
    texts = [lexeme.text for lexeme in piece]
    twins = [literal for literal in file.literals if literal and [lexeme.text for lexeme in literal] == texts]
    later = [literal for literal in twins if file.position(literal[0].start)[0] >= line]
    chosen = later[:1] or twins[-1:]
    return [Span(file, lexeme.start, lexeme.end) for lexeme in chosen[0]] if chosen else None
