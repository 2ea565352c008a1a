"""Likeliest killer first. The order rests on counts and never on timings, so that a run repeats."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.messages import Result, TestRun

_WORK_PER_LAUNCH = 50_000
"""Loop iterations that take about as long as starting a kernel does."""
_CHECKER_WORK = 20_000
"""How much of a survivor's tests the checker runs, smallest first, whatever they reach."""
_NEW_PATH_WORK = 500_000
"""The largest test that it runs for the sake of a path that the others do not take."""


class Order:
    def __init__(self, clean: CleanRun) -> None:
        self._clean = clean
        self._cost = {
            test: 1 + run.usage.launches + run.usage.work / _WORK_PER_LAUNCH for test, run in clean.runs.items()
        }
        self._met: Counter[object] = Counter()
        self._caught: Counter[object] = Counter()

    def learn(self, target: Target, test_runs: Iterable[TestRun]) -> None:
        for test_run in test_runs:
            for scope in _scopes(target):
                self._met[scope, test_run.test] += 1
                self._caught[scope, test_run.test] += test_run.result is not Result.PASSED

    def cost(self, tests: Iterable[str]) -> float:
        return sum(self._cost[test] for test in tests)

    def likeliest(self, target: Target, tests: Iterable[str]) -> list[str]:
        scopes = _scopes(target)

        def key(test: str) -> tuple[bool, float]:
            chance = 0.5
            for scope in scopes:  # each narrower record refines the one before
                chance = (self._caught[scope, test] + chance) / (self._met[scope, test] + 1)
            named = any(target.mutant.operator in mark.operators for mark in self._clean.tests[test].marks)
            return not named, -chance / self._cost[test]

        order = sorted(tests, key=key)
        return self._by_kernel(target, order) if any(singly for _, _, singly, _ in target.forms) else order

    def _by_kernel(self, target: Target, tests: list[str]) -> list[str]:
        """A compile costs as much as a hundred tests, so those that launch the same kernels stay together."""
        groups: dict[frozenset[tuple[str, str]], list[str]] = defaultdict(list)
        for test in tests:
            launched = self._clean.runs[test].usage.probes
            groups[frozenset(key for key in launched if key[1] in target.kernels)].append(test)
        return [test for group in groups.values() for test in group]

    def for_checker(self, target: Target, tests: Iterable[str]) -> list[str]:
        """The checker is a thousand times slower than the device, so it gets the smallest tests and each new path."""
        chosen: list[str] = []
        seen: set[tuple[tuple[str, str], int]] = set()
        # A dropped barrier may race only in a loop's second turn, which no probe tells from the first.
        work, allowed = 0, _CHECKER_WORK * (10 if target.mutant.operator == "barrier" else 1)
        for test in sorted(tests, key=lambda test: self._clean.runs[test].usage.work):
            usage = self._clean.runs[test].usage
            probes = {(key, probe) for key, hit in usage.probes.items() if key[1] in target.kernels for probe in hit}
            if not usage.launches and not usage.probes:  # it only meets what another has left
                continue
            work += usage.work
            if not chosen or work <= allowed or (usage.work <= _NEW_PATH_WORK and probes - seen):
                chosen.append(test)
                seen |= probes
        return chosen


def _scopes(target: Target) -> list[object]:
    mutant = target.mutant
    return [None, (mutant.place.file, mutant.function), (mutant.place.file, mutant.place.line)]
