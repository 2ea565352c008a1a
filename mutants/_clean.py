"""Running the tests with no mutant."""

import itertools
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from kernelbite.core.errors import KernelbiteError
from kernelbite.mutants._baseline import Baseline
from kernelbite.mutants._hooks.programs import load_program
from kernelbite.mutants._messages import CleanRun, Sightings, Survey
from kernelbite.mutants._pool import Pool
from kernelbite.mutants._reports.progress import Progress
from kernelbite.mutants._reports.tallies import count, some
from kernelbite.mutants._sites.program import Program

_FAILURES_SHOWN = 3
_FAILURES_NAMED = 20


class RedBaseline(KernelbiteError):
    """Tests fail with no mutant planted. To the gate that is a finding; `mutate` cannot judge."""


class CleanRuns:
    """Collects the tests, and runs those that it is told to, in one round or in several."""

    def __init__(self, pool: Pool, folder: Path, bar: Progress, *, explore: bool, skip_red: bool) -> None:
        """With `explore`, the tests that search at random are run too, though they meet no mutant."""
        self._pool, self._folder, self._bar, self._skip_red = pool, folder, bar, skip_red
        self._runs: dict[str, CleanRun] = {}
        self._sightings = Sightings()
        self._programs: dict[str, Program] = {}
        bar.phase("Collecting tests")
        collections = [tests for _, tests in pool.each(pool.collected, range(pool.jobs))]
        if any({test.id for test in tests} != {test.id for test in collections[0]} for tests in collections):
            raise KernelbiteError("the baseline is flaky: two processes collected tests of different names")
        self.searches = {test.id: test for test in collections[0] if test.explores}
        self.tests = {test.id: test for test in collections[0] if explore or not test.explores}
        if not self.tests:
            ((_, (_, seen)),) = pool.each(pool.survey, [Survey(())])
            raise KernelbiteError("\n  ".join(["no test was collected", *sorted(seen.notes)]))

    def run(self, wanted: Collection[str]) -> Baseline:
        """What is known once these tests too have been run."""
        new = [test for test in self.tests.values() if test.id in wanted and test.id not in self._runs]
        # Neighbours go to one worker together, since they share fixtures and programs.
        groups = itertools.groupby(new, key=lambda test: test.owner)
        surveys = [Survey(tuple(test.id for test in group)) for _, group in groups]
        if new:
            self._bar.phase("Running the tests with no mutant", len(new))
        sightings = self._sightings
        for _, (answers, seen) in self._pool.each(self._pool.survey, surveys):
            sightings.add(seen)
            for run in answers:
                run.usage.add(sightings.at_import)
                self._runs[run.test] = run
                self._bar.advance()
        if not self._skip_red:
            _require_green(self._in_order())
        runs = {r.test: r for r in self._in_order() if not (r.skipped or r.failure or self.tests[r.test].explores)}
        for digest in sightings.devices.keys() - self._programs.keys():
            self._programs[digest] = load_program(self._folder, digest)
        tests = {test: self.tests[test] for test in runs}
        return Baseline(tests, runs, sightings, self._programs, self.searches, len(self._runs) == len(self.tests))

    def finish(self) -> Baseline:
        baseline, notes = self.run(()), self._sightings.notes
        if red := [run.test for run in self._in_order() if run.failure]:
            notes.add(f"{count(len(red), 'red or flaky test')} left out: {some(red, _FAILURES_NAMED)}")
        for reason, skipped in Counter(run.skipped for run in self._in_order() if run.skipped).items():
            notes.add(f"{skipped:,} skipped: {reason}")
        if not any(run.usage.launches for run in baseline.runs.values()):
            why = "no kernel was seen: no test launched one through pyopencl.Program, cupy.RawKernel or cupy.RawModule"
            unhooked = [f"cannot be hooked: {name}" for name in sorted(self._sightings.foreign)]
            raise KernelbiteError("\n  ".join([why, *unhooked, *sorted(notes)]))
        return baseline

    def _in_order(self) -> list[CleanRun]:
        return [self._runs[test] for test in self.tests if test in self._runs]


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
