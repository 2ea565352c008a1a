"""The report of `kernelbite stress`, for a terminal and as JSON. docs/mutation/stress.md gives the format."""

import dataclasses
import json

from rich.console import Console

from kernelbite.core.words import count, some
from kernelbite.mutants.model.stress import StressReport, Suspicion
from kernelbite.mutants.reports import cures
from kernelbite.mutants.reports.printer import Printer

FORMAT_VERSION = 1

_STATUS_STYLE = {0: "bold green", 1: "bold red", 3: "bold yellow"}
_TESTS_NAMED = 3


def print_report(report: StressReport, console: Console) -> None:
    out = Printer(console)
    for one in report.bugs:
        _suspicion(one, ("LIKELY BUG", "bold red"), out)
    for one in report.doubts:
        _suspicion(one, ("WORTH A LOOK", "bold yellow"), out)
    cures.print_tolerances(report.tolerances, out)
    if report.left_out:
        out.heading("Not stressed, or only in part")
    for why, tests in report.left_out.items():
        out.prose(f"{why} ({len(tests):,})")
        out.prose(some(tests, _TESTS_NAMED), style="dim", first="    ")
    if report.notes:
        out.heading("Notes")
    for note in report.notes:
        out.prose(note, first="  - ")
    out.gap()
    spent = f"{count(report.runs, 'run')} in {report.seconds:,.1f} s" + f" on {report.device}" * bool(report.device)
    out.line((f"{count(len(report.stressed), 'test')} stressed, with {spent}", "dim"))
    out.line((_conclusion(report), _STATUS_STYLE[report.exit_status]))


def to_json(report: StressReport) -> str:
    document = {
        "format": "kernelbite-stress",
        "version": FORMAT_VERSION,
        "device": report.device,
        "exitStatus": report.exit_status,
        "undecided": report.undecided,
        "bugs": [dataclasses.asdict(one) for one in report.bugs],
        "doubts": [dataclasses.asdict(one) for one in report.doubts],
        "tolerances": [cures.tolerance_to_json(one) for one in report.tolerances],
        "stressed": report.stressed,
        "leftOut": report.left_out,
        "notes": report.notes,
        "runs": report.runs,
        "seconds": report.seconds,
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _suspicion(one: Suspicion, label: tuple[str, str], out: Printer) -> None:
    out.gap()
    out.line(label, " ", (one.test, "bold"), f", which launches {some(one.kernels, 3)}" if one.kernels else "")
    out.prose(f"if {one.change}:" if one.change else "on the test's own inputs:")
    out.prose(one.evidence + f" ({one.place})" * bool(one.place))
    if one.also:
        out.prose(f"also with {', '.join(one.also)}", style="dim")
    out.line(("  replay: ", "dim"), one.replay)


def _conclusion(report: StressReport) -> str:
    doubts = f"; {len(report.doubts):,} worth a look" if report.doubts else ""
    if report.bugs:
        return f"Failed: {count(len(report.bugs), 'likely bug')}{doubts}."
    if report.undecided:
        return f"Could not judge: {report.undecided}."
    left = {test for tests in report.left_out.values() for test in tests}
    partly = f"; {count(len(left), 'test')} not stressed, or only in part" if left else ""
    return f"Passed: no likely bug{doubts}{partly}."
