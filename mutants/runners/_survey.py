"""A worker's share of the clean run: what each test launches, and what it leaves behind."""

import dataclasses

from kernelbite.mutants.engine.messages import CleanTest, Rehearsal, Usage
from kernelbite.mutants.runners import _seeds
from kernelbite.mutants.runners._children import Children, Orders
from kernelbite.mutants.runners.runner import Runner
from kernelbite.mutants.runners.watch import Watch

_REMEMBERS = "a result that it does not compute again"


class Surveyor:
    def __init__(self, runner: Runner, watch: Watch, children: Children) -> None:
        self._runner, self._watch, self._children = runner, watch, children
        self._filled: dict[str, dict[str, bool]] = {}
        self._exploring: set[str] | None = None

    def survey(self, tests: tuple[str, ...]) -> list[CleanTest]:
        first = {test: self._run(index, test, observed=True) for index, test in enumerate(tests)}
        for test, leaves in self._runner.reset().items():
            first[test].leaves |= leaves
        second = [self._again(index, run) for index, run in enumerate(first.values())]
        self._runner.reset()
        return second

    def rehearse(self, rehearsal: Rehearsal) -> list[CleanTest]:
        return [
            self._run(index, test, rehearsal.observed, twice=test not in rehearsal.unrepeatable)
            for index, test in enumerate(rehearsal.tests)
        ]

    def _run(self, index: int, test: str, observed: bool, *, twice: bool = True) -> CleanTest:
        watch, observer = self._watch, self._watch.observer
        observed &= not self._explores(test)
        watch.clock.start(index, watch.setup.seconds)
        watch.observe(observed=observed, twice=twice)
        self._children.order(Orders(observed, twice))
        watch.recordings.begin()
        watch.outside.read()
        ran = self._runner.run(test, observed=observed)
        wrote = self._children.gather(test.partition("[")[0]) | watch.outside.written()
        usage, observer.usage, observer.watching = observer.usage, Usage(), False
        if obstacle := observer.obstacle or ran.obstacle:
            if not watch.setup.skip_red:
                raise obstacle
            ran.failure, ran.cause, observer.obstacle = str(obstacle), str(obstacle), None
        if observed:
            self._filled[test] = ran.filled
            watch.recordings.keep(test, 0 if ran.failure or usage.borrowed else usage.launches)
        run = CleanTest(test, usage, ran.seconds, ran.failure, ran.cause, False, ran.skipped, ran.leaves, wrote)
        return dataclasses.replace(run, resets=_seeds.reseeded(), read=watch.outside.read())

    def _again(self, index: int, observed: CleanTest) -> CleanTest:
        test = observed.test
        if self._explores(test):
            observed.usage = Usage()
            return observed
        plain = self._run(index, test, observed=False)
        if observed.failure and not plain.failure:
            observed = self._without_repeats(index, observed)
        elif plain.failure and not observed.failure:
            # One that has used up what it needs fails from then on, and so can still be run once in each process.
            observed.flaky = not self._run(index, test, observed=False).failure
        observed.flaky |= bool(observed.failure) and not plain.failure
        observed.spent = bool(plain.failure) and not observed.failure and not observed.flaky
        # A function's cache is harmless unless it saves a launch.
        if plain.usage.launches < observed.usage.launches - observed.usage.borrowed:
            observed.leaves = observed.leaves | self._filled[test] or {_REMEMBERS: True}
        observed.seconds, observed.wrote = plain.seconds, observed.wrote | plain.wrote
        observed.failure, observed.cause = observed.failure or plain.failure, observed.cause or plain.cause
        return observed

    def _without_repeats(self, index: int, observed: CleanTest) -> CleanTest:
        """The observer runs each launch twice. If that alone fails the test, observe it with single launches."""
        test = observed.test
        if self._run(index, test, observed=False).failure or not self._run(index, test, observed=True).failure:
            return observed
        self._runner.reset()
        return self._run(index, test, observed=True, twice=False)

    def _explores(self, test: str) -> bool:
        if self._exploring is None:
            self._exploring = {one.id for one in self._runner.tests() if one.explores}
        return test in self._exploring
