"""Every meeting of a test with a mutant. It is written down as it happens, so that a later run resumes."""

import contextlib
import json
import os
from pathlib import Path

from kernelbite.core._files import write_whole
from kernelbite.gpu_impl._devices.cache import cache_folder
from kernelbite.mutants._baseline import Baseline
from kernelbite.mutants._inputs import digest, inputs_of, stamps
from kernelbite.mutants._messages import Meeting, Result

_FORMAT = 2


class Ledger:
    """Meetings by trial name and test. A stored one counts only while nothing that the test depends on has changed.

    That is the device, the programs that it launches, and every module and data file that any of the tests read.
    """

    def __init__(self, baseline: Baseline, run: object, folder: Path, *, reuse: bool) -> None:
        self._meetings: dict[str, dict[str, Meeting]] = {}
        # Unlike the source as it was given, this text holds what it includes.
        whole = {key: program.bare(None).digest for key, program in baseline.programs.items()}
        self._keys = {
            test: digest(test, sorted(whole[key] for key, _ in clean.usage.probes))
            for test, clean in baseline.runs.items()
        }
        self._path = cache_folder("verdicts") / digest(_FORMAT, run, sorted(baseline.sightings.identities))
        files = stamps(inputs_of(baseline, folder))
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
            if not files.keys() <= stored.keys() or stamps(stored) != stored:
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
