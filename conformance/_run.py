"""`kernelbite check`: one ordinary pytest run, with our exit statuses."""

from collections.abc import Sequence

import pytest

from kernelbite.conformance import _session
from kernelbite.conformance._session import obstacle_in
from kernelbite.core.errors import InputError, KernelbiteError


class _Tally:
    def __init__(self) -> None:
        self.passed = 0
        self.failures: dict[str, str] = {}
        self.obstacle: KernelbiteError | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed
        if report.failed:
            self.failures.setdefault(report.nodeid, report.longreprtext)

    def pytest_exception_interact(
        self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[object], report: pytest.TestReport
    ) -> None:
        # Each later test would fail in the same words, and none of those failures is a finding.
        if obstacle := obstacle_in(call):
            self.obstacle = obstacle
            report.longrepr = node.session.shouldstop = "the kernel cannot be run"


def check(arguments: Sequence[str], plugins: Sequence[object] = ()) -> dict[str, str]:
    """Run pytest. Returns the message of each test that failed, by its node id."""
    tally = _Tally()
    status = pytest.main(["-p", _session.__name__, *arguments], plugins=[tally, *plugins])
    if tally.obstacle is not None:
        raise tally.obstacle
    if status == pytest.ExitCode.USAGE_ERROR:
        raise InputError("pytest refused its arguments or a conftest.py; its message is above")
    if status == pytest.ExitCode.TESTS_FAILED:
        return tally.failures or {"": "a plugin failed the run"}
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise KernelbiteError("no test was collected, so nothing was checked")
    if status != pytest.ExitCode.OK:
        raise KernelbiteError("pytest stopped before the tests were judged; its message is above")
    if not tally.passed:
        raise KernelbiteError("no test ran to its end, so nothing was checked")
    return {}
