"""A worker's life: load the tests once, and then answer the engine's requests."""

import dataclasses
import gc
import os
from multiprocessing.connection import Connection
from pathlib import Path

from kernelbite.core.errors import KernelbiteError
from kernelbite.mutants.engine.clock import Doing
from kernelbite.mutants.engine.messages import (
    Comparison,
    Done,
    Greeting,
    Rehearsal,
    Renewal,
    Result,
    Setup,
    Survey,
    TestRun,
    Trial,
)
from kernelbite.mutants.hosts.instrumented import Interrupted
from kernelbite.mutants.runners import _forks
from kernelbite.mutants.runners._children import Children, Orders
from kernelbite.mutants.runners._scratch import Scratch
from kernelbite.mutants.runners._survey import Surveyor
from kernelbite.mutants.runners._trials import run_trial
from kernelbite.mutants.runners.runner import RUNNERS, NoTests
from kernelbite.mutants.runners.watch import Watch

_WHILE_LOADING = 100_000
"""The garbage collector's threshold. Imports make many objects, and little garbage."""


class Server:
    def __init__(self, engine: Connection, home: Path, setup: Setup, first: Trial | None, once: bool) -> None:
        """With `once`, each request is answered by a process in which no test has run: this one, or a fork of it."""
        self._engine, self._first, self._once = engine, first, once
        self._usual_threshold = gc.get_threshold()
        gc.set_threshold(_WHILE_LOADING)
        self._watch = Watch(setup, home)
        self._children = Children(self._watch, home)
        self._runner = RUNNERS[setup.runner](setup.arguments, self._watch, in_order=once)
        self._surveyor = Surveyor(self._runner, self._watch, self._children)

    def serve(self) -> None:
        watch, first = self._watch, self._first
        watch.install(seeded=True)
        if first is not None:
            watch.hooks.interceptor = watch.planter
            watch.plant(first.planting, first.tests[0])
        watch.witness.importing(True)
        self._children.order(Orders(observed=True, planting=(first.planting, first.tests[0]) if first else None))
        error = None
        try:
            self._runner.load(self._loop)
        except Interrupted:
            pass
        except KernelbiteError as refusal:
            error = refusal
        self._engine.send(self._why_no_tests(error))

    def _why_no_tests(self, error: KernelbiteError | None) -> TestRun | KernelbiteError:
        if self._first is None:
            return self._watch.observer.obstacle or error or NoTests("the tests could not be loaded")
        test, planting = self._first.tests[0].test, self._first.planting
        if stopped := self._watch.planter.seen.stopped:
            return TestRun(test, *stopped, by_test=False)
        if isinstance(error, NoTests) and error.misspelt and planting.planted and planting.patch:
            return TestRun(test, Result.INVALID, f"{planting.patch.file.name} cannot be imported: {error.misspelt}")
        return TestRun(test, Result.CRASHED, "the tests could not be imported")

    def _settle(self) -> None:
        """No later collection, in this process or a fork of it, need walk through what the imports have made."""
        if gc.get_threshold()[0] == _WHILE_LOADING:
            gc.set_threshold(*self._usual_threshold)
        if self._watch.observer.usage.launches:  # a buffer that lingered would count as left behind by a test
            gc.collect()
        gc.freeze()

    def _loop(self) -> None:
        watch = self._watch
        self._settle()
        watch.witness.importing(False)
        wrote = self._children.gather("the import of the tests") | watch.outside.written()
        if watch.observer.obstacle or watch.planter.seen.stopped:
            return
        watch.observer.observations.at_import, watch.observer.observations.wrote_at_import = watch.observer.usage, wrote
        watch.outside.begin_journal()
        gc.collect()
        gc.freeze()  # with torch loaded, each full collection would take longer than a test
        forkable = self._first is None and _forks.can_fork()
        self._reply(Greeting(self._runner.tests(), forkable))
        request = self._engine.recv()
        while isinstance(request, Survey):
            self._reply(self._answer(request))
            request = self._engine.recv()
        scratch = Scratch(Path(os.environ["TMPDIR"]))
        forked = forkable and (self._once or _forks.can_fork())
        if forked and not _forks.fork_children(self._engine, lambda: self._between_forks(scratch)):
            request = self._engine.recv()
        while True:
            answer = forked if isinstance(request, Renewal) else self._answer(request)
            if isinstance(answer, Done):
                answer = dataclasses.replace(
                    answer, littered=not self._once and (answer.littered or scratch.is_littered())
                )
            self._reply(answer)
            if forked and (self._once or isinstance(request, Renewal)):
                _forks.step_down()
            request = self._engine.recv()

    def _between_forks(self, scratch: Scratch) -> None:
        scratch.sweep()
        with self._watch.clock.aside(Doing.COMPILING):
            self._watch.needs.meet()
        gc.freeze()

    def _reply(self, answer: object) -> None:
        self._watch.clock.start(0)
        self._engine.send(answer)

    def _answer(self, request: Survey | Rehearsal | Trial | Comparison) -> object:
        try:
            return self._carry_out(request)
        except KernelbiteError as error:
            return error

    def _carry_out(self, request: Survey | Rehearsal | Trial | Comparison) -> object:
        watch = self._watch
        watch.outside.watching = isinstance(request, Survey | Rehearsal)
        if isinstance(request, Survey):
            return self._surveyor.survey(request.tests), watch.observations()
        if isinstance(request, Rehearsal):
            return self._surveyor.rehearse(request), watch.observations()
        watch.hooks.interceptor = watch.planter
        if isinstance(request, Trial):
            return run_trial(request, self._runner, self._children, self._engine.send)
        from kernelbite.mutants.hosts.compiled import is_equivalent

        with watch.clock.aside(Doing.COMPILING):
            return is_equivalent(watch.programs.stored(request.program), request.mutant, request.device)
