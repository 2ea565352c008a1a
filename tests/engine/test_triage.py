"""Making a long list of survivors useful: their order, a tolerance, the baseline, a sample and a time limit."""

import shutil
from pathlib import Path

import pytest

KERNEL = """
__kernel void triple(__global const double *x, __global double *out, int n) {
    int i = get_global_id(0);
    if (x[i] < -100.0)
        out[i] = 0;
    else
        out[i] = x[i] * 3.0 + 1e-4;
}
"""
FIRST_ONLY = """
import numpy as np
from host import build, run

kernel = build().triple

def test_positive():
    assert (run(kernel, np.array([1.0, 1.0, 1.0])) > 0).all()
"""
OPERATORS = ("--operator", "epsilon", "--operator", "arithmetic", "--operator", "constant")


@pytest.fixture
def loose(project):
    project.write("kernel.cl", KERNEL)
    project.write("test_it.py", FIRST_ONLY)
    return project


def test_survivors_come_in_the_order_of_the_harm_that_they_do(loose):
    run = loose.run("mutate", *OPERATORS, "--tolerance", "1e-9")
    found = {(mutant["description"], mutant["verdict"]): mutant for mutant in run.mutants}
    expected = [("* made /", 8 / 9), ("3.0 made 4.0", 1 / 3), ("+ made -", 2e-4 / 3), ("100.0 made 101.0", 0)]
    for description, change in expected:
        assert found[description, "survived"]["kernelbite"]["change"] == pytest.approx(change, rel=1e-3)
    # A ruined output, then an input that is missing, then a loose tolerance.
    order = ["* made /", "3.0 made 4.0", "100.0 made 101.0", "+ made -"]
    printed = [run.output.index(f": {description}\n") for description in order]
    assert printed == sorted(printed)
    assert run.output.index("What to do") < run.output.index("the result was garbage")

    tolerated = found["1e-12 added to what is stored", "within tolerance"]
    assert tolerated["status"] == "Ignored" and "the tolerance is 1e-09" in tolerated["statusReason"]
    assert "1 within the tolerance, and not scored" in run.output
    verdicts = list(run.verdicts().values())
    assert run.report["kernelbite"]["score"] == pytest.approx(100 * verdicts.count("killed") / (len(verdicts) - 1))


def test_the_baseline_fails_only_on_new_gaps(project):
    project.write("test_it.py", FIRST_ONLY + "\ndef test_nothing():\n    run(kernel, np.ones(1))\n")
    assert project.run("gate", "--update-baseline").status == 0
    kernel = (project.root / "kernel.cl").read_text()
    project.write("kernel.cl", "// An edit elsewhere.\n" + kernel)
    known = project.run("gate")
    assert known.status == 0 and "in the baseline" in known.output, known.output
    assert known.report["kernelbite"]["score"] < 60

    project.write("kernel.cl", kernel.replace("3.0;", "3.0;\n    out[i] *= 2.5;"))
    run = project.run("mutate", "--operator", "constant")
    (finding,) = run.report["kernelbite"]["findings"]
    old, new = sorted((m for m in run.mutants if "out[i]" in m["line"]), key=lambda m: m["location"]["start"]["line"])
    assert run.status == 1 and new["id"] in finding and old["id"] not in finding
    assert old["verdict"] == new["verdict"] == "survived"


def test_a_stored_baseline_opens_and_survives_a_partial_update(project):
    project.write("test_it.py", FIRST_ONLY)
    stored = Path(__file__).with_name("baseline-version-1.toml")
    baseline = Path(shutil.copy(stored, project.root / "kernelbite-baseline.toml"))
    assert project.run("mutate", "--operator", "epsilon").status == 0
    assert project.run("mutate", "--operator", "epsilon", "--update-baseline").status == 0
    assert baseline.read_text() == stored.read_text()
    baseline.write_text(stored.read_text()[:-9])
    broken = project.run("mutate", "--update-baseline")
    assert broken.status == 2 and "cannot read" in broken.output and baseline.read_text() == stored.read_text()[:-9]


def test_a_sample_is_that_many_and_the_list_shows_the_same(project):
    run = project.run("mutate", "--sample", 3)
    assert len(run.mutants) == 3 and "the score is that of a sample: 3 of" in run.output
    listed = project.run("mutate", "--sample", 3, "--list").output
    assert all(id in listed for id in run.verdicts()) and "3 mutants in 1 file" in listed


def test_mutants_that_time_did_not_reach_are_not_run_and_never_green(project):
    run = project.run("gate", "--max-time", 0.01)
    assert run.status == 3, run.output
    assert set(run.verdicts().values()) == {"not run"}
    assert not any(proof["toothless"] for proof in run.report["kernelbite"]["proofs"])


def test_flushing_is_not_taken_for_equivalent_where_it_changes_no_code(project):
    assert list(project.run("mutate", "--operator", "fast-math").verdicts().values()) == ["survived"]
    test = project.root / "test_it.py"
    test.write_text(test.read_text() + "\n    assert run(kernel, np.array([5e-324]))[0] == 1.5e-323\n")
    assert list(project.run("mutate", "--operator", "fast-math").verdicts().values()) == ["killed"]
