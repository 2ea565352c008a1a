"""The audit names what a weak test lacks, the report says what to add, and adding just that catches the survivors."""

import json

KERNEL = """
__kernel void unit(__global const float *x, __global const float *w, __global float *y, int rows, int width, int pad) {
    int r = get_global_id(0);
    if (r >= rows) return;
    float sum = 0;
    for (int c = 0; c < width; c++) sum += x[r * width + c] * x[r * width + c];
    float scale = sum > 0 ? rsqrt(sum) : 0;
    y[r + pad] = scale * w[r];
}
"""
TEST = """
import numpy as np
import pyopencl as cl
from host import build, context, queue

kernel = build().unit

def unit(x, w, pad):
    y = np.zeros(8, "f")
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in (x, w, y)]
    kernel(queue, (4,), (2,), *buffers, *np.int32([*x.shape, pad]))
    cl.enqueue_copy(queue, y, buffers[2])
    return y[pad : pad + 4]

def test_it():
    x, w, pad = np.random.default_rng(0).normal(size=(4, 4)).astype("f"), np.ones(4, "f"), 0
    norms = np.linalg.norm(x, axis=1)
    np.testing.assert_allclose(unit(x, w, pad), w / np.where(norms, norms, np.inf), rtol=1e-5)

def test_against_itself():
    x = np.random.default_rng(1).normal(size=(4, 4)).astype("f")
    assert (unit(x, x[0], 0) == unit(x, x[0], 0)).all()
"""
OPERATORS = ("--operator", "input", "--operator", "guard", "--operator", "epsilon")


def test_the_advice_names_each_missing_input_and_works(project):
    project.write("kernel.cl", KERNEL)
    project.write("test_it.py", TEST)
    weak = project.run("mutate", *OPERATORS, "--sarif", sarif := project.scratch / "report.sarif")
    audit = weak.report["kernelbite"]["audit"]
    assert audit[:3] == [
        "constant input: w of unit is all 1 in test_it",
        "always equal: rows and width (4) of unit",
        "always 0: pad of unit",
    ]
    assert audit[3].startswith("no row of zeros: x (from") and audit[3].endswith("which divides at kernel.cl:6")
    advice = {
        m["description"]: (m["kernelbite"]["cure"], m["kernelbite"]["saw"][0])
        for m in weak.mutants
        if m["verdict"] == "survived"
    }
    assert advice.pop("1e-12 added to what is stored")[0].startswith("Compare bits")
    assert advice == {
        "w ignored: read as all 1": (
            "Give `w` values that differ, such as random ones",
            "in test_it, `w` was always all 1",
        ),
        "pad ignored: read as 0": ("Add a case in which `pad` is not 0", "`pad` was always 0"),
        "the guard dropped": ("Add an input with a row of zeros", "`x` had no row of zeros"),
    }
    assert "test_against_itself passed with a ruined output" in weak.output
    ranked = [one["ruleId"] for one in json.loads(sarif.read_text())["runs"][0]["results"]]
    assert ranked == ["input", "input", "guard", "epsilon"]

    project.write("test_it.py", TEST.replace('np.ones(4, "f"), 0', "np.float32([1, 2, 3, 4]), 3; x[1] = 0"))
    better = project.run("mutate", *OPERATORS[:4])
    assert set(better.verdicts().values()) == {"killed"}, better.output
    left = [line.partition(":")[0] for line in better.report["kernelbite"]["audit"]]
    assert left[0] == "always equal" and not {"constant input", "always 0", "no row of zeros"} & set(left)


SHARPEN = """
double curve(double v, double order) { return order > 1 ? v * v * 3.0 : v; }

__kernel void sharpen(__global const double *x, __global double *out, __global const double *power) {
    int i = get_global_id(0);
    out[i] = curve(x[i] / power[0], power[0]);
}
"""
ONE_POWER = """
import numpy as np
import pyopencl as cl
from host import build, context, queue

def test_it():
    x, out = np.arange(1.0, 6.0), np.zeros(5)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in (x, out, np.ones(1))]
    build().sharpen(queue, (5,), None, *buffers)
    cl.enqueue_copy(queue, out, buffers[1])
    assert (out == x).all()
"""


def test_a_parameter_that_never_varied_is_named_even_behind_a_call(project):
    project.write("kernel.cl", SHARPEN)
    project.write("test_it.py", ONE_POWER)
    run = project.run("mutate", "--operator", "arithmetic")
    causes = run.report["kernelbite"]["causes"]
    assert not any("row" in cause["cure"] for cause in causes), run.output  # neither `x` nor `power` needs one of zeros
    assert len(causes) == 2 and all(c["why"].endswith("`power` (1) never varied, so try other values") for c in causes)
