"""The copy in which a project is built. It lasts between runs, and each file keeps its whole path within it."""

import contextlib
import os
import pickle
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.core.cache_files import RECORDS
from kernelbite.core.errors import InputError
from kernelbite.core.files import is_machine_code_with, write_whole
from kernelbite.mutants.engine.installed import is_environment
from kernelbite.mutants.project._build_inputs import BuildInputs
from kernelbite.mutants.project.copy import TOOLS

_ROOM_FOR_A_REPOSITORY, _ROOM = (512 << 20, 20_000), (4 << 30, 100_000)
"""In bytes and in files."""
_LARGEST_TEXT = 1 << 20
_OF_CUDA = (b".nv_fatbin", b"libcudart")
_MAY_POINT_OUT = re.compile(r"(?i)makefile.*|CMakeLists\.txt|.*\.(mk|cmake|sh|py|toml|build|c|cc|cpp|cxx|cuh?|h|hpp)")
_UPWARDS = re.compile(r"(?:\.\./)+\w[\w.+-]*")

Stamp = tuple[int, int, int]


@dataclass
class _State:
    copied: dict[Path, tuple[Stamp | None, Stamp | None]] = field(default_factory=dict)
    """By the user's path: how that was, and how its copy."""
    built: set[Path] | None = None
    """All that was in the copy when the last build had ended."""
    compiled: bool = False
    inputs: BuildInputs = field(default_factory=BuildInputs)


class Mirror:
    def __init__(self, base: Path) -> None:
        self.base, self._tree, self._file = base, base / "tree", base / "state-3"
        self.left_out: list[Path] = []
        """What an earlier build has left in the user's tree. It would pass for up to date, or lead back there."""
        self._state = _State()
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            self._state = pickle.loads(self._file.read_bytes())
        self._wanted: dict[Path, Stamp | None] = {}
        self._bytes = 0

    @property
    def prefix(self) -> str:
        """What stands before each of the user's paths."""
        return str(self._tree)

    @property
    def is_fresh(self) -> bool:
        return self._state.built is None

    def of(self, path: Path) -> Path:
        return self._tree / path.relative_to(path.anchor)

    def holds(self, path: Path) -> bool:
        return any(folder in self._wanted for folder in (path, *path.parents))

    def choose(self, folders: Iterable[Path], commands: Iterable[tuple[Path, str]]) -> None:
        """Their whole repository if it fits. Else they, and what their files or the commands name by `../`."""
        folders = list(folders)
        with contextlib.suppress(OSError, subprocess.CalledProcessError, InputError):
            asked = subprocess.run(
                ["git", "rev-parse", "--show-toplevel"], cwd=folders[0], capture_output=True, check=True
            )
            if not _is_ignored(folders[0]):
                self._take(Path(os.fsdecode(asked.stdout).rstrip("\n")).resolve(), *_ROOM_FOR_A_REPOSITORY)
        named = [path for folder, command in commands for path in _named_in(command, folder)]
        for top in (tops := [*folders, *named]):  # it grows meanwhile
            if not self.holds(top):
                for file in self._take(top, *_ROOM):
                    if _MAY_POINT_OUT.fullmatch(file.name) and file.is_file() and file.stat().st_size < _LARGEST_TEXT:
                        tops += _named_in(file.read_text(errors="replace"), file.parent)

    @property
    def guarded(self) -> set[Path]:
        """The user's folders, and those that links lead to from there."""
        folders = (path for path, stamp in self._wanted.items() if (stamp or path.parent not in self._wanted))
        return {path.resolve() for path in folders if path.is_dir()}

    @property
    def sources(self) -> list[str]:
        """The C and C++ files that the builds have read."""
        return self._state.inputs.sources()

    def update(self, *, afresh: bool = False) -> None:
        """Until `finish`, the copy counts as half built."""
        state = self._state
        changed = [path for path, now in self._stamps().items() if state.copied.get(path) != now]
        afresh |= state.built is None or bool(state.copied.keys() - self._wanted.keys())
        if not afresh:
            self._file.unlink(missing_ok=True)
            for path in self._contents() - (state.built or set()):  # what the tests have left
                _remove(path)
            for path in changed:
                self._copy(path, dated=False)
        if afresh or state.inputs.may_be_missed(self.of(path) for path in changed if self._wanted[path]):
            _remove(self.base)
            state = self._state = _State()
            for path in self._wanted:
                self._copy(path, dated=True)
        state.copied = self._stamps()

    def finish(self, command: str, read: Iterable[str], *, compiled: bool) -> bool:
        """Whether this build or one that it rests on has compiled with our nvcc."""
        state = self._state
        state.built, state.compiled = self._contents(), state.compiled or compiled
        state.inputs.add(command, read, {self.of(path) for path in self._wanted}, state.built)
        write_whole(self._file, pickle.dumps(state))
        return state.compiled

    def _stamps(self) -> dict[Path, tuple[Stamp | None, Stamp | None]]:
        return {path: (stamp, stamp and _stamp(self.of(path))) for path, stamp in self._wanted.items()}

    def _contents(self) -> set[Path]:
        return {Path(top, name) for top, folders, files in os.walk(self._tree) for name in (*folders, *files)}

    def _copy(self, path: Path, *, dated: bool) -> None:
        """Unless it is `dated`, it is newer than all that was built, even if the user went back to an older file."""
        copy = self.of(path)
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            if self._wanted[path] is None:
                copy.mkdir(exist_ok=True)
                return
            _remove(copy)
            if path.is_dir() or path.is_symlink():
                target = Path(os.path.realpath(path))
                copy.symlink_to(self.of(target) if path.is_symlink() and self.holds(target) else target)
            else:
                (shutil.copy2 if dated else shutil.copy)(path, copy)
        except OSError as error:
            raise InputError(f"cannot copy {path} for the build: {error.strerror or error}") from None

    def _take(self, top: Path, most_bytes: int, most_files: int) -> list[Path]:
        """All of it, or nothing if there is no room."""
        found, size = {}, self._bytes
        for path, stamp in self._walk(top):
            found[path], size = stamp, size + (stamp[0] if stamp else 0)
            if size > most_bytes or len(found) > most_files:
                room = f"{most_bytes >> 30} GiB or {most_files:,} files"
                raise InputError(f"{top} holds more than the {room} that are copied for a build; link to large data")
        self._wanted, self._bytes = self._wanted | found, size
        return list(found)

    def _walk(self, path: Path) -> Iterator[tuple[Path, Stamp | None]]:
        """A folder has no stamp. An environment is linked to, and not copied."""
        is_cached = path.parent == self.base.parents[1] and (path.parent / RECORDS / path.name).exists()
        if is_cached or path.name in TOOLS or not os.access(path, os.R_OK, follow_symlinks=False):
            return
        if _is_built(path):
            self.left_out.append(path)
        elif path.is_symlink():
            yield path, _stamp(path)
        elif path.is_dir() and is_environment(path):
            yield path, (0, 0, 0)
        elif path.is_dir():
            yield path, None
            for one in sorted(path.iterdir()):
                if one.name not in ("CMakeCache.txt", "CMakeFiles"):
                    yield from self._walk(one)
        elif path.is_file():
            yield path, _stamp(path)


def _is_built(path: Path) -> bool:
    """A build's folder, or a binary with CUDA code. Of links, only those to such a folder count."""
    if not path.is_dir():
        return path.is_file() and not path.is_symlink() and is_machine_code_with(path, _OF_CUDA)

    def has(*names: str) -> bool:
        return any(os.path.lexists(path / name) for name in names)

    is_source = has("CMakeLists.txt", "meson.build", "setup.py") or path == Path.cwd()
    return has("CMakeCache.txt", ".ninja_log") and not is_source


def _is_ignored(folder: Path) -> bool:
    """It is no part of the repository that it lies in."""
    return not subprocess.run(["git", "check-ignore", "-q", "."], cwd=folder, capture_output=True).returncode


def _named_in(text: str, folder: Path) -> list[Path]:
    paths = (Path(os.path.normpath(folder / name)) for name in sorted(set(_UPWARDS.findall(text))))
    return [path for path in paths if path.exists() and path.parent != Path(path.anchor)]


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
