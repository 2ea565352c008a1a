"""`kernelbite check`: one ordinary pytest run, with our exit statuses."""

from collections.abc import Generator, Sequence

import pytest

from kernelbite.conformance._session import DeviceSession
from kernelbite.core.errors import CompileError, DeviceError, InputError, KernelbiteError

_OBSTACLES = (CompileError, DeviceError)


class _Tally:
    def __init__(self) -> None:
        self.passed = 0
        self.obstacle: KernelbiteError | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[object]) -> None:
        # Each later test would fail in the same words, and none of those failures is a finding.
        if call.excinfo is not None and isinstance(call.excinfo.value, _OBSTACLES):
            self.obstacle = call.excinfo.value
            node.session.shouldstop = "the kernel cannot be run"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.failed and call.excinfo is not None and isinstance(call.excinfo.value, _OBSTACLES):
            report.longrepr = str(call.excinfo.value)
        return report


def check(arguments: Sequence[str]) -> bool:
    """Run pytest, and say whether the tests passed."""
    tally = _Tally()
    status = pytest.main(list(arguments), plugins=[DeviceSession(), tally])
    if tally.obstacle is not None:
        raise tally.obstacle
    if status == pytest.ExitCode.USAGE_ERROR:
        raise InputError("pytest refused its arguments or a conftest.py; its message is above")
    if status == pytest.ExitCode.TESTS_FAILED:
        return False
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise KernelbiteError("no test was collected, so nothing was checked")
    if status != pytest.ExitCode.OK:
        raise KernelbiteError("pytest stopped before the tests were judged; its message is above")
    if not tally.passed:
        raise KernelbiteError("no test ran to its end, so nothing was checked")
    return True
