"""The report as JUnit XML, which most CI servers show. It has failures or an error only if the run fails."""

from xml.etree import ElementTree

from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import DETECTED, MISSED, Outcome
from kernelbite.mutants.reports import source, tallies
from kernelbite.mutants.reports.inert import log_line


def to_junit(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name="kernelbite", time=f"{report.seconds:.3f}")
    for finding in report.findings:
        _mark(_case(suite, "findings", finding), "failure", finding)
    whole = _case(suite, "kernelbite", "the run could be judged")
    if report.exit_status == 3:
        _mark(whole, "error", report.undecided)
    too_many = report.misses_too_many
    lines = {file: source.lines(text) for file, text in report.files.items()}
    for outcome in report.outcomes:
        mutant = outcome.mutant
        case = _case(suite, mutant.place.file, f"{mutant.id} {mutant.operator}: {mutant.description}")
        case.attrib |= {"file": log_line(mutant.place.file), "line": str(mutant.place.line)}
        case.set("time", f"{outcome.milliseconds / 1000:.3f}")
        if outcome.verdict not in DETECTED:
            fails = outcome.verdict in MISSED and outcome.scored and not outcome.known and too_many
            message = ": ".join(filter(None, (outcome.verdict.value, tallies.effect(outcome) or outcome.reason)))
            details = _details(outcome, lines.get(mutant.place.file, []))
            _mark(case, "failure" if fails else "skipped", message).text = details
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _case(suite: ElementTree.Element, group: str, name: str) -> ElementTree.Element:
    return ElementTree.SubElement(suite, "testcase", classname=log_line(group), name=log_line(name))


def _mark(case: ElementTree.Element, tag: str, message: str) -> ElementTree.Element:
    return ElementTree.SubElement(case, tag, message=log_line(message))


def _details(outcome: Outcome, file: list[str]) -> str:
    rows, _ = source.diff(outcome.mutant, file)
    lines = [str(outcome.mutant.place), *(f"{row.sign} {row.text}" for row in rows)]
    lines += [*filter(None, (tallies.saw(outcome), outcome.cure)), f"replay: {outcome.replay}"]
    return "\n".join(map(log_line, lines))
