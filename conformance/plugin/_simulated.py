"""A pytest run on `cuda-sim`: CuPy runs on the simulator, and a test that needs what it lacks is skipped by name."""

import os
import sys
import tempfile
import uuid
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from kernelbite.conformance.plugin._attributes import SIMULATED
from kernelbite.core import startup
from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.cudart import record
from kernelbite.devices.faults import KernelFault
from kernelbite.devices.virtual import refusal
from kernelbite.devices.virtual.activation import activate, why_imitated
from kernelbite.devices.virtual.module import Kernel
from kernelbite.devices.virtual.triton import census

_LACKS = "cuda-sim lacks"


class Simulated:
    def __init__(self) -> None:
        try:
            activate()
            self._why_imitated = why_imitated()
        except KernelbiteError as error:
            raise pytest.UsageError(str(error)) from None
        self._at_import: list[str] = []
        self._launched = 0
        self._record = Path(tempfile.gettempdir(), f"kernelbite-record-{uuid.uuid4().hex}")
        self._outer = os.environ.get(record.VARIABLE, "")
        os.environ[record.VARIABLE] = str(self._record)

    def pytest_unconfigure(self) -> None:
        os.environ[record.VARIABLE] = self._outer
        self._record.unlink(missing_ok=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """A test's Python children are on the simulator too. `mutate` sees to that itself."""
        if startup.folders:
            return
        folder, patch = tempfile.TemporaryDirectory(prefix="kernelbite-"), pytest.MonkeyPatch()
        variables = startup.starting_with(f"{__package__}.scripts", "show_device", Path(folder.name, "startup"))
        for name, value in variables.items():
            patch.setenv(name, value)
        session.config.add_cleanup(folder.cleanup)
        session.config.add_cleanup(patch.undo)

    def pytest_collection_finish(self) -> None:
        self._at_import = sorted(set(refusal.lacked))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        refusal.lacked.clear()
        self._launched = Kernel.launched

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Even a test that passes is skipped if it met a refusal, since then something other than its kernel ran."""
        report = yield
        caught = refusal.lacked[:1] if call.when == "call" and (report.passed or not _is_fault(call)) else []
        told = record.take(self._record)  # by compiled programs, whose exit status the test may not have looked at
        if told["finding"]:
            report.outcome, report.longrepr = "failed", told["finding"][0]
            vars(report).pop("wasxfail", None)
        elif reason := _refusal_in(call) or "".join(caught or told["refusal"][:1]):
            _skip(report, item, reason)
        if told["launch"]:
            record.note("launch", path=self._outer)
        # In the report, since under xdist another process adds them up.
        launches = Kernel.launched - self._launched or len(told["launch"])
        idle = "" if Kernel.launched else census.first
        vars(report)[SIMULATED] = {"launches": launches, "lacked": self._at_import, "idle": idle}
        self._launched = Kernel.launched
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
        reports = [report for report in terminalreporter.stats.get("skipped", []) if _LACKS in str(report.longrepr)]
        skipped = [str(report.longrepr) for report in reports]
        terminalreporter.line("This run was simulated on the CPU (cuda-sim). No GPU ran these kernels.", yellow=True)
        if "cupy" in sys.modules and self._why_imitated:
            terminalreporter.line(f"`cupy` was an imitation made of NumPy, since {self._why_imitated}", yellow=True)
        if reports:
            count = f"Skipped for what the simulator lacks, and so not checked: {len(reports)}"
            terminalreporter.line(count, yellow=True)
        for report in [] if terminalreporter.hasopt("s") else reports:  # with -rs, pytest names them itself
            terminalreporter.line(f"  {report.nodeid}: {_LACKS}{report.longrepr[2].partition(_LACKS)[2]}", yellow=True)
        for reason in refusal.absent:
            terminalreporter.line(reason, yellow=True)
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
