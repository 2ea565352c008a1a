"""`kernelbite stress`, on kernels that each have one known bug, beside their sound twins."""

import importlib.util
import math
import shlex
import sys
import traceback
import unittest
from types import SimpleNamespace

import numpy as np
import pytest

from kernelbite.cli._main import app
from kernelbite.core.errors import InputError
from kernelbite.mutants.stress._assertions import Watcher, check_at, pairs_in
from kernelbite.mutants.stress._pasting import text_for
from kernelbite.mutants.stress.hardenings import BY_NAME
from kernelbite.mutants.stress.records import Line

HOST = """
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, Path(__file__).with_name("kernel.cl").read_text()).build()
kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}


def rows(name, x, bug, dtype=None):
    '''One thread for each row of `x`, which gives one value.'''
    out = np.zeros(len(x), dtype or x.dtype)
    given = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x)
    result = cl.Buffer(context, cl.mem_flags.READ_WRITE, out.nbytes)
    kernels[name](queue, (len(x),), (1,), given, result, np.int32(x.shape[1]), np.int32(bug))
    cl.enqueue_copy(queue, out, result)
    return out
"""
KERNELS = """
#define ROWS(name, T) __kernel void name(__global const T *all, __global T *out, int n, int bug)
#define ROW(T) int r = get_global_id(0); __global const T *x = all + r * n

ROWS(lse, float) {
    ROW(float);
    float top = x[0], sum = 0;
    for (int j = 0; j < n; j++) top = fmax(top, x[j]);
    if (bug || isinf(top)) top = 0;
    for (int j = 0; j < n; j++) sum += exp(x[j] - top);
    out[r] = top + log(sum);
}
ROWS(variance, float) {
    ROW(float);
    float mean = 0, squares = 0;
    for (int j = 0; j < n; j++) mean += x[j] / n;
    for (int j = 0; j < n; j++) squares += bug ? x[j] * x[j] : (x[j] - mean) * (x[j] - mean);
    out[r] = squares / n - bug * mean * mean;
}
ROWS(top, int) {
    ROW(int);
    int best = bug ? 0 : x[0];
    for (int j = 0; j < n; j++) best = max(best, x[j]);
    out[r] = best;
}
ROWS(follow, int) {
    ROW(int);
    out[r] = x[x[0]];
}
ROWS(head, int) {
    ROW(int);
    int sum = 0;
    for (int j = 0; j < min(x[0], n); j++) sum += j;
    out[r] = sum;
}
ROWS(positives, float) {
    ROW(float);
    if (x[0] > 0 || !bug) out[r] = fmax(x[0], 0);
}
ROWS(lookup, float) {
    ROW(float);
    out[r] = x[bug ? (int)fabs(x[0]) : (int)fmin(fabs(x[0]), n - 1)];
}
ROWS(halvings, float) {
    ROW(float);
    float steps = 0;
    for (float v = fabs(x[0]); v < 1 && (bug || v > 0); v *= 2) steps++;
    out[r] = steps;
}
ROWS(unit, float) {
    ROW(float);
    out[r] = bug ? x[0] / fabs(x[0]) : sign(x[0]);
}
ROWS(peak, float) {
    ROW(float);
    out[r] = fmax(bug ? out[r] : 0, fabs(x[0]));
}
ROWS(first, uchar) {
    ROW(uchar);
    out[r] = x[0];
}
__kernel void twice(__global const int *x, __global long *out, int n, int bug) {
    int r = get_global_id(0);
    out[r] = bug ? (int)(2u * x[r * n]) : 2L * x[r * n];
}
"""
TESTS = """
import unittest
import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose

from host import rows

F = np.float32


def lse(bug):
    x = default_rng(0).normal(size=(3, 8)).astype(F)
    got = rows("lse", x, bug)
    assert np.allclose(x.sum(), x.astype(float).sum(), rtol=1e-6)  # of no kernel, and soon false
    assert np.allclose(np.logaddexp.reduce(x.astype(float), 1), got, rtol=1e-4)  # the reference comes first

def variance(bug):
    x = np.random.randn(3, 8)
    errors = abs(x.var(1) - rows("variance", x.astype(F), bug))
    error = errors.max()
    assert error < 1e-5

def top(bug):
    x = np.random.RandomState(0).randint(0, 100, (3, 8), np.int32)
    np.testing.assert_array_equal(rows("top", x, bug), x.max(1))

def positives(bug):
    x = np.linspace(-1, 1, 24, dtype=F).reshape(3, 8)
    assert rows("positives", x, bug).tolist() == np.maximum(x[:, 0], 0).tolist()

def lookup(bug):
    x = default_rng(0).random((3, 8), F)
    assert_allclose(rows("lookup", x, bug), x[range(3), np.fmin(abs(x[:, 0]), 7).astype(int)])

def halvings(bug):
    x = default_rng(0).uniform(0.1, 1, (3, 8)).astype(F)
    assert_allclose(rows("halvings", x, bug), [1 - np.frexp(v)[1] if 0 < abs(v) < 1 else 0 for v in x[:, 0]])

for body in (lse, variance, top, positives, lookup, halvings):
    globals()[f"test_{body.__name__}_sound"] = lambda body=body: body(0)
    globals()[f"test_{body.__name__}_bug"] = lambda body=body: body(1)


def test_indices():
    x = default_rng(0).integers(0, 16, (3, 16), np.int32)
    assert (rows("follow", x, 0) == x[range(3), x[:, 0]]).all()


def test_lengths():
    x = default_rng(0).integers(0, 16, (3, 16))
    np.testing.assert_array_equal(rows("head", x.astype(np.int32), 0), [sum(range(16)[:n]) for n in x[:, 0]])


def test_a_reference_that_overflows():
    x = default_rng(0).normal(size=(3, 8)).astype(F)
    assert_allclose(rows("lse", x, 0), np.log(np.exp(x).sum(1)), rtol=1e-4)


def test_the_same_values_drawn_twice():
    got = rows("variance", default_rng(1).normal(size=(3, 8)).astype(F), 0)
    assert_allclose(got, default_rng(1).normal(size=(3, 8)).astype(F).var(1), rtol=1e-4)


class TestCentred(unittest.TestCase):
    def test_centred(self):
        x = 2 * default_rng(0).random((3, 8), F) - 1
        self.assertLess(abs(np.sign(x[:, 0]) - rows("unit", x, 0)).max(), 1e-5)
        self.assertLess(
            abs(np.sign(x[:, 0]) - rows("unit", x, 1)).max(), 1e-5
        )


def test_a_maximum_with_fresh_memory():
    assert np.allclose(rows("peak", np.ones((3, 8), F), 1), 1)


def test_a_sum_that_wraps():
    x = default_rng(0).integers(0, 100, (3, 8), np.int32)
    np.testing.assert_equal(rows("twice", x, 0, int), 2 * x[:, 0])  # here it is the reference that does
    np.testing.assert_equal(rows("twice", x, 1, int), 2 * x[:, 0].astype(int))


def test_integers_that_the_kernels_type_cannot_hold():
    x = default_rng(0).integers(0, 100, (3, 8))
    np.testing.assert_equal(rows("first", x.astype(np.uint8), 0), x[:, 0])


def test_what_it_counts_on_in_its_draw():
    assert_allclose(rows("variance", default_rng(0).standard_normal((1, 200), F), 0), 1, rtol=0.2)


def test_a_domain():
    roots = np.sqrt(rows("unit", default_rng(0).random((3, 8), F), 0))
    assert not np.isnan(roots).any()


def test_a_draw_for_the_reference_alone():
    assert_allclose(rows("variance", F([[-1, 1]]), 0), default_rng(0).normal(size=200).var(), rtol=0.2)
"""


@pytest.fixture
def rows(project):
    project.write("host.py", HOST)
    project.write("kernel.cl", KERNELS)
    project.write("test_it.py", TESTS)
    return project


def stress(project, *arguments):
    return project.run("stress", "--json", project.scratch / "report.json", "--jobs", 1, *arguments)


def found(run):
    return {one["test"].partition("::test_")[2]: (one["kind"], one["transformation"]) for one in run.report["bugs"]}


def test_it_finds_each_bug_by_its_mildest_input_and_blames_no_sound_kernel(rows):
    run = stress(rows)
    assert found(run) == {
        "lse_bug": ("non-finite", "times-100"),
        "variance_bug": ("error", "below-1000"),
        "top_bug": ("error", "below-zero"),
        "positives_bug": ("unwritten", "poison"),
        "lookup_bug": ("fault", "plus-10"),
        "halvings_bug": ("hang", "one-zero"),
        "centred": ("non-finite", "all-half"),
        "a_maximum_with_fresh_memory": ("unwritten", "poison-large"),
        "a_sum_that_wraps": ("error", "past-30-bits"),
    }, run.output
    assert "the test compares 1.305771e+36 at [0] with 1" in run.output  # the float whose bytes are 0x7B
    doubted = {one["test"].partition("::test_")[2] for one in run.report["doubts"]}
    assert {"what_it_counts_on_in_its_draw", "a_domain"} <= doubted
    unreached = run.report["leftOut"]["no launch was seen to get a value that it draws"]
    assert unreached == ["test_it.py::test_a_draw_for_the_reference_alone"]
    assert (run.status, run.report["version"], len(run.report["stressed"])) == (1, 1, 23)
    assert "its input (normal, 3 x 8, at test_it.py:13) is scaled by 100" in run.output
    (overflow,) = (one for one in run.report["bugs"] if one["test"].endswith("lse_bug"))
    assert overflow["evidence"].startswith("the result is inf at [") and overflow["place"] == "test_it.py:16"
    _, command, *arguments = shlex.split(overflow["replay"])
    again = rows.run(command, *arguments, "--jobs", 1)
    assert again.status == 1 and overflow["evidence"] in again.output, again.output


# PoCL passes for a GPU, and writes down the first value of each row that it is given.
AS_A_GPU = """
from kernelbite.devices.opencl import device, oclgrind

def noting(self, launch, execute=device.OpenCLDevice.execute):
    if self.kind == "gpu":
        with open({log!r}, "a") as log:
            print(launch.kernel, *self.download(launch.args[0]).view("f")[::8], file=log)
    execute(self, launch)

device.OpenCLDevice._classify, device.OpenCLDevice.execute = lambda *_: ("opencl:0", "gpu"), noting
"""


def test_a_stray_or_endless_launch_never_reaches_a_gpu(rows):
    log = rows.scratch / "reached"
    rows.write("conftest.py", AS_A_GPU.format(log=str(log)))
    run = stress(rows, "-k", "lookup_bug or halvings_bug")
    assert found(run) == {"lookup_bug": ("fault", "plus-10"), "halvings_bug": ("hang", "one-zero")}, run.output
    assert any("not tried on a GPU" in note and "one-inf" in note for note in run.report["notes"])
    reached = [line.split() for line in log.read_text().splitlines()]
    last_rows = [abs(float(values[-1])) for kernel, *values in reached if kernel == "lookup"]
    assert len(set(last_rows)) > 3 and not any(value >= 8 for value in last_rows)
    starts = {float(value) for kernel, *values in reached if kernel == "halvings" for value in values}
    assert len(starts) > 3 and 0 not in starts

    rows.write("conftest.py", AS_A_GPU.format(log=str(log)) + "oclgrind.simulator = lambda: None")
    run = stress(rows, "-k", "lookup_bug")
    assert run.status == 3 and "kernelbite[oclgrind]" in run.output and not run.report["stressed"], run.output


CUDA = '''
import cupy as cp
import numpy as np

code = """extern "C" __global__ void unit(float *x, float *y) { y[threadIdx.x] = x[threadIdx.x] / fabsf(x[0]); }"""
code += """extern "C" __global__ void lowest(long long *y) { *y = -__int_as_float(0x7f800000); }"""
unit, lowest = cp.RawKernel(code, "unit"), cp.RawKernel(code, "lowest")


def assert_close(got, want):
    if not (abs(got - want) < 1e-4).all():
        raise AssertionError("they differ")


def scaled(x):
    y = cp.empty(8, "f")
    unit((1,), (8,), (x, y))
    return y


def reference(x):
    return x / max(abs(x[0]), 1e-30)


def test_own_helper():
    x = cp.random.default_rng(0).standard_normal(8).astype("f")
    assert_close(scaled(x).get(), reference(x.get()))


def test_streams():
    with cp.cuda.Stream(non_blocking=True):
        y = scaled(cp.asarray(np.ones(8, "f")))
    assert scaled(y).get().tolist() == [1] * 8


def test_cast():
    lowest((1,), (1,), (cp.zeros(1, "l"),))


def test_stray():
    scaled(cp.ones(4, "f"))
'''


def test_cupys_generators_a_projects_own_helper_and_the_checkers_findings(bare):
    bare.write("test_it.py", CUDA)
    run = stress(bare, "test_it.py", "--device", "cuda-sim")
    expected = {"own_helper": ("non-finite", "one-zero"), "streams": ("fault", "overlap"), "stray": ("fault", "")}
    assert found(run) == expected | {"cast": ("undefined", "")}, run.output


AT_IMPORT = """
import numpy as np
from host import rows

X = np.random.default_rng(0).random((3, 8), "f")

def test_it():
    weights = np.random.default_rng(1).random(3)
    np.testing.assert_allclose(weights * rows("halvings", X, 1), weights * rows("halvings", X, 0))

if __name__ == "__main__":
    test_it()
"""


@pytest.mark.parametrize("tests", [(), ("--run", shlex.join([sys.executable, "test_it.py"]))], ids=["pytest", "script"])
def test_values_that_a_module_draws_as_it_loads(rows, tests):
    rows.write("test_it.py", AT_IMPORT)
    run = stress(rows, *tests, "--only", "all-zero")
    assert [one["kind"] for one in run.report["bugs"]] == ["hang"], run.output


def test_with_nothing_to_change_it_cannot_judge(project):
    marked = "import pytest\n@pytest.mark.parametrize('n', [900, 3, 800, 2])\ndef test_red(n):\n    assert n > 2"
    project.write("test_red.py", marked)
    project.write("test_unread.py", "import no_such_module")
    run = stress(project, "--skip-red", "--cases", 1)
    assert run.status == 3 and "no array comes from a random generator" in run.output, run.output
    assert run.report["leftOut"]["it fails as it is"] == ["test_red.py::test_red[2]", "test_unread.py"]
    (others,) = (tests for why, tests in run.report["leftOut"].items() if "--cases" in why)
    assert others == ["test_red.py::test_red[800]", "test_red.py::test_red[900]"]


def read(folder, text, watched=None):
    """The pairs in the check that fails, or in that of the line `watched`."""
    script = folder / "checks.py"
    script.write_text(text)
    names = {"np": np, "math": math, "pytest": pytest, "self": unittest.TestCase()}
    names |= {"got": np.float32([1, 2]), "want": np.float32([1, 3]), "distance": math.dist}
    pairs, code, tracer = [], compile(text, script, "exec"), sys.gettrace()
    if watched:
        sys.settrace(Watcher(Line(str(script), watched), lambda *check: pairs.extend(pairs_in(*check))))
    try:
        exec(code, names)
    except (AssertionError, pytest.fail.Exception) as error:
        frame, line = list(traceback.walk_tb(error.__traceback__))[1]
        pairs += pairs_in(check_at(str(script), line), frame)
    finally:
        sys.settrace(tracer)
    return [(np.ravel(first).tolist(), np.ravel(second).tolist()) for _, first, second in pairs]


@pytest.mark.parametrize(
    "text",
    [
        "assert abs(got - want).sum() == 0",
        "assert distance(got, want) < 1e-5",
        "assert 1 - np.dot(got, want) / np.linalg.norm(got) / np.linalg.norm(want) < 1e-5",
        "assert got.shape == want.shape and got.tolist() == pytest.approx(want.tolist())",
        "assert all(abs(a - b) < 1e-5 for a, b in zip(got, want))",
        "want = want + 1 - np.ones(2)\nerrors = got - want\nworst: float = abs(errors).max()\nassert worst < 1e-5",
        "if abs(got - want).max() > 1e-5:\n    print(got)\n    pytest.fail('off')",
        "bound = np.float32(1e-5)\nself.assertLess(abs(got - want).max(), bound)",
    ],
)
def test_the_arrays_of_a_check_that_does_its_own_arithmetic(tmp_path, text):
    assert read(tmp_path, text) == [([1, 2], [1, 3])]


def test_a_check_that_holds_is_read_past_others_that_fail(tmp_path):
    text = "assert not got.any()\nassert not want.any()\nb = float(\n  want[1]\n)\n"
    text += "assert math.isclose(b + 1, b, rel_tol=1)"
    assert read(tmp_path, text, watched=6) == [([4], [3])]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--only", "huge"], "no transformation 'huge'; there are poison"), (["--input", "1"], "--input needs --test")],
)
def test_bad_options(arguments, words):
    with pytest.raises(InputError, match=words):
        app(["stress", *arguments], standalone_mode=False)


TORCH = """
import torch
from host import rows

def lse(x, bug):
    return torch.from_numpy(rows("lse", x.detach().float().numpy(), bug)).to(x.dtype)

def test_bug():
    x = torch.randn(3, 8, dtype=torch.bfloat16, requires_grad=True)
    torch.testing.assert_close({"y": x.logsumexp(1)}, {"y": lse(x, 1)})

def test_sound():
    x = torch.empty(3, 8, dtype=torch.float16).normal_()
    assert lse(x, 0).allclose(x.logsumexp(1), rtol=1e-2)

def test_padding():
    padded = torch.empty(4)
    padded[:3] = lse(torch.ones(3, 8), 0)
    assert not padded.view(torch.int32).eq(-1).any()
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch: tox -e tests")
def test_torchs_generators_memory_and_comparisons(rows):
    rows.write("test_it.py", TORCH)
    run = stress(rows)
    assert found(run) == {"bug": ("non-finite", "times-100"), "padding": ("unwritten", "poison")}, run.output
    allowed = {one["dtype"]: (one["call"], one["rtol"], one["atol"]) for one in run.report["tolerances"]}
    assert allowed == {"bfloat16": ("assert_close", 0.016, 1e-5), "float16": ("allclose", 0.01, 1e-8)}


def test_the_copy_of_a_method_runs_where_it_is_pasted(tmp_path):
    source = "class TestIt:\n    def test_it(self):\n        x = np.ones(2)\n        return x\n"
    (file := tmp_path / "test_it.py").write_text(source)
    draw = SimpleNamespace(input=1, line=Line(str(file), 3), span=(3, 3, 12, 22), call="numpy.random.rand")
    subject = SimpleNamespace(test="test_it.py::TestIt::test_it", plain=SimpleNamespace(draws=[draw]), inputs={1: draw})
    copies = [text_for(subject, BY_NAME[name], frozenset([1])) for name in ("times-10", "all-zero")]
    exec("\n".join([source, *copies]), names := {"np": np})
    pasted = names["TestIt"]()
    assert (pasted.test_it_times_10().tolist(), pasted.test_it_all_zero().tolist()) == ([10, 10], [0, 0])
