"""What the builds in one copy have read, and whether the next could take old work for up to date."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.core.cache import is_cached_file
from kernelbite.mutants.engine.inputs import digest

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
_SELDOM_INPUTS = (".py", ".md", ".toml", ".json", ".html", ".xml", ".sarif", ".log")
"""Such a file counts only if a build was seen to read it."""
_NO_INPUT = re.compile(r"^/(proc|sys|dev|run)/|/__pycache__/")
_OF_MAKE = re.compile(r"(?i)(gnu)?makefile.*|.*\.mk")
_RECIPE = re.compile(rf"{_OF_MAKE.pattern}|CMake(Lists|\w*Presets)\.\w+|meson\.build|configure|.*\.(cmake|sh|py|toml)")
_LIST_THEIR_HEADERS = ("CMakeCache.txt", "build.ninja")
_OF_THE_SHELL = {"_", "PWD", "OLDPWD", "SHLVL"}


@dataclass
class BuildInputs:
    files: dict[str, tuple[int, int] | None] = field(default_factory=dict)
    """Anywhere: the time and the size of each, or None if it was looked for in vain."""
    made: dict[str, tuple[int, int] | None] = field(default_factory=dict)
    """The same for what the builds have made, which a test may overwrite."""
    variables: dict[str, str] = field(default_factory=dict)
    """A digest of the environment's value for each word of the command and of the project's recipes."""
    tracked: bool = False
    """CMake or ninja decides alone what is built again. A Makefile seldom lists every header."""

    def add(self, command: str, read: Iterable[str], copied: Collection[Path], built: Collection[Path]) -> None:
        """At the end of a build. `built` is all that is in the copy now, and `copied` the user's part of that."""
        names = {name for name in read if not (_NO_INPUT.search(name) or is_cached_file(name))}
        self.files = {name: _stamp(name) for name in names | self.files.keys()}
        self.made = {str(path): _stamp(str(path)) for path in built if path not in copied and path.suffix != ".pyc"}
        paths = {Path(os.path.normpath(name)) for name, stamp in self.files.items() if stamp}
        recipes = [path for path in paths if _RECIPE.fullmatch(path.name) and path in copied and path.is_file()]
        words = re.findall(r"\w+", " ".join([command, *(path.read_text(errors="replace") for path in recipes)]))
        self.variables = {word: digest(os.environ.get(word)) for word in {*words, "MAKEFLAGS"} - _OF_THE_SHELL}
        by_hand = any(_OF_MAKE.fullmatch(path.name) for path in recipes)
        self.tracked = not by_hand and any(path.name in _LIST_THEIR_HEADERS for path in built)

    def may_be_missed(self, copied: Iterable[Path]) -> bool:
        """`copied` are the files that are new in the copy, or have changed."""
        if any(digest(os.environ.get(name)) != value for name, value in self.variables.items()):
            return True
        if any(_stamp(name) != then for name, then in self.made.items()):
            return True
        if not self.tracked and any(path.suffix not in _SELDOM_INPUTS for path in copied):
            return True
        return not all(self._is_noticed(name, then, _stamp(name)) for name, then in self.files.items())

    def sources(self) -> list[str]:
        found = (name for name, stamp in self.files.items() if stamp and name.endswith(_SOURCES))
        return sorted(set(map(os.path.normpath, found)))

    def _is_noticed(self, name: str, then: tuple[int, int] | None, now: tuple[int, int] | None) -> bool:
        is_newer = then is not None and now is not None and now[0] > then[0]
        return now == then or (is_newer and self.tracked and name.endswith(_SOURCES))


def _stamp(name: str) -> tuple[int, int] | None:
    """That of a folder does not change."""
    try:
        status = Path(name).stat()
    except OSError:
        return None
    return (status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else (0, 0)
