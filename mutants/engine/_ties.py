"""Which tests are tied to each other by what they leave behind, and so must run in their order."""

from collections.abc import Collection, Iterable, Mapping

from kernelbite.mutants.engine.messages import CleanTest, Collected


class Ties:
    def __init__(self, tests: Mapping[str, Collected], runs: Iterable[CleanTest]) -> None:
        """`tests` are in the runner's order."""
        self._modules = {test.id: test.module for test in tests.values()}
        self.position = {test: number for number, test in enumerate(tests)}
        runs = list(runs)
        self.names = {name for run in runs for name in run.leaves.keys() - run.resets}
        leaving = sorted(
            (run for run in runs if self.names & run.leaves.keys()), key=lambda run: self.position[run.test]
        )
        self._leaving = dict.fromkeys(run.test for run in leaving)
        self.all = any(far for run in leaving for name, far in run.leaves.items() if name in self.names)
        """Something is left that tests of any module can meet."""
        self._tied = {self._modules[test] for test in self._leaving}

    def binds(self, test: str) -> bool:
        return self.all or self._modules[test] in self._tied

    def before(self, tests: Collection[str]) -> list[str]:
        """The other tests that may leave something for these."""
        last = {self._circle(test): self.position[test] for test in sorted(tests, key=self.position.__getitem__)}
        earlier = (test for test in self._leaving if self.position[test] < last.get(self._circle(test), -1))
        return [test for test in earlier if test not in tests]

    def after(self, tests: Collection[str]) -> set[str]:
        """Those that may meet what these leave, and in it a mutant's output."""
        first = {self._circle(test): self.position[test] for test in reversed(self._leaving) if test in tests}
        if not first:
            return set()
        return {test for test, at in self.position.items() if at > first.get(self._circle(test), at)}

    def _circle(self, test: str) -> str:
        return "" if self.all else self._modules[test]
