"""The hunt in a suite with no declaration: harder inputs on which a test still passes, and a missed mutant fails."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from kernelbite.core.words import count
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.progress import Progress
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.stress import AddedInput
from kernelbite.mutants.stress._bench import Bench, Subject, fits
from kernelbite.mutants.stress._cases import varied_cases
from kernelbite.mutants.stress._pasting import text_for
from kernelbite.mutants.stress.hardenings import BY_NAME, Hardening, harshness
from kernelbite.mutants.stress.records import Asked

_CASES = 2
"""Of each parametrised test."""


@dataclass(frozen=True)
class _Input:
    subject: Subject
    hardening: Hardening
    inputs: frozenset[int]

    @property
    def asked(self) -> Asked:
        return Asked(self.hardening, self.inputs)

    @property
    def words(self) -> str:
        return self.subject.describe(self.hardening, self.inputs)


def hunt_by_hardening(
    missed: list[Target], seconds: float, report: Report, clean: CleanRun, pool: Pool, bar: Progress
) -> None:
    """Says in the report which input catches each mutant, and which few catch them all."""
    bench = Bench(clean, pool)
    if bench.refusal:
        report.notes.append(f"{count(len(missed), 'missed mutant')} not hunted: {bench.refusal}")
        return
    launching = {target.mutant.id: _launching(clean, target) for target in missed}
    tests = varied_cases(clean, {test for each in launching.values() for test in each}, _CASES)
    bar.phase("Finding the tests' random inputs", len(tests))
    subjects = {}
    for test, subject in pool.each(bench.subject, tests):
        subjects[test] = subject
        bar.advance()
    ordered = sorted((one for test in tests for one in _harder(bench, subjects[test])), key=_mildness)
    chances = {id: [one for one in ordered if one.subject.test in each] for id, each in launching.items()}
    hunted = [target for target in missed if chances[target.mutant.id]]
    if others := len(missed) - len(hunted):
        why = "no test of the kernel draws a random array"
        report.notes.append(f"{count(others, 'missed mutant')} not hunted: {why}")
    if hunted:
        catches = _Hunter(bench, chances, seconds, bar).catches(hunted)
        _tell(report, catches, ordered, len(hunted), seconds)


class _Hunter:
    def __init__(self, bench: Bench, chances: dict[str, list[_Input]], seconds: float, bar: Progress) -> None:
        self._bench, self._chances, self._seconds, self._bar = bench, chances, seconds, bar
        self._usable: dict[_Input, bool] = {}

    def catches(self, hunted: list[Target]) -> dict[str, list[_Input]]:
        """For each mutant, the mildest input that catches it, and those of the other mutants' that do too."""
        pool, bar = self._bench.pool, self._bar
        bar.phase("Hunting the missed mutants with harder inputs", len(hunted))
        first: dict[str, _Input] = {}
        for target, found in pool.each(self._first, hunted):
            first |= {target.mutant.id: found} if found else {}
            bar.advance()
        useful = set(first.values())

        def others(target: Target) -> list[_Input]:
            chances, own = self._chances[target.mutant.id], first.get(target.mutant.id)
            later = chances[chances.index(own) + 1 :] if own else chances
            return [*filter(None, [own]), *(one for one in later if one in useful and self._catches(target, one))]

        return {target.mutant.id: found for target, found in pool.each(others, hunted) if found}

    def _first(self, target: Target) -> _Input | None:
        end = time.monotonic() + self._seconds
        for one in self._chances[target.mutant.id]:
            if self._catches(target, one):
                return one
            if time.monotonic() > end:
                break
        return None

    def _catches(self, target: Target, one: _Input) -> bool:
        """As any kill: it fails with the mutant, passes without it, and fails with it again."""
        bench, subject = self._bench, one.subject
        if one not in self._usable:
            seen = bench.run(subject, one.asked)
            self._usable[one] = seen.passed and any(draw.changed for draw in seen.draws) and fits(subject, seen)
        return (
            self._usable[one]
            and bench.run(subject, one.asked, mutant=target).run.detects
            and bench.run(subject, one.asked, mutant=target, planted=False).passed
            and bench.run(subject, one.asked, mutant=target).run.detects
        )


def _launching(clean: CleanRun, target: Target) -> set[str]:
    """Other values may lead a test to code that it does not reach now."""
    wanted = {(digest, kernel) for digest in target.programs for kernel in target.kernels}
    return {*target.tests, *(test for test, run in clean.runs.items() if not wanted.isdisjoint(run.usage.probes))}


def _harder(bench: Bench, subject: Subject) -> Iterator[_Input]:
    """What was drawn at import is left alone, since no copy of the test could change it."""
    if subject.plain.passed and not any(draw.at_import for draw in subject.inputs.values()):
        for hardening in filter(bench.allows, (one for one in BY_NAME.values() if one.statement)):
            yield from (_Input(subject, hardening, inputs) for inputs in subject.choices(hardening))


def _mildness(one: _Input) -> tuple[object, ...]:
    return harshness(one.hardening), len(one.inputs)


def _tell(report: Report, catches: dict[str, list[_Input]], ordered: list[_Input], hunted: int, seconds: float) -> None:
    for outcome in report.outcomes:
        if found := catches.get(outcome.mutant.id):
            outcome.add_reason(f"caught by {found[0].subject.test} if {found[0].words}")
    left = set(catches)
    while left:
        caught = {one: {id for id in left if one in catches[id]} for one in ordered}
        best = max(ordered, key=lambda one: len(caught[one]))
        text = text_for(best.subject, best.hardening, best.inputs)
        ids = tuple(sorted(caught[best]))
        report.added_inputs.append(AddedInput(best.subject.test, best.hardening.name, best.words, ids, text))
        left -= caught[best]
    report.notes.append(
        f"harder inputs catch {len(catches):,} of {count(hunted, 'missed mutant')}, in up to {seconds:g} s each"
    )
