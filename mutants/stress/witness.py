"""A worker's part: it changes what a test draws, and records what the test compares."""

import functools
import sys
import traceback
from collections.abc import Callable, Mapping
from types import FrameType, ModuleType
from typing import Any, Protocol

import numpy as np

from kernelbite.devices.faults import on_doubt
from kernelbite.mutants.hosts.conditions import CONDITIONS
from kernelbite.mutants.hosts.instrumented import Interrupted
from kernelbite.mutants.stress._assertions import Check, Watcher, check_at, pairs_in
from kernelbite.mutants.stress._callers import Callers
from kernelbite.mutants.stress._comparisons import Comparisons
from kernelbite.mutants.stress._draws import Draws
from kernelbite.mutants.stress.records import ASSERTED, Asked, Line, Overflowed, Raised, Warned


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
        self._is_tracing = False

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
        self._draws.begin(self._asked if hardened else None)
        hardening, watch = (self._asked.hardening, self._asked.watch) if self._asked else (None, None)
        CONDITIONS.fill = (hardening.fill if hardening else 0) if hardened else None
        CONDITIONS.overlap = hardening is not None and hardening.of == "streams"
        if hardened and self._modules_searched != len(sys.modules):
            self._comparisons.find_helpers(self._project.modules())
            self._modules_searched = len(sys.modules)
        self._quieten(hardening is not None)
        if watch or self._is_tracing:
            sys.settrace(Watcher(watch, functools.partial(self._read, held=True)) if watch else None)
        self._is_tracing = watch is not None

    def failed(self, error: BaseException) -> None:
        """`error` has ended the test."""
        if self._asked is None or not self._asked.lenient or self._asked.watch:
            return
        # `pytest.fail` raises what is no Exception.
        asserts = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
        trace = list(traceback.walk_tb(error.__traceback__))
        frame, line = next((one for one in reversed(trace) if self._callers.is_projects(one[0])), (None, 0))
        check = check_at(frame.f_code.co_filename, line) if frame else None
        if frame and check and (asserts or check.raises_at(line)):
            asserts |= self._read(check, frame, held=False, only=() if asserts else (ASSERTED,))
        if not asserts:
            self._tell_once(Raised())

    def _read(self, check: Check, frame: FrameType, *, held: bool, only: tuple[str, ...] = ()) -> bool:
        """Whether it compares any arrays."""
        try:
            with self._callers.inside():
                pairs = pairs_in(check, frame)
        except Interrupted:
            return False
        wanted = [(number, pair) for number, pair in enumerate(pairs, 1) if pair[0] in only or not only]
        for number, (call, first, second) in wanted:
            line = Line(frame.f_code.co_filename, check.lines.start)
            self._comparisons.note((line, -number), call, (first, second), None, held)
        return bool(wanted)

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
