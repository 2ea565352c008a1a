"""Whose code has called a hook."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from kernelbite.mutants.stress.records import Line

_HERE = __name__.rpartition(".")[0]


class Callers:
    def __init__(self, owns: Callable[[str], bool]) -> None:
        """`owns` says whether the module of a name is the project's."""
        self._owns = owns
        self._mine = threading.local()

    def nearest(self) -> FrameType:
        frame = sys._getframe(1)
        while frame.f_back is not None and module_of(frame).startswith(_HERE):
            frame = frame.f_back
        return frame

    def is_projects(self, frame: FrameType) -> bool:
        return self._owns(module_of(frame))

    def chain(self, frame: FrameType | None) -> Iterator[FrameType]:
        """The project's frames from `frame` outwards."""
        while frame is not None:
            if self.is_projects(frame):
                yield frame
            frame = frame.f_back

    @property
    def is_inside(self) -> bool:
        """One hooked function is calling another, and only the outer one counts."""
        return bool(getattr(self._mine, "inside", False))

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        before, self._mine.inside = self.is_inside, True
        try:
            yield
        finally:
            self._mine.inside = before


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def line_of(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno)
