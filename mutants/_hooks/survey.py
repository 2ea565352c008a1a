"""A worker's share of the baseline: each test once observed and once plain."""

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from kernelbite.mutants._clock import Clock
from kernelbite.mutants._hooks.items import Items, Ran
from kernelbite.mutants._hooks.observer import Observer
from kernelbite.mutants._messages import CleanRun, Usage


class Surveyor:
    """A pytest plugin. Launches in a fixture that outlives a test count for every test that uses it."""

    def __init__(self, items: Items, observer: Observer, clock: Clock, skip_red: bool) -> None:
        self._skip_red = skip_red
        self._items = items
        self._observer = observer
        self._clock = clock
        self._fixtures: dict[str, Usage] = {}
        self._opened: set[str] = set()
        self.listening = True
        sys.addaudithook(self._audit)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and self.listening and not isinstance(args[0], int) and not args[2] & os.O_ACCMODE:
            self._opened.add(os.path.abspath(os.fsdecode(args[0])))  # noqa: PTH100  (it must not touch the disk)

    def files_read(self) -> set[str]:
        modules = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        paths = {path for path in modules if isinstance(path, str)} | self._opened
        return {path for path in paths if Path(path).suffix != ".pyc"}

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        if fixturedef.scope == "function" or not self._observer.watching:
            return (yield)
        outer, self._observer.usage = self._observer.usage, Usage()
        try:
            return (yield)
        finally:
            usage, self._observer.usage = self._observer.usage, outer
            if usage.launches:
                self._observer.sightings.fixtures_launch = True
                self._fixtures.setdefault(fixturedef.argname, Usage()).add(usage)
                outer.launches += usage.launches

    def survey(self, tests: tuple[str, ...]) -> list[CleanRun]:
        self._observer.watching = True
        self._items.reset()
        first = [self._first(index, test) for index, test in enumerate(tests)]
        self._observer.watching = False
        self._items.reset()
        return [self._second(index, test, *first[index]) for index, test in enumerate(tests)]

    def _run(self, index: int, test: str, *, watching: bool) -> tuple[Ran, Usage]:
        observer = self._observer
        observer.usage, observer.watching = Usage(), watching
        self._clock.start(index)
        ran = self._items.run(test)
        if obstacle := observer.obstacle or ran.obstacle:
            if not self._skip_red:
                raise obstacle
            ran.failure, observer.obstacle = str(obstacle), None
        return ran, observer.usage

    def _first(self, index: int, test: str) -> tuple[Ran, Usage]:
        return self._run(index, test, watching=not self._explores(test))

    def _second(self, index: int, test: str, observed: Ran, usage: Usage) -> CleanRun:
        if self._explores(test):
            return CleanRun(test, Usage(), observed.seconds, observed.failure, skipped=observed.skipped)
        plain, again = self._run(index, test, watching=False)
        if observed.failure and not plain.failure:
            observed, usage = self._without_repeats(index, test, observed, usage)
        remembers = again.launches < usage.launches
        for name in getattr(self._items.by_id[test], "fixturenames", ()):
            usage.add(self._fixtures.get(name, Usage()))
        flaky = bool(observed.failure) != bool(plain.failure)
        return CleanRun(test, usage, plain.seconds, plain.failure or observed.failure, flaky, plain.skipped, remembers)

    def _without_repeats(self, index: int, test: str, observed: Ran, usage: Usage) -> tuple[Ran, Usage]:
        """The observer runs each launch twice. If that alone fails the test, observe it with single launches."""
        if self._run(index, test, watching=False)[0].failure or not self._run(index, test, watching=True)[0].failure:
            return observed, usage
        self._observer.twice = False
        try:
            self._items.reset()
            return self._run(index, test, watching=True)
        finally:
            self._observer.twice = True

    def _explores(self, test: str) -> bool:
        return self._items.by_id[test].get_closest_marker("explores") is not None
