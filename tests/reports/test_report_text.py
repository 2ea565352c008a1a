"""Any text of the user's leaves every report well formed, and no report does the whole run's work for each mutant."""

import io
import json
import os
import subprocess
import sys
import unicodedata
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from rich.console import Console

from kernelbite.mutants.model.mutant import Mutant, Place
from kernelbite.mutants.model.report import Report, Shard
from kernelbite.mutants.model.verdict import Outcome, Verdict
from kernelbite.mutants.reports import github, junit, page, sarif, stryker, terminal
from kernelbite.mutants.reports.inert import visible

# By Unicode's definition.
NONCHARACTERS = {chr(code) for code in range(0x110000) if 0xFDD0 <= code <= 0xFDEF or code & 0xFFFE == 0xFFFE}
ODD = "Σ]]><&\x00\x0b\x1b\x7f\x85\udcff\ud800" + "".join(sorted(NONCHARACTERS))


def printed(report):
    terminal.print_report(report, Console(file=(file := io.StringIO())))
    return file.getvalue()


WRITERS = {
    "junit": junit.to_junit,
    "json": stryker.to_json,
    "sarif": sarif.to_sarif,
    "html": page.to_html,
    "markdown": github.to_markdown,
    "annotations": lambda report: "\n".join(github.annotations(report)),
    "terminal": printed,
}


def forbidden(text):
    return {c for c in set(text) - set("\t\n") if c in NONCHARACTERS or unicodedata.category(c) in ("Cc", "Cs")}


def test_every_code_point_can_be_put_in_xml():
    element = ElementTree.Element("a")
    element.text = text = visible("".join(map(chr, range(0x110000))))
    assert ElementTree.fromstring(ElementTree.tostring(element, "unicode").encode()).text == text
    assert not NONCHARACTERS & set(text) and "Σ" in text and "\N{PILE OF POO}" in text


@pytest.mark.parametrize("writer", WRITERS)
def test_no_report_holds_a_forbidden_character(make_hostile, writer):
    written = WRITERS[writer](make_hostile(ODD))
    assert not forbidden(written) and "ufffe" in written


def test_junit_parses_and_json_keeps_the_exact_text(make_hostile):
    report = make_hostile(ODD)
    names = [case.get("name") for case in ElementTree.fromstring(junit.to_junit(report).encode()).iter("testcase")]
    assert names[0].startswith("Σ]]><&\\x00\\x0b\\x1b\\x7f\\x85\\udcff\\ud800\\ufdd0")
    assert json.loads(stryker.to_json(report).encode())["kernelbite"]["notes"] == [ODD]


def test_a_terminal_that_lacks_a_character_gets_its_escape(report, tmp_path):
    (file := tmp_path / "1.json").write_text(stryker.to_json(replace(report, notes=["Σ"], shard=Shard(1, 1, "run"))))
    command = [sys.executable, "-c", "from kernelbite.cli._main import main; main()", "merge", file]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii", "GITHUB_ACTIONS": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "") and "- \\u03a3" in done.stdout


def survivors(number, end):
    """Each in a statement of its own."""
    outcomes = []
    for at in range(number):
        line, column = (at + 1, 7) if end == "\n" else (1, 11 * at + 7)
        mutant = Mutant(f"{at:08x}", "arithmetic", Place("k.cl", line, column, line, column + 1), "-", "+ made -", "k")
        outcomes.append(Outcome(mutant, Verdict.SURVIVED, ("k",)))
    return Report("opencl:0", outcomes, [], {"k.cl": f"y = a + b;{end}" * number})


@pytest.mark.parametrize("writer", WRITERS)
def test_the_passes_over_the_mutants_and_the_source_do_not_grow_with_the_run(writer, monkeypatch):
    class Counted(list):
        def __iter__(self):
            passes.append("mutants")
            return super().__iter__()

    def count_passes(number):
        passes.clear()
        report = survivors(number, "\n")
        WRITERS[writer](replace(report, outcomes=Counted(report.outcomes)))
        return len(passes)

    passes, split = [], junit.source.lines
    monkeypatch.setattr(junit.source, "lines", lambda text: passes.extend(["source"] * (";" in text)) or split(text))
    assert 0 < count_passes(30) == count_passes(60)


def test_a_kernel_on_one_line_is_not_repeated_for_each_mutant():
    small, large = (junit.to_junit(survivors(number, " ")) for number in (200, 400))
    assert len(large) < 2.2 * len(small)
    removed, added = list(ElementTree.fromstring(large).iter("failure"))[200].text.split("\n")[1:3]
    assert (removed.count("a - b"), added.count("a - b")) == (0, 1) and added.replace("a - b", "a + b")[1:] == removed[
        1:
    ]
    assert added.startswith("+ ...") and added.endswith("...")
