"""Every meeting of a test with a mutant. It is written down as it happens, so that a later run resumes."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from kernelbite.core._files import write_whole
from kernelbite.gpu_impl._devices.cache import cache_folder
from kernelbite.mutants._baseline import Baseline
from kernelbite.mutants._installed import is_installed
from kernelbite.mutants._messages import Meeting, Result

_FORMAT = 2
_NOT_INPUTS = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/share")
_LARGE_BYTES = 1 << 24


class Ledger:
    """Meetings by trial name and test. A stored one counts only while nothing that the test depends on has changed.

    That is the device, the programs that it launches, and every module and data file that any of the tests read.
    """

    def __init__(self, baseline: Baseline, run: object, folder: Path, *, reuse: bool) -> None:
        self._meetings: dict[str, dict[str, Meeting]] = {}
        # Unlike the source as it was given, this text holds what it includes.
        whole = {digest: program.bare(None).digest for digest, program in baseline.programs.items()}
        self._keys = {
            test: _digest(test, sorted(whole[digest] for digest, _ in clean.usage.probes))
            for test, clean in baseline.runs.items()
        }
        self._path = cache_folder("verdicts") / _digest(_FORMAT, run, sorted(baseline.sightings.identities))
        files = _stamps(_inputs(baseline, folder))
        self.reused = False
        if not (reuse and self._load(files)):
            with contextlib.suppress(OSError):
                write_whole(self._path, json.dumps(files).encode() + b"\n")
        try:
            self._journal: int | None = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        except OSError:
            self._journal = None

    def close(self) -> None:
        if self._journal is not None:
            os.close(self._journal)

    def of(self, trial: str) -> dict[str, Meeting]:
        return self._meetings.setdefault(trial, {})

    def record(self, trial: str, meetings: list[Meeting]) -> None:
        self.of(trial).update((meeting.test, meeting) for meeting in meetings)
        # What could not be run may be possible next time, with a checker installed or a quieter machine.
        kept = [meeting for meeting in meetings if meeting.result is not Result.UNSAFE]
        rows = [(self._keys[m.test], m.result.value, m.reason, m.change) for m in kept]
        if self._journal is not None:
            with contextlib.suppress(OSError):
                os.write(self._journal, b"\n" + json.dumps([trial, rows]).encode())

    def _load(self, files: dict[str, str]) -> bool:
        try:
            header, *lines = self._path.read_bytes().splitlines()
            stored = json.loads(header)
            # A warm run reads fewer files than a cold one, so the stored list is checked as a whole.
            if not files.keys() <= stored.keys() or _stamps(stored) != stored:
                return False
        except (OSError, ValueError, AttributeError):
            return False
        tests = {key: test for test, key in self._keys.items()}
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):  # a line cut short by a kill or a full disk
                trial, rows = json.loads(line)
                meetings = [Meeting(tests[key], Result(result), *rest) for key, result, *rest in rows if key in tests]
                self.of(trial).update((meeting.test, meeting) for meeting in meetings)
                self.reused |= bool(meetings)
        return True


def _inputs(baseline: Baseline, folder: Path) -> list[str]:
    """Kernel files are left out: a change to one shows in the digests of the programs made from it."""
    kernels = {Path(label).name for program in baseline.programs.values() for label in program.files}
    ignored = (*_NOT_INPUTS, folder, cache_folder("verdicts").parent)
    return [
        name
        for name in baseline.sightings.files
        if (path := Path(name)).is_file()
        and not any(path.is_relative_to(place) for place in ignored)
        and (path.suffix == ".py" or path.name not in kernels)
    ]


def _stamps(names: Iterable[str]) -> dict[str, str]:
    stamps = {}
    for name in names:
        path = Path(name)
        try:
            status = path.stat()
            by_date = is_installed(path) or status.st_size > _LARGE_BYTES
            stamps[name] = f"{status.st_size} {status.st_mtime_ns}" if by_date else _digest(path.read_bytes())
        except OSError:
            stamps[name] = "missing"
    return stamps


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
