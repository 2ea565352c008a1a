"""What several reports say alike, worked out once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from kernelbite.core.words import count, some
from kernelbite.mutants.languages.operators import OPERATORS
from kernelbite.mutants.model.mutant import Place
from kernelbite.mutants.model.report import Report, percent
from kernelbite.mutants.model.verdict import DETECTED, GARBAGE, MISSED, Bite, Outcome, Proof, Verdict
from kernelbite.mutants.reports.causes import causes, in_turn

COLUMNS = {
    "detected": DETECTED,
    "survived": (Verdict.SURVIVED,),
    "not reached": (Verdict.NOT_REACHED,),
    "not run": (Verdict.NOT_RUN,),
    "set aside": (Verdict.EQUIVALENT, Verdict.WAIVED, Verdict.TOLERATED, Verdict.INVALID),
}
"""The verdicts in each column of the table by operator."""
UNLAUNCHED_ADVICE = "--launched-only leaves the kernels that no test launches out of the sample and the score"


@dataclass(frozen=True)
class Unreached:
    """The unreached mutants of one kernel, or of a function that several share."""

    kernels: tuple[str, ...]
    launched: bool
    outcomes: list[Outcome]

    @property
    def name(self) -> str:
        return some(self.kernels, 4) or "no kernel"

    @property
    def summary(self) -> str:
        return count(len(self.outcomes), "mutant") + ("" if self.launched else ", never launched")

    @property
    def places(self) -> list[Place]:
        return [outcome.mutant.place for outcome in self.outcomes]


def unreached(outcomes: Iterable[Outcome]) -> list[Unreached]:
    """By kernel: first those that are launched, whose gaps an input can close, and the largest first."""
    groups = defaultdict(list)
    for outcome in outcomes:
        if outcome.verdict is Verdict.NOT_REACHED:
            groups[outcome.kernels, outcome.launched].append(outcome)
    found = (Unreached(*key, members) for key, members in groups.items())
    return sorted(found, key=lambda group: (not group.launched, -len(group.outcomes), group.kernels))


def instances(outcome: Outcome) -> str:
    """The instances of templates in which a mutant is planted, or nothing if its kernels are no templates."""
    return some(outcome.kernels, 4) if any(kernel.rstrip().endswith(">") for kernel in outcome.kernels) else ""


def missed(report: Report) -> list[Outcome]:
    """Survivors, each cause in turn, and then unreached mutants. A baseline's come after new ones."""
    known = [replace(outcome, known=False) for outcome in report.outcomes if outcome.known]
    return in_turn(causes(report.outcomes)) + [replace(outcome, known=True) for outcome in in_turn(causes(known))]


def saw(outcome: Outcome) -> str:
    return "; ".join(outcome.saw)


def effect(outcome: Outcome) -> str:
    """What a survivor did to the output, or nothing if that is not known."""
    if outcome.change is None or outcome.verdict is not Verdict.SURVIVED:
        return ""
    if outcome.change == 0:
        return "your tests' inputs give the same output with and without this bug"
    if outcome.change == math.ulp(0.0):
        return "only the sign of a zero or the payload of a NaN changed, and no test noticed"
    if outcome.change == math.inf:
        return "the result was garbage (a NaN, an infinity or an integer changed) and no test noticed"
    garbage = "the result was garbage: " if outcome.change >= GARBAGE else ""
    return f"{garbage}the output changed by {outcome.change:.2g}, relative, and no test noticed"


def not_run(report: Report) -> dict[str, list[Place]]:
    return _by_reason((o.reason, o.mutant.place) for o in report.outcomes if o.verdict is Verdict.NOT_RUN)


def unmutated(report: Report) -> dict[str, list[Place]]:
    return _by_reason((site.reason, site.place) for site in report.unmutated)


def some_places(places: list[Place], limit: int = 3) -> str:
    names = list(dict.fromkeys(str(place) for place in sorted(places)))
    return ", ".join(names[:limit]) + (f" and {count(len(names) - limit, 'more line')}" if names[limit:] else "")


def by_operator(report: Report) -> dict[str, Report]:
    """The run split by operator, with the catalogued bugs together at the end."""
    groups = defaultdict(list)
    for outcome in report.scored:
        groups["catalogue" if outcome.mutant.is_catalogued else outcome.mutant.operator].append(outcome)
    names = [*OPERATORS.names, *sorted(groups.keys() - {"catalogue"}), "catalogue"]  # a stored report may have others
    return {name: Report(report.device, groups[name], [], {}) for name in names if name in groups}


def operator_table(report: Report) -> list[list[str]]:
    """A heading, a row for each operator, and the total."""
    table = [["operator", *COLUMNS, "score"]]
    for name, part in {**by_operator(report), "all": report}.items():
        counts = part.counts
        cells = [f"{sum(counts[verdict] for verdict in verdicts):,}" for verdicts in COLUMNS.values()]
        table.append([name, *cells, percent(part.score)])
    return table


def verdict_counts(report: Report) -> list[str]:
    counts = report.counts
    return [f"{counts[verdict]:,} {verdict.value}" for verdict in Verdict if counts[verdict]]


def shares(report: Report) -> list[str]:
    """What stands beside the score: how many of the judged were detected, and how many by the tests themselves."""
    detected = [outcome for outcome in report.scored if outcome.verdict in DETECTED]
    if not (judged := len(detected) + sum(report.counts[verdict] for verdict in MISSED)):
        return []
    lines = []
    if report.counts[Verdict.NOT_RUN]:
        lines.append(f"{len(detected):,} detected of {judged:,} judged ({percent(100 * len(detected) / judged)})")
    own = f"the tests caught {percent(report.own_score)} by themselves"
    ours = sum(not outcome.by_tests for outcome in detected)
    return [*lines, f"{own}; {ours:,} more took a checker, a guard band or a loop budget" if ours else own]


def unscored(report: Report) -> str:
    """What became of the mutants that are only shown, or nothing if there are none."""
    counts = Counter(outcome.verdict for outcome in report.outcomes if not outcome.scored)
    fates = ", ".join(f"{counts[verdict]:,} {verdict.value}" for verdict in Verdict if counts[verdict])
    advice = 'operators = "all", under [tool.kernelbite], scores them'
    return fates and f"Not scored: {count(counts.total(), 'mutant')} of newer operators ({fates}). {advice}"


def bite_tally(bite: Bite, proof: Proof) -> str:
    """`epsilon 1/1`, with the kernel where the test's marks name several."""
    several = len({other.kernel for other in proof.bites}) > 1
    where = f" in {bite.kernel}" if bite.kernel and several else ""
    total = len(bite.caught) + len(bite.missed) + len(bite.not_run)
    unrun = f" ({len(bite.not_run):,} not run)" if bite.not_run else ""
    return f"{bite.operator}{where} {len(bite.caught):,}/{total:,}{unrun}{' LOST' if bite.lost else ''}"


def smallest_error(proof: Proof) -> str:
    ulps = proof.smallest_error
    if ulps is None:
        return "-"
    if ulps == 0:
        return "none"
    return f"2^{ulps.bit_length() - 1}" if ulps > 4096 and ulps.bit_count() == 1 else f"{ulps:,}"


def status(report: Report) -> str:
    return {0: "Passed", 1: "Failed", 3: "Could not judge"}[report.exit_status]


def conclusion(report: Report) -> str:
    """The result in a line."""
    if report.exit_status == 3:
        return f"{status(report)}: {report.undecided}."
    counts = report.counts
    facts = [count(len(report.findings), "finding")] if report.findings else []
    facts += [f"{counts[verdict]:,} {verdict.value}" for verdict in (*MISSED, Verdict.NOT_RUN) if counts[verdict]]
    if known := sum(outcome.known for outcome in report.scored):
        facts[-1] += f" ({known:,} in the baseline)"
    facts.append(f"{sum(counts[verdict] for verdict in DETECTED):,} detected")
    if report.shard:
        return f"{status(report)} as shard {report.shard}: {', '.join(facts)}. `kernelbite merge` judges the whole."
    if report.since and not (report.scored or report.findings):
        return f"{status(report)}: the tests pass, and no change since {report.since} can affect a mutant."
    return f"{status(report)}: {', '.join(facts)}; score {percent(report.score)}."


def _by_reason(pairs: Iterable[tuple[str, Place]]) -> dict[str, list[Place]]:
    groups = defaultdict(list)
    for reason, place in pairs:
        groups[reason or "no reason was given"].append(place)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))
