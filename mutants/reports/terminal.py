"""The report, and the list of mutants, for a terminal or a CI log."""

from collections.abc import Mapping, Sequence

from rich.console import Console

from kernelbite.core.words import count
from kernelbite.mutants.model.mutant import Place
from kernelbite.mutants.model.names import short_names
from kernelbite.mutants.model.report import Report, percent
from kernelbite.mutants.model.verdict import DETECTED, Outcome, Verdict
from kernelbite.mutants.reports import _matrix as matrix
from kernelbite.mutants.reports import cures, source, tallies
from kernelbite.mutants.reports.causes import CAUSES_SHOWN, Cause, causes
from kernelbite.mutants.reports.printer import Printer, pad, width

IN_FULL = 25
"""How many missed mutants get a diff and a command. The rest get a line each."""

_SIGN_STYLE = {"-": "red", "+": "green", " ": "dim"}
_VERDICT_STYLE = {Verdict.SURVIVED: "bold red", **dict.fromkeys(DETECTED, "bold green")}
_STATUS_STYLE = {0: "bold green", 1: "bold red", 3: "bold yellow"}
_CONTEXT = 70
_UNSCORED = "  (not scored)"


def print_report(report: Report, console: Console) -> None:
    out = Printer(console)
    if len(report.outcomes) > 1:
        _what_to_do(causes(report.outcomes), out)
    _missed(report, out)
    _reasons(tallies.not_run(report), "mutant", "not run", out)
    _reasons(tallies.unmutated(report), "site", "could not be mutated", out)
    _proofs(report, out)
    if report.matrix:
        _matrix(report, out)
    cures.print_tolerances(report.tolerances, out)
    cures.print_added(report.added_inputs, out)
    _bullets("Notes", report.notes, "", out)
    _score(report, out)
    _bullets("Findings", report.findings, "red", out)
    out.gap()
    out.line((tallies.conclusion(report), _STATUS_STYLE[report.exit_status]))


def print_list(outcomes: Sequence[Outcome], files: Mapping[str, str], console: Console) -> None:
    """A line for each mutant, its id first, in the order of the source."""
    out = Printer(console)
    _brief(sorted(outcomes, key=lambda outcome: outcome.mutant.place), "", out)
    out.gap()
    mutated = {outcome.mutant.place.file for outcome in outcomes}
    idle = f", and none in {count(len(files.keys() - mutated), 'other')}" if files.keys() - mutated else ""
    out.line((f"{count(len(outcomes), 'mutant')} in {count(len(mutated), 'file')}{idle if mutated else ''}", "bold"))


def _what_to_do(groups: Sequence[Cause], out: Printer) -> None:
    if groups:
        out.heading("What to do")
    for number, cause in enumerate(groups[:CAUSES_SHOWN], 1):
        out.prose(f"{cause.cure} ({cause.size})", style="bold", first=f"{number:>3}. ", rest="     ")
        out.prose(f"{cause.why}: {tallies.some_places(cause.places)}", first="     ", rest="     ")
    if rest := groups[CAUSES_SHOWN:]:
        out.prose(f"and {count(len(rest), 'more cause')}, below", first="     ")


def _missed(report: Report, out: Printer) -> None:
    missed = tallies.missed(report)
    # A replay runs one mutant, and is asking what became of it, whatever that was.
    new = [outcome for outcome in missed if not outcome.known]
    shown = report.outcomes if len(report.outcomes) == 1 else [one for one in new if one.launched][:IN_FULL]
    for outcome in shown:
        out.gap()
        _in_full(outcome, report.files.get(outcome.mutant.place.file, ""), out)
    if rest := [outcome for outcome in new[IN_FULL:] if outcome.verdict is Verdict.SURVIVED]:
        out.heading(f"{len(rest):,} more survived (--only ID shows one in full)")
        for cause in causes(rest):
            out.prose(cause.cure)
            _brief(cause.outcomes, "    ", out)
    if len(report.outcomes) > 1:
        _unreached(tallies.unreached(new), {outcome.mutant.id for outcome in shown}, out)
    if tolerated := [outcome for outcome in report.outcomes if outcome.verdict is Verdict.TOLERATED]:
        out.heading(f"{len(tolerated):,} within the tolerance, and not scored")
        _brief(sorted(tolerated, key=lambda outcome: -(outcome.change or 0)), "  ", out)


def _unreached(groups: Sequence[tallies.Unreached], shown: set[str], out: Printer) -> None:
    """A kernel that is never launched is one gap, so its mutants are counted and not listed."""
    if groups:
        out.heading(f"{sum(len(group.outcomes) for group in groups):,} not reached, by kernel")
    for group in groups:
        out.prose(f"{group.name}: {group.summary}")
        if group.launched and (rest := [outcome for outcome in group.outcomes if outcome.mutant.id not in shown]):
            _brief(rest, "    ", out)
        else:
            out.prose(tallies.some_places(group.places), style="dim", first="    ")
    if not all(group.launched for group in groups):
        out.prose(tallies.UNLAUNCHED_ADVICE, style="dim")


def _in_full(outcome: Outcome, text: str, out: Printer) -> None:
    mutant = outcome.mutant
    style = _VERDICT_STYLE.get(outcome.verdict, "bold yellow")
    inside = f" in {mutant.function}" if mutant.function else ""
    out.line(
        (outcome.verdict.value.upper(), style),
        " ",
        (str(mutant.place), "bold"),
        inside,
        (f"  {mutant.id}{_UNSCORED * (not outcome.scored)}", "dim"),
    )
    out.prose(f"{mutant.operator}: {mutant.description}")
    if instances := tallies.instances(outcome):
        out.prose(f"planted in {instances}")
    rows, more = source.diff(mutant, source.lines(text))
    for row in rows:
        style = _SIGN_STYLE[row.sign]
        before = row.before if len(row.before) <= 2 * _CONTEXT else "..." + row.before[-_CONTEXT:]
        after = row.after if len(row.after) <= 2 * _CONTEXT else row.after[:_CONTEXT] + "..."
        out.line((f"  {row.sign} {before}", style), (row.changed, f"bold reverse {style}"), (after, style))
    if more:
        out.line((f"  ... and {count(more, 'more line')}", "dim"))
    if outcome.killed_by:
        out.line(("  failed: ", "dim"), outcome.killed_by[0])
    if effect := tallies.effect(outcome):
        out.prose(effect)
    if outcome.saw:
        out.prose(tallies.saw(outcome))
    if outcome.cure:
        out.prose(outcome.cure, first="  to do: ")
    if outcome.reason:
        out.prose(outcome.reason, style="dim")
    if outcome.replay:
        out.line(("  replay: ", "dim"), outcome.replay)


def _brief(outcomes: Sequence[Outcome], indent: str, out: Printer) -> None:
    rows = [(o.mutant.id, str(o.mutant.place), o.mutant.operator) for o in outcomes]
    sizes = [_column_width(column) for column in zip(*rows, strict=True)]
    for outcome, row in zip(outcomes, rows, strict=True):
        name, place, operator = (pad(cell, size) + "  " for cell, size in zip(row, sizes, strict=True))
        change = "" if outcome.change is None else f"  (changes the output by {outcome.change:.2g})"
        inside = f" in {instances}" if (instances := tallies.instances(outcome)) else ""
        description = outcome.mutant.description + inside
        out.line(
            indent,
            (name, "dim"),
            place,
            (operator, "cyan"),
            description,
            (change + _UNSCORED * (not outcome.scored), "dim"),
        )


def _column_width(cells: Sequence[str]) -> int:
    """One long name, as a catalogued bug has, does not push every other line aside."""
    widths = sorted(map(width, cells))
    return max(size for size in widths if size <= widths[len(widths) // 2] + 8)


def _reasons(groups: dict[str, list[Place]], noun: str, fate: str, out: Printer) -> None:
    if groups:
        out.heading(f"{count(sum(map(len, groups.values())), noun)} {fate}")
    for reason, places in groups.items():
        out.prose(f"{reason} ({len(places):,})")
        out.prose(tallies.some_places(places), style="dim", first="    ")


def _proofs(report: Report, out: Printer) -> None:
    names = short_names(proof.test for proof in report.proofs)
    if marked := [proof for proof in report.proofs if proof.bites]:
        out.heading("Bites marks: mutants caught, of those that each mark names")
    for proof in marked:
        styles = ["bold red" if bite.lost else "yellow" if bite.not_run else "green" for bite in proof.bites]
        bites = [(tallies.bite_tally(bite, proof), style) for bite, style in zip(proof.bites, styles, strict=True)]
        out.items([(names[proof.test], ""), *bites])
    if toothless := [proof for proof in report.proofs if proof.toothless and not report.shard]:
        out.heading("Toothless tests: each launches a kernel and catches no mutant")
    for proof in toothless:
        out.line("  ", (proof.test, "red"))


def _matrix(report: Report, out: Printer) -> None:
    rows = [row for row in matrix.rows(report) if row.reached]
    if not rows:
        return
    names = short_names(row.proof.test for row in rows)
    out.heading("What each test catches")
    table = [
        [
            f"{row.reached:,}",
            f"{row.caught:,}",
            f"{row.alone:,}",
            tallies.smallest_error(row.proof),
            names[row.proof.test],
        ]
        for row in rows
    ]
    out.table([["reached", "caught", "alone", "ulps", "test"], *table], ">>>><")
    out.prose("alone: caught by no other test; ulps: the smallest error that it notices", style="dim")


def _bullets(heading: str, lines: list[str], style: str, out: Printer) -> None:
    if lines:
        out.heading(heading)
    for line in lines:
        out.prose(line, style=style, first="  - ")


def _score(report: Report, out: Printer) -> None:
    if not report.outcomes:
        return
    out.heading("By operator")
    out.table(tallies.operator_table(report), "<" + ">" * (len(tallies.COLUMNS) + 1))
    required = "" if report.min_score is None or report.shard else f" ({report.min_score:g}% required)"
    out.heading(f"Score {percent(report.score)}{required}")
    out.items([(words, "") for words in tallies.verdict_counts(report)])
    for line in tallies.shares(report):
        out.prose(line[0].upper() + line[1:] if line[0].isalpha() else f"That is {line}")
    if unscored := tallies.unscored(report):
        out.prose(unscored)
    out.prose(f"{count(len(report.outcomes), 'mutant')} in {report.seconds:,.1f} s on {report.device}", style="dim")
