"""Bringing mutants and tests together, and reading a verdict from what happened."""

import dataclasses
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelbite.mutants.engine._referee import Referee
from kernelbite.mutants.engine._schedule import Order
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.ledger import Ledger
from kernelbite.mutants.engine.messages import Comparison, Planting, Result, TestRun, Trial, Until
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.model.verdict import DETECTED, MISSED, OUT_OF_TIME, Outcome, Verdict

_Way = Literal["plain", "checked", "measured"]

# The first of these that any test met with is the verdict.
_VERDICTS = {
    Result.FAILED: Verdict.KILLED,
    Result.CRASHED: Verdict.CRASHED,
    Result.TIMEOUT: Verdict.TIMEOUT,
    Result.INVALID: Verdict.INVALID,
    Result.UNSAFE: Verdict.NOT_RUN,
}
_WAVES = 4
_TESTS_IN_A_WAVE = 12
_FURTHER_CRASHES = 12


@dataclass(frozen=True, eq=False)
class Request:
    """A mutant is to meet those of these tests that it has not met, until one ends it."""

    target: Target
    tests: Sequence[str]
    until: Until = Until.DETECTED
    nudge: int = 0

    @property
    def is_in_host_code(self) -> bool:
        return self.target.patch is not None and self.target.patch.host


class Judge:
    def __init__(self, clean: CleanRun, pool: Pool, ledger: Ledger, deadline: float = math.inf) -> None:
        self.deadline = deadline
        self._cut_short: set[str] = set()
        """The names of the trials that time did not allow to end."""
        self._clean = clean
        self._pool = pool
        self._referee = Referee(clean, pool)
        self._ledger = ledger
        self._order = Order(clean)
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._equivalent: dict[str, bool] = {}

    def meet(self, requests: Sequence[Request], done: Callable[[Request], None] = lambda _: None) -> None:
        """Work in waves, so that each learns from those before it which tests catch what, whatever the timing."""
        # A bug in host code starts three processes, for which no wave should wait.
        beside = self._pool.each(self._carry_out, [self._plan(one, None) for one in requests if one.is_in_host_code])
        requests = [one for one in requests if not one.is_in_host_code]
        waves = _WAVES if len(requests) > 8 * self._pool.jobs else 1
        # A survivor meets every test. Left in its wave, it would keep all other workers waiting.
        parts = (_spread(requests[start::waves], self._pool.jobs) for start in range(waves))
        stubborn = [request for part in parts for request in self._wave(part, _TESTS_IN_A_WAVE, done)]
        self._wave(sorted(stubborn, key=lambda request: -self._order.cost(request.tests)), None, done)
        for (request, _, _), _ in beside:
            done(request)

    def _plan(self, request: Request, most: int | None) -> tuple[Request, list[str], int | None]:
        return request, self._order.likeliest(request.target, request.tests), most

    def _wave(self, wave: Sequence[Request], most: int | None, done: Callable[[Request], None]) -> list[Request]:
        """Returns the requests that `most` tests did not settle."""
        plans = (self._plan(request, most) for request in wave)
        fresh, unsettled = {}, set()
        for (request, _, _), (test_runs, settled) in self._pool.each(self._carry_out, plans):
            fresh[request] = test_runs
            done(request) if settled else unsettled.add(request)
        for request in wave:
            self._order.learn(request.target, fresh[request])
        return [request for request in wave if request in unsettled]

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def measure(self, targets: Sequence[Target], done: Callable[[], None]) -> None:
        """Find out how much each of these survivors changes its kernels' output."""
        for _ in self._pool.each(self._measure, targets):
            done()

    def _measure(self, target: Target) -> None:
        self._try(Request(target, target.tests), target.tests, "measured")

    def is_unmeasured(self, target: Target) -> bool:
        """Time ran out first."""
        return _name(target, 0, "measured") in self._cut_short and self._change(target) is None

    def changes(self, target: Target) -> dict[str, float]:
        """How much it changed an output, in each test in which that was measured."""
        if self._clean.observations.unsteady.intersection(target.programs):
            return {}
        met = self._ledger.of(_name(target, 0, "measured"))
        return {test: change for test in target.tests if test in met and (change := met[test].change) is not None}

    def _change(self, target: Target) -> float | None:
        known = self.changes(target).values()
        return max(known) if known and (len(known) == len(target.tests) or math.inf in known) else None

    def test_runs(self, target: Target, nudge: int = 0) -> dict[str, TestRun]:
        """By test. What a test did under the checker stands, unless it had already failed without it."""
        plain = self._ledger.of(_name(target, nudge, "plain"))
        checked = self._ledger.of(_name(target, nudge, "checked"))
        return plain | {test: met for test, met in checked.items() if test not in plain or _adds(met, plain[test])}

    def has_met(self, target: Target, test: str) -> bool:
        """The test ran with the mutant to its end. Whether our checker could look at it too is not the test's doing."""
        plain = self._ledger.of(_name(target, 0, "plain")).get(test)
        test_run = self.test_runs(target).get(test) if self._clean.runs[test].usage.listens else plain
        return test_run is not None and test_run.result is not Result.UNSAFE

    def is_blind(self, test: str) -> bool:
        """It passes even if no kernel is run."""
        trial = Trial(Planting(mutant="", idle=True), (self._clean.limits(test),))
        return not self.out_of_time and self._pool.attempt(trial, pristine=True)[0][0].result is Result.PASSED

    def faults(self, target: Target) -> set[str]:
        """What was found in the unmutated kernels on the way."""
        ways: tuple[_Way, ...] = ("plain", "checked")
        return {met.fault for way in ways for met in self._ledger.of(_name(target, 0, way)).values() if met.fault}

    def outcome(self, target: Target) -> Outcome:
        known = self.test_runs(target)
        test_runs = [known[test] for test in target.tests if test in known]
        verdict, reason = Verdict.SURVIVED if target.tests else Verdict.NOT_REACHED, ""
        for result, meaning in _VERDICTS.items():
            if first := next((test_run for test_run in test_runs if test_run.result is result), None):
                verdict, reason = meaning, first.reason
                break
        if target.flaw:
            verdict, reason = Verdict.INVALID, target.flaw
        elif verdict is Verdict.SURVIVED and self._is_cut_short(target):
            verdict, reason = Verdict.NOT_RUN, OUT_OF_TIME
        elif verdict in MISSED and target.doubt:
            verdict, reason = Verdict.NOT_RUN, target.doubt
        if self.is_equivalent(target) and verdict in (Verdict.SURVIVED, Verdict.NOT_REACHED, Verdict.NOT_RUN):
            verdict, reason = Verdict.EQUIVALENT, "it compiles to the same code as the original"
        killed_by = tuple(test_run.test for test_run in test_runs if test_run.result is Result.FAILED)
        passed = tuple(test_run.test for test_run in test_runs if test_run.result is Result.PASSED)
        kernels = tuple(sorted(target.kernels))
        spent = round(1000 * sum(self._seconds[target.mutant.id]))
        change = self._change(target) if verdict is Verdict.SURVIVED else None
        tests = tuple(target.tests)
        outcome = Outcome(target.mutant, verdict, kernels, reason, tests, killed_by, passed, "", spent, change)
        plain = self._ledger.of(_name(target, 0, "plain")).values()
        outcome.by_tests = verdict not in DETECTED or any(met.detects and met.by_test for met in plain)
        return outcome

    def _is_cut_short(self, target: Target) -> bool:
        return not self._cut_short.isdisjoint([_name(target, 0, "plain"), _name(target, 0, "checked")])

    def is_equivalent(self, target: Target) -> bool:
        return self._equivalent.get(target.mutant.id, False)

    def compare(self, targets: Sequence[Target], done: Callable[[Target], None] = lambda _: None) -> None:
        """Find out which of these compile to the same code as the original, and change no output."""
        alike = {one.mutant.id for one in targets if one.mutant.id not in self._equivalent and self._is_comparable(one)}

        def compare_in(job: tuple[int, str, str]) -> None:
            _, id, digest = job
            comparison = Comparison(id, digest, self._clean.observations.devices[digest])
            if id in alike and (self.out_of_time or not self._pool.compare(comparison)):
                alike.discard(id)

        def settle(target: Target) -> bool:
            if target.mutant.id not in alike:
                return self.is_equivalent(target)
            self._measure(target)
            return not (self._has_shown(target) or self.is_unmeasured(target))

        # Most differ in their first program. Any other must be compiled in them all, by as many workers as there are.
        jobs = [(at, t.mutant.id, one) for t in targets if t.mutant.id in alike for at, one in enumerate(t.programs)]
        list(self._pool.each(compare_in, sorted(jobs)))
        for target, same in self._pool.each(settle, targets):
            self._equivalent[target.mutant.id] = same
            done(target)

    def _is_comparable(self, target: Target) -> bool:
        if not (target.is_in_a_kernel and target.programs) or target.partial:
            return False
        if target.specialised and not target.tests:
            return False
        unfaithful = {kernel for _, kernel in self._clean.observations.unfaithful}
        return not (target.kernels & unfaithful or self._has_shown(target))

    def _has_shown(self, target: Target) -> bool:
        """It has changed an output, or a test's result."""
        measured = self._ledger.of(_name(target, 0, "measured")).values()
        steady = self._clean.observations.unsteady.isdisjoint(target.programs)
        changed = steady and any(test_run.change for test_run in measured)
        return changed or any(test_run.detects for test_run in self.test_runs(target).values())

    def _carry_out(self, plan: tuple[Request, list[str], int | None]) -> tuple[list[TestRun], bool]:
        request, tests, most = plan
        target = request.target
        most = None if target.fresh or self._clean.ties.all else most
        test_runs = [] if self._has_ended(request) else self._try(request, tests[:most], "plain")
        if self._has_ended(request):
            self._after_crash(request)
            return test_runs, True
        if tests[:most] != tests:
            return test_runs, False
        if target.needs_checker:
            known = self.test_runs(target, request.nudge)
            passed = [test for test in tests if test in known and known[test].result is Result.PASSED]
            self._try(request, self._order.for_checker(target, sorted(passed)), "checked")
        return test_runs, True

    def _after_crash(self, request: Request) -> None:
        """Where memory is not checked, chance decides if a mutant crashes or only spoils a result.

        So it goes on to other tests, and then to the memory tests under the checker, until one fails.
        """
        target = request.target
        cheap = not (target.fresh or request.nudge) and self._clean.observations.unchecked
        for _ in range(_FURTHER_CRASHES if cheap else 0):
            unmet = sorted(set(request.tests) - self.test_runs(target).keys())
            if self.outcome(target).verdict is not Verdict.CRASHED or not unmet:
                break
            self._try(Request(target, unmet), unmet, "plain")
        if target.needs_checker and self.outcome(target).verdict is Verdict.CRASHED:
            tests = [test for test in request.tests if self._clean.runs[test].usage.listens]
            self._try(Request(target, tests, Until.FAILED), self._order.for_checker(target, tests), "checked")

    def _has_ended(self, request: Request) -> bool:
        known = self.test_runs(request.target, request.nudge)
        return any(known[test].ends(request.until) for test in request.tests if test in known)

    def _try(self, request: Request, tests: list[str], way: _Way) -> list[TestRun]:
        target, observations = request.target, self._clean.observations
        name = _name(target, request.nudge, way)
        known = self._ledger.of(name)
        unmet = tuple(self._clean.limits(test) for test in tests if test not in known)
        if not unmet or any(known[test].ends(request.until) for test in tests if test in known):
            return []
        planting = dataclasses.replace(
            self._clean.planting(target), nudge=request.nudge, checked=way == "checked", measured=way == "measured"
        )
        reset, fresh = observations.fixtures_launch, target.fresh
        trial = Trial(planting, unmet, until=request.until, reset_fixtures=reset, fresh=fresh, deadline=self.deadline)
        began = time.perf_counter()
        test_runs = (
            [] if self.out_of_time else self._referee.meet(trial, (frozenset(target.forms), target.patch, target.key))
        )
        if way != "measured":
            self._seconds[target.mutant.id].append(time.perf_counter() - began)
        if len(test_runs) < len(unmet) and self.out_of_time:
            self._cut_short.add(name)
        self._ledger.record(name, test_runs)
        if told := [run for run in test_runs if run.replayed_change is not None]:
            measured = [TestRun(run.test, Result.PASSED, change=run.replayed_change) for run in told]
            self._ledger.record(_name(target, request.nudge, "measured"), measured)
        return test_runs


def _spread(requests: Sequence[Request], jobs: int) -> list[Request]:
    """Neighbours need the same compiles, so they are not tried side by side."""
    stride = max(len(requests) // jobs, 1)
    return [request for start in range(stride) for request in requests[start::stride]]


def _adds(checked: TestRun, plain: TestRun) -> bool:
    return plain.result is Result.PASSED or checked.result is Result.FAILED


def _name(target: Target, nudge: int, way: _Way) -> str:
    patch = hashlib.sha256(repr(target.patch).encode()).hexdigest()[:12] if target.patch else ""
    return f"{target.mutant.id} {patch} {nudge} {way}"
