"""What a report tells the tests to change is tried: tighter tolerances, and the inputs that the hunt finds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kernelbite.mutants.reports.loading import read_report
from kernelbite.mutants.stress._measuring import measure
from kernelbite.mutants.stress.hardenings import BY_NAME
from kernelbite.mutants.stress.records import Line

KERNEL = """
__kernel void clip(__global const double *x, __global double *out, int n) {
    int i = get_global_id(0);
    double v = fmin(x[i], 50.0);
    out[i] = fmax(v, -20.0) * 3.0 + 0.0012345;
}
"""
TEST = """
import numpy as np, pytest
from host import build, run

kernel = build().clip
@pytest.mark.parametrize("top", [50, 10])
def test_clip(top):
    x = np.random.default_rng(0).normal(size=16)
    np.testing.assert_allclose(run(kernel, x), np.clip(x, -20, top) * 3 + 0.0012345, rtol=0.01, atol=0.01)
"""
VACUOUS = """
def test_small():
    assert_close(run(kernel, np.full(4, 1e-3)), 0.004)

def assert_close(got, want):
    assert np.allclose(got, want, atol=0.5)
"""


OPERATORS = [word for name in ("constant", "call", "digit") for word in ("--operator", name)]


def survivors(run):
    return {id for id, verdict in run.verdicts().items() if verdict == "survived"}


def test_following_the_advice_catches_just_what_it_says(project):
    project.write("kernel.cl", KERNEL)
    project.write("test_it.py", TEST + VACUOUS)
    hunted = project.run("mutate", *OPERATORS, "--hunt", "--hunt-time", 600, "--html", project.scratch / "report.html")
    report = read_report(project.scratch / "report.json")
    empty, loose = report.tolerances
    assert (empty.place, empty.passes_zeros, loose.passes_zeros) == ("test_it.py:11", True, False), hunted.output
    assert loose.seen < 1e-14 and loose.allowed >= 0.01 and loose.catches
    assert (
        "All zeros would pass" in hunted.output and "caught by test_it.py::test_clip[50] if its input" in hunted.output
    )
    # Only a scale of 100 or more meets both bounds.
    (added,) = report.added_inputs
    assert added.transformation == "times-100" and added.text in hunted.output
    assert "def times_100(x):\n    x *= 100\n" in (project.scratch / "report.html").read_text()

    cures = {one.mutant.id: one.cure for one in report.outcomes}
    assert {cures[id] for id in added.catches} == {f"Paste the copy of test_clip in which {added.change}"}
    assert any(cure.startswith("Tighten the tolerance at test_it.py:8 to rtol=1e-") for cure in cures.values())

    pasted = f"{TEST}{VACUOUS}\n\n{added.text}\n"
    project.write("test_it.py", pasted.replace("rtol=0.01, atol=0.01", "rtol={}, atol={}".format(*loose.safe), 1))
    assert added.text.partition("\n")[0].endswith("that fail with this input, or find out why: [10]")
    after = project.run("mutate", *OPERATORS, "--", "--deselect", "test_it.py::test_clip_times_100[10]")
    assert survivors(after) == survivors(hunted) - {*added.catches, *loose.catches}, after.output


HALVES = """
__kernel void blend(__global const float *x, __global float *out, int n) {
    int i = get_global_id(0);
    out[i] = x[i] * 0.7312f + 0.25f;
}
"""
OWN_HELPER = """
import math
import numpy as np
from host import build, run

kernel = build().blend

def assert_close(got, want, atol, rtol=2e-3):
    assert (abs(got - want) <= atol + rtol * abs(want)).all()

def test_blend():
    x = np.random.default_rng(0).uniform(size=1000).astype("f")
    got, want = run(kernel, x).astype("e"), (x.astype(float) * 0.7312 + 0.25).astype("e")
    assert_close(got, want, 1e-3)
"""


def test_a_second_rounding_is_caught_by_counting_at_the_projects_own_helper(project):
    project.write("kernel.cl", HALVES)
    project.write("test_it.py", OWN_HELPER)
    weak = project.run("mutate", "--operator", "digit")
    (tolerance,) = weak.report["kernelbite"]["tolerances"]
    assert [tolerance[key] for key in ("place", "rtol", "atol", "safe")] == ["test_it.py:13", 2e-3, 1e-3, None]
    (cause,) = weak.report["kernelbite"]["causes"]
    assert cause["cure"].startswith("Limit how many elements differ at test_it.py:13, in test_blend: "), weak.output

    project.write("test_it.py", OWN_HELPER + f"    {cause['cure'].split('`')[1]}\n")
    assert set(project.run("mutate", "--operator", "digit").verdicts().values()) == {"killed"}


VALUES = arrays(float, 3, elements=st.sampled_from([0, 1, 1.05, 1.2, -1, 1e-3, np.inf, -np.inf, np.nan]))


@given(VALUES, VALUES, st.sampled_from([0, 0.1]), st.sampled_from([0, 0.01, 1.1]))
def test_a_comparison_is_measured_as_numpy_judges_it(got, want, rtol, atol):
    found = measure((Line("", 0), 0), "allclose", (got, want), (rtol, atol), None)
    close = np.isclose(got, want, rtol, atol, equal_nan=True)
    assert found.held == (found.share <= 1) == close.all()
    assert sorted(element.index for element in found.elements) == np.flatnonzero(~close).tolist()
    assert found.differing == np.sum(~np.isclose(got, want, 0, 0, equal_nan=True))
    assert found.sides[0].could_be_zero == np.allclose(0, want, rtol, atol)


@pytest.mark.parametrize("shape", [(5,), (2, 3, 4)])
def test_a_statement_to_paste_does_to_a_tensor_what_it_does_to_an_array(shape):
    torch = pytest.importorskip("torch", reason="needs torch: tox -e tests")
    for hardening in (one for one in BY_NAME.values() if one.statement):
        array = np.random.default_rng(0).normal(0, 50, shape).astype(int if hardening.of == "integers" else float)
        tensor = torch.tensor(array)
        for x in (array, tensor):
            exec(hardening.statement, {"x": x})
        np.testing.assert_array_equal(tensor.numpy(), array, hardening.name)
