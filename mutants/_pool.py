"""Long-lived workers, and what is made of one that dies, hangs or can no longer be trusted."""

import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

from kernelbite.core._files import is_full
from kernelbite.core.errors import KernelbiteError
from kernelbite.mutants._clock import Doing
from kernelbite.mutants._messages import (
    CleanRun,
    Collected,
    Comparison,
    Done,
    Meeting,
    Result,
    Setup,
    Survey,
    Trial,
    Until,
    Usage,
)
from kernelbite.mutants._process import Lost, Worker

Job = TypeVar("Job")
Answer = TypeVar("Answer")


class Pool:
    """Each of its threads talks to one worker at a time. All but `each` is called from those threads."""

    def __init__(self, setup: Setup, jobs: int, environment: Mapping[str, str]) -> None:
        self.jobs = jobs
        self._setup = setup
        self._environment = environment
        self._threads = ThreadPoolExecutor(jobs)
        self._mine = threading.local()
        self._workers: set[Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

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

    def each(self, work: Callable[[Job], Answer], jobs: Iterable[Job]) -> Iterator[tuple[Job, Answer]]:
        """Every job with its answer, as they come in."""
        futures = {self._threads.submit(work, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()

    def require_room(self) -> None:
        """On a full disk a compiler dies, which would pass for a mutant's doing, or for a red test."""
        for folder in (self._setup.folder, os.environ.get("POCL_CACHE_DIR", "")):
            if folder and Path(folder).exists() and is_full(folder):
                raise KernelbiteError(f"the disk of {folder} is full; with room, the same command goes on from here")

    def collected(self, _: object) -> list[Collected]:
        self._worker()
        tests: list[Collected] = self._mine.tests
        return tests

    def survey(self, survey: Survey) -> Any:
        worker = self._worker()
        try:
            return _ask(worker, survey)
        except Lost as lost:
            fatal = survey.tests[lost.index]
            if not self._setup.skip_red:
                raise KernelbiteError(f"the baseline is red: {lost} in {fatal}\n{worker.log()}") from None
            self._retire(worker)
            runs, sightings = self.survey(Survey(tuple(test for test in survey.tests if test != fatal)))
            return [*runs, CleanRun(fatal, Usage(), failure=str(lost))], sightings

    def compare(self, comparison: Comparison) -> bool:
        worker = self._worker()
        try:
            return bool(_ask(worker, comparison))
        except Lost:
            self._renew(worker)
            return False

    def trial(self, trial: Trial) -> list[Meeting]:
        meetings: list[Meeting] = []
        while len(meetings) < len(trial.tests) and not (meetings and meetings[-1].ends(trial.until)):
            meetings += self._attempt(dataclasses.replace(trial, tests=trial.tests[len(meetings) :]))
            if meetings and meetings[-1].result is not Result.PASSED:
                self.require_room()
            if time.monotonic() > trial.deadline:
                break
        return meetings

    def _attempt(self, trial: Trial) -> list[Meeting]:
        """The trial's first meetings. A result that an earlier mutant may have caused is left for the next attempt."""
        if trial.fresh:
            return self._attempt_fresh(trial)
        worker = self._worker()
        suspect, worker.used = worker.used, True
        meetings, sound = _follow(worker, trial)
        if not sound:
            self._renew(worker)
            if suspect or any(meeting.result is not Result.PASSED for meeting in meetings[:-1]):
                meetings.pop()
        return meetings

    def _attempt_fresh(self, trial: Trial) -> list[Meeting]:
        environment = dict(self._environment)
        if trial.patch is not None and trial.patch.host:
            # What patched code computes must not be kept under the keys of the real code.
            environment["KERNELBITE_CACHE"] = str(self._setup.folder / f"cache-{trial.mutant}")
        worker = self._start(environment, trial)
        try:
            greeting = worker.receive()
            if isinstance(greeting, Meeting):
                return [dataclasses.replace(greeting, test=limits.test) for limits in trial.tests]
            return _follow(worker, dataclasses.replace(trial, until=Until.DETECTED))[0]
        except Lost as lost:
            return [_meeting_of(lost, limits.test) for limits in trial.tests]
        finally:
            self._retire(worker)

    def _worker(self) -> Worker:
        worker: Worker | None = getattr(self._mine, "worker", None)
        if worker is None or worker not in self._workers:
            worker = self._start(self._environment, None)
            try:
                greeting = worker.receive()
            except Lost as lost:
                raise KernelbiteError(f"the baseline is red: {lost} while collecting tests\n{worker.log()}") from None
            if isinstance(greeting, KernelbiteError):
                raise type(greeting)(f"{greeting}\n{worker.log()}") if str(greeting).startswith("pytest") else greeting
            self._mine.worker, self._mine.tests = worker, greeting
        return worker

    def _start(self, environment: Mapping[str, str], first: Trial | None) -> Worker:
        with self._lock:
            if self._closed:
                raise KernelbiteError("the run was stopped")
            worker = Worker(self._setup, environment, first)
            self._workers.add(worker)
        return worker

    def _renew(self, worker: Worker) -> None:
        """One that is still alive has already forked a clean child."""
        worker.used = False
        if not worker.alive:
            self._retire(worker)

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


def _follow(worker: Worker, trial: Trial) -> tuple[list[Meeting], bool]:
    """The meetings so far, and whether the worker is sound after the last."""
    told: dict[str, Meeting] = {}
    worker.send(trial)
    try:
        while not isinstance(message := _checked(worker.receive()), Done):
            told[message.test] = message
        met, sound = message.met, not message.spoiled
        if message.spoiled and not message.replaced:
            worker.kill()
    except Lost as lost:
        test = trial.tests[lost.index].test
        told.setdefault(test, _meeting_of(lost, test))
        met, sound = lost.index + 1, False
    return [told.get(limits.test, Meeting(limits.test, Result.PASSED)) for limits in trial.tests[:met]], sound


def _meeting_of(lost: Lost, test: str) -> Meeting:
    if lost.late and lost.doing is not Doing.TESTING:
        return Meeting(test, Result.UNSAFE, f"time ran out while {lost.doing.name.lower()}")
    return Meeting(test, Result.TIMEOUT if lost.late else Result.CRASHED, str(lost))
