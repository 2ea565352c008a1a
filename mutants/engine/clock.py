"""A worker's deadline and what it is doing, in memory that the engine can read even when the worker hangs or dies."""

import contextlib
import enum
import math
import mmap
import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path

COMPILE_SECONDS = 180.0
CHECKER_SECONDS = 120.0

_LAYOUT = struct.Struct("dii")


class Doing(enum.IntEnum):
    TESTING = 0
    COMPILING = 1
    CHECKING = 2


class Clock:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.write_bytes(_LAYOUT.pack(math.inf, Doing.TESTING, 0))
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), _LAYOUT.size)

    def read(self) -> tuple[float, Doing, int]:
        """The deadline, what is being done, and the index of the test at hand."""
        deadline, doing, index = _LAYOUT.unpack(self._memory[:])
        return deadline, Doing(doing), index

    def start(self, index: int, seconds: float = math.inf) -> None:
        self._write(time.monotonic() + seconds, Doing.TESTING, index)

    def charge(self, seconds: float) -> None:
        """For work that was spared."""
        deadline, doing, index = self.read()
        self._write(deadline - seconds, doing, index)

    @contextlib.contextmanager
    def aside(self, doing: Doing, times: int = 1) -> Iterator[None]:
        """Stop the test's time for work that has a limit of its own, or for so many pieces of it."""
        deadline, before, index = self.read()
        began = time.monotonic()
        self._write(began + times * (COMPILE_SECONDS if doing is Doing.COMPILING else CHECKER_SECONDS), doing, index)
        try:
            yield
        finally:
            self._write(deadline + time.monotonic() - began, before, index)

    def _write(self, deadline: float, doing: Doing, index: int) -> None:
        self._memory[:] = _LAYOUT.pack(deadline, doing, index)


def log_in(home: Path) -> str:
    """The end of what the worker with that folder has printed."""
    try:
        text = (home / "log").read_text(errors="replace")
    except OSError:
        return ""
    return "\n".join(re.sub(r"^ERROR: ", "", line) for line in text.strip().splitlines()[-25:])
