"""What the clean run showed, and the mutants that each test reaches."""

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelbite.mutants.engine._ties import Ties
from kernelbite.mutants.engine.messages import CleanTest, Collected, Limits, Observations, Planting
from kernelbite.mutants.languages.program import Program
from kernelbite.mutants.model.mutant import Mutant
from kernelbite.mutants.model.patch import Bug, Patch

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
    """Those that reach it, or can meet what such a test has left."""
    needs_checker: bool = False
    """It may race or stray out of bounds on a device that would hide that."""
    fresh: bool = False
    """It must be in place before anything is imported."""
    patch: Patch | None = None
    forms: set[tuple[str, frozenset[str], bool, bool]] = field(default_factory=set)
    """In each program: its kernels, whether it is compiled singly, and whether it is guarded or screened."""
    doubt: str = ""
    """Why, if no test catches it, that says nothing of the tests."""
    partial: bool = False
    """The edit would also change a kernel in which nothing can be planted."""
    flaw: str = ""
    """Why it is invalid, where that is known without a trial."""
    former_id: str = ""
    specialised: bool = False
    """Its compiler leaves out what the tests' launches rule out, so that alone can make its code the same."""
    key: str = ""
    """That of its site, if it lies in compiled host code."""

    @property
    def is_in_a_kernel(self) -> bool:
        """So a launch can be done with it and without, and its code can be compared."""
        return self.patch is None and not self.key

    def is_in(self, kernels: Collection[str]) -> bool:
        """A template's name stands for all of its instances."""
        return any(name in kernels or name.partition("<")[0] in kernels for name in self.kernels)


@dataclass
class Kept:
    """The clean runs of some tests, from an earlier command."""

    runs: dict[str, CleanTest]
    programs: dict[str, Program]
    observations: Observations


@dataclass
class CleanRun:
    tests: dict[str, Collected]
    """In the runner's order: those in `runs` and in `skipped`."""
    runs: dict[str, CleanTest]
    observations: Observations
    programs: dict[str, Program]
    searches: dict[str, Collected]
    """The tests that explore."""
    whole: bool
    """Every test was run."""
    skipped: dict[str, CleanTest] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    """The files that the tests changed."""
    affected: set[Path] | None = None
    """With `--since`, the files whose mutants are tried."""
    built: set[str] = field(default_factory=set)
    """The kernel files that any test builds, whether or not it was run this time."""

    @functools.cached_property
    def ties(self) -> Ties:
        return Ties(self.tests, (self.runs | self.skipped).values())

    def files_of(self, digest: str) -> set[Path]:
        """All that a program is known to be made of, resolved."""
        program = self.programs[digest]
        return {path.resolve() for path in (*program.paths.values(), *program.included)}

    def limits(self, test: str) -> Limits:
        run = self.runs.get(test) or self.skipped[test]
        seconds, iterations = _LEAST_SECONDS + _SLACK * run.seconds, max(_LEAST_ITERATIONS, _SLACK * run.usage.peak)
        work = max(run.usage.work, run.usage.bulk)
        return Limits(test, seconds, min(iterations, 2**31), work, raises=run.usage.raises)

    def planting(self, target: Target | None) -> Planting:
        """With no target, nothing is planted."""
        seen = self.observations
        faults = frozenset(finding for _, finding in seen.faults)
        bare = Planting(mutant="", singly=frozenset(seen.singly), inlined=frozenset(seen.inlined), faults=faults)
        return replace(bare, mutant=target.mutant.id, patch=target.patch, key=target.key) if target else bare

    def targets(self) -> dict[str, Target]:
        reaching: dict[tuple[str, str], list[tuple[str, set[int]]]] = defaultdict(list)
        for test, run in (self.runs | self.skipped).items():
            for key, probes in run.usage.probes.items():
                reaching[key].append((test, probes))
        targets: dict[str, Target] = {}
        refusals: dict[str, str] = {}
        for digest, program in sorted(self._telling(reaching.keys() | self.observations.refused.keys()).items()):
            for site in program.sites.values():
                target = targets.setdefault(site.mutant.id, Target(site.mutant, former_id=site.former_id))
                target.kernels |= site.kernels
                target.programs.append(digest)
                target.specialised |= program.specialised
                target.forms.add((digest, site.kernels, site.number is None, site.risky))
                target.needs_checker |= site.guards_memory and digest in self.observations.unchecked
                if site.key:
                    runs = (self.runs | self.skipped).items()
                    target.tests += [test for test, run in runs if site.key in run.usage.passed]
                    target.key, target.fresh = site.key, site.key in self.observations.at_import.passed
                for key in ((digest, kernel) for kernel in site.kernels if not site.key):
                    if key in self.observations.refused:
                        refusals[site.mutant.id] = self.observations.refused[key]
                    if key in self.observations.unfaithful:
                        target.doubt = self.observations.unfaithful[key]
                        continue
                    target.tests += [test for test, hit in reaching[key] if _reached(site.probes, hit)]
                    target.fresh |= _reached(site.probes, self.observations.at_import.probes.get(key))
        for target in targets.values():
            self._settle_tests(target)
            if not (target.tests or target.doubt) and (refusal := refusals.get(target.mutant.id)):
                target.doubt = f"a launch that may reach it was skipped: {refusal}"
            if not target.key and (kernel := self.observations.unhooked_code.get(target.mutant.function)):
                target.doubt, target.partial = f"{kernel} uses {target.mutant.function} too, and cannot be hooked", True
        return dict(sorted(targets.items(), key=lambda item: (item[1].mutant.place, item[0])))

    def _telling(self, launched: Collection[tuple[str, str]]) -> dict[str, Program]:
        """A kernel that was read before it had arguments gives way to its specialisations, which know their types."""
        digests = {digest for digest, _ in launched}
        kernels = {key: (*one.parameters, *one.files, *one.definitions()[:1]) for key, one in self.programs.items()}
        known = {kernels[digest] for digest in digests & kernels.keys()}
        return {
            digest: program
            for digest, program in self.programs.items()
            if not program.specialised or digest in digests or kernels[digest] not in known
        }

    def target_of(self, bug: Bug) -> Target:
        """A bug in a kernel meets the tests that launch its program; one in host code meets all."""
        holders = {digest for digest, program in self.programs.items() if program.patched(bug.patch)}
        patch = bug.patch if not holders else Patch(bug.patch.file, bug.patch.old, bug.patch.new, host=False)
        target = Target(bug.mutant, needs_checker=bool(self.observations.unchecked), patch=patch, fresh=patch.host)
        target.flaw = patch.syntax_error(bug.text) if patch.host else ""
        for test, run in (self.runs | self.skipped).items():
            kernels = {kernel for digest, kernel in run.usage.probes if digest in holders}
            if (kernels or patch.host) and not target.flaw:
                target.tests.append(test)
                target.kernels |= kernels
                target.fresh |= bool(self.observations.at_import.launches)
        self._settle_tests(target)
        if not (holders or patch.host) and any(program.source.is_compiled for program in self.programs.values()):
            target.doubt = "it lies in no kernel's files, and host code is not built again"
        named = [test for test in self.tests.values() if any(bug.mutant.id in mark.operators for mark in test.marks)]
        if named and all(test.id in self.skipped for test in named):
            target.doubt = self._why_skipped(named[0].id)
        return target

    def _settle_tests(self, target: Target) -> None:
        reached = set(target.tests)
        reached |= self.ties.after(reached)
        target.tests = sorted(reached & self.runs.keys(), key=self.ties.position.__getitem__)
        if reached and reached <= self.skipped.keys():
            target.doubt = target.doubt or self._why_skipped(min(reached))

    def _why_skipped(self, test: str) -> str:
        return f"its only tests were skipped: {self.skipped[test].skipped}"


def _reached(probes: tuple[int, ...], hit: set[int] | None) -> bool:
    return hit is not None and (not probes or not hit.isdisjoint(probes))
