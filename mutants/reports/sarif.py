"""The report as SARIF 2.1.0, for code scanning: a result for each missed mutant, the most urgent first."""

import json
import re
from pathlib import PurePosixPath
from urllib.parse import quote

from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import Outcome
from kernelbite.mutants.reports import causes, source, tallies
from kernelbite.mutants.reports.inert import visible
from kernelbite.mutants.reports.stryker import Json

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def to_sarif(report: Report) -> str:
    missed, fails = tallies.missed(report), report.misses_too_many
    operators = list(dict.fromkeys(visible(outcome.mutant.operator) for outcome in missed))
    rules = [
        {"id": name, "shortDescription": _message(f"The tests let a planted bug through: {name}")} for name in operators
    ]
    said = [("error", line) for line in dict.fromkeys([*report.findings, report.undecided]) if line]
    said += [("note", line) for line in (*report.audit, *report.notes)]
    invocation = {
        "executionSuccessful": report.exit_status != 3,
        "exitCode": report.exit_status,
        "toolExecutionNotifications": [{"level": level, "message": _message(line)} for level, line in said],
    }
    run = {
        "tool": {"driver": {"name": "kernelbite", "rules": rules}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [_result(one, 100 * (1 - at / len(missed)), fails) for at, one in enumerate(missed)],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, separators=(",", ":")) + "\n"


def _result(outcome: Outcome, rank: float, fails: bool) -> Json:
    mutant = outcome.mutant
    facts = [
        f"{outcome.verdict.value.capitalize()}{'' if outcome.scored else ', and not scored'}: {mutant.description}",
        causes.cure_of(outcome),
        tallies.saw(outcome),
        tallies.effect(outcome),
        outcome.reason,
        outcome.replay and f"replay: {outcome.replay}",
    ]
    result = {
        "ruleId": visible(mutant.operator),
        "level": "note" if outcome.known or not outcome.scored else "error" if fails else "warning",
        "rank": round(rank, 2),
        "message": _message(*filter(None, facts)),
        "locations": [_location(outcome)],
        "partialFingerprints": {"kernelbiteMutant/v1": visible(mutant.id)},
    }
    listed = {"kind": "external", "justification": "the project's baseline lists it"}
    return {**result, "suppressions": [listed] if outcome.known else []}


def _location(outcome: Outcome) -> Json:
    place, name = outcome.mutant.place, outcome.mutant.function or outcome.mutant.place.file
    found: Json = {"logicalLocations": [{"name": visible(name), "kind": "function"}]}
    if source.is_pseudo(place.file):
        return found
    path = quote(place.file, errors="backslashreplace")
    file = (
        {"uri": f"file://{path}"}
        if PurePosixPath(place.file).is_absolute()
        else {"uri": path, "uriBaseId": "%SRCROOT%"}
    )
    region = {
        "startLine": place.line,
        "startColumn": place.column,
        "endLine": place.end_line,
        "endColumn": place.end_column,
    }
    return {**found, "physicalLocation": {"artifactLocation": file, "region": region}}


def _message(*lines: str) -> Json:
    """In SARIF a brace starts a placeholder, and `[a](b)` is a link."""
    texts = (re.sub(r"[{}]", r"\g<0>\g<0>", visible(line)) for line in lines)
    return {"text": "\n".join(re.sub(r"[\\[\]]", r"\\\g<0>", text) if "](" in text else text for text in texts)}
