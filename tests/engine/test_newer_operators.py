"""Operators that are newer than pyopencl's host are shown, and decide a run only where the project asks."""

import tomllib

import pytest

from kernelbite.mutants.scaffold.settings import ask_for_all_operators

SETTINGS = '[tool.pytest.ini_options]\npythonpath = ["."]\n[tool.kernelbite]\n'
KERNEL = """
__kernel void copy(__global const long *x, __global long *out, int n) {
    long value = *x;
    *out = value;
}
__kernel void add(__global const long *x, __global long *out, int n) { *out += *x; }
"""
TESTS = """
import numpy as np
import pytest
from host import build, run

program = build()

def test_small():
    assert run(program.copy, np.array([5]))[0] == 5

def test_only_newer_ones_fail():
    assert run(program.add, np.array([5]))[0] != 0
"""


def newer(run):
    return sorted((m["description"], m["verdict"]) for m in run.mutants if m["kernelbite"].get("scored") is False)


def test_a_survivor_is_shown_and_fails_the_run_only_if_it_is_asked_for(project):
    project.write("kernel.cl", KERNEL)
    project.write("test_it.py", TESTS)
    project.write("pyproject.toml", SETTINGS)
    # This bug had its name before the operator did, and the mark means the bug alone.
    project.bugs(("output", "kernel.cl", "*out = value;", "*out = -value;"))
    run = project.run("gate", "--update-baseline", "--min-score", 50)
    # The bug and the dropped store are caught; `+=` made `=` and `-=` are not.
    assert run.status == 0 and run.report["kernelbite"]["score"] == 50, run.output
    assert newer(run) == [("value held in 32 bits", "survived"), *[("x ignored: read as all 0", "killed")] * 2]
    assert "(not scored)" in run.output and 'operators = "all"' in run.output
    baseline = tomllib.loads((project.root / "kernelbite-baseline.toml").read_text())
    assert len(baseline["missed"]) == 2 and baseline["toothless"] == [{"test": "test_it.py::test_only_newer_ones_fail"}]

    sampled = project.run("mutate", "--sample", 2)
    assert sampled.status == 0 and len(sampled.mutants) == 2 and not newer(sampled), sampled.output

    project.write("test_it.py", TESTS.replace("def test_s", '@pytest.mark.bites("int32", "output")\ndef test_s'))
    marked = project.run("gate", "--quick")
    (finding,) = marked.report["kernelbite"]["findings"]
    assert "misses 1 of 1 int32 mutants" in finding and "output 1/1" in marked.output

    project.write("test_it.py", TESTS)
    project.write("pyproject.toml", SETTINGS + 'operators = "all"\n')
    asked = project.run("gate")
    assert asked.status == 1 and not newer(asked) and "not in the baseline" in asked.output, asked.output


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, {"operators": "all"}),
        ('[project]\nname = "mine"', {"operators": "all"}),
        ("[tool.kernelbite]  # ours\r\nmin-score = 5\r\n[tool.other]\r\n", {"operators": "all", "min-score": 5}),
        ('[tool.kernelbite]\noperators = ["epsilon"]\n', {"operators": ["epsilon"]}),
        ('[tool.kernelbite]\nbaseline = "known.toml"\n', {"baseline": "known.toml"}),
        ("[tool]\nkernelbite = {min-score = 5}\n", {"min-score": 5}),
    ],
)
def test_init_asks_for_all_unless_the_project_has_chosen(tmp_path, monkeypatch, before, after):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "pyproject.toml"
    if before:
        path.write_bytes(before.encode())
    said = ask_for_all_operators(tmp_path / "tests" / "test_it.py")
    text = path.read_bytes().decode()
    assert tomllib.loads(text)["tool"]["kernelbite"] == after
    assert set((before or "").splitlines(keepends=False)) <= set(text.splitlines())
    assert ("now has" in said) == (after.get("operators") == "all")
