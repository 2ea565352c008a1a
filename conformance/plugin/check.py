"""`kernelbite check`: one ordinary pytest run, with our exit statuses."""

from collections.abc import Sequence

import pytest

from kernelbite.conformance.plugin import session
from kernelbite.conformance.plugin._attributes import SIMULATED
from kernelbite.conformance.plugin.session import obstacle_in
from kernelbite.core.errors import InputError, KernelbiteError


class _Tally:
    def __init__(self) -> None:
        self.passed = 0
        self.left_out: dict[str, None] = {}
        """The tests and files that were skipped, and what the simulator refused while they were imported."""
        self.simulated: int | None = None
        """On cuda-sim, the launches of tests and fixtures that passed."""
        self.idle = ""
        """On cuda-sim, a Triton kernel of a run that has launched nothing."""
        self.failures: dict[str, str] = {}
        self.obstacle: KernelbiteError | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed
        if report.failed:
            self.failures.setdefault(report.nodeid, report.longreprtext)
        if report.skipped and not hasattr(report, "wasxfail"):
            self.left_out[report.nodeid] = None
        if simulated := getattr(report, SIMULATED, None):
            self.simulated = (self.simulated or 0) + simulated["launches"] * report.passed
            self.left_out |= dict.fromkeys(simulated["lacked"])
            self.idle = simulated["idle"]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self.left_out[report.nodeid] = None

    def pytest_exception_interact(
        self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[object], report: pytest.TestReport
    ) -> None:
        # Each later test would fail in the same words, and none of those failures is a finding.
        if obstacle := obstacle_in(call):
            self.obstacle = obstacle
            report.longrepr = node.session.shouldstop = "the kernel cannot be run"


def check(arguments: Sequence[str], plugins: Sequence[object] = (), *, built: bool = False) -> dict[str, str]:
    """Run pytest. Returns the message of each test that failed, by its node id."""
    tally = _Tally()
    status = pytest.main(["-p", session.__name__, *arguments], plugins=[tally, *plugins])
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
    if tally.simulated == 0 and tally.left_out:
        first, *others = tally.left_out
        named = first + (f", and {len(others):,} more" if others else "")
        raise KernelbiteError(f"no test that passed ran a kernel on cuda-sim, so none was checked; left out: {named}")
    if tally.simulated == 0 and tally.idle:
        raise KernelbiteError(
            f"no test launched a Triton kernel on cuda-sim, such as {tally.idle}, so none was checked: "
            "select tests that call one with CUDA tensors"
        )
    if tally.simulated == 0 and built:
        raise KernelbiteError("no test launched a kernel, so nothing of the build was checked")
    return {}
