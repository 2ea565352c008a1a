"""Watching what the tests read and write outside their process: files, folders, the environment, child processes."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from kernelbite.core.imports import when_imported
from kernelbite.mutants.engine.installed import is_installed
from kernelbite.mutants.engine.messages import Reads
from kernelbite.mutants.engine.originals import TEMPORARY, Originals
from kernelbite.mutants.hosts.events import listen
from kernelbite.mutants.runners._ownership import Ownership, is_for_a_tool

_SPAWNS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty")
_LOADS = {"sqlite3.connect": os.O_RDWR, "ctypes.dlopen": os.O_RDONLY}
# Which of an event's arguments are the entries that it changes, and which are the folders that they count from.
_CHANGES = {
    "os.rename": ((0, 2), (1, 3)),
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.mkdir": ((0, 2),),
    "os.symlink": ((1, 2),),
    "os.link": ((1, 3),),
}
_EVENTS = frozenset([*_SPAWNS, *_LOADS, *_CHANGES, "import", "open", "os.listdir", "os.scandir"])
# Their machine code opens no file of the user's: Python does that for them.
_OPEN_THROUGH_PYTHON = (
    *("numpy", "scipy", "pandas", "pyopencl", "cupy", "cupyx", "cupy_backends", "cuda", "fastrlock", "hypothesis"),
    *("markupsafe", "yaml", "_yaml", "siphash24", "gmpy2", "matplotlib", "kiwisolver", "PIL", "coverage", "tomli"),
    "ml_dtypes",
    *("torch", "triton", "pyarrow"),  # but for the calls below
)
_OPEN_BY_THEMSELVES = re.compile(
    rb"(?:import|from)\s+(safetensors|h5py|netCDF4|tables|pyarrow|polars|duckdb|cv2|fitsio|soundfile|onnxruntime|lmdb)\b"
    rb"|\b(read_parquet|read_feather|read_hdf|read_orc|jit\.load|from_file)\("
)


@dataclass
class Started:
    """Child processes."""

    count: int = 0
    """Those that the project's code has started."""
    others: bool = False
    """One of them is not Python."""
    commands: dict[int, list[str]] = field(default_factory=dict)
    """The runner's own, by process id."""
    may_write: bool = True


class Outside:
    def __init__(self, ownership: Ownership, originals: Originals, temporary: Path) -> None:
        self._ownership, self._originals, self._temporary = ownership, originals, f"{temporary}{os.sep}"
        self._reads = Reads()
        self._read_lately: set[str] = set()
        self._opened_to_write: dict[str, object] = {}
        self._mine = threading.local()
        self._scanned: set[str] = set()
        self._started = Started()
        self._journalling = False
        self.watching = True
        """Off, only writes are noted, so that they can be undone."""

    def begin_journal(self) -> None:
        """What the imports have written stays, since the process that they left behind rests on it."""
        self._journalling = True

    def install(self) -> None:
        listen(_EVENTS, self._audit)
        for name in ("stat", "lstat", "access"):
            self._wrap(os, name, self._probe)
        self._wrap(type(os.environ), "__getitem__", self._variable)
        # It starts a process with no event for the audit.
        when_imported("multiprocessing.process", self._watch_multiprocessing)

    def written(self) -> set[str]:
        """The files that the project has changed since the last call. Of temporary ones, those that are left."""
        with self._unwatched():
            before, self._opened_to_write = self._opened_to_write, {}
            return {self._name(path) for path, stamp in before.items() if self._is_changed(path, stamp)}

    def read(self) -> set[str]:
        """The files, other than installed ones, that were opened to be read since the last call."""
        names, self._read_lately = self._read_lately, set()
        return {name for name in names if not is_installed(name)}

    def forget_temporary(self) -> None:
        """Those written so far are a fixture's, which each process sets up for itself."""
        kept = self._opened_to_write.items()
        self._opened_to_write = {path: stamp for path, stamp in kept if not path.startswith(self._temporary)}

    def reads(self) -> Reads:
        with self._unwatched():
            for name, module in list(sys.modules.items()):
                if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                    self._module(name, file)
        return self._reads

    def started(self, pid: int, words: list[str]) -> None:
        """A command of the runner's own."""
        self._started.commands[pid] = words

    def wrote_nothing(self) -> None:
        """Of those commands."""
        self._started.may_write = False

    def children(self) -> Started:
        """Since the last call."""
        found, self._started = self._started, Started()
        return found

    def _module(self, name: str, file: str) -> None:
        if _is_tritons(file):
            return
        self._reads.files.add(file)
        package = name.partition(".")[0]
        if file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)):
            if package not in sys.stdlib_module_names and package not in _OPEN_THROUGH_PYTHON:
                self._reads.native |= set() if _lies_in(file, _OPEN_THROUGH_PYTHON) else {package}
        elif file not in self._scanned and self._ownership.owns(name):
            self._reads.modules.add(os.path.realpath(file))
            self._scanned.add(file)
            with contextlib.suppress(OSError):
                found = _OPEN_BY_THEMSELVES.findall(text := Path(file).read_bytes())
                self._reads.unseen.update((library or function).decode() for library, function in found)
                self._reads.native.update(word for word in ("ctypes", "cffi") if word.encode() in text)

    def _extension(self, file: object) -> None:
        """One that is loaded by its path, as torch loads what it has built, is not among the modules."""
        if isinstance(file, str) and self.watching and not is_installed(Path(file)) and not _is_tritons(file):
            self._reads.files.add(file)

    def _watch_multiprocessing(self) -> None:
        self._wrap(sys.modules["multiprocessing.process"].BaseProcess, "start", self._spawn)

    def _wrap(self, holder: object, name: str, note: Callable[..., None]) -> None:
        original = getattr(holder, name)

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            self._note(note, sys._getframe(1), args)
            return original(*args, **kwargs)

        setattr(holder, name, watched)
        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in able:
                able.add(watched)

    def _audit(self, frame: FrameType | None, event: str, args: tuple[Any, ...]) -> None:
        if getattr(self._mine, "busy", False):
            return
        with self._unwatched():
            if event in _SPAWNS:
                self._spawn(frame, program=args[0] if args else sys.executable)
            elif event == "import":
                self._extension(args[1])
            elif event in _CHANGES:
                self._entries(frame, event, args)
            elif event in ("os.listdir", "os.scandir"):
                self._listing(frame, args[0])
            else:
                self._opening(frame, args[0], args[2] if event == "open" else _LOADS[event])

    def _note(self, note: Callable[..., None], frame: FrameType | None, args: tuple[Any, ...]) -> None:
        if self.watching and args and not getattr(self._mine, "busy", False):
            with self._unwatched():
                note(frame, *args)

    @contextlib.contextmanager
    def _unwatched(self) -> Iterator[None]:
        self._mine.busy = True
        try:
            yield
        finally:
            self._mine.busy = False

    def _opening(self, frame: FrameType | None, given: object, flags: int) -> None:
        writes = flags & os.O_ACCMODE != os.O_RDONLY
        if not (writes or self.watching) or (path := _absolute(given)) is None:
            return
        own_scratch = path.startswith(self._temporary) and path in self._opened_to_write
        if (
            self.watching
            and flags & os.O_ACCMODE != os.O_WRONLY
            and not (flags & (os.O_TRUNC | os.O_EXCL) or own_scratch or is_for_a_tool(frame))
        ):
            read = set() if (source := _source_of(path)).endswith(".pyc") else {self._name(source)}
            self._reads.files |= read
            self._read_lately |= read
        if writes and self._ownership.is_behind(frame) and (os.path.isfile(path) or not os.path.exists(path)):  # noqa: PTH110, PTH113
            self._writing(path, os.path.realpath(path))

    def _entries(self, frame: FrameType | None, event: str, args: tuple[Any, ...]) -> None:
        if not self._ownership.is_behind(frame):
            return
        places = [_place_of(args[name], args[folder]) for name, folder in _CHANGES[event]]
        if None in places or (event == "os.mkdir" and os.path.lexists(str(places[0]))):
            return
        first, inside = Path(str(places[0])), []
        if event == "os.rename" and first.is_dir() and not first.is_symlink():
            inside = sorted(path.relative_to(first) for path in first.rglob("*"))
        for place in (str(Path(top, rest)) for top in filter(None, places) for rest in [Path(), *inside]):
            # A test that puts it back does so only if it passes.
            if os.path.isfile(place) and place not in self._opened_to_write and not place.startswith(self._temporary):  # noqa: PTH113
                self._opened_to_write[place] = "moved"
                self._reads.probed.add(place)
            self._writing(place, place)

    def _writing(self, path: str, place: str) -> None:
        """`place` is what is really changed, past any links on the way."""
        self._opened_to_write.setdefault(path, _stamp(path))
        if self._journalling and not place.startswith(self._temporary):
            self._originals.keep(Path(place))

    def _listing(self, frame: FrameType | None, given: object) -> None:
        if self.watching and (path := _absolute(given or ".")) and self._ownership.is_behind(frame):
            self._reads.listed.add(self._name(path))

    def _probe(self, frame: FrameType | None, given: object, *_: object) -> None:
        # Resolving a path looks at each folder on the way, and asks nothing of the last.
        if frame is not None and "realpath" in frame.f_code.co_name:
            return
        if (path := _absolute(given)) and self._ownership.is_behind(frame) and path not in self._opened_to_write:
            self._reads.probed.add(self._name(path))

    def _variable(self, frame: FrameType | None, _: object, name: object) -> None:
        if isinstance(name, str) and self._ownership.is_behind(frame, directly=True):
            self._reads.variables.add(name)

    def _spawn(self, frame: FrameType | None, *_: object, program: object = sys.executable) -> None:
        if self._ownership.is_behind(frame) and not _is_a_query(frame):
            name = Path(os.fsdecode(program)).name if isinstance(program, str | bytes | os.PathLike) else ""
            self._started.count += 1
            self._started.others |= not name.startswith("python")

    def _is_changed(self, path: str, before: object) -> bool:
        now = _stamp(path)
        return now != before if path.startswith(self._temporary) else now is None or now != before

    def _name(self, path: str) -> str:
        """The same for every worker, though each has a temporary folder of its own."""
        return TEMPORARY + path.removeprefix(self._temporary) if path.startswith(self._temporary) else path


def _absolute(given: object) -> str | None:
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    try:
        return os.path.abspath(os.fsdecode(given))  # noqa: PTH100  (it must not touch the disk)
    except FileNotFoundError:  # the working folder is gone
        return None


def _place_of(name: Any, folder: int | None) -> str | None:
    """Of a folder's entry, past any links on the way to it. `folder` is a descriptor from which `name` counts."""
    inside = "" if folder in (-1, None) else f"/proc/self/fd/{folder}"
    path = _absolute(Path(inside, os.fsdecode(name)))
    return path and str(Path(os.path.realpath(Path(path).parent), Path(path).name))


def _source_of(path: str) -> str:
    """Of a module that is loaded by its path, Python opens only the bytecode."""
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    return path


def _stamp(path: str) -> object:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _lies_in(file: str, packages: tuple[str, ...]) -> bool:
    """Cython registers some modules of a package under bare names too."""
    return any(f"{os.sep}{package}{os.sep}" in file for package in packages)


def _is_tritons(file: str) -> bool:
    """One of the launchers that Triton builds for a GPU, as it first needs them."""
    return file.endswith(".so") and Path(file).name.startswith(("__triton_launcher.", "cuda_utils."))


def _is_a_query(frame: FrameType | None) -> bool:
    """Python's own library starts programs to learn the processor's name, or where a shared library lies.

    A process of `multiprocessing` is counted as it is started, and its helpers are not.
    """
    while frame is not None and (name := str(frame.f_globals.get("__name__"))) in ("subprocess", "os"):
        frame = frame.f_back
    return frame is not None and (name in ("platform", "ctypes.util", "uuid") or name.startswith("multiprocessing."))
