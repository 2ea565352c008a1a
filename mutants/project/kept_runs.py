"""What the clean run showed of each test, kept so that `--since` need not run a test that the change cannot affect."""

import pickle
from collections.abc import Collection, Mapping

from kernelbite.core import cache
from kernelbite.mutants.engine.clean_run import CleanRun, Kept
from kernelbite.mutants.engine.messages import CleanTest

_SECTION = "clean-runs"


class KeptRuns:
    """Each run is stored with the evidence that `LaunchRecord` has for its test, and counts while that is the same."""

    def __init__(self, key: object) -> None:
        """`key` has all the options that shape a clean run."""
        self._key = repr(key)
        self._kept = Kept()

    def load(self, evidence: Mapping[str, str], generation: str, devices: Collection[str]) -> Kept:
        """`devices` are the identities of those that this run has met."""
        # Another generation may have been pickled by another release.
        found, _, content = (cache.fetch(_SECTION, self._key) or b"").partition(b"\n")
        if found == generation.encode():
            stored, kept = pickle.loads(content)
            if kept.observations.identities <= set(devices):
                self._kept = kept.of({test for test, then in stored.items() if evidence.get(test) == then})
        return self._kept

    def store(self, clean: CleanRun, evidence: Mapping[str, str], generation: str) -> None:
        """With those that were loaded and not needed."""
        kept = Kept(dict(self._kept.runs), self._kept.programs | clean.programs)
        for seen in (self._kept.observations, clean.observations):
            kept.observations.add(seen)
        # A fault is known by its kernel, and not by the test that met it.
        kept.runs = {} if clean.observations.faults else kept.runs | clean.runs
        plain = {test for test, run in kept.runs.items() if test in evidence and _is_plain(run)}
        content = pickle.dumps(({test: evidence[test] for test in plain}, kept.of(plain)))
        cache.store(_SECTION, self._key, generation.encode() + b"\n" + content)


def _is_plain(run: CleanTest) -> bool:
    """No other test can depend on its having been run."""
    return not (run.skipped or run.leaves or run.wrote or run.spent)
