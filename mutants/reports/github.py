"""The report for GitHub Actions: annotations, and a job summary in Markdown."""

import re
from collections import Counter

from kernelbite.core.words import count
from kernelbite.mutants.languages.operators import OPERATORS
from kernelbite.mutants.model.names import short_names
from kernelbite.mutants.model.report import Report, percent
from kernelbite.mutants.model.stress import AddedInput
from kernelbite.mutants.model.verdict import Outcome, Verdict
from kernelbite.mutants.reports import cures, source, tallies
from kernelbite.mutants.reports.causes import Cause, causes
from kernelbite.mutants.reports.inert import log_line

IN_FULL = 25
SECTION_BYTES = 60_000
"""GitHub drops a summary of more than 1 MiB. There are fewer than 17 sections."""
ANNOTATIONS = 10
"""GitHub shows this many of a kind for each step, and drops the rest without a word."""
_LONGEST = 400


def annotations(report: Report) -> list[str]:
    """Workflow commands to print, a line each: errors for findings, warnings for missed mutants, and what is left."""
    findings = report.findings or ([tallies.conclusion(report)] if report.undecided else [])
    # The last two may be of the whole run: its baseline and its score.
    errors = findings[: ANNOTATIONS - 2] + findings[ANNOTATIONS - 2 :][-2:]
    missed = [outcome for outcome in tallies.missed(report) if not outcome.known]
    commands = [_command("error", {"title": "kernelbite"}, [error]) for error in errors]
    commands += [_warning(outcome, report) for outcome in _spread(missed)]
    left = {"more finding": len(findings) - ANNOTATIONS, "more missed mutant": len(missed) - ANNOTATIONS}
    if more := " and ".join(count(number, noun) for noun, number in left.items() if number > 0):
        words = f"GitHub shows only {ANNOTATIONS} annotations of a kind. See the job summary, or this log, for {more}."
        commands.append(_command("notice", {"title": "kernelbite"}, [words]))
    return commands


def to_markdown(report: Report) -> str:
    missed = [outcome for outcome in tallies.missed(report) if outcome.launched]
    groups = tallies.unreached(report.outcomes)
    unreached = [f"- {_code(one.name)}: {one.summary}, at {_code(tallies.some_places(one.places))}" for one in groups]
    unreached += [] if all(group.launched for group in groups) else [f"\n{tallies.UNLAUNCHED_ADVICE}."]
    required = "" if report.min_score is None else f", with {report.min_score:g}% required"
    table = [f"| {' | '.join([_cell(name), *rest])} |" for name, *rest in tallies.operator_table(report)]
    table.insert(1, "|:--|" + "--:|" * (len(tallies.COLUMNS) + 1))
    names = short_names(proof.test for proof in report.proofs)
    bites = [
        f"- {_code(names[proof.test])}: " + ", ".join(_code(tallies.bite_tally(bite, proof)) for bite in proof.bites)
        for proof in report.proofs
        if proof.bites
    ]
    not_run, unmutated = (
        [f"- {len(places):,}: {_code(reason)}, at {_code(tallies.some_places(places))}" for reason, places in groups]
        for groups in (tallies.not_run(report).items(), tallies.unmutated(report).items())
    )
    blocks = [
        f"## Mutation score: {percent(report.score)}{required}",
        f"**{tallies.conclusion(report)}**",
        f"{count(len(report.outcomes), 'mutant')} in {report.seconds:,.1f} s on {_code(report.device)}. "
        + "; ".join([", ".join(tallies.verdict_counts(report)), *tallies.shares(report)]),
        tallies.unscored(report),
        _section("Findings", [f"- {_code(finding)}" for finding in report.findings]),
        _section("What to do", [_to_do(cause) for cause in causes(report.outcomes)]),
        _section("Bugs that the tests let through", [_in_full(outcome, report) for outcome in missed[:IN_FULL]]),
        _section("More that they let through", [f"- {_headline(outcome)}" for outcome in missed[IN_FULL:]]),
        _section("Not reached, by kernel", unreached),
        _section("Mutants not run", not_run),
        _section("Sites that could not be mutated", unmutated),
        _section("Bites marks", bites),
        _section("Toothless tests", [f"- {_code(proof.test)}" for proof in report.proofs if proof.toothless]),
        _section("Tolerances", [f"- {_code(line)}" for line in cures.tolerance_lines(report.tolerances)]),
        _section(cures.added_heading(report.added_inputs), list(map(_added, report.added_inputs))),
        _section("Notes", [f"- {_code(note)}" for note in report.notes]),
        _section("By operator", table if report.outcomes else []),
    ]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def _spread(missed: list[Outcome]) -> list[Outcome]:
    """The most urgent that GitHub will show. Survivors come first, and each line has one before any has two."""
    on_line: Counter[tuple[str, int]] = Counter()
    ranks = []
    for at, outcome in enumerate(missed):
        line = outcome.mutant.place.file, outcome.mutant.place.line
        on_line[line] += 1
        ranks.append((outcome.verdict is Verdict.NOT_REACHED, on_line[line], at))
    return [missed[at] for at in sorted(at for *_, at in sorted(ranks)[:ANNOTATIONS])]


def _warning(outcome: Outcome, report: Report) -> str:
    mutant, place = outcome.mutant, outcome.mutant.place
    properties = {
        "title": f"Mutant {outcome.verdict.value}: {mutant.operator}" + ("" if outcome.scored else " (not scored)")
    }
    if not source.is_pseudo(place.file):
        properties |= {"file": place.file, "line": str(place.line), "endLine": str(place.end_line)}
        if place.line == place.end_line:  # GitHub refuses columns on a stretch of several lines.
            properties |= {"col": str(place.column), "endColumn": str(max(place.column, place.end_column - 1))}
    advice = filter(None, (tallies.saw(outcome), outcome.cure))
    replay = [f"replay: {outcome.replay}"] if outcome.replay else []
    inside = f" in {instances}" if (instances := tallies.instances(outcome)) else ""
    return _command(
        "warning", properties, [f"{place}{inside}: {mutant.description}", *_diff(outcome, report), *advice, *replay]
    )


def _command(kind: str, properties: dict[str, str], message: list[str]) -> str:
    def escape(text: str) -> str:
        return log_line(text).replace("%", "%25")

    pairs = (f"{key}={escape(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items())
    return f"::{kind} {','.join(pairs)}::{'%0A'.join(map(escape, message))}"


def _diff(outcome: Outcome, report: Report) -> list[str]:
    rows, more = source.diff(outcome.mutant, source.lines(report.files.get(outcome.mutant.place.file, "")))
    return [f"{row.sign} {row.text}" for row in rows] + ([f"  ... and {count(more, 'more line')}"] if more else [])


def _section(heading: str, entries: list[str]) -> str:
    kept: list[str] = []
    size = 0
    for entry in entries:
        size += len(entry.encode()) + 1
        if size > SECTION_BYTES:
            kept.append(f"\n{len(entries) - len(kept):,} more are in the JSON and HTML reports.")
            break
        kept.append(entry)
    return f"### {heading}\n\n" + "\n".join(kept) if kept else ""


def _to_do(cause: Cause) -> str:
    return f"1. {_code(cause.cure)} ({cause.size}): {_code(cause.why)}, at {_code(tallies.some_places(cause.places))}"


def _headline(outcome: Outcome) -> str:
    mutant = outcome.mutant
    what = _code(f"{mutant.operator}: {mutant.description}")
    effect = f": {tallies.effect(outcome)}" if tallies.effect(outcome) else ""
    saw = f". {_code(tallies.saw(outcome))}" if outcome.saw else ""
    verdict = outcome.verdict.value.capitalize() + (", as in the baseline," if outcome.known else "")
    verdict += "" if outcome.scored else " (not scored)"
    inside = f" in {_code(instances)}" if (instances := tallies.instances(outcome)) else ""
    return f"**{verdict}** at {_code(str(mutant.place))}{inside}, {what} ({_code(mutant.id)}){effect}{saw}"


def _in_full(outcome: Outcome, report: Report) -> str:
    diff = _fenced("diff", [_clip(line) for line in _diff(outcome, report)])
    return f"{_headline(outcome)}\n{diff}{_fenced('sh', [log_line(outcome.replay)] if outcome.replay else [])}"


def _added(added: AddedInput) -> str:
    return _fenced("python", list(map(log_line, cures.added_text([added]))))


def _clip(text: str) -> str:
    line = log_line(text)
    return line if len(line) <= _LONGEST else line[:_LONGEST] + "..."


def _code(text: str) -> str:
    """Backslashes would not do: GitHub finds mentions, links and emoji in any text but code."""
    line = _clip(text)
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def _cell(operator: str) -> str:
    """A stored report can name an operator that is not installed, and that name is the user's text."""
    known = operator in (*OPERATORS.names, "operator", "catalogue", "all")
    return operator if known else _code(operator.replace("|", "\N{BROKEN BAR}"))


def _fenced(language: str, lines: list[str]) -> str:
    body = "\n".join(lines)
    ticks = _ticks(body, 3)
    return f"{ticks}{language}\n{body}\n{ticks}\n" if lines else ""


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
