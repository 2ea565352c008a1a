"""The engine's verdicts beside those that come of making each edit by hand."""

import contextlib
import dataclasses
import enum
import hashlib
import itertools
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.registry import get_device
from kernelbite.mutants.confirm._compiled import BuildRunner
from kernelbite.mutants.confirm._edits import HandEdit, NoEdit, breaking, edit_for
from kernelbite.mutants.confirm._runs import CopyRunner, ProcessLimits, PytestRun, Way
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import DETECTED, Outcome, Verdict
from kernelbite.mutants.project.options import Tests
from kernelbite.mutants.reports.source import is_pseudo

_UNSCORED = (Verdict.NOT_RUN, Verdict.INVALID)
_SPEC = re.compile(r"(?:^|, )((?:cuda|opencl):\d+|cuda-sim|oclgrind)\b")
_BY_ARCHITECTURE = re.compile(r"__CUDA_ARCH|__NV_|cl_(nv|amd|intel)_|__AMD|__GPU__")
_FILLS = (0xFF, 0x5A)
"""New memory then holds zeros, and then garbage."""
_PATIENCE = 5
"""How many times longer a run may take when a disagreement hangs on it."""
_CHECKER_LIMITS = ProcessLimits(cpu_seconds=60, seconds=600)
_TESTS_CHECKED = 3
KEPT_OFF = "detected by the checker, before the GPU"


class Agreement(enum.Enum):
    AGREED = "agreed"
    DISAGREED = "disagreed"
    VARIES = "undefined"
    """The edit's verdict by hand is not the same each time, or hangs on memory that is not the kernel's."""
    LEFT_OUT = "left out"


@dataclass(frozen=True)
class Comparison:
    outcome: Outcome
    result: Agreement
    by_hand: str
    """What happened, or why the mutant was left out."""
    edit: HandEdit | None = None


@dataclass(frozen=True)
class Confirmation:
    checks: list[Comparison]
    cpu_seconds: list[float]
    """Of each run of pytest."""

    def having(self, result: Agreement) -> list[Comparison]:
        return [check for check in self.checks if check.result is result]

    @property
    def doubt(self) -> str:
        """Why the report cannot be trusted, or nothing."""
        if wrong := self.having(Agreement.DISAGREED):
            return f"edits made by hand contradict {len(wrong):,} of the verdicts"
        return "no verdict could be confirmed" if self.checks and not self.having(Agreement.AGREED) else ""


def sample(outcomes: Sequence[Outcome], count: int | None, seed: int) -> list[Outcome]:
    """Detected and missed in turn, while both last. Those with neither verdict come after all of them."""
    drawn = sorted(outcomes, key=lambda one: hashlib.sha256(f"{seed} {one.mutant.id}".encode()).digest())
    detected = [one for one in drawn if one.verdict in DETECTED]
    missed = [one for one in drawn if one.verdict not in (*DETECTED, *_UNSCORED)]
    mixed = filter(None, itertools.chain(*itertools.zip_longest(detected, missed)))
    return [*mixed, *(one for one in drawn if one.verdict in _UNSCORED)][:count]


def confirm(
    report: Report,
    tests: Tests,
    outcomes: Sequence[Outcome] | None = None,
    *,
    workers: int,
    store: Path | None = None,
    done: Callable[[], None] = lambda: None,
) -> Confirmation:
    """Try `outcomes`, or all of the report's. `tests` says which tests, and where; `store` keeps the runs."""
    outcomes = report.outcomes if outcomes is None else outcomes
    checks = []
    with oracle_for(report, tests, outcomes, store) as oracle:
        pool = ThreadPoolExecutor(workers)
        try:
            for check in pool.map(oracle.check, outcomes):
                checks.append(check)
                done()
        finally:
            oracle.runner.cancelled.set()
            pool.shutdown(cancel_futures=True)
    return Confirmation(checks, oracle.runner.cpu_seconds)


@contextlib.contextmanager
def oracle_for(report: Report, tests: Tests, outcomes: Sequence[Outcome], store: Path | None) -> Iterator["_Oracle"]:
    names = {outcome.mutant.place.file for outcome in outcomes} & report.files.keys()
    found = {name: _find(name, report.files[name], tests) for name in sorted(names)}
    roots = sorted({tests.project.root.resolve(), *(root for places in found.values() for root in places.values())})
    files = {name: list(places) for name, places in found.items() if places}
    try:
        with tempfile.TemporaryDirectory(prefix="kernelbite-", ignore_cleanup_errors=True) as folder:
            runner = BuildRunner if report.compiled else CopyRunner
            yield _Oracle(report, tests, runner(tests, roots, files, Path(folder).resolve(), store), set(files))
    except OSError as error:
        raise KernelbiteError(f"cannot work on a copy of {tests.project.root}: {error}") from None


def _find(name: str, text: str, tests: Tests) -> dict[Path, Path]:
    """Each file that the report's name and text can mean, with what must be copied for its sake."""
    root = tests.project.root.resolve()
    included = (folder for path in tests.scope.include for folder in (path, *path.parents))
    found: dict[Path, Path] = {}
    for base in (root, *map(Path, sys.path), *included):
        path = base / name
        try:
            same = path.read_text(encoding="utf-8", errors="replace") == text
        except (OSError, ValueError):
            continue
        top = root if base == root else base / Path(name).parts[0]
        if same:
            found.setdefault(path.resolve(), top.resolve())
    # Behind a link or an absolute name, the file is copied by itself.
    return {path: top if path.is_relative_to(top) and top.name else path for path, top in found.items()}


class _Oracle:
    def __init__(self, report: Report, tests: Tests, runner: CopyRunner, found: set[str]) -> None:
        self._report, self._tests, self.runner, self._found = report, tests, runner, found
        specs = _SPEC.findall(report.device) or [tests.device]
        self._on_gpu = any(spec.startswith("cuda:") or get_device(spec).kind == "gpu" for spec in specs)
        self._checkers = sorted({"cuda-sim" if spec.startswith("cuda") else "oclgrind" for spec in specs})
        self._red: tuple[str, ...] = ()
        self._unedited: dict[Way, PytestRun] = {}
        self._unloaded: dict[str, str] = {}
        self._lock = threading.RLock()

    def check(self, outcome: Outcome) -> Comparison:
        try:
            edit = self._edit(outcome)
            result, by_hand = self._on_a_gpu(outcome, edit) if self._on_gpu else self._on_a_cpu(outcome, edit)
        except NoEdit as why:
            return Comparison(outcome, Agreement.LEFT_OUT, str(why))
        return Comparison(outcome, result, by_hand, edit)

    def _edit(self, outcome: Outcome) -> HandEdit:
        file = outcome.mutant.place.file
        if outcome.verdict is Verdict.NOT_RUN:
            raise NoEdit(f"it was not run: {outcome.reason}")
        if is_pseudo(file):
            raise NoEdit("its source could not be traced to a file")
        if file not in self._found:
            raise NoEdit(f"{file} is not there, or no longer has the report's text")
        edit = edit_for(outcome, self._report.files[file])
        with self._lock:
            if file not in self._unloaded:
                self._unloaded[file] = self._why_not_loaded(file, outcome)
        if self._unloaded[file]:
            raise NoEdit(self._unloaded[file])
        return edit

    def _control(self) -> PytestRun:
        with self._lock:
            if self._tests.skip_red and not self._unedited:
                self._red = tuple(self._without_edit(Way(self._tests.device, to_the_end=True), ProcessLimits()).failed)
            run = self._without_edit(self._plainly, ProcessLimits())
        if run.ending or not run.passed:
            why = f"{run.ending or 'no test passed'}\n{run.log}"
            raise KernelbiteError(f"nothing can be confirmed: with no edit, a copy of the project fails. {why}")
        return run

    @property
    def _plainly(self) -> Way:
        return Way(self._tests.device, self._red)

    def _without_edit(self, way: Way, limits: ProcessLimits) -> PytestRun:
        with self._lock:
            if way not in self._unedited:
                self._unedited[way] = self.runner.run(way, None, limits)
            return self._unedited[way]

    def _why_not_loaded(self, file: str, outcome: Outcome) -> str:
        control = self._control()
        if file in control.originals_read:
            return f"the tests read the original {file} and not its copy, as by an absolute path"
        if file in control.copies_read:
            return ""
        # A compiler opens a header unseen. It has the copy if breaking the copy fails the tests.
        reached = (one for one in self._report.outcomes if one.mutant.place.file == file and one.reached_by)
        broken = breaking(next(reached, outcome), self._report.files[file])
        fails = self.runner.run(self._plainly, broken, control.limits).ending
        return "" if fails else f"the tests pass with the copy of {file} broken, so they do not load it"

    def _on_a_cpu(self, outcome: Outcome, edit: HandEdit) -> tuple[Agreement, str]:
        limits = self._control().limits
        run = self.runner.run(self._plainly, edit, limits)
        if _agrees(outcome, run):
            return Agreement.AGREED, _told(run)
        if not run.builds or outcome.verdict is Verdict.INVALID:
            return Agreement.DISAGREED, _told(run)
        objection = ""
        if outcome.verdict in DETECTED:
            objection = self._objection(outcome, edit)
            if objection and not outcome.by_tests:
                return Agreement.AGREED, f"detected by the checker alone: {objection}"
        for fill in _FILLS:
            again = self.runner.run(dataclasses.replace(self._plainly, fill=fill), edit, limits.times(_PATIENCE))
            if _agrees(outcome, again) and run.ending == "it hung":
                return Agreement.AGREED, f"{_told(again)}, slowly"
            if _agrees(outcome, again):
                return Agreement.VARIES, f"{_told(run)}; and in another run, {_told(again)}"
        if objection:
            return Agreement.VARIES, f"the tests pass, by the luck of what the checker objects to: {objection}"
        return Agreement.DISAGREED, _told(run)

    def _objection(self, outcome: Outcome, edit: HandEdit) -> str:
        """What Oclgrind finds in the edit and not in the original. On a simulator the plain run was checked already."""
        if self._checkers != ["oclgrind"] or self._tests.device == "oclgrind":
            return ""
        whole = Way("oclgrind", self._red, to_the_end=True, stop_at_finding=True)
        times = self._control().passed
        likely = sorted(
            (test for test in outcome.reached_by if test in times), key=lambda t: (t in outcome.passed, times[t])
        )
        single = [dataclasses.replace(whole, only=test) for test in likely[:_TESTS_CHECKED]]
        why = ""
        for way in (whole, *single):
            try:
                control = self._without_edit(way, _CHECKER_LIMITS)
            except KernelbiteError as error:
                why = str(error)
                break
            if control.stopped or control.finding or not control.passed:
                why = f"with no edit, {control.finding or control.ending or 'no test passes there'}"
                continue
            run = self.runner.run(way, edit, control.limits)
            if run.finding or run.stopped or way is whole:
                return run.finding or (run.ending if run.stopped else "")
        if not outcome.by_tests:
            raise NoEdit(f"the tests alone pass, and not all of them can be run under Oclgrind: {why}")
        return ""

    def _on_a_gpu(self, outcome: Outcome, edit: HandEdit) -> tuple[Agreement, str]:
        """An edit has no loop budgets, so the GPU gets only launches that a checker has passed."""
        # Triton's tests need torch, which the simulator serves only in some releases. Their launches are all seen.
        if self._report.compiled:
            self._require_one_source()
        elif not edit.jitted and (failure := self._on_a_simulator(outcome, edit)):
            return Agreement.AGREED, failure
        way, limits = dataclasses.replace(self._plainly, screened=True), self._control().limits.times(_PATIENCE)
        control = self._without_edit(way, limits.plus(_CHECKER_LIMITS))
        if (why := control.ending or control.finding) or control.unscreened:
            raise NoEdit(control.unscreened or f"its launches must pass a checker, and with no edit {why}")
        run = self.runner.run(way, edit, limits.plus(control.limits))
        if run.unscreened:
            raise NoEdit(run.unscreened)
        if run.finding and not (run.ending and _agrees(outcome, run)):
            raise NoEdit(f"it is not safe on a GPU: {run.finding}")
        told = f"{KEPT_OFF}: {run.finding}" if run.finding else _told(run)
        return Agreement.AGREED if _agrees(outcome, run) else Agreement.DISAGREED, told

    def _on_a_simulator(self, outcome: Outcome, edit: HandEdit) -> str:
        """How the tests fail there, if that bears out the verdict. Nothing if they all pass."""
        if len(self._checkers) > 1:
            raise NoEdit("before a GPU it must pass a checker, and none runs both CUDA and OpenCL")
        way, control = Way(self._checkers[0], self._red), self._control()
        try:
            simulated = self._without_edit(way, _CHECKER_LIMITS)
        except KernelbiteError as error:
            raise NoEdit(f"before a GPU it must pass a checker, and {error}") from None
        if simulated.ending or simulated.passed.keys() != control.passed.keys():
            why = simulated.ending or "some of them are skipped"
            raise NoEdit(f"before a GPU it must pass the tests on {way.device}, where with no edit {why}")
        run = self.runner.run(way, edit, simulated.limits)
        if run.ending and _agrees(outcome, run):
            return f"on {way.device}, {_told(run)}"
        if run.ending or run.passed.keys() != control.passed.keys():
            raise NoEdit(f"it is not safe on a GPU: on {way.device}, {run.ending or 'tests are skipped'}")
        if outcome.verdict in (Verdict.TIMEOUT, Verdict.CRASHED):
            raise NoEdit(f"it passes on {way.device}, and what hung or crashed once is not run on a GPU again")
        self._require_one_source()
        return ""

    def _require_one_source(self) -> None:
        if any(map(_BY_ARCHITECTURE.search, self._report.files.values())):
            raise NoEdit(
                f"it is not safe on a GPU, for which the source is not the one that {self._checkers[0]} passed"
            )


def _agrees(outcome: Outcome, run: PytestRun) -> bool:
    if outcome.verdict is Verdict.INVALID or not run.builds:
        return outcome.verdict is Verdict.INVALID and not run.builds
    return (outcome.verdict in DETECTED) == bool(run.ending)


def _told(run: PytestRun) -> str:
    if not run.ending:
        return "missed: the tests pass"
    return f"{'detected' if run.builds else 'it does not compile'}: {run.ending}"
