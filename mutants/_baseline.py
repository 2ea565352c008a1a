"""What the clean run showed, and the mutants that each test reaches."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.mutants._messages import CleanRun, Collected, Limits, Sightings
from kernelbite.mutants._model import Mutant
from kernelbite.mutants._patches import Patch
from kernelbite.mutants._sites.program import Program
from kernelbite.mutants._stored import Bug

_LEAST_SECONDS = 10.0
_LEAST_ITERATIONS = 10_000
_SLACK = 20
"""Under a mutant, a test may take this many times the seconds and loop iterations that it took clean."""


@dataclass
class Target:
    """A mutant, with all that the programs holding it have to say of it."""

    mutant: Mutant
    kernels: set[str] = field(default_factory=set)
    programs: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    """Those that reach it."""
    needs_checker: bool = False
    """It may race or stray out of bounds on a device that would hide that."""
    fresh: bool = False
    patch: Patch | None = None

    def is_in(self, kernels: Collection[str]) -> bool:
        """A template's name stands for all of its instances."""
        return any(name in kernels or name.partition("<")[0] in kernels for name in self.kernels)


@dataclass
class Baseline:
    tests: dict[str, Collected]
    runs: dict[str, CleanRun]
    sightings: Sightings
    programs: dict[str, Program]
    searches: dict[str, Collected]
    """The tests that explore."""
    whole: bool
    """Every test was run."""
    affected: set[Path] | None = None
    """With `--since`, the files whose mutants are tried."""

    def limits(self, test: str) -> Limits:
        run = self.runs[test]
        seconds, iterations = _LEAST_SECONDS + _SLACK * run.seconds, max(_LEAST_ITERATIONS, _SLACK * run.usage.peak)
        return Limits(test, seconds, min(iterations, 2**31), max(run.usage.work, run.usage.bulk))

    def targets(self) -> dict[str, Target]:
        reaching: dict[tuple[str, str], list[tuple[str, set[int]]]] = defaultdict(list)
        for test, run in self.runs.items():
            for key, probes in run.usage.probes.items():
                reaching[key].append((test, probes))
        targets: dict[str, Target] = {}
        for digest, program in sorted(self.programs.items()):
            for site in program.sites.values():
                target = targets.setdefault(site.mutant.id, Target(site.mutant))
                target.kernels |= site.kernels
                target.programs.append(digest)
                target.needs_checker |= site.guards_memory and digest in self.sightings.on_cpu
                for key in ((digest, kernel) for kernel in site.kernels):
                    target.tests += [test for test, hit in reaching[key] if _reached(site.probes, hit)]
                    target.fresh |= _reached(site.probes, self.sightings.at_import.probes.get(key))
        for target in targets.values():
            reached = set(target.tests)
            target.tests = [test for test in self.runs if test in reached]
            target.fresh |= any(self.runs[test].remembers for test in reached)
        return dict(sorted(targets.items(), key=lambda item: (item[1].mutant.place, item[0])))

    def target_of(self, bug: Bug) -> Target:
        """A bug in a kernel meets the tests that launch its program; one in host code meets all."""
        holders = {digest for digest, program in self.programs.items() if program.patched(bug.patch)}
        patch = bug.patch if not holders else Patch(bug.patch.file, bug.patch.old, bug.patch.new, host=False)
        target = Target(bug.mutant, needs_checker=bool(self.sightings.on_cpu), patch=patch, fresh=patch.host)
        for test, run in self.runs.items():
            kernels = {kernel for digest, kernel in run.usage.probes if digest in holders}
            if kernels or patch.host:
                target.tests.append(test)
                target.kernels |= kernels
                target.fresh |= run.remembers or bool(self.sightings.at_import.launches)
        return target


def _reached(probes: tuple[int, ...], hit: set[int] | None) -> bool:
    return hit is not None and (not probes or not hit.isdisjoint(probes))
