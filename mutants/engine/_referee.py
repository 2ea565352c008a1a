"""No kill without a control: a test must fail with the mutant, pass without it, and fail with it again."""

import dataclasses
import enum
import time
from collections.abc import Hashable, Sequence

from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.messages import Done, Limits, Result, TestRun, Trial
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.model.verdict import OUT_OF_TIME


class _Past(enum.IntEnum):
    """What the process has run before a test."""

    ANYTHING = 0
    """Other tests and other mutants, which is fastest."""
    ITS_TIES = 1
    """Only the earlier tests that were seen to leave something."""
    ALL_EARLIER = 2
    """Every test that comes before it."""


class Referee:
    def __init__(self, clean: CleanRun, pool: Pool) -> None:
        self._clean, self._pool = clean, pool
        self._hopeless: dict[Hashable, TestRun] = {}

    def meet(self, trial: Trial, form: Hashable) -> list[TestRun]:
        """The trial's meetings, up to one that ends it. Mutants of one `form` have the same controls."""
        ties = self._clean.ties
        free = [limits for limits in trial.tests if not ties.binds(limits.test)]
        tied = sorted((one for one in trial.tests if ties.binds(one.test)), key=lambda one: ties.position[one.test])
        test_runs: list[TestRun] = []
        for tests, past in ((free, _Past.ITS_TIES if trial.fresh else _Past.ANYTHING), (tied, _Past.ITS_TIES)):
            while tests and not (test_runs and (test_runs[-1].ends(trial.until) or time.monotonic() > trial.deadline)):
                (*passed, last), done = self._attempt(trial, tests, past)
                if last.detects and not trial.planting.measured:
                    alone = dataclasses.replace(trial, tests=(tests[len(passed)],), replays=False)
                    last = self._upheld(alone, form, last, done, past)
                met = [*passed, last]
                if done.at_import and last.result is not Result.PASSED:
                    met = [dataclasses.replace(last, test=limits.test) for limits in tests]
                test_runs, tests = test_runs + met, tests[len(met) :]
        return test_runs

    def _upheld(self, trial: Trial, form: Hashable, test_run: TestRun, done: Done, first: _Past) -> TestRun:
        """What is left of a detection by the trial's one test. If the process may be to blame, a cleaner one tries."""
        key = (test_run.test, trial.planting.checked, form)
        for past in _Past:
            if past < first or key in self._hopeless:
                continue
            if past > first:
                (test_run,), done = self._attempt(trial, trial.tests, past)
                if not test_run.detects:
                    return test_run
            (control,), _ = self._attempt(trial.but(planted=False), trial.tests, past)
            if control.reason == OUT_OF_TIME:
                return control
            if control.result is Result.PASSED:
                again = self._again(trial, test_run, done, past)
                if again.detects or past is not _Past.ANYTHING:
                    return again
            if past is _Past.ANYTHING:
                self._pool.renew()
            elif past is _Past.ALL_EARLIER or self._script(trial.tests, past) == self._script(
                trial.tests, _Past.ALL_EARLIER
            ):
                why = f"{test_run.test} does not pass under the same conditions with no mutant: {control.reason}"
                self._hopeless[key] = TestRun(test_run.test, Result.UNSAFE, why, fault=control.fault)
        return self._hopeless[key]

    def _again(self, trial: Trial, first: TestRun, done: Done, past: _Past) -> TestRun:
        """With zeros in the guard bands, a test that has only read our poison passes."""
        plain = done.guarded and first.by_test
        (again,), _ = self._attempt(trial.but(poisoned=not plain), trial.tests, past)
        if plain and not again.detects:
            (again,), _ = self._attempt(trial, trial.tests, past)
            again = dataclasses.replace(again, by_test=not again.detects)
        if again.detects and first.result is Result.FAILED:
            return dataclasses.replace(first, by_test=first.by_test and again.by_test)
        return again

    def _attempt(self, trial: Trial, tests: Sequence[Limits], past: _Past) -> tuple[list[TestRun], Done]:
        """At least one meeting. All but the last have passed."""
        script = self._script(tests, past)
        pristine = past is not _Past.ANYTHING
        found, done = self._pool.attempt(dataclasses.replace(trial, tests=script), pristine=pristine)
        test_runs = [test_run for test_run, limits in zip(found, script, strict=False) if not limits.prepares]
        if script[len(found) - 1].prepares and found[-1].result is not Result.PASSED:
            # A person's run would never have come to the test.
            test_runs.append(dataclasses.replace(found[-1], test=tests[len(test_runs)].test))
        return test_runs, done

    def _script(self, tests: Sequence[Limits], past: _Past) -> tuple[Limits, ...]:
        clean, position = self._clean, self._clean.ties.position
        names = {limits.test for limits in tests}
        if past is _Past.ALL_EARLIER:
            last = max(map(position.__getitem__, names))
            earlier = [test for test in (*clean.runs, *clean.skipped) if position[test] < last]
        else:
            earlier = clean.ties.before(names) if past is _Past.ITS_TIES else []
        prepared = [dataclasses.replace(clean.limits(test), prepares=True) for test in earlier if test not in names]
        return tuple(sorted([*tests, *prepared], key=lambda limits: position[limits.test]) if prepared else tests)
