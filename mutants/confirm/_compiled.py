"""For projects that nvcc builds: `kernelbite check`, build and all, on a copy with one edit or none."""

import atexit
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelbite.core.imports import when_imported
from kernelbite.core.startup import starting_with
from kernelbite.devices.nvcc.compiles import HOOK
from kernelbite.mutants.confirm._copies import ScratchCopy
from kernelbite.mutants.confirm._edits import HandEdit
from kernelbite.mutants.confirm._runs import CopyRunner, ProcessLimits, PytestRun, Way, redirected

_JOB = "KERNELBITE_CONFIRMING"
_CHECK = (sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()", "check")
_FLAGS = {
    "contraction on": "--fmad=true",
    "contraction off": "--fmad=false",
    "fast math on": "--ftz=true --prec-div=false --prec-sqrt=false",
}
_RESULT = re.compile(r"^(PASSED|FAILED|ERROR|REFUSED) (.+?)(?:(?:: | - )(.*))?$", re.MULTILINE)
_UNBUILT = re.compile(r"the build failed with|Error building extension")
_BUILD_SECONDS = 3600
_SPARE_SECONDS = 5
_LOG_CHARACTERS = 2000


class BuildRunner(CopyRunner):
    def _run(self, way: Way, edit: HandEdit | None, limits: ProcessLimits) -> PytestRun:
        with (
            self._copy() as copy,
            copy.edited(self._files[edit.file] if edit else (), edit.text if edit else ""),
            tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as name,
            Path(name, "log").open("w+", errors="replace") as log,
        ):
            scratch, began = Path(name), time.monotonic()
            process = subprocess.Popen(
                [*_CHECK, "--device", way.device, *(redirected(word, copy) for word in self._words(way))],
                cwd=copy.beside(Path.cwd()),
                env=self._with_job(copy, scratch, way, edit, limits),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            stop, usage, memory = self._wait(process, ProcessLimits(seconds=limits.seconds + _BUILD_SECONDS))
            log.seek(0)
            said, unscreened = log.read(), "".join(path.read_text() for path in scratch.glob("unscreened"))
        results = _RESULT.findall(said)
        failed = {test: why for result, test, why in results if result != "PASSED"}
        ending = stop or next((f"{test} failed: {why}" for test, why in failed.items() if test not in way.red), "")
        if process.returncode == -signal.SIGPROF or ending.endswith(f"signal {signal.SIGPROF}"):
            ending = "it hung"
        elif process.returncode and not (ending or failed):
            ending = f"kernelbite check exited with {process.returncode}"
        self.cpu_seconds.append(cpu_seconds := usage.ru_utime + usage.ru_stime)
        return PytestRun(
            ending,
            bool(stop),
            not (ending and _UNBUILT.search(said)),
            cpu_seconds,
            time.monotonic() - began,
            memory,
            said[-_LOG_CHARACTERS:].strip(),
            passed={test: 0.0 for result, test, _ in results if result == "PASSED"},
            failed=failed,
            finding=next((why for why in failed.values() if "cuda-sim: in " in why), ""),
            unscreened=unscreened,
        )

    def _words(self, way: Way) -> list[str]:
        tests = self._tests
        stop = [] if way.to_the_end or way.red else ["-x"]
        for_pytest = ["--", *tests.extra, "-rfEp", "-p", "no:cacheprovider", "--color=no", *stop]
        return [*tests.project.given, *tests.choice, *([] if tests.commands else for_pytest)]

    def _with_job(
        self, copy: ScratchCopy, scratch: Path, way: Way, edit: HandEdit | None, limits: ProcessLimits
    ) -> dict[str, str]:
        """An edit of a kernel's options, or one that needs a function, is made for the whole build."""
        environment = self._environment(copy, scratch, way) | {"COLUMNS": "1000"}
        environment.pop(HOOK, None)
        ours = starting_with(__name__, "start", scratch / "startup")["PYTHONPATH"].partition(os.pathsep)[0]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, environment.get("PYTHONPATH")]))
        if edit and (edit.needs or edit.setting):
            added = f"-include {Path(__file__).with_name('needed.h')}" if edit.needs else _FLAGS[edit.setting]
            flags = (environment.get("NVCC_APPEND_FLAGS"), added)
            environment["NVCC_APPEND_FLAGS"] = " ".join(filter(None, flags))
        seconds = limits.cpu_seconds + _SPARE_SECONDS if math.isfinite(limits.cpu_seconds) else 0
        included = [str(copy.of(path)) for path in self._tests.scope.include]
        return environment | {_JOB: json.dumps([str(scratch), seconds, way.screened, included])}


def start() -> None:
    """Called first of all in each Python of the run. Only a process that uses CUDA has a limit, so no compiler has."""
    scratch, seconds, screened, included = json.loads(os.environ.get(_JOB, '["", 0, false, []]'))

    def limit() -> None:
        signal.setitimer(signal.ITIMER_PROF, seconds)

    when_imported("kernelbite.devices.cudart.launches", limit)
    if screened:
        from kernelbite.mutants.confirm._screening import Screening

        screening = Screening(Path(scratch), str(Path.cwd()), included)
        atexit.register(lambda: (why := screening.unscreened) and Path(scratch, "unscreened").write_text(why))
