"""Long-lived workers, and what is made of one that dies or hangs."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

from kernelbite.core.cache import PATCHED
from kernelbite.core.errors import KernelbiteError
from kernelbite.core.files import is_full
from kernelbite.mutants.engine._process import Lost, Worker
from kernelbite.mutants.engine.clock import CHECKER_SECONDS, COMPILE_SECONDS, Doing
from kernelbite.mutants.engine.messages import (
    CleanTest,
    Collected,
    Comparison,
    Done,
    Observations,
    Rehearsal,
    Renewal,
    Result,
    Setup,
    Survey,
    TestRun,
    Trial,
    Usage,
)
from kernelbite.mutants.engine.originals import Originals

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_COMPILING = [Path(__file__).resolve().parents[2] / name for name in ("core", "devices", "mutants")]
"""The code that fills the cache with all but references."""


class Pool:
    """Each of its threads has a warm worker and, once it needs one, a pristine one.

    All but `each` is called from those threads.
    """

    def __init__(self, setup: Setup, jobs: int, environment: Mapping[str, str], folders: Iterable[Path] = ()) -> None:
        """`folders` are where the workers' compilers write."""
        self.jobs = jobs
        self._folders = (setup.folder, *folders)
        self._setup = setup
        self._environment = environment
        self._threads = ThreadPoolExecutor(jobs)
        self._mine = threading.local()
        self._workers: set[Worker] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._originals = Originals(setup.folder)
        self._files_lock = threading.Lock()
        self.shared_files: set[str] = set()
        """Those that tests both write and read. Pristine processes then take turns, and each finds the originals."""

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._originals.restore(only_missing=not self.shared_files)

    def restore_files(self) -> None:
        if self.shared_files:
            self._originals.restore()

    def replace_workers(self) -> None:
        """Between jobs: the next ones get workers that have run nothing."""
        for worker in list(self._workers):
            self._retire(worker)

    def each(self, work: Callable[[Job], Answer], jobs: Iterable[Job]) -> Iterator[tuple[Job, Answer]]:
        """Every job with its answer, as they come in. The work starts at once."""
        futures = {self._threads.submit(work, job): job for job in jobs}
        return ((futures[future], future.result()) for future in as_completed(futures))

    def require_room(self) -> None:
        """On a full disk a compiler dies, which would pass for a mutant's doing, or for a red test."""
        for folder in self._folders:
            if folder.exists() and is_full(folder):
                raise KernelbiteError(f"the disk of {folder} is full; with room, the same command goes on from here")

    def collected(self, _: object) -> list[Collected]:
        self._worker(once=False)
        tests: list[Collected] = self._mine.tests
        return tests

    def survey(self, survey: Survey | Rehearsal) -> tuple[list[CleanTest], Observations]:
        pristine = isinstance(survey, Rehearsal)
        with self._turn(pristine), self._engaged(once=pristine) as worker:
            try:
                answer: tuple[list[CleanTest], Observations] = _ask(worker, survey)
                return answer
            except Lost as lost:
                fatal = survey.tests[lost.index]
                how = _why_late(lost.doing, self._setup.seconds) if lost.late else str(lost)
                if not self._setup.skip_red:
                    why = f"{fatal} was stopped: {how}" if lost.late else f"the baseline is red: {how} in {fatal}"
                    raise KernelbiteError(f"{why}\n{worker.log()}") from None
                worker.kill()
        rest = dataclasses.replace(survey, tests=tuple(test for test in survey.tests if test != fatal))
        runs, observations = self.survey(rest)
        return [*runs, CleanTest(fatal, Usage(), failure=how)], observations

    def compare(self, comparison: Comparison) -> bool:
        with self._engaged(once=False) as worker:
            try:
                return bool(_ask(worker, comparison))
            except Lost:
                return False

    def attempt(self, trial: Trial, *, pristine: bool) -> tuple[list[TestRun], Done]:
        """The trial's first meetings, as they fell out. With `pristine`, in a process that has run no test."""
        planting = trial.planting
        # A control of a bug in host code needs nothing in place before the imports.
        with self._turn(pristine):
            if trial.fresh and (planting.planted or planting.patch is None or not planting.patch.host):
                test_runs, done = self._attempt_fresh(trial)
            else:
                with self._engaged(once=pristine) as worker:
                    test_runs, done = _follow(worker, trial)
        if any(test_run.result is not Result.PASSED for test_run in test_runs):
            self.require_room()
        if done.littered:
            self.renew()
        return test_runs, done

    def renew(self) -> None:
        """Rid this thread's warm worker of whatever mutants have left in it."""
        with self._engaged(once=False) as worker, contextlib.suppress(Lost):
            if not _ask(worker, Renewal()):
                worker.kill()

    def _attempt_fresh(self, trial: Trial) -> tuple[list[TestRun], Done]:
        environment = dict(self._environment)
        if patch := trial.planting.host_patch:
            # What patched code computes must not be kept under the keys of the real code, nor taken from there.
            environment[PATCHED] = "1"
            if any(map(patch.file.is_relative_to, _COMPILING)):
                environment["KERNELBITE_CACHE"] = str(self._setup.folder / f"cache-{trial.planting.mutant}")
        worker = self._start(environment, trial, once=True)
        try:
            greeting = worker.receive()
            if not isinstance(greeting, TestRun):
                return _follow(worker, trial)
        except Lost as lost:
            greeting = _test_run_of(lost, "")
        finally:
            self._retire(worker)
        return [dataclasses.replace(greeting, test=trial.tests[0].test)], Done(1, at_import=True)

    @contextlib.contextmanager
    def _turn(self, pristine: bool) -> Iterator[None]:
        if not (pristine and self.shared_files):
            yield
            return
        with self._files_lock:
            self.restore_files()
            yield

    @contextlib.contextmanager
    def _engaged(self, *, once: bool) -> Iterator[Worker]:
        """One of this thread's two workers. One that is still alive after a death has already forked a clean child."""
        worker = self._worker(once=once)
        try:
            yield worker
        finally:
            if not worker.alive or (once and not worker.forks):
                self._retire(worker)

    def _worker(self, *, once: bool) -> Worker:
        mine: dict[bool, Worker] = vars(self._mine).setdefault("workers", {})
        if mine.get(once) not in self._workers:
            worker = self._start(self._environment, None, once=once)
            try:
                greeting = worker.receive()
            except Lost as lost:
                raise KernelbiteError(f"the baseline is red: {lost} while collecting tests\n{worker.log()}") from None
            if isinstance(greeting, KernelbiteError):
                raise greeting
            mine[once], worker.forks, self._mine.tests = worker, greeting.forks, greeting.tests
        return mine[once]

    def _start(self, environment: Mapping[str, str], first: Trial | None, *, once: bool) -> Worker:
        with self._lock:
            if self._closed:
                raise KernelbiteError("the run was stopped")
            worker = Worker(self._setup, environment, first, once=once)
            self._workers.add(worker)
        return worker

    def _retire(self, worker: Worker) -> None:
        with self._lock:
            self._workers.remove(worker)
        worker.close()


def _ask(worker: Worker, request: object) -> Any:
    worker.send(request)
    return _checked(worker.receive())


def _checked(answer: Any) -> Any:
    if isinstance(answer, KernelbiteError):
        raise answer
    return answer


def _follow(worker: Worker, trial: Trial) -> tuple[list[TestRun], Done]:
    told: dict[str, TestRun] = {}
    worker.send(trial)
    try:
        while not isinstance(done := _checked(worker.receive()), Done):
            told[done.test] = done
    except Lost as lost:
        test = trial.tests[lost.index].test
        told.setdefault(test, _test_run_of(lost, test))
        done = Done(lost.index + 1)
    return [told.get(limits.test, TestRun(limits.test, Result.PASSED)) for limits in trial.tests[: done.met]], done


def _test_run_of(lost: Lost, test: str) -> TestRun:
    if lost.stopped is not None:
        return TestRun(test, *lost.stopped, by_test=False)
    if lost.late and lost.doing is not Doing.TESTING:
        return TestRun(test, Result.UNSAFE, f"time ran out while {lost.doing.name.lower()}")
    return TestRun(test, Result.TIMEOUT if lost.late else Result.CRASHED, str(lost))


def _why_late(doing: Doing, seconds: float) -> str:
    if doing is Doing.COMPILING:
        return f"a kernel took over {COMPILE_SECONDS:g} s to compile; --no-schemata makes the programs smaller"
    if doing is Doing.CHECKING:
        return f"the checker took over {CHECKER_SECONDS:g} s for a launch"
    return f"it took over {seconds:g} s, and so outlasts --max-time"
