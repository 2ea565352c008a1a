"""Running one pytest item, again and again, in a session that was collected once."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from kernelbite.conformance.plugin.session import obstacle_in
from kernelbite.mutants.hosts.planter import is_fault
from kernelbite.mutants.runners import _seeds
from kernelbite.mutants.runners.pytest import _internals
from kernelbite.mutants.runners.runner import Ran


class Items:
    """A pytest plugin. Fixtures of a wider scope stay up from one run to the next, until `reset`."""

    def __init__(self, on_failure: Callable[[BaseException], None], *, in_order: bool) -> None:
        """With `in_order`, a fixture is torn down with its last test, which a failure there counts for."""
        self.by_id: dict[str, pytest.Item] = {}
        self.fixture_names: list[str] = []
        """Those of the latest run."""
        self._on_failure, self._in_order = on_failure, in_order
        self._session: Any = None
        self._following: dict[str, pytest.Item | None] = {}
        self._doctest_names: dict[str, dict[str, Any]] = {}
        self._folders: list[Path] = []
        self._ran = Ran()

    def collected(self, session: pytest.Session) -> None:
        _internals.require(session)
        self._session = session
        self.by_id = {item.nodeid: item for item in session.items}
        # A test that explores is never among those in order, and so cannot be the one that ends a fixture.
        steady = [item for item in self.by_id.values() if not item.get_closest_marker("explores")]
        self._following = {item.nodeid: after for item, after in zip(steady, [*steady[1:], None], strict=False)}

    def run(self, test: str, *, brief: bool) -> Ran:
        item: Any = self.by_id[test]
        self._ran = Ran()
        if doctest := getattr(item, "dtest", None):  # a run clears its names
            doctest.globs.update(self._doctest_names.setdefault(test, dict(doctest.globs)))
        _seeds.seed(test)
        following = self._following.get(test) if self._in_order else item.parent
        began = time.perf_counter()
        with _internals.fit_to_repeat(item, _one_line if brief else None):
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        self._ran.seconds = time.perf_counter() - began
        if terminal := item.config.pluginmanager.get_plugin("terminalreporter"):
            terminal.stats.clear()
        while self._folders and not self._in_order:
            if not Path(working_folder()).is_relative_to(folder := self._folders.pop()):
                shutil.rmtree(folder, ignore_errors=True)
        return self._ran

    def leave_others(self, test: str) -> None:
        """Tear down the fixtures that belong to other classes and modules. It comes before each `run`."""
        _internals.tear_down(self._session, self.by_id[test].parent)

    def reset(self) -> bool:
        return _internals.tear_down(self._session, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        for report in _internals.run_phases(item, nextitem):
            self.pytest_runtest_logreport(report)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        with contextlib.nullcontext() if fixturedef.scope == "function" else _seeds.for_many_tests():
            value = yield
        if fixturedef.argname == "tmp_path" and fixturedef.func.__module__ == "_pytest.tmpdir":
            self._folders.append(Path(str(value)))
        return value

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self.fixture_names = _internals.fixture_names(item)
        if report.failed and call.excinfo is not None and not self._ran.cause:
            self._ran.crashed, self._ran.obstacle = is_fault(call.excinfo.value), obstacle_in(call)
            self._ran.cause = _one_line(call.excinfo)
            self._on_failure(call.excinfo.value)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Subtests report here, and not in what the protocol returns."""
        if report.failed:
            self._ran.failure = self._ran.failure or str(report.longrepr)
        elif report.skipped and not hasattr(report, "context"):
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
            self._ran.skipped = reason.removeprefix("Skipped: ")


def working_folder() -> str:
    """Nothing, if a test has deleted it."""
    with contextlib.suppress(FileNotFoundError):
        return os.getcwd()  # noqa: PTH109
    return ""


def _one_line(excinfo: pytest.ExceptionInfo[BaseException], style: object = None) -> str:
    lines = [line.strip() for line in str(excinfo.value)[:2000].splitlines() if line.strip()]
    name = "" if lines and isinstance(excinfo.value, AssertionError) else f"{excinfo.typename}: "
    return (name + "; ".join(lines[:2])).removesuffix(": ")[:300]
