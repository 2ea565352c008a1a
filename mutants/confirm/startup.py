"""The new process: `python -P startup.py JOB.json` is pytest, with the copy installed in place of the original.

It is run as a file, and imports nothing of kernelbite's until then, since kernelbite may be what was copied.
"""

import importlib.machinery
import importlib.util
import json
import os
import resource
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

_CHECKERS_ERROR = "KernelFault"


class _CopyFinder:
    """Whichever way a module is found, be it an editable install or site-packages, its copy is the one loaded."""

    def __init__(self, copies: dict[str, str]) -> None:
        self._copies = copies
        self._made = tuple(f"{copy}/" for copy in copies.values())

    def copy_of(self, path: str) -> str:
        real = os.path.realpath(path)
        if f"{real}/".startswith(self._made):  # the scratch folder may itself lie in the project
            return path
        for root, copy in self._copies.items():
            # An environment inside the project is only linked, so its modules stay where they are.
            if f"{real}/".startswith(f"{root}/") and os.path.realpath(there := copy + real[len(root) :]) != real:
                return there
        return path

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        return self._of_copy(next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None))

    def install(self) -> None:
        sys.path[:] = map(self.copy_of, sys.path)
        sys.meta_path.insert(0, self)
        # For tests and plugins, pytest asks this finder directly.
        on_the_path: Any = importlib.machinery.PathFinder
        find = on_the_path.find_spec
        on_the_path.find_spec = classmethod(lambda _, *args, **kwargs: self._of_copy(find(*args, **kwargs)))

    def _of_copy(self, spec: importlib.machinery.ModuleSpec | None) -> importlib.machinery.ModuleSpec | None:
        if spec is None or not spec.has_location or (copy := self.copy_of(str(spec.origin))) == spec.origin:
            return spec
        return importlib.util.spec_from_file_location(spec.name, copy) if Path(copy).exists() else spec


class _Witness:
    """A pytest plugin that notes what happened. It leaves out the tests that the engine's run left out."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self.passed: dict[str, float] = {}
        self.failed: dict[str, str] = {}
        self.finding = ""

    def pytest_cmdline_main(self, config: Any) -> None:
        """A project's own options may ask for xdist's workers, a share of coverage or a debugger."""
        vars(config.option).update(numprocesses=0, dist="no", no_cov=True, usepdb=False, trace=False)

    def pytest_ignore_collect(self, collection_path: Path, config: Any) -> bool | None:
        return os.path.relpath(collection_path, config.rootpath) in self._job["red"] or None

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        red, only = set(self._job["red"]), self._job["only"]
        wanted = (item for item in items if item.nodeid not in red and only in ("", item.nodeid))
        items[:] = [item for item in wanted if not item.get_closest_marker("explores")]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" and report.passed:
            self.passed[report.nodeid] = report.duration
        elif report.failed:
            self.failed.setdefault(report.nodeid, "")

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        errors = [call.excinfo.value]
        while (cause := errors[-1].__cause__ or errors[-1].__context__) and cause not in errors:
            errors.append(cause)
        self.failed[node.nodeid] = "\n".join(f"{type(error).__name__}: {error}" for error in errors)
        if findings := [error for error in errors if type(error).__name__ == _CHECKERS_ERROR]:
            self.finding = str(findings[0])
            node.session.shouldstop = self._job["stop_at_finding"]


def _watch(names: Sequence[str], opened: set[str]) -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            path = os.path.realpath(os.fsdecode(arguments[0]))
            opened.update([path] if path.rpartition("/")[2] in names else [])

    sys.addaudithook(audit)


def main() -> int:
    job = json.loads(Path(sys.argv[1]).read_text())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(job["seconds"])  # ends a hang even if whoever keeps the limits was killed
    _CopyFinder(job["copies"]).install()
    opened: set[str] = set()
    if job["watched"]:
        _watch(job["watched"], opened)
    screening = None
    if job["screened"]:  # before the builds are changed, so that it sees them as the device does
        from kernelbite.mutants.confirm._screening import Screening

        screening = Screening(Path(sys.argv[1]).parent, *job["screened"])
    if job["builds"]:
        from kernelbite.mutants.confirm._builds import Builds

        Builds(*job["builds"]).install()
    if job["pinned"]:  # as in the engine's run
        from kernelbite.core.imports import when_imported

        when_imported("triton", lambda: importlib.import_module("kernelbite.devices.triton.tuning").pin())
    import pytest

    pytest.hookimpl(tryfirst=True)(_Witness.pytest_cmdline_main)
    witness = _Witness(job)
    sys.argv[:] = ["pytest", *job["arguments"]]
    status = pytest.main(job["arguments"], plugins=[witness])
    if job["watched"]:  # a module can be loaded from its bytecode alone
        sources = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        opened.update(os.path.realpath(file) for file in sources if file and Path(file).name in job["watched"])
    seen = {"passed": witness.passed, "failed": witness.failed, "finding": witness.finding, "opened": sorted(opened)}
    if screening:
        seen |= {"unscreened": screening.unscreened, "finding": screening.finding or witness.finding}
    Path(job["record"]).write_text(json.dumps(seen))
    return status


if __name__ == "__main__":
    sys.exit(main())
