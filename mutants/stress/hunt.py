"""The hunt in a suite with no declaration: harder inputs on which a test still passes, and a missed mutant fails."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from kernelbite.core.words import count, some
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.gaps import KINDS
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.progress import Progress
from kernelbite.mutants.model.given import Lack
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.stress import AddedInput
from kernelbite.mutants.stress._bench import Bench, Subject, fits
from kernelbite.mutants.stress._cases import varied_cases
from kernelbite.mutants.stress._covering import covering
from kernelbite.mutants.stress._pasting import text_for
from kernelbite.mutants.stress.hardenings import BY_NAME, Hardening, family_of, harshness
from kernelbite.mutants.stress.records import Asked

_CASES = 2
"""Of each parametrised test."""
_CASES_CHECKED = 12
"""A pasted test has all the cases of its original. So many are run, to see that they pass."""
_FAMILY_FOR = {
    KINDS[lack].cure: family
    for lack, family in {
        Lack.LARGE: "large",
        Lack.ZERO_ROW: "zero",
        Lack.NEGATIVE: "negative",
        Lack.NEGATIVE_ROW: "negative",
        Lack.OFFSET_ROW: "offset",
        Lack.TINY_ROW: "tiny",
        Lack.TIE: "tied",
        Lack.MASKED: "masked",
        Lack.NOT_FINITE: "nan",
    }.items()
}
"""By a survivor's advice, the family that it meets first, since its time may end before the others are through."""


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
    for outcome in report.outcomes:
        likeliest = _FAMILY_FOR.get(outcome.cure)
        chances.get(outcome.mutant.id, []).sort(key=lambda one: family_of(one.hardening) != likeliest)
    hunted = [target for target in missed if chances[target.mutant.id]]
    if others := len(missed) - len(hunted):
        why = "no test of the kernel draws a random array"
        report.notes.append(f"{count(others, 'missed mutant')} not hunted: {why}")
    if hunted:
        hunter = _Hunter(bench, chances, seconds, bar)
        catches = hunter.catches(hunted)
        _tell(report, bench, catches, ordered)
        tried = count(len(hunted), "missed mutant")
        report.notes.append(f"harder inputs catch {len(catches):,} of {tried}, in up to {seconds:g} s each")
        if late := hunter.cut_short - catches.keys():
            report.notes.append(f"{count(len(late), 'mutant')} met only some of the inputs; --hunt-time gives longer")


class _Hunter:
    def __init__(self, bench: Bench, chances: dict[str, list[_Input]], seconds: float, bar: Progress) -> None:
        self._bench, self._chances, self._seconds, self._bar = bench, chances, seconds, bar
        self._usable: dict[_Input, bool] = {}
        self.cut_short: set[str] = set()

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
                self.cut_short.add(target.mutant.id)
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
    if subject.plain.passed:
        for hardening in filter(bench.allows, (one for one in BY_NAME.values() if one.statement)):
            yield from (_Input(subject, hardening, inputs) for inputs in subject.choices(hardening))


def _mildness(one: _Input) -> tuple[object, ...]:
    return harshness(one.hardening), len(one.inputs)


def _tell(report: Report, bench: Bench, catches: dict[str, list[_Input]], ordered: list[_Input]) -> None:
    outcomes = {outcome.mutant.id: outcome for outcome in report.outcomes}
    for id, found in catches.items():
        outcomes[id].add_reason(f"caught by {found[0].subject.test} if {found[0].words}")
    for best, ids in covering({one: {id for id in catches if one in catches[id]} for one in ordered}):
        text = _of_other_cases(bench, best) + text_for(best.subject, best.hardening, best.inputs)
        report.added_inputs.append(AddedInput(best.subject.test, best.hardening.name, best.words, tuple(ids), text))
        function = bench.clean.tests[best.subject.test].function.rpartition("::")[2]
        for id in ids:
            outcomes[id].cure = f"Paste the copy of {function} in which {best.words}"
            outcomes[id].saw = ("the hunt tried it, and the report has its text", *outcomes[id].saw)


def _of_other_cases(bench: Bench, added: _Input) -> str:
    """A comment on whether they pass with this input."""
    clean, own = bench.clean, added.subject
    function = clean.tests[own.test].function
    others = [test for test in clean.runs if clean.tests[test].function == function and test != own.test]
    calls = {(draw.line, draw.span) for draw in own.plain.draws if draw.input in added.inputs}

    def passes(test: str) -> bool:
        subject = bench.subject(test)
        inputs = frozenset(draw.input for draw in subject.plain.draws if (draw.line, draw.span) in calls)
        return bench.run(subject, Asked(added.hardening, inputs)).passed

    passed = dict(bench.pool.each(passes, varied_cases(clean, others, _CASES_CHECKED)))
    if not passed:
        return ""
    tried = f"Of its {count(len(others), 'other case')}, {len(passed):,} tried"
    if failing := sorted(f"[{test.partition('[')[2]}" for test, fine in passed.items() if not fine):
        return (
            f"# {tried}. Leave out those that fail with this input, or find out why: {some(failing, _CASES_CHECKED)}\n"
        )
    return f"# {tried}, and none fails.\n"
