"""The report of a run, and whether it passes."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass, field

from kernelbite.mutants.model.mutant import Unmutated
from kernelbite.mutants.model.stress import AddedInput, Tolerance
from kernelbite.mutants.model.verdict import DETECTED, MISSED, Bite, Outcome, Proof, Verdict

_NEW_SHOWN = 10


@dataclass(frozen=True)
class Shard:
    number: int
    """From 1."""
    count: int
    run: str
    """A digest of the mutants, tests and rules, which all shards of one run share."""

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


@dataclass
class Report:
    device: str
    outcomes: list[Outcome]
    proofs: list[Proof]
    files: dict[str, str]
    """The text of every file that a place names."""
    _: KW_ONLY
    unmutated: list[Unmutated] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Findings that belong to no mutant or test: a stale waiver, a catalogued bug that no longer applies."""
    notes: list[str] = field(default_factory=list)
    """What the reader should know of the run: fallbacks, skipped tests, a missing checker."""
    min_score: float | None = 100.0
    """In percent. None where the run does not judge the score, as in a quick gate."""
    matrix: bool = False
    """Every mutant met every test that reaches it."""
    gate: bool = False
    """Lost bites and toothless tests fail the run."""
    seconds: float = 0.0
    audit: list[str] = field(default_factory=list)
    """What the clean run showed, a line each."""
    has_baseline: bool = False
    """The project has a baseline, and a missed mutant that is not in it fails the run."""
    since: str = ""
    """Only the mutants that changes since this commit can affect were tried."""
    shard: Shard | None = None
    """The score, toothless tests and marks with nothing to catch are then judged after the merge."""
    tolerances: list[Tolerance] = field(default_factory=list)
    added_inputs: list[AddedInput] = field(default_factory=list)
    """What the hunt has found for tests with no declaration."""
    compiled: bool = field(default=False, compare=False)
    """Its kernels are built ahead of the tests, so an edit takes a build. This is not stored."""

    @property
    def scored(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.scored]

    @property
    def counts(self) -> Counter[Verdict]:
        """Of those that are scored."""
        return Counter(outcome.verdict for outcome in self.scored)

    @property
    def score(self) -> float | None:
        """In percent; None if no mutant counts."""
        return self._score(DETECTED)

    @property
    def own_score(self) -> float | None:
        """The score, if only what the tests detected by themselves counted as detected."""
        detected = [outcome for outcome in self.scored if outcome.verdict in DETECTED]
        return self.score and self.score * sum(outcome.by_tests for outcome in detected) / len(detected)

    @property
    def findings(self) -> list[str]:
        """Why the run fails, a line each."""
        found = list(self.problems)
        for proof in self.proofs if self.gate else ():
            found += [f"{proof.test} lost its bite: {_how(bite)}" for bite in proof.bites if self.is_lost(bite)]
            if proof.toothless and not (proof.known or self.shard):
                found.append(f"{proof.test} is toothless: it launches a kernel and catches no mutant")
        if new := self._unlisted(MISSED):
            some = ", ".join(f"{one.mutant.id} at {one.mutant.place}" for one in new[:_NEW_SHOWN])
            more = f" and {len(new) - _NEW_SHOWN:,} more" if new[_NEW_SHOWN:] else ""
            found.append(f"the tests miss mutants that are not in the baseline: {some}{more}")
        if self._falls_short:
            found.append(f"the score is {percent(self.score)}, and {self.min_score:g}% is required")
        return found

    @property
    def misses_too_many(self) -> bool:
        """The missed mutants are among the reasons why the run fails."""
        return self._falls_short or bool(self._unlisted(MISSED))

    def is_lost(self, bite: Bite) -> bool:
        return bool(bite.missed) if self.shard else bite.lost

    @property
    def _falls_short(self) -> bool:
        best = self._score((*DETECTED, Verdict.NOT_RUN))
        return not self.shard and self.min_score is not None and best is not None and best < self.min_score

    @property
    def undecided(self) -> str:
        """Why the run could not judge, or nothing."""
        if self.shard:
            return ""
        if self.score is None:
            return "" if self.since else "no mutant was left to judge"
        unrun = self.counts[Verdict.NOT_RUN]
        if self.min_score is not None and self.score < self.min_score and not self.findings:
            return f"the result hangs on the mutants that were not run: {unrun:,} of them"
        if new := self._unlisted((Verdict.NOT_RUN,)):
            return f"mutants that are not in the baseline were not run: {len(new):,} of them"
        if self.gate and any(bite.not_run for proof in self.proofs for bite in proof.bites):
            return "mutants that a bites mark names were not run"
        bugs = (one for one in self.outcomes if one.mutant.is_catalogued and not one.known)
        if self.gate and (bug := next((one for one in bugs if one.verdict is Verdict.NOT_RUN), None)):
            return f"the catalogued bug {bug.mutant.id} was not run: {bug.reason}"
        if self.gate and (tests := [proof.test for proof in self.proofs if proof.unproven and not proof.known]):
            others = f" and {len(tests) - 1:,} more" if tests[1:] else ""
            return f"{tests[0]}{others} may be toothless: no mutant was caught, and not all could be tried"
        return ""

    @property
    def exit_status(self) -> int:
        return 1 if self.findings else 3 if self.undecided else 0

    def _unlisted(self, verdicts: tuple[Verdict, ...]) -> list[Outcome]:
        return [one for one in self.scored if self.has_baseline and one.verdict in verdicts and not one.known]

    def _score(self, detected: tuple[Verdict, ...]) -> float | None:
        counts = self.counts
        scored = sum(counts[verdict] for verdict in (*DETECTED, *MISSED, Verdict.NOT_RUN))
        return 100 * sum(counts[verdict] for verdict in detected) / scored if scored else None


def percent(score: float | None) -> str:
    """Rounded down, so that a score below the bar never reads as the bar."""
    return "none" if score is None else f"{int(score * 10 + 1e-9) / 10:g}%"


def _how(bite: Bite) -> str:
    where = f" in {bite.kernel}" if bite.kernel else ""
    if not bite.missed:
        return f"there is no {bite.operator} mutant{where} for it to catch"
    total = len(bite.missed) + len(bite.caught) + len(bite.not_run)
    return f"it misses {len(bite.missed)} of {total} {bite.operator} mutants{where} ({', '.join(bite.missed)})"
