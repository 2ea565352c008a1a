"""pytest in a new process, on a copy of the project with one edit or none."""

import contextlib
import dataclasses
import hashlib
import json
import math
import os
import queue
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelbite.core.errors import KernelbiteError
from kernelbite.core.files import write_whole
from kernelbite.devices.registry import VARIABLE, get_device
from kernelbite.mutants.confirm._copies import ScratchCopy
from kernelbite.mutants.confirm._edits import HandEdit
from kernelbite.mutants.project.options import Tests

_HERE = Path(__file__).resolve().parent
_DEVICE_PLUGIN = "kernelbite.conformance.plugin.session"
"""What `kernelbite check` adds to pytest: pyopencl sees the chosen device, and Oclgrind's findings fail a test."""
_ONE_THREAD = ("POCL_MAX_PTHREAD_COUNT", "OCLGRIND_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_NOT_REDIRECTED = ("PATH", "HOME", "KERNELBITE_CACHE")
# Optimised, a stray read whose value is unused is gone, and some inlined functions cannot be run.
_AS_WRITTEN = "-cl-opt-disable -Dalways_inline=unused"
_UNBUILT = re.compile(
    r"BUILD_PROGRAM_FAILURE|Compile(Exception|Error)|Syntax(Error|Exception)|not all arguments converted"
    r"|CompilationError|CompileTimeAssertionFailure|OutOfResources|PassManager::run failed"
    r"|not enough arguments for format|unsupported format character|Replacement index \d|Single '[{}]' encountered"
)
_SPARE_BYTES = 1 << 30
_POLL_SECONDS = 0.02
_LOG_CHARACTERS = 2000


@dataclass(frozen=True)
class ProcessLimits:
    cpu_seconds: float = math.inf
    """Of pytest's own process. This is what tells a hang, since a busy machine does not stretch it."""
    seconds: float = math.inf
    memory: float = math.inf
    """Resident, in bytes."""

    def times(self, factor: float) -> "ProcessLimits":
        return ProcessLimits(self.cpu_seconds * factor, self.seconds * factor, self.memory)

    def plus(self, other: "ProcessLimits") -> "ProcessLimits":
        return ProcessLimits(
            self.cpu_seconds + other.cpu_seconds, self.seconds + other.seconds, self.memory + other.memory
        )


@dataclass(frozen=True)
class Way:
    """How pytest is run."""

    device: str
    red: tuple[str, ...] = ()
    """Tests to leave out."""
    only: str = ""
    """The one test to run."""
    to_the_end: bool = False
    """A failure does not stop it."""
    stop_at_finding: bool = False
    screened: bool = False
    """A launch reaches the device only if a checker has passed it."""
    fill: int = 0
    """glibc's MALLOC_PERTURB_, which decides what new memory holds."""


@dataclass
class PytestRun:
    ending: str
    """Empty if pytest passed; else how it failed, in a line."""
    stopped: bool
    """It died, or met a limit."""
    builds: bool
    cpu_seconds: float
    seconds: float
    memory: int
    log: str
    passed: dict[str, float] = field(default_factory=dict)
    """With each test's seconds."""
    failed: dict[str, str] = field(default_factory=dict)
    finding: str = ""
    """What a checker objected to."""
    unscreened: str = ""
    """Why some launch could not be put to a checker."""
    copies_read: list[str] = field(default_factory=list)
    """Files by the report's names, as is `originals_read`. Only a run with no edit notes them."""
    originals_read: list[str] = field(default_factory=list)

    @property
    def limits(self) -> ProcessLimits:
        """For the same run with an edit."""
        return ProcessLimits(3 * self.cpu_seconds + 1, 20 * self.seconds + 60, 4 * self.memory + _SPARE_BYTES)


class CopyRunner:
    """Threads may share it. With `store`, each run is kept in that folder, and made only once."""

    def __init__(
        self,
        tests: Tests,
        roots: Sequence[Path],
        files: Mapping[str, Sequence[Path]],
        folder: Path,
        store: Path | None,
    ) -> None:
        self._tests, self._roots, self._files, self._folder, self._store = tests, roots, files, folder, store
        modules = (path for paths in files.values() for path in paths if path.suffix == ".py")
        self._has_triton = any(b"triton" in path.read_bytes() for path in modules)
        self._idle: queue.SimpleQueue[ScratchCopy] = queue.SimpleQueue()
        self.triton_cache = folder / "triton"
        """That of the runs with no edit."""
        self.cancelled = threading.Event()
        self.cpu_seconds: list[float] = []
        """Of each run that was not found in the store."""
        if store is not None:
            with self._copy() as copy:
                code = [
                    path.read_bytes() for path in sorted(_HERE.glob("*.*")) if path.stem not in ("_verdicts", "command")
                ]
                arguments = repr(tests.selection).replace(str(tests.project.root), "")
                series = tests.series and tests.series.read_bytes()
                self._project = _digest(copy.digest(), arguments, series, code)

    def run(self, way: Way, edit: HandEdit | None, limits: ProcessLimits) -> PytestRun:
        if self._store is None:
            return self._run(way, edit, limits)
        kept = self._store / _digest(self._project, get_device(way.device).identity, way, edit or sorted(self._files))
        with contextlib.suppress(OSError, ValueError, TypeError):
            return PytestRun(**json.loads(kept.read_bytes()))
        run = self._run(way, edit, limits)
        write_whole(kept, json.dumps(dataclasses.asdict(run)).encode())
        return run

    @contextlib.contextmanager
    def _copy(self) -> Iterator[ScratchCopy]:
        try:
            copy = self._idle.get_nowait()
        except queue.Empty:
            copy = ScratchCopy(self._roots, Path(tempfile.mkdtemp(dir=self._folder)) / "copy", self._folder)
        yield copy
        self._idle.put(copy)

    def _run(self, way: Way, edit: HandEdit | None, limits: ProcessLimits) -> PytestRun:
        with (
            self._copy() as copy,
            copy.edited(self._files[edit.file] if edit else (), edit.text if edit else ""),
            tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as name,
        ):
            scratch = Path(name)
            (scratch / "job").write_text(json.dumps(self._job(copy, scratch, way, edit, limits)))
            self._share_compiled(scratch / "triton", edit)
            with (scratch / "log").open("wb") as log:
                process = subprocess.Popen(
                    [sys.executable, "-P", _HERE / "startup.py", scratch / "job"],
                    cwd=copy.beside(Path.cwd()),
                    env=self._environment(copy, scratch, way),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            began = time.monotonic()
            stop, usage, memory = self._wait(process, limits)
            seconds = time.monotonic() - began
            seen = json.loads((scratch / "record").read_text()) if (scratch / "record").exists() else {}
            said = (scratch / "log").read_text(errors="replace")[-_LOG_CHARACTERS:].strip()
        opened = set(map(Path, seen.pop("opened", ())))
        failures = [f"{test} failed: {why}".partition("\n")[0] for test, why in seen.get("failed", {}).items()]
        status = f"pytest exited with {process.returncode}"
        run = PytestRun(
            stop or (next(iter(failures), status) if process.returncode else ""),
            bool(stop),
            not (process.returncode and _UNBUILT.search("\n".join(seen.get("failed", {}).values()) or said)),
            usage.ru_utime + usage.ru_stime,
            seconds,
            memory,
            said,
            copies_read=[file for file, paths in self._files.items() if opened.intersection(map(copy.of, paths))],
            originals_read=[file for file, paths in self._files.items() if opened.intersection(paths)],
            **seen,
        )
        self.cpu_seconds.append(run.cpu_seconds)
        return run

    def _share_compiled(self, cache: Path, edit: HandEdit | None) -> None:
        """As a person's would, an edit's run finds what Triton compiled for the control.

        Triton's keys miss some of what a kernel calls, so it is not shown an entry that holds the edited function.
        """
        (controls := self.triton_cache).mkdir(exist_ok=True)
        if edit is None:
            cache.symlink_to(controls)
            return
        cache.mkdir()
        for entry in controls.iterdir():
            if not any(edit.jitted in source.read_text() for source in entry.glob("*.source")):
                (cache / entry.name).symlink_to(entry)

    def _job(
        self, copy: ScratchCopy, scratch: Path, way: Way, edit: HandEdit | None, limits: ProcessLimits
    ) -> dict[str, Any]:
        tests = self._tests
        stop = ["--maxfail=0", "--continue-on-collection-errors"] if way.to_the_end else ["-x"]
        # A package's tests have their import name only where they are installed.
        chosen = tests.selection if tests.project.package else [redirected(word, copy) for word in tests.selection]
        ours = ["-p", _DEVICE_PLUGIN, "-o", f"cache_dir={scratch / 'pytest'}", "-q", "--tb=no", "--color=no"]
        scope = [copy.of(path) for path in (tests.scope.root, *tests.scope.include)]
        return {
            "arguments": [*chosen, *tests.series_arguments, *ours, *stop],
            "copies": {str(root): str(copy.of(root)) for root in self._roots},
            "watched": [] if edit else [path.name for paths in self._files.values() for path in paths],
            "builds": (edit.needs, edit.setting, edit.kernels) if edit and (edit.needs or edit.setting) else None,
            "screened": way.screened and (str(scope[0]), list(map(str, scope[1:]))),
            "pinned": self._has_triton,
            "red": way.red,
            "only": way.only,
            "stop_at_finding": way.stop_at_finding,
            "seconds": math.ceil(2 * limits.seconds) if math.isfinite(limits.seconds) else 0,
            "record": str(scratch / "record"),
        }

    def _environment(self, copy: ScratchCopy, scratch: Path, way: Way) -> dict[str, str]:
        environment = dict.fromkeys(_ONE_THREAD, "1") | {
            name: value if name in _NOT_REDIRECTED else redirected(value, copy) for name, value in os.environ.items()
        }
        environment |= {
            VARIABLE: way.device,
            "TMPDIR": str(scratch),
            "HYPOTHESIS_STORAGE_DIRECTORY": str(scratch / "hypothesis"),
            # Cold, so that the control takes as long to compile as an edit will.
            "POCL_CACHE_DIR": str(scratch / "pocl"),
            # CuPy finds a kernel by its text and options, and so would miss the edit of a header.
            "CUPY_CACHE_DIR": str(scratch / "cupy"),
            # Resolved, since its entries name each other by their paths.
            "TRITON_CACHE_DIR": str((scratch / "triton").resolve()),
        }
        if way.device != self._tests.device or way.screened:
            environment.pop("KERNELBITE_SIM_SKIP", None)
            environment["OCLGRIND_BUILD_OPTIONS"] = _AS_WRITTEN
        return environment | ({"MALLOC_PERTURB_": str(way.fill)} if way.fill else {})

    def _wait(
        self, process: "subprocess.Popen[bytes]", limits: ProcessLimits
    ) -> tuple[str, resource.struct_rusage, int]:
        """What stopped it, if it did not end by itself. Nothing that it started outlives it.

        Also the most memory that it was seen to hold. The system's own figure starts from ours, which it inherits.
        """
        deadline, stop, most = time.monotonic() + limits.seconds, "", 0
        try:
            while not (stop or (ended := os.wait4(process.pid, os.WNOHANG))[0]):
                if self.cancelled.wait(_POLL_SECONDS):
                    raise KernelbiteError("the run was interrupted")
                cpu_seconds, memory = _used(process.pid)
                most = max(most, memory)
                if time.monotonic() > deadline or cpu_seconds > limits.cpu_seconds:
                    stop = "it hung"
                elif memory > limits.memory:
                    stop = f"it took more than {limits.memory / 2**30:.1f} GiB of memory"
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                ended = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ended[1])
        if process.returncode < 0 and not stop:
            stop = f"it died: {signal.strsignal(-process.returncode)}"
        return stop, ended[2], most


def redirected(text: str, copy: ScratchCopy) -> str:
    """An argument or a variable's value, with each absolute path in it leading into the copy."""

    def moved(match: re.Match[str]) -> str:
        inside = os.path.exists(match[0]) and copy.has(Path(match[0]))  # noqa: PTH110  (it may be too long for a path)
        return str(copy.of(Path(match[0]))) if inside else match[0]

    return re.sub(r"(?<![^=:])/[^:]*", moved, text)


def _used(process: int) -> tuple[float, int]:
    """Seconds of the processor, and resident bytes."""
    try:
        fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:  # this is not Linux, and the clock alone limits it
        return 0, 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * resource.getpagesize()


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
