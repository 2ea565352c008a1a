"""The clean run, and the mutants that it shows each test to reach."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.core.errors import KernelbiteError
from kernelbite.mutants._hooks.programs import load_program
from kernelbite.mutants._messages import CleanRun, Collected, Limits, Sightings, Survey
from kernelbite.mutants._model import Mutant
from kernelbite.mutants._patches import Patch
from kernelbite.mutants._pool import Pool
from kernelbite.mutants._reports.progress import Progress
from kernelbite.mutants._reports.tallies import count, some
from kernelbite.mutants._sites.program import Program
from kernelbite.mutants._stored import Bug

_FAILURES_SHOWN = 3
_FAILURES_NAMED = 20
_LEAST_SECONDS = 10.0
_LEAST_ITERATIONS = 10_000
_SLACK = 20
"""Under a mutant, a test may take this many times the seconds and loop iterations that it took clean."""


class RedBaseline(KernelbiteError):
    """Tests fail with no mutant planted. To the gate that is a finding; `mutate` cannot judge."""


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

    def limits(self, test: str) -> Limits:
        run = self.runs[test]
        seconds, iterations = _LEAST_SECONDS + _SLACK * run.seconds, max(_LEAST_ITERATIONS, _SLACK * run.usage.peak)
        return Limits(test, seconds, min(iterations, 2**31), run.usage.work)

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


def take_baseline(pool: Pool, folder: Path, bar: Progress, *, explore: bool, skip_red: bool) -> Baseline:
    """With `explore`, the tests that search at random are run too, though they meet no mutant."""
    bar.phase("Collecting tests")
    collections = [tests for _, tests in pool.each(pool.collected, range(pool.jobs))]
    if any({test.id for test in tests} != {test.id for test in collections[0]} for tests in collections):
        raise KernelbiteError("the baseline is flaky: two processes collected tests of different names")
    tests = {test.id: test for test in collections[0] if explore or not test.explores}
    if not tests:
        ((_, (_, seen)),) = pool.each(pool.survey, [Survey(())])
        raise KernelbiteError("\n  ".join(["no test was collected", *sorted(seen.notes)]))
    # Neighbours go to one worker together, since they share fixtures and programs.
    groups = itertools.groupby(tests.values(), key=lambda test: test.function.rpartition("::")[0])
    surveys = [Survey(tuple(test.id for test in group)) for _, group in groups]
    bar.phase("Running the tests with no mutant", len(tests))
    runs: dict[str, CleanRun] = {}
    sightings = Sightings()
    for _, (answers, seen) in pool.each(pool.survey, surveys):
        sightings.add(seen)
        for run in answers:
            runs[run.test] = run
            bar.advance()
    in_order = [runs[test] for test in tests]
    if not skip_red:
        _require_green(in_order)
    elif red := [run.test for run in in_order if run.failure]:
        sightings.notes.add(f"{count(len(red), 'red or flaky test')} left out: {some(red, _FAILURES_NAMED)}")
    for reason, skipped in Counter(run.skipped for run in in_order if run.skipped).items():
        sightings.notes.add(f"{skipped:,} skipped: {reason}")
    runs = {run.test: run for run in in_order if not (run.skipped or run.failure or tests[run.test].explores)}
    for run in runs.values():
        run.usage.add(sightings.at_import)
    if not any(run.usage.launches for run in runs.values()):
        why = "no kernel was seen: no test launched one through pyopencl.Program, cupy.RawKernel or cupy.RawModule"
        unhooked = [f"cannot be hooked: {name}" for name in sorted(sightings.foreign)]
        raise KernelbiteError("\n  ".join([why, *unhooked, *sorted(sightings.notes)]))
    programs = {digest: load_program(folder, digest) for digest in sightings.devices}
    return Baseline({test: tests[test] for test in runs}, runs, sightings, programs)


def _require_green(runs: list[CleanRun]) -> None:
    red = [run for run in runs if run.failure and not run.flaky]
    flaky = [run for run in runs if run.flaky]
    if not (bad := red or flaky):
        return
    how = "red: {:,} of {:,} tests fail" if red else "flaky: {:,} of {:,} tests pass in one run and fail in another"
    lines = [f"the baseline is {how.format(len(bad), len(runs))}, with no mutant planted"]
    lines += [f"\n{run.test}\n{run.failure}" for run in bad[:_FAILURES_SHOWN]]
    if others := [run.test for run in bad[_FAILURES_SHOWN:]]:
        lines.append("\nand:\n  " + some(others, _FAILURES_NAMED, "\n  "))
    lines.append("\n--skip-red leaves such tests out")
    raise (RedBaseline if red else KernelbiteError)("\n".join(lines))
