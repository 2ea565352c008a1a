"""A pytest run on `cuda-sim`: CuPy is the stand-in, and a test that needs what it lacks is skipped by name."""

from collections.abc import Generator
from typing import Any

import pytest

from kernelbite.gpu_impl._devices.faults import KernelFault
from kernelbite.gpu_impl._devices.sim import refusal
from kernelbite.gpu_impl._devices.sim.standin import modules

_LACKS = "cuda-sim lacks"


class Simulated:
    def __init__(self) -> None:
        modules.activate()
        self._at_import: list[str] = []

    def pytest_collection_finish(self) -> None:
        self._at_import = sorted(set(refusal.lacked))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        refusal.lacked.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Even a test that passes is skipped if it met a refusal, since then something other than its kernel ran."""
        report = yield
        caught = refusal.lacked[:1] if call.when == "call" and (report.passed or not _is_fault(call)) else []
        if reason := _refusal_in(call) or "".join(caught):
            _skip(report, item, reason)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and (reason := _refusal_in(report.call)):
            _skip(report, collector, reason)
        return report

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        skipped = [str(report.longrepr) for report in terminalreporter.stats.get("skipped", [])]
        terminalreporter.line("This run was simulated on the CPU (cuda-sim). No GPU ran these kernels.", yellow=True)
        if count := sum(_LACKS in reason for reason in skipped):
            terminalreporter.line(f"Skipped for what the simulator lacks, and so not checked: {count}", yellow=True)
        # The tests' own code may have caught it, and chosen its CPU path for the whole run.
        for reason in self._at_import:
            if not any(reason in said for said in skipped):
                terminalreporter.line(f"While the tests were imported: {reason}", yellow=True)


def _refusal_in(call: pytest.CallInfo[Any]) -> str:
    error = call.excinfo.value if call.excinfo else None
    while error is not None and not isinstance(error, refusal.Unsupported):
        error = error.__cause__
    return str(error or "")


def _is_fault(call: pytest.CallInfo[Any]) -> bool:
    return call.excinfo is not None and isinstance(call.excinfo.value, KernelFault)


def _skip(report: pytest.TestReport | pytest.CollectReport, node: pytest.Item | pytest.Collector, reason: str) -> None:
    line = (node.reportinfo()[1] or 0) + 1 if isinstance(node, pytest.Item) else 1
    report.outcome = "skipped"
    report.longrepr = (str(node.path), line, f"Skipped: {node.name}: {reason}")
    vars(report).pop("wasxfail", None)
