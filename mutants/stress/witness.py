"""A worker's part: it changes what a test draws, and records what the test compares."""

import functools
import sys
import traceback
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from kernelbite.devices.faults import on_doubt
from kernelbite.mutants.hosts.conditions import CONDITIONS
from kernelbite.mutants.hosts.instrumented import Interrupted
from kernelbite.mutants.stress._callers import Callers
from kernelbite.mutants.stress._comparisons import Comparisons
from kernelbite.mutants.stress._draws import Draws
from kernelbite.mutants.stress.records import Asked, Line, Overflowed, Raised, Warned


class Project(Protocol):
    def owns(self, name: str) -> bool: ...

    def modules(self) -> Mapping[str, ModuleType]: ...


class Witness:
    def __init__(self, project: Project, *, stressed: bool) -> None:
        """Unless `stressed`, only comparisons with a tolerance are hooked."""
        self._project, self._stressed = project, stressed
        self._asked: Asked | None = None
        self._records: Callable[[], list[object]] = list
        self._callers = Callers(project.owns)
        self._draws = Draws(self._callers, self._tell)
        self._comparisons = Comparisons(self._callers, self._tell, lambda: self._asked)
        self._errors_before: Any = None
        self._modules_searched = 0

    def install(self) -> None:
        self._comparisons.install(all_kinds=self._stressed)
        if self._stressed:
            from kernelbite.mutants.stress import _generators, _poison

            _generators.install(self._draws.drawing)
            _poison.install(self._callers)
            on_doubt.append(lambda words: self._tell_once(Warned(words)))
            sys.excepthook = functools.partial(self._ends_script, sys.excepthook)

    def importing(self, now: bool) -> None:
        """What is drawn while the tests are imported belongs to all of them."""
        self._draws.importing = now and self._stressed
        self._draws.begin(self._asked if now else None)
        if not now:
            self._comparisons.find_helpers(self._project.modules())

    def begin(self, asked: object, records: Callable[[], list[object]], *, hardened: bool = False) -> None:
        """Before each test. `records` gives the list to add to. Only with `hardened` is more done than to watch."""
        self._asked, self._records = asked if isinstance(asked, Asked) else None, records
        self._comparisons.begin()
        if not self._stressed:
            return
        from kernelbite.mutants.stress._poison import BYTE

        self._draws.begin(self._asked if hardened else None)
        of = self._asked.hardening.of if self._asked and self._asked.hardening else None
        CONDITIONS.fill, CONDITIONS.overlap = (BYTE if of == "memory" else 0) if hardened else None, of == "streams"
        if hardened and self._modules_searched != len(sys.modules):
            self._comparisons.find_helpers(self._project.modules())
            self._modules_searched = len(sys.modules)
        self._quieten(of is not None)

    def failed(self, error: BaseException) -> None:
        """`error` has ended the test."""
        if self._asked is None or not self._asked.lenient:
            return
        if not isinstance(error, AssertionError):
            self._tell_once(Raised())
            return
        from kernelbite.mutants.stress._assertions import operands

        frames = [pair for pair in traceback.walk_tb(error.__traceback__) if self._callers.is_projects(pair[0])]
        try:
            with self._callers.inside():
                found = operands(*frames[-1]) if frames else None
        except Interrupted:
            return
        if found:
            line = Line(frames[-1][0].f_code.co_filename, frames[-1][1])
            self._comparisons.note(found[0], line, found[1:], None, held=False)

    def _ends_script(self, hook: Callable[..., None], kind: type, error: BaseException, trace: object) -> None:
        self.failed(error)
        hook(kind, error, trace)

    def _quieten(self, now: bool) -> None:
        """A project may turn NumPy's warnings into errors, and harder inputs draw many."""
        if now and self._errors_before is None:
            noting = np.seterrcall(lambda *_: self._tell_once(Overflowed()))
            self._errors_before = np.seterr(all="ignore", over="call"), noting
        elif self._errors_before is not None and not now:
            np.seterr(**self._errors_before[0])
            np.seterrcall(self._errors_before[1])
            self._errors_before = None

    def _tell(self, record: object) -> None:
        self._records().append(record)

    def _tell_once(self, record: object) -> None:
        if record not in self._records():
            self._tell(record)
