"""The files that the tests have read or imported: only those can have spelled a program."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from kernelbite.mutants.engine.installed import real_path
from kernelbite.mutants.hosts.events import listen

_ENGINE = str(Path(__file__).parent.parent) + os.sep
_HELPING = ("pathlib", "shutil", "codecs", "tokenize", "linecache")
_DATA = (".pyc", ".so", ".npy", ".npz", ".csv", ".parquet", ".program", ".pth")


class FilesRead:
    def __init__(self) -> None:
        self._opened: set[str] = set()
        self._new: set[str] = set()
        self._unnoticed: set[int] = set()
        listen(["open"], self._opening)

    def _opening(self, frame: FrameType | None, _: str, args: tuple[Any, ...]) -> None:
        if isinstance(args[0], int) or args[2] & os.O_ACCMODE == os.O_WRONLY:
            return
        name = os.path.abspath(os.fsdecode(args[0]))  # noqa: PTH100  (it must not touch the disk)
        if not (name.endswith(_DATA) or threading.get_ident() in self._unnoticed or _is_ours(frame)):
            self._opened.add(name)
            self._new.add(name)

    @contextlib.contextmanager
    def unnoticed(self) -> Iterator[None]:
        self._unnoticed.add(threading.get_ident())
        try:
            yield
        finally:
            self._unnoticed.discard(threading.get_ident())

    def news(self) -> list[Path]:
        """What was opened since the last call, other than modules."""
        new, self._new = self._new, set()
        return [_resolved(name) for name in new if not name.endswith(".py")]

    def all(self) -> set[Path]:
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        names = {name for name in modules if isinstance(name, str) and name.endswith(".py")} | self._opened
        return {_resolved(name) for name in names if not name.startswith(("/proc/", "/sys/", "/dev/"))}


def _is_ours(frame: FrameType | None) -> bool:
    """The engine reads a project's files too, to see whether they have changed."""
    while frame and str(frame.f_globals.get("__name__")).startswith(_HELPING):
        frame = frame.f_back
    return frame is not None and frame.f_code.co_filename.startswith(_ENGINE)


@functools.cache
def _resolved(name: str) -> Path:
    return Path(real_path(name))
