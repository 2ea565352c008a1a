"""The report as JSON, in the public mutation-testing-report-schema. docs/mutation/reports.md gives the format."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable
from typing import Any

from kernelbite.mutants.model.mutant import Place
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import Outcome, Proof, Verdict
from kernelbite.mutants.reports.causes import causes
from kernelbite.mutants.reports.cures import tolerance_to_json
from kernelbite.mutants.reports.source import language

FORMAT_VERSION = 1

_STATUS = {
    Verdict.KILLED: "Killed",
    Verdict.CRASHED: "Killed",
    Verdict.TIMEOUT: "Timeout",
    Verdict.SURVIVED: "Survived",
    Verdict.NOT_REACHED: "NoCoverage",
    Verdict.NOT_RUN: "Pending",
    Verdict.EQUIVALENT: "Ignored",
    Verdict.WAIVED: "Ignored",
    Verdict.TOLERATED: "Ignored",
    Verdict.INVALID: "CompileError",
}
_EXPLAINED = (Verdict.CRASHED, Verdict.EQUIVALENT, Verdict.WAIVED)
OURS_UNLESS_TOLD = (Verdict.CRASHED, Verdict.TIMEOUT)
"""Where `byTests` is left out, these count as detected by us, and any other verdict as the tests' own."""

Json = dict[str, Any]


def to_json(report: Report) -> str:
    numbers = _number_tests(report)
    files: Json = {}
    for name in (*report.files, *(outcome.mutant.place.file for outcome in report.outcomes)):
        files.setdefault(name, {"language": language(name), "source": report.files.get(name, ""), "mutants": []})
    for index, outcome in enumerate(report.outcomes):
        files[outcome.mutant.place.file]["mutants"].append(_mutant(outcome, index, numbers))
    test_files: Json = {}
    for test, number in numbers.items():
        listed = test_files.setdefault(test.partition("::")[0], {"tests": []})
        listed["tests"].append({"id": str(number), "name": test})
    bar = 100 if report.min_score is None else math.ceil(report.min_score)
    document = {
        "schemaVersion": "2",
        "framework": {"name": "kernelbite"},
        "thresholds": {"high": bar, "low": 0 if report.min_score is None else bar},
        "kernelbite": _run(report, numbers),
        "files": files,
        "testFiles": test_files,
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def _number_tests(report: Report) -> dict[str, int]:
    """A function's cases get consecutive numbers, which keeps `_ranges` short."""
    tests = dict.fromkeys(case for proof in report.proofs for case in proof.cases)
    for outcome in report.outcomes:
        tests.update(dict.fromkeys((*outcome.reached_by, *outcome.killed_by, *outcome.passed)))
    return {test: number for number, test in enumerate(tests)}


def _run(report: Report, numbers: dict[str, int]) -> Json:
    advice = [
        {"cure": cause.cure, "why": cause.why, "mutants": [outcome.mutant.id for outcome in cause.outcomes]}
        for cause in causes(outcome for outcome in report.outcomes if outcome.cure)
    ]
    return {
        "version": FORMAT_VERSION,
        "device": report.device,
        "score": report.score,
        "exitStatus": report.exit_status,
        "findings": report.findings,
        "undecided": report.undecided,
        "minScore": report.min_score,
        "matrix": report.matrix,
        "gate": report.gate,
        "seconds": report.seconds,
        "problems": report.problems,
        "notes": report.notes,
        **({"audit": report.audit} if report.audit else {}),
        **({"causes": advice} if advice else {}),
        **({"ratchet": True} if report.has_baseline else {}),
        **({"since": report.since} if report.since else {}),
        **({"shard": dataclasses.asdict(report.shard)} if report.shard else {}),
        **({"tolerances": list(map(tolerance_to_json, report.tolerances))} if report.tolerances else {}),
        **({"addedInputs": list(map(dataclasses.asdict, report.added_inputs))} if report.added_inputs else {}),
        "unmutated": [
            {"file": site.place.file, "location": _location(site.place), "reason": site.reason}
            for site in report.unmutated
        ],
        "proofs": [_proof(proof, numbers) for proof in report.proofs],
    }


def _proof(proof: Proof, numbers: dict[str, int]) -> Json:
    return {
        "test": proof.test,
        "cases": _ranges(numbers[case] for case in proof.cases),
        "toothless": proof.toothless,
        **({"known": True} if proof.known else {}),
        **({"unproven": True} if proof.unproven else {}),
        "smallestError": proof.smallest_error,
        "bites": [
            {"operator": b.operator, "kernel": b.kernel, "caught": b.caught, "missed": b.missed, "notRun": b.not_run}
            for b in proof.bites
        ],
    }


def _mutant(outcome: Outcome, index: int, numbers: dict[str, int]) -> Json:
    mutant = outcome.mutant
    public: Json = {
        "id": mutant.id,
        "mutatorName": mutant.operator,
        "location": _location(mutant.place),
        "replacement": mutant.replacement,
        "description": mutant.description,
        "status": _STATUS[outcome.verdict],
        "coveredBy": [str(numbers[test]) for test in outcome.reached_by],
        "testsCompleted": len(outcome.killed_by) + len(outcome.passed),
    }
    ours: Json = {
        "index": index,
        "verdict": outcome.verdict.value,
        "function": mutant.function,
        "kernels": outcome.kernels,
        "passed": _ranges(numbers[test] for test in outcome.passed),
        "replay": outcome.replay,
    }
    # `killedBy` is a claim that a test bites, which only this verdict supports.
    if outcome.verdict is Verdict.KILLED:
        public["killedBy"] = [str(numbers[test]) for test in outcome.killed_by]
    elif outcome.killed_by:
        ours["failed"] = _ranges(numbers[test] for test in outcome.killed_by)
    if outcome.change is not None:
        ours["change"] = min(outcome.change, sys.float_info.max)  # JSON has no infinity
    if outcome.known:
        ours["known"] = True
    if outcome.cure:
        ours["cure"] = outcome.cure
    if outcome.saw:
        ours["saw"] = outcome.saw
    if not outcome.scored:
        ours["scored"] = False
    if not outcome.launched:
        ours["launched"] = False
    if outcome.by_tests == (outcome.verdict in OURS_UNLESS_TOLD):
        ours["byTests"] = outcome.by_tests
    if outcome.milliseconds:
        public["duration"] = outcome.milliseconds
    if outcome.reason:
        public["statusReason"] = outcome.reason
    elif outcome.verdict in _EXPLAINED:
        public["statusReason"], ours["reason"] = outcome.verdict.value, ""
    return {**public, "kernelbite": ours}


def _location(place: Place) -> Json:
    return {
        "start": {"line": place.line, "column": place.column},
        "end": {"line": place.end_line, "column": place.end_column},
    }


def _ranges(numbers: Iterable[int]) -> str:
    """7, 0, 1, 2 as `7,0-2`: the order is kept."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
