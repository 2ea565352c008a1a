"""Bringing mutants and tests together, and reading a verdict from what happened."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelbite.mutants._baseline import Baseline, Target
from kernelbite.mutants._ledger import Ledger
from kernelbite.mutants._messages import Comparison, Meeting, Result, Trial, Until
from kernelbite.mutants._model import Outcome, Verdict
from kernelbite.mutants._order import Order
from kernelbite.mutants._pool import Pool

# The first of these that any test met with is the verdict.
_VERDICTS = {
    Result.FAILED: Verdict.KILLED,
    Result.CRASHED: Verdict.CRASHED,
    Result.TIMEOUT: Verdict.TIMEOUT,
    Result.INVALID: Verdict.INVALID,
    Result.UNSAFE: Verdict.NOT_RUN,
}
_WAVES = 4


@dataclass(frozen=True, eq=False)
class Request:
    """A mutant is to meet those of these tests that it has not met, until one ends it."""

    target: Target
    tests: Sequence[str]
    until: Until = Until.DETECTED
    nudge: int = 0


class Judge:
    def __init__(self, baseline: Baseline, pool: Pool, ledger: Ledger) -> None:
        self._baseline = baseline
        self._pool = pool
        self._ledger = ledger
        self._order = Order(baseline)
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._equivalent: dict[str, bool] = {}

    def meet(self, requests: Sequence[Request], done: Callable[[Request], None] = lambda _: None) -> None:
        """Work in waves, so that each learns from those before it which tests catch what, whatever the timing."""
        waves = _WAVES if len(requests) > 8 * self._pool.jobs else 1
        for wave in (requests[start::waves] for start in range(waves)):
            plans = {request: self._order.likeliest(request.target, request.tests) for request in wave}
            fresh = {}
            for (request, _), meetings in self._pool.each(self._carry_out, plans.items()):
                fresh[request] = meetings
                done(request)
            for request in wave:
                self._order.learn(request.target, fresh[request])

    def meetings(self, target: Target, nudge: int = 0) -> dict[str, Meeting]:
        """By test. What a test did under the checker stands, unless it had already failed without it."""
        plain = self._ledger.of(_name(target, nudge, checked=False))
        checked = self._ledger.of(_name(target, nudge, checked=True))
        return plain | {test: met for test, met in checked.items() if test not in plain or _adds(met, plain[test])}

    def outcome(self, target: Target) -> Outcome:
        known = self.meetings(target)
        meetings = [known[test] for test in target.tests if test in known]
        verdict, reason = Verdict.SURVIVED if target.tests else Verdict.NOT_REACHED, ""
        for result, meaning in _VERDICTS.items():
            if first := next((meeting for meeting in meetings if meeting.result is result), None):
                verdict, reason = meaning, first.reason
                break
        if self.is_equivalent(target) and verdict in (Verdict.SURVIVED, Verdict.NOT_REACHED, Verdict.NOT_RUN):
            verdict, reason = Verdict.EQUIVALENT, "it compiles to the same code as the original"
        killed_by = tuple(meeting.test for meeting in meetings if meeting.result is Result.FAILED)
        passed = tuple(meeting.test for meeting in meetings if meeting.result is Result.PASSED)
        kernels = tuple(sorted(target.kernels))
        spent = round(1000 * sum(self._seconds[target.mutant.id]))
        return Outcome(target.mutant, verdict, kernels, reason, tuple(target.tests), killed_by, passed, "", spent)

    def is_equivalent(self, target: Target) -> bool:
        return self._equivalent.get(target.mutant.id, False)

    def compare(self, targets: Sequence[Target], done: Callable[[], None] = lambda: None) -> None:
        """Find out which of these compile to the same code as the original."""
        for target, same in self._pool.each(self._compare, targets):
            self._equivalent[target.mutant.id] = same
            done()

    def _compare(self, target: Target) -> bool:
        if target.patch is not None or target.mutant.id in self._equivalent:
            return self.is_equivalent(target)
        devices = tuple((digest, self._baseline.sightings.devices[digest]) for digest in target.programs)
        return self._pool.compare(Comparison(target.mutant.id, devices))

    def _carry_out(self, plan: tuple[Request, list[str]]) -> list[Meeting]:
        request, tests = plan
        target = request.target
        meetings = self._try(request, tests, checked=False)
        known = self.meetings(target, request.nudge)
        if target.needs_checker and not any(known[test].ends(request.until) for test in tests if test in known):
            passed = [test for test in tests if test in known and known[test].result is Result.PASSED]
            self._try(request, self._order.for_checker(target, sorted(passed)), checked=True)
        return meetings

    def _try(self, request: Request, tests: list[str], *, checked: bool) -> list[Meeting]:
        target, sightings = request.target, self._baseline.sightings
        name = _name(target, request.nudge, checked=checked)
        known = self._ledger.of(name)
        unmet = tuple(self._baseline.limits(test) for test in tests if test not in known)
        if not unmet or any(known[test].ends(request.until) for test in tests if test in known):
            return []
        trial = Trial(
            target.mutant.id,
            unmet,
            request.until,
            target.patch,
            checked,
            request.nudge,
            singly=frozenset(sightings.singly),
            reset_fixtures=sightings.fixtures_launch,
            fresh=target.fresh,
        )
        began = time.perf_counter()
        meetings = self._pool.trial(trial)
        self._seconds[target.mutant.id].append(time.perf_counter() - began)
        self._ledger.record(name, meetings)
        return meetings


def _adds(checked: Meeting, plain: Meeting) -> bool:
    return plain.result is Result.PASSED or checked.result is Result.FAILED


def _name(target: Target, nudge: int, *, checked: bool) -> str:
    patch = hashlib.sha256(repr(target.patch).encode()).hexdigest()[:12] if target.patch else ""
    return f"{target.mutant.id} {patch} {nudge} {'checked' if checked else 'plain'}"
