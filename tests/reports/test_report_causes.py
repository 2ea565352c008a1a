"""The order of survivors, their groups, and SARIF."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path

import pytest

from kernelbite.mutants.model.mutant import Mutant, Place
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import Outcome, Verdict
from kernelbite.mutants.reports import github, junit, source, tallies
from kernelbite.mutants.reports.causes import causes
from kernelbite.mutants.reports.loading import read_report
from kernelbite.mutants.reports.sarif import to_sarif
from kernelbite.mutants.reports.stryker import to_json

PAD = {"cure": "Add a case in which `pad` is not 0", "saw": ("`pad` was always 0", "`n` was always 4")}


@pytest.fixture
def mixed():
    def outcome(line, name, operator, change, verdict=Verdict.SURVIVED, **more):
        mutant = Mutant(name, operator, Place("a b/k.cl", line, 7, line, 8), "-", "+ made -", "k")
        return Outcome(mutant, verdict, ("k",), change=change, **more)

    outcomes = [
        (1, "last-bit", "epsilon", 1e-16),
        (2, "race", "barrier", 0.0),
        (3, "same", "call", 0.0),
        (4, "loose", "constant", 1e-3),
        (5, "wrong", "constant", 0.5),
        (6, "nan", "constant", math.inf),
        (7, "unreached", "constant", None, Verdict.NOT_REACHED),
    ]
    more = [
        outcome(8, "sign", "arithmetic", 0.0, **PAD),
        outcome(8, "ignored", "input", 0.0, scored=False, **PAD),
        outcome(9, "known", "constant", math.inf, known=True),
    ]
    return Report("opencl:0", [*(outcome(*one) for one in outcomes), *more], [], {"a b/k.cl": "y = a + b;\n" * 9})


def test_each_cause_comes_in_turn_and_the_last_bit_after_them(mixed):
    order = ["nan", "ignored", "wrong", "loose", "same", "sign", "race", "last-bit", "unreached", "known"]
    assert [outcome.mutant.id for outcome in tallies.missed(mixed)] == order
    ruined, pad, loose, *_ = causes(mixed.outcomes)
    assert (ruined.size, pad.why, loose.why[:26]) == ("2 survivors", "`pad` was always 0", "an output changed by 0.001")
    assert github.to_markdown(mixed).index("`pad` is not 0") < github.to_markdown(mixed).index("**Survived")


def test_the_advice_is_stored_and_one_that_is_not_scored_fails_nothing(mixed, tmp_path):
    (path := tmp_path / "report.json").write_text(to_json(mixed))
    assert read_report(path) == mixed
    assert json.loads(path.read_text())["kernelbite"]["causes"][0]["mutants"] == ["ignored", "sign"]
    killed = [replace(one, verdict=Verdict.KILLED, known=False) if one.scored else one for one in mixed.outcomes]
    green = replace(mixed, outcomes=killed, has_baseline=True)
    assert (green.exit_status, green.score) == (0, 100) and "<failure" not in junit.to_junit(green)


def test_sarif_has_the_place_the_advice_and_the_level(mixed):
    (run,) = json.loads(to_sarif(mixed))["runs"]
    results = {one["partialFingerprints"]["kernelbiteMutant/v1"]: one for one in run["results"]}
    assert [results[name]["level"] for name in ("nan", "ignored", "known")] == ["error", "note", "note"]
    assert [name for name, one in results.items() if one["suppressions"]] == ["known"]
    assert results["sign"]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b/k.cl", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 8, "startColumn": 7, "endLine": 8, "endColumn": 8},
    }
    assert "`pad` was always 0" in results["sign"]["message"]["text"]
    assert {one["ruleId"] for one in results.values()} == {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert json.loads(to_sarif(replace(mixed, min_score=0)))["runs"][0]["results"][0]["level"] == "warning"


def test_sarif_is_valid_and_text_stays_text(mixed, report, make_hostile):
    hostile = make_hostile("{0} [x](1) \x1b\ud800")
    message = json.loads(to_sarif(hostile))["runs"][0]["results"][0]["message"]["text"]
    assert r"{{0}} \[x\](1)" in message and "\x1b" not in message
    if not (path := os.environ.get("KERNELBITE_SARIF_SCHEMA")):
        pytest.skip("KERNELBITE_SARIF_SCHEMA does not name the schema: see docs/developing/testing.md")
    import jsonschema

    validator = jsonschema.Draft7Validator(json.loads(Path(path).read_text(encoding="utf-8")))
    for each in (mixed, report, hostile, Report("none", [], [], {})):
        validator.validate(json.loads(to_sarif(each)))
    assert not validator.is_valid(json.loads(to_sarif(mixed).replace('"note"', '"remark"')))


def test_a_diff_of_edits_on_several_lines_leaves_out_those_between():
    mutant = Mutant("1", "input", Place("k.cl", 1, 5, 3, 9), "1;\nb = 2;\nc = 1", "w ignored", "k")
    rows, more = source.diff(mutant, ["a = w[i];", "b = 2;", "c = w[j];"])
    assert [(row.sign, row.number, row.changed) for row in rows] == [
        ("-", 1, "w[i]"),
        ("+", 1, "1"),
        ("-", 3, "w[j]"),
        ("+", 3, "1"),
    ]
    assert not more
