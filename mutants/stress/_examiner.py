"""What one run on a harder input shows, once it has passed its controls."""

import dataclasses
from collections.abc import Callable

from kernelbite.mutants.engine.messages import Result
from kernelbite.mutants.stress._bench import Bench, Seen, Subject
from kernelbite.mutants.stress._oracle import Evidence, Oracle, failure_in
from kernelbite.mutants.stress.hardenings import BY_NAME, Hardening, family_of
from kernelbite.mutants.stress.records import Asked, Raised

_UNREAD = "it fails on some inputs by an assertion whose arrays cannot be seen, so rounding may be the cause"
_SPOILED = "it does not pass again after a harder input, so its failures prove nothing"
_LEFT_TO_THE_COMPILER = "converts a float to an integer that cannot hold it"
"""Said only of a constant, which a compiler may fold to any value. GPUs accept the rest."""


def undefined(warnings: list[str]) -> Evidence | None:
    found = (Evidence("undefined", words, is_bug=_LEFT_TO_THE_COMPILER in words) for words in warnings)
    return max(found, key=lambda one: one.is_bug, default=None)


class Examiner:
    """For one test."""

    def __init__(self, bench: Bench, subject: Subject, cannot_judge: Callable[[str], None]) -> None:
        self._bench, self._subject, self._cannot_judge = bench, subject, cannot_judge
        self.oracle = Oracle(bench, subject)
        self._far: dict[frozenset[int], Seen] = {}

    def are_indices(self, inputs: frozenset[int]) -> bool:
        """Far outside their range, these integers trouble the checker or the reference."""
        far = self._far_below_zero(inputs)
        moved = any(draw.changed for draw in far.draws)
        return not moved or far.has(Raised) or far.run.result not in (Result.PASSED, Result.FAILED)

    def evidence(self, asked: Asked, seen: Seen) -> Evidence | None:
        assert asked.hardening is not None
        bench, subject = self._bench, self._subject
        found = self._first_sight(asked.hardening, asked, seen)
        if found is None:
            return None if subject.plain.warnings else undefined(seen.warnings)
        if not found.is_bug:
            return found
        # A slice counts a small negative length from the end, and takes a large one for 0, as a kernel does.
        negative = family_of(asked.hardening) == "negative integers"
        if negative and all(one.held for one in self._far_below_zero(asked.inputs).comparisons.values()):
            return None
        # As with a mutant: the test as it is written must fail with the change, and then pass without it.
        fails = not bench.run(subject, dataclasses.replace(asked, lenient=False)).passed
        if not bench.run(subject, Asked()).passed:
            bench.pool.renew()
            self._cannot_judge(_SPOILED)
            return None
        return found if fails else None

    def _first_sight(self, hardening: Hardening, asked: Asked, seen: Seen) -> Evidence | None:
        run = seen.run
        if run.result in (Result.CRASHED, Result.TIMEOUT):
            return None if hardening.outside else self._mishap(asked, seen)
        if run.result in (Result.UNSAFE, Result.INVALID):
            self._cannot_judge(f"some inputs could not be run safely: {run.reason}")
            return None
        if not hardening.statement:
            return None if seen.passed else failure_in(seen, "unwritten" if hardening.of == "memory" else "fault")
        if hardening.finite and not (seen.passed or seen.has(Raised) or self.oracle.sees_why_it_failed(seen)):
            self._cannot_judge(_UNREAD)
        return self.oracle.evidence(asked, seen)

    def _mishap(self, asked: Asked, seen: Seen) -> Evidence | None:
        """A checker's finding, a crash or a hang."""
        run = seen.run
        # If the reference refuses these inputs too, they are outside what the kernel is for.
        can_tell = asked.inputs and not self.oracle.idle.has(Raised)
        if can_tell and self._bench.run(self._subject, asked, idle=True).has(Raised):
            return None
        if run.result is not Result.TIMEOUT:
            return Evidence("fault", run.reason)
        resized = any(not 0.1 <= draw.growth <= 1 for draw in seen.draws if draw.changed and draw.largest)
        return Evidence("hang", run.reason, is_bug="budget" in run.reason and not resized)

    def _far_below_zero(self, inputs: frozenset[int]) -> Seen:
        if inputs not in self._far:
            self._far[inputs] = self._bench.run(self._subject, Asked(BY_NAME["far-below-zero"], inputs, lenient=True))
        return self._far[inputs]
