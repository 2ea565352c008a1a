"""What the clean run showed of each test, kept so that `--since` need not run a test that the change cannot affect."""

import pickle
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kernelbite.core import cache
from kernelbite.mutants.engine.clean_run import CleanRun, Kept
from kernelbite.mutants.engine.messages import CleanTest, Observations

_SECTION = "clean-runs"


class _Run(NamedTuple):
    """Few are needed, so each is pickled alone, as each program is."""

    evidence: str
    programs: set[str]
    pickled: bytes


class KeptRuns:
    """Each run is stored with the evidence that `LaunchRecord` has for its test, and counts while that is the same."""

    def __init__(self, key: object) -> None:
        """`key` has all the options that shape a clean run."""
        self._key = repr((_Run._fields, key))
        self._runs: dict[str, _Run] = {}
        self._programs: dict[str, bytes] = {}
        self._observations = Observations()

    def load(self, evidence: Mapping[str, str], generation: str, devices: Collection[str]) -> None:
        """`devices` are the identities of those that this run has met."""
        # Another generation may have been pickled by another release.
        found, _, content = (cache.fetch(_SECTION, self._key) or b"").partition(b"\n")
        if found == generation.encode():
            runs, programs, seen = pickle.loads(content)
            if seen.identities <= set(devices):
                self._runs = {test: run for test, run in runs.items() if evidence.get(test) == run.evidence}
                self._programs, self._observations = programs, seen.about(_launched(self._runs.values()))

    def of(self, tests: Collection[str]) -> Kept:
        """Those of these tests that were loaded, with the programs that they launch."""
        runs = {test: run for test, run in self._runs.items() if test in tests}
        digests = _launched(runs.values())
        return Kept(
            {test: pickle.loads(run.pickled) for test, run in runs.items()},
            {digest: pickle.loads(self._programs[digest]) for digest in digests},
            self._observations.about(digests),
        )

    def store(self, clean: CleanRun, evidence: Mapping[str, str], generation: str) -> None:
        """With those that were loaded and not needed."""
        runs = {test: run for test, run in self._runs.items() if evidence.get(test) == run.evidence}
        for test, run in clean.runs.items():
            runs.pop(test, None)
            if test in evidence and _is_plain(run):
                runs[test] = _Run(evidence[test], {digest for digest, _ in run.usage.probes}, pickle.dumps(run))
        # A fault is known by its kernel, and not by the test that met it.
        runs = {} if clean.observations.faults else runs
        digests, seen = _launched(runs.values()), Observations()
        for observations in (self._observations, clean.observations):
            seen.add(observations)
        programs = {
            digest: pickle.dumps(clean.programs[digest]) if digest in clean.programs else self._programs[digest]
            for digest in digests
        }
        content = pickle.dumps((runs, programs, seen.about(digests)))
        cache.store(_SECTION, self._key, generation.encode() + b"\n" + content)


def _launched(runs: Iterable[_Run]) -> set[str]:
    return {digest for run in runs for digest in run.programs}


def _is_plain(run: CleanTest) -> bool:
    """No other test can depend on its having been run."""
    return not (run.skipped or run.leaves or run.wrote or run.spent)
