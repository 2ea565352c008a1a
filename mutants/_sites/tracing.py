"""From the text that a compiler was given back to the user's files, token by token."""

import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelbite.gpu_impl._devices.source import KERNELS
from kernelbite.mutants._sites.lexer import File, Lexeme, Span, lex

_SUFFIXES = (".py", ".cl", ".cu", ".cuh", ".h", ".hpp", ".clh", ".ocl", ".inc")
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "site-packages", "build", "dist")
_MOST_FILES = 5000
_LARGEST_FILE = 2**21
_LIKELY_FILES = 12

_SEED = 3
"""Tokens that must agree before a run is tried."""
_CONVINCING = 10
"""Tokens that must agree for a run to be believed with no neighbour."""
_NEAR = 16
"""Tokens that a template's field may take up, in the file or filled in."""

_PYTHON_STRING = re.compile(
    r"""\#[^\n]* | (?P<prefix>\b[a-zA-Z]{1,2})? (?P<quote>\"{3}|'{3}|"|') (?P<body>(?:\\.|[^\\])*?) (?P=quote)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\\n": " \n", "\\t": "  ", '\\"': ' "', "\\'": " '", "\\\\": " \\"}
_WORD = re.compile(r"[A-Za-z_]\w+")


class Tracer:
    """Finds and names the files in which a program was spelled. It reads each file once."""

    def __init__(self, root: Path, *, libraries: Sequence[Path] = ()) -> None:
        self._root = root.resolve()
        self._libraries = [path.resolve() for path in libraries]
        self._files: dict[Path, File] = {}
        self._words: dict[Path, frozenset[str]] = {}
        self._seeds: dict[File, dict[tuple[str, ...], list[int]]] = {}
        self._listings: dict[Path, list[Path]] = {}

    def label(self, path: Path) -> str:
        path = path.resolve()
        entries = sorted((Path(entry).resolve() for entry in sys.path if entry), key=lambda entry: -len(entry.parts))
        installed = [entry for entry in entries if entry.name.endswith("-packages")]
        # An environment may lie inside the project, and what is installed there is not the project's.
        inner = [entry for entry in installed if entry.is_relative_to(self._root)]
        for base in (*inner, self._root, *installed, *entries):
            if path.is_relative_to(base):
                return path.relative_to(base).as_posix()
        return path.as_posix()

    def read(self, path: Path) -> File:
        path = path.resolve()
        if path not in self._files:
            text = path.read_text(encoding="utf-8", errors="replace")
            label = self.label(path)
            ours = path.is_relative_to(KERNELS)
            identity = f"kernelbite/{path.relative_to(KERNELS).as_posix()}" if ours else label.removeprefix("src/")
            lexemes = _lex_strings(text) if path.suffix == ".py" else lex(text)
            library = any(path.is_relative_to(folder) for folder in self._libraries)
            self._files[path] = File(label, identity, text, lexemes, library)
        return self._files[path]

    def trace(self, text: str, hints: Sequence[Path]) -> tuple[list[Lexeme], list[Span]]:
        """The tokens of `text`, and where each was spelled."""
        lexemes = lex(text)
        label = f"<source {hashlib.sha256(text.encode()).hexdigest()[:8]}>"
        unknown = File(label, "<source>", text, lexemes)
        spans = [Span(unknown, lexeme.start, lexeme.end) for lexeme in lexemes]
        for start, end, named, line in _stretches(lexemes):
            piece = lexemes[start:end]
            path = self._find(named, hints)
            found = _at_line(piece, self.read(path), line) if path else None
            if found is None:
                found = self._align(piece, self._likely(piece, [path, *hints] if path else hints))
            spans[start:end] = [new or old for new, old in zip(found, spans[start:end], strict=True)]
        return lexemes, spans

    def _find(self, name: str, hints: Sequence[Path]) -> Path | None:
        folders = (Path.cwd(), self._root, *(hint.parent for hint in hints)) if name else ()
        return next((folder / name for folder in folders if os.path.isfile(folder / name)), None)  # noqa: PTH113

    def _likely(self, piece: Sequence[Lexeme], hints: Sequence[Path]) -> list[File]:
        """The files that have most words in common with `piece`; among equals, hints and their neighbours first."""
        hints = [hint.resolve() for hint in hints if hint.is_file()]
        project = self._listing(self._root)
        beside = [path for hint in hints for path in project if path.parent == hint.parent]
        packaged = [path for hint in hints for path in self._packaged_with(hint)]
        paths = list(dict.fromkeys([*hints, *beside, *project, *packaged]))
        words = {lexeme.text for lexeme in piece}
        shared = {path: words & self._words_of(path) for path in paths}
        holders: dict[str, int] = defaultdict(int)
        for common in shared.values():
            for word in common:
                holders[word] += 1
        weight = {path: sum(1 / holders[word] for word in sorted(common)) for path, common in shared.items()}
        best = {*sorted(paths, key=lambda path: -weight[path])[:_LIKELY_FILES], *hints[:_LIKELY_FILES]}
        return [self.read(path) for path in paths if path in best and weight[path]]

    def _packaged_with(self, hint: Path) -> list[Path]:
        """The kernel files of the installed package to which `hint` belongs."""
        packages = [folder for folder in hint.parents if (folder / "__init__.py").is_file()]
        return [path for path in self._listing(packages[-1]) if path.suffix != ".py"] if packages else []

    def _listing(self, top: Path) -> list[Path]:
        if top not in self._listings:
            found: list[Path] = []
            for count, (folder, folders, names) in enumerate(os.walk(top)):
                if len(found) > _MOST_FILES or count > _MOST_FILES:
                    break
                if "pyvenv.cfg" in names:
                    folders.clear()
                    continue
                folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS)
                found += [Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)]
            self._listings[top] = found
        return self._listings[top]

    def _words_of(self, path: Path) -> frozenset[str]:
        if path not in self._words:
            try:
                text = path.read_text("utf-8", "replace") if path.stat().st_size < _LARGEST_FILE else ""
            except OSError:  # a file that cannot be read is not the one that the program was read from
                text = ""
            self._words[path] = frozenset(_WORD.findall(text.replace("\\n", " ")) if ";" in text else ())
        return self._words[path]

    def _seeds_of(self, file: File) -> dict[tuple[str, ...], list[int]]:
        if file not in self._seeds:
            texts = [lexeme.text for lexeme in file.lexemes]
            seeds = self._seeds[file] = defaultdict(list)
            for index in range(len(texts) - _SEED + 1):
                seeds[tuple(texts[index : index + _SEED])].append(index)
        return self._seeds[file]

    def _align(self, piece: Sequence[Lexeme], files: Sequence[File]) -> list[Span | None]:
        """Cover `piece` with the longest runs that the files have, and bridge the fields of templates."""
        texts = [lexeme.text for lexeme in piece]
        spans: list[Span | None] = [None] * len(piece)
        last: File | None = None
        index = last_index = last_at = 0
        while index < len(texts):
            best: tuple[int, File, int, int, bool] | None = None
            for file in files:
                for at in self._seeds_of(file).get(tuple(texts[index : index + _SEED]), ()):
                    length = _run_length(texts, index, file.lexemes, at)
                    near = file is last and 0 <= at - last_at <= _NEAR and index - last_index <= _NEAR
                    score = 2 * (length + _NEAR) - (at - last_at) if near else length
                    if (near or length >= min(_CONVINCING, len(texts))) and (best is None or score > best[0]):
                        best = (score, file, at, length, near)
            if best is None:
                index += 1
                continue
            _, last, at, length, near = best
            if near:
                spans[last_index:index] = _bridge(last, last_at, at, index - last_index)
            spans[index : index + length] = [Span(last, one.start, one.end) for one in last.lexemes[at : at + length]]
            index = last_index = index + length
            last_at = at + length
        return spans


def _lex_strings(python: str) -> list[Lexeme]:
    """The C tokens inside a Python file's string literals."""
    found = []
    for match in _PYTHON_STRING.finditer(python):
        if body := match["body"]:
            prefix = (match["prefix"] or "").lower()
            if "r" not in prefix:
                body = re.sub(r"\\.", lambda escape: _ESCAPES.get(escape[0], escape[0]), body)
            if "f" in prefix or "{{" in body:
                body = body.replace("{{", "{ ").replace("}}", " }")
            offset = match.start("body")
            found += [Lexeme(text, start + offset, end + offset, first) for text, start, end, first in lex(body)]
    return found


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
    there = [lexeme for lexeme in file.lexemes if lexeme.start >= offset][: len(piece)]
    if [lexeme.text for lexeme in there] != [lexeme.text for lexeme in piece]:
        return None
    return [Span(file, lexeme.start, lexeme.end) for lexeme in there]


def _run_length(texts: Sequence[str], index: int, lexemes: Sequence[Lexeme], at: int) -> int:
    length, limit = 0, min(len(texts) - index, len(lexemes) - at)
    while length < limit and texts[index + length] == lexemes[at + length].text:
        length += 1
    return length


def _bridge(file: File, start: int, end: int, count: int) -> list[Span | None]:
    """Spans for `count` tokens that stand where the file has its tokens from `start` to `end`."""
    if count == end - start:
        return [Span(file, lexeme.start, lexeme.end) for lexeme in file.lexemes[start:end]]
    if start == end:
        return [None] * count
    return [Span(file, file.lexemes[start].start, file.lexemes[end - 1].end) for _ in range(count)]
