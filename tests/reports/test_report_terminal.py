import io
import re
from dataclasses import replace

import pytest
from rich.console import Console

from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import Proof, Verdict
from kernelbite.mutants.reports.progress import progress
from kernelbite.mutants.reports.terminal import print_list, print_report

HOSTILE = [
    "[bold]x[/nothing] :smile: [link=y]",
    "\x1b[2J\x1b]0;title\x07\x9b1m\r\x08\u202e\udcff",
    "::error::x",
    "a\n::error::x\r::error::y\u2028::error::z",
    "\u00a0::error::x " * 30,
    "a ##[error]x",
]


def console(width=80, terminal=False, **options):
    return Console(file=io.StringIO(), width=width, force_terminal=terminal, _environ={"TERM": "xterm"}, **options)


def printed(report, **options):
    out = console(**options)
    print_report(report, out)
    return out.file.getvalue()


def test_survivors_come_first_with_diff_and_command(report):
    advice, *blocks = printed(report).split("\n\n")
    assert advice.startswith("What to do\n  1. Add a test that fails on these bugs (2 survivors)")
    assert blocks[1].splitlines() == [
        "SURVIVED kernels/mean.cl:6 in mean  0000000d",
        "  comparison: < made <=",
        "  - for (int k = 0; k < window; k++)",
        "  + for (int k = 0; k <= window; k++)",
        "  replay: kernelbite mutate tests --only 0000000d",
    ]
    assert blocks[0].startswith("SURVIVED <source 1a2b3c4d>:1")
    assert blocks[2].startswith("NOT REACHED kernels/mean.cl:4")


def test_the_rest_follows_in_order_within_80_columns(report):
    text = printed(report)
    expected = [
        "1 mutant not run no checker (1) kernels/mean.cl:4",
        "1 site could not be mutated inside a macro (1) kernels/mean.cl:3",
        "TestMean::test_bits epsilon 1/1 comparison 0/1 LOST",
        "test_close bounds 0/1 (1 not run)",
        "catches no mutant tests/test_scale.py::test_shape",
        "reached caught alone ulps test 9 2 1 1 TestMean::test_bits 9 1 0 2^29 test_close 1 0 0 none test_shape",
        "2 tests were skipped",
        "bounds 1 0 1 1 0 33.3%",
        "all 4 2 1 1 3 50%",
        "Score 50% (95% required)",
        "the waiver of 12345678 is stale",
    ]
    assert re.search(".*".join(map(re.escape, expected)), " ".join(text.split()))
    assert max(map(len, text.splitlines())) <= 80
    assert "alone" not in printed(replace(report, matrix=False))


def test_the_last_line_gives_the_result(report):
    def last(*verdicts):
        outcomes = [outcome for outcome in report.outcomes if outcome.verdict in verdicts]
        return printed(Report("opencl:0", outcomes, [], report.files)).splitlines()[-1]

    assert last(Verdict.KILLED) == "Passed: 2 detected; score 100%."
    assert last(Verdict.KILLED, Verdict.SURVIVED) == "Failed: 1 finding, 2 survived, 2 detected; score 50%."
    assert last(Verdict.KILLED, Verdict.NOT_RUN).endswith("mutants that were not run: 1 of them.")
    assert last() == "Could not judge: no mutant was left to judge."


def test_a_replayed_mutant_is_shown_even_when_caught(report):
    text = printed(replace(report, outcomes=report.outcomes[:1]))
    assert text.startswith("KILLED kernels/mean.cl:8")
    assert "  failed: tests/test_mean.py::TestMean::test_bits[long]\n  differs at bar 3\n" in text


def test_a_long_command_stays_whole_in_a_narrow_terminal(report):
    report.outcomes[1].replay = command = "kernelbite mutate " + "tests/a_long_path.py " * 9 + "-k 'a  or b'"
    assert f"  replay: {command}" in printed(report, width=30).splitlines()


def test_every_survivor_is_listed_and_25_in_full(large):
    text = printed(large)
    assert text.count("replay:") == 25
    assert "125 more survived" in text
    assert set(re.findall(r"\b0000[0-9a-f]{4}\b", text)) == {f"{n:08x}" for n in range(0, 1500, 10)}


def test_tests_of_one_name_keep_their_files(report):
    report.proofs.append(Proof("tests/test_other.py::test_close", (), report.proofs[0].bites))
    assert "\n  tests/test_other.py::test_close  epsilon 1/1" in printed(report)


def test_the_list_has_a_line_a_mutant_and_no_verdicts(report):
    out = console(width=20)
    print_list(report.outcomes, report.files, out)
    lines = [" ".join(line.split()) for line in out.file.getvalue().splitlines()]
    assert lines[6] == "0000000d kernels/mean.cl:6 comparison < made <="
    assert lines[11:] == ["", "11 mutants in 2 files"]


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
@pytest.mark.parametrize("terminal", [False, True])
def test_text_stays_text(make_hostile, text, terminal):
    report, out = make_hostile(text), console(terminal=terminal, force_interactive=False)
    print_report(report, out)
    print_list(report.outcomes, report.files, out)
    with progress(out) as shown:
        shown.phase(text)
    output = re.sub(r"\x1b\[[0-9;]*m", "", out.file.getvalue()) if terminal else out.file.getvalue()
    assert output.replace("\n", "").replace("\u00a0", "").isprintable()
    assert not [line for line in output.splitlines() if line.lstrip().startswith("::") or "##[" in line]
    if text == HOSTILE[0]:
        assert f"replay: {text}\n" in output


def test_progress_in_a_log_is_sparse(report):
    now = 0
    out = console(get_time=lambda: now)
    with progress(out) as shown:
        shown.phase("Running the tests clean")
        shown.phase("Testing mutants", 70)
        for step in range(70):
            now += 1
            shown.advance(report.outcomes[step % 11])
    assert out.file.getvalue().splitlines() == [
        "Running the tests clean",
        "Testing mutants: 0/70",
        "Testing mutants: 30/70, 2 survived",
        "Testing mutants: 60/70, 2 survived",
    ]


def test_the_bar_counts_survivors_and_gives_the_cursor_back(report):
    out = console(terminal=True)
    with pytest.raises(KeyboardInterrupt), progress(out) as shown:
        shown.phase("[/x] \x1b[2J", 11)
        for outcome in report.outcomes[:4]:
            shown.advance(outcome)
        raise KeyboardInterrupt
    output = out.file.getvalue()
    assert "4/11, 2 survived" in output
    assert r"[/x] \x1b[2J" in output
    assert output.rindex("\x1b[?25h") > output.rindex("\x1b[?25l")
