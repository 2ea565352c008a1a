"""The clean run: tests with no mutant, which must be green and repeat."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from kernelbite.core.errors import KernelbiteError
from kernelbite.core.words import count, some
from kernelbite.mutants.engine._ties import Ties
from kernelbite.mutants.engine.clean_run import CleanRun, Kept
from kernelbite.mutants.engine.inputs import is_the_projects
from kernelbite.mutants.engine.messages import CleanTest, Collected, Observations, Rehearsal, Survey
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.progress import Progress
from kernelbite.mutants.languages.program import Program, is_stored, load_program, store_program

_FAILURES_SHOWN = 3
_FAILURES_NAMED = 20
_SETTINGS_SHOWN = 4
_LEAST_PIECE = 16


class RedTests(KernelbiteError):
    """Tests fail with no mutant planted. To the gate that is a finding; `mutate` cannot judge."""


class CleanRunner:
    """Collects the tests, and runs those that it is told to, in one round or in several."""

    def __init__(self, pool: Pool, folder: Path, bar: Progress, *, explore: bool, skip_red: bool) -> None:
        """With `explore`, the tests that search at random are run too, though they meet no mutant."""
        self._pool, self._folder, self._bar, self._skip_red = pool, folder, bar, skip_red
        self._runs: dict[str, CleanTest] = {}
        self._rehearsed: set[str] = set()
        self._left_out: set[str] = set()
        self._adopted: set[str] = set()
        self._observations = Observations()
        self._programs: dict[str, Program] = {}
        bar.phase("Collecting tests")
        collections = [tests for _, tests in pool.each(pool.collected, range(pool.jobs))]
        if any({test.id for test in tests} != {test.id for test in collections[0]} for tests in collections):
            raise KernelbiteError("the baseline is flaky: two processes collected tests of different names")
        self.searches = {test.id: test for test in collections[0] if test.explores}
        self.tests = {test.id: test for test in collections[0] if explore or not test.explores}
        self._ask([Survey(())])  # what the imports have read and built
        if not self.tests:
            raise KernelbiteError("\n  ".join(["no test was collected", *sorted(self._observations.notes)]))

    @property
    def waiting(self) -> set[str]:
        """The tests that have had no run."""
        return self.tests.keys() - self._runs.keys()

    def adopt(self, kept: Kept) -> set[str]:
        """Take these runs, of tests that are waiting. Returns those tests."""
        self._adopted |= kept.runs.keys()
        self._runs |= kept.runs
        self._programs = kept.programs | self._programs
        for digest, program in kept.programs.items():
            if not is_stored(self._folder, digest):
                store_program(self._folder, program)
        self._observations.add(
            dataclasses.replace(kept.observations, at_import=self._observations.at_import, ways=self._observations.ways)
        )
        return set(kept.runs)

    def run(self, wanted: Collection[str]) -> CleanRun:
        """What is known once these tests too have been run."""
        new = [test for test in self.tests.values() if test.id in wanted and test.id not in self._runs]
        if new:
            self._bar.phase("Running the tests with no mutant", len(new))
        self._survey(new)
        while not (in_doubt := self._in_doubt()) <= self._rehearsed:
            self._rehearse(in_doubt | self._rehearsed)
        self._pool.restore_files()
        if not self._skip_red:
            _require_green(self._in_order())
        elif any(run.failure and run.leaves for run in self._runs.values()):
            # The others must do without what a test that is left out has left, here as in the trials.
            again = set(self._runs)
            red = (run for run in self._runs.values() if run.failure)
            self._runs = {run.test: dataclasses.replace(run, leaves={}, wrote=set(), spent=False) for run in red}
            self._left_out, self._rehearsed = set(self._runs), set()
            self._pool.replace_workers()
            return self.run(again)
        sound = [run for run in self._in_order() if not (run.failure or self.tests[run.test].explores)]
        for digest in self._observations.devices.keys() - self._programs.keys():
            self._programs[digest] = load_program(self._folder, digest)
        return CleanRun(
            {run.test: self.tests[run.test] for run in sound},
            # One that launches a kernel before it is skipped can still fail.
            {run.test: run for run in sound if run.usage.launches or not run.skipped},
            self._observations,
            self._programs,
            self.searches,
            whole=len(self._runs) == len(self.tests) and not self._adopted,
            skipped={run.test: run for run in sound if run.skipped},
            written={name for run in self._runs.values() for name in run.wrote} | self._observations.wrote_at_import,
        )

    @property
    def red(self) -> list[CleanTest]:
        return [run for run in self._in_order() if run.failure]

    def finish(self) -> CleanRun:
        clean, notes = self.run(()), self._observations.notes
        if self._adopted:
            notes.add(f"{count(len(self._adopted), 'test')} that the change cannot affect passed in an earlier run")
        red = self.red
        notes.update(f"{run.test} was left out: {_why_red(run)}" for run in red[:_FAILURES_NAMED])
        if others := Counter(map(_why_red, red[_FAILURES_NAMED:])):
            notes.update(f"{count(number, 'more test')} left out: {why}" for why, number in others.items())
        for reason, skipped in Counter(run.skipped for run in self._in_order() if run.skipped).items():
            notes.add(f"{skipped:,} skipped: {reason}")
        if marked := {clean.tests[test].function for test in clean.skipped if clean.tests[test].marks}:
            proved = {clean.tests[test].function for test in clean.runs.keys() - clean.skipped.keys()}
            notes.update(f"the bites mark of {test} is not proved: the test was skipped" for test in marked - proved)
        notes.update(filter(None, itertools.starmap(_untried, self._observations.settings.items())))
        if tied := sum(map(clean.ties.binds, clean.runs)):
            notes.add(
                f"{count(tied, 'test')} met each mutant in their order and in a clean process, which is slower, "
                f"because tests leave something behind: {some(clean.ties.names, 4)}"
            )
        if not any(run.usage.launches for run in clean.runs.values()):
            why = f"no kernel was seen: no test launched one through {self._observations.ways}"
            unhooked = [f"cannot be hooked: {name}" for name in sorted(self._observations.foreign)]
            raise KernelbiteError("\n  ".join([why, *unhooked, *sorted(notes)]))
        return clean

    def _survey(self, tests: list[Collected]) -> None:
        """Neighbours go to one worker together, since they share fixtures and programs, unless others would idle."""
        jobs, size = self._pool.jobs, max(_LEAST_PIECE, len(tests) // (2 * self._pool.jobs))
        groups = [tuple(test.id for test in group) for _, group in itertools.groupby(tests, key=lambda one: one.owner)]
        cut = {group for group in groups if len(group) >= 2 * size and len(group) > len(tests) / jobs}
        pieces = (
            piece
            for group in groups
            for piece in ([group[at : at + size] for at in range(0, len(group), size)] if group in cut else [group])
        )
        for runs in self._ask(map(Survey, pieces)).values():
            self._runs |= runs
        # A test may fail for want of what a neighbour leaves where it cannot be seen, or by running beside one.
        if red := [group for group in groups if group in cut and any(self._runs[test].failure for test in group)]:
            self._pool.replace_workers()
            self._bar.phase("Running the tests again, with their neighbours", sum(map(len, red)))
            for runs in self._ask(map(Survey, red)).values():
                for test, run in runs.items():
                    self._runs[test] = dataclasses.replace(run, wrote=run.wrote | self._runs[test].wrote)

    def _ask(self, surveys: Iterable[Survey | Rehearsal]) -> dict[Survey | Rehearsal, dict[str, CleanTest]]:
        found = {}
        for survey, (runs, seen) in self._pool.each(self._pool.survey, surveys):
            self._observations.add(seen)
            found[survey] = {run.test: run for run in runs}
            for run in runs:
                run.usage.add(seen.at_import)
                self._bar.advance()
        return found

    def _in_doubt(self) -> set[str]:
        """The tests of which workers that each ran a few, twice, may have learned something else than one run would."""
        reads, runs = self._observations.reads, self._runs.values()
        written = {name for run in runs for name in run.wrote}
        self._pool.shared_files = set(filter(is_the_projects, written & (reads.files | reads.probed)))
        for run in runs:
            run.leaves |= {f"the file {Path(name).name}": True for name in run.wrote & self._pool.shared_files}
            if run.spent and not run.leaves:
                run.leaves["something that a test uses up"] = True
        ties = Ties(self.tests, runs)
        # A test may fail for want of one that has not been run.
        wanting = len(self._runs) < len(self.tests) and any(run.failure and not run.flaky for run in runs)
        steady = self.tests.keys() - self.searches.keys() - self._left_out
        return {test for test in steady if wanting or ties.binds(test)}

    def _rehearse(self, wanted: set[str]) -> None:
        tests = tuple(test for test in self.tests if test in wanted)
        self._rehearsed = wanted
        self._bar.phase("Running the tests again, in their order", 2 * len(tests))
        rehearsals = Rehearsal(tests, observed=True), Rehearsal(tests, observed=False)
        observed, plain = map(self._ask(rehearsals).__getitem__, rehearsals)
        if upset := frozenset(test for test in tests if observed[test].failure and not plain[test].failure):
            (observed,) = self._ask([Rehearsal(tests, observed=True, unrepeatable=upset)]).values()
        self._runs |= {test: _joined(self._runs, observed[test], plain[test]) for test in tests}

    def _in_order(self) -> list[CleanTest]:
        return [self._runs[test] for test in self.tests if test in self._runs]


def _joined(earlier: Mapping[str, CleanTest], observed: CleanTest, plain: CleanTest) -> CleanTest:
    before = earlier.get(observed.test, observed)
    if before.flaky:
        return before
    return dataclasses.replace(
        observed,
        seconds=plain.seconds,
        failure=plain.failure or observed.failure,
        cause=plain.cause or observed.cause,
        flaky=bool(observed.failure) != bool(plain.failure),
        leaves=before.leaves | observed.leaves,
        wrote=before.wrote | observed.wrote,
    )


def _untried(kernel: str, settings: Mapping[str, bool]) -> str:
    chosen, others = ([one for one in settings if settings[one] is way] for way in (True, False))
    return (
        ""
        if not others
        else (
            f"the autotuner of {kernel} is pinned to {some(chosen, _SETTINGS_SHOWN, '; ')}; "
            f"{count(len(others), 'other setting')} never tried: {some(others, _SETTINGS_SHOWN, '; ')}"
        )
    )


def _why_red(run: CleanTest) -> str:
    cause = (run.cause or run.failure).strip().splitlines()[0]
    return f"it passes in one run and fails in another: {cause}" if run.flaky else cause


def _require_green(runs: list[CleanTest]) -> None:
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
    raise (RedTests if red else KernelbiteError)("\n".join(lines))
