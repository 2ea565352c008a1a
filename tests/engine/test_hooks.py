"""However a project builds and launches its kernel, the mutant is the one that runs."""

import pytest

HEAD = """import functools
import numpy as np
import pyopencl as cl
import pytest
from host import *
X = np.arange(1.0, 5.0)
"""
WAYS = {
    "built in the test": """
def test_it():
    assert run(build().triple, X).tolist() == [3, 6, 9, 12]
""",
    "built in a fixture": """
@pytest.fixture(scope="session")
def kernel():
    return build().all_kernels()[0]

def test_it(kernel):
    assert run(kernel, X).tolist() == [3, 6, 9, 12]
""",
    "launched in a fixture": """
@pytest.fixture(scope="module")
def result():
    return run(build().triple, X)

def test_shape(result):
    assert result.shape == (4,)

def test_it(result):
    assert result.tolist() == [3, 6, 9, 12]
""",
    "launched at import": """
RESULT = run(build().triple, X)

def test_it():
    assert RESULT.tolist() == [3, 6, 9, 12]
""",
    "result remembered": """
@functools.cache
def result():
    return run(build().triple, X)

def test_it():
    assert result().tolist() == [3, 6, 9, 12]
""",
    "arguments set by hand": """
import unittest

class TestIt(unittest.TestCase):
    def test_it(self):
        kernel = cl.Kernel(build(), "triple")
        kernel.set_scalar_arg_dtypes([None, None, np.int32])
        x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=X)
        kernel.set_args(x, x, 3)
        kernel.set_arg(2, np.int32(4))
        cl.enqueue_nd_range_kernel(queue, kernel, (2,), (2,), g_times_l=True).wait()
        out = np.empty(4)
        cl.enqueue_copy(queue, out, x)
        self.assertEqual(out.tolist(), [3, 6, 9, 12])
""",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_test_kills_what_it_can_see_and_no_more(project, way):
    project.write("test_it.py", HEAD + WAYS[way])
    project.bugs(("harmless", "kernel.cl", "x[i] * 3.0", "3.0 * x[i]"))
    run = project.run("mutate", "--operator", "epsilon", "--operator", "harmless")
    assert list(run.verdicts("epsilon").values()) == ["killed"], run.output
    assert run.verdicts("harmless") == {"harmless": "survived"}
    (epsilon,) = [mutant for mutant in run.mutants if mutant["mutatorName"] == "epsilon"]
    assert run.killers(epsilon)[0].endswith("::test_it")
    assert (epsilon["file"], epsilon["line"]) == ("kernel.cl", "out[i] = x[i] * 3.0;")


def test_a_string_with_options_and_a_header_is_traced_and_counted_once(project):
    project.write("include/scale.h", "double scale(double v) {\n    return v * FACTOR;\n}\n")
    project.write(
        "test_it.py",
        HEAD
        + '''import pyopencl.array
SOURCE = """
#include "scale.h"
__kernel void shifted(__global const double *x, __global double *out, int n) {
    out[get_global_id(0)] = scale(x[get_global_id(0)]) + 0.5;
}
"""

@pytest.mark.parametrize("factor", [3, 5])
def test_it(factor):
    kernel = cl.Program(context, SOURCE).build(["-I", "include", f"-DFACTOR={factor}"]).shifted
    doubled = (cl.array.to_device(queue, X) * 2).get()
    assert run(kernel, doubled).tolist() == (2 * X * factor + 0.5).tolist()
''',
    )
    project.bugs(("unscaled", "include/scale.h", "v * FACTOR", "v"))
    run = project.run("mutate", "--operator", "arithmetic", "--operator", "unscaled")
    assert run.status == 0, run.output
    assert run.verdicts("unscaled") == {"unscaled": "killed"}
    assert sorted((mutant["file"], mutant["line"]) for mutant in run.mutants if mutant["id"] != "unscaled") == [
        ("include/scale.h", "return v * FACTOR;"),
        ("test_it.py", "out[get_global_id(0)] = scale(x[get_global_id(0)]) + 0.5;"),
    ]


def test_schemata_and_single_compiles_agree(project):
    project.write("kernel.cl", (project.root / "kernel.cl").read_text().replace("* 3.0", "> 9.0 ? 0.5 : x[i] * 3.0"))
    switched, single = project.run("mutate"), project.run("mutate", "--no-schemata")
    assert switched.verdicts() == single.verdicts()
    assert {"killed", "crashed", "survived", "not reached"} <= set(single.verdicts().values())
    assert "singly" not in switched.output


def test_a_mutant_that_compiles_to_the_same_code_is_equivalent(project):
    project.write(
        "kernel.cl",
        """
        __kernel void triple(__global const double *x, __global double *out, int n) {
            int i = get_global_id(0);
            double unused = x[0] + 7.0;
            if (i < n)
                out[i] = x[i] * 3.0 + x[i] * 1e-30;
        }
        """,
    )
    run = project.run("mutate", "--operator", "constant", "--operator", "arithmetic")
    assert {mutant["verdict"] for mutant in run.mutants if "unused" in mutant["line"]} == {"equivalent"}
    assert "survived" in {mutant["verdict"] for mutant in run.mutants if "1e-30" in mutant["line"]}


def test_a_kernel_that_no_test_launches_is_not_reached(project):
    text = (project.root / "kernel.cl").read_text()
    project.write("kernel.cl", text + text.replace("triple", "forgotten"))
    run = project.run("mutate", "--operator", "epsilon")
    assert run.status == 1
    assert sorted(run.verdicts().values()) == ["killed", "not reached"]
    assert "forgotten: 1 mutant, never launched" in run.output


def test_launched_only_keeps_what_a_launched_kernel_can_call(project):
    text = (project.root / "kernel.cl").read_text()
    shared = "void fill(__global float *y, float v) { *y = v; }\n"
    forgotten = "__kernel void forgotten(__global float *y) { y[1] = y[2]; y[3] = y[4]; fill(y, 1); }\n"
    never = text.replace("{", "{ if (get_global_id(0) == 123456) fill(0, 2);", 1)
    project.write("kernel.cl", shared + never + forgotten)
    run = project.run("mutate", "--operator", "epsilon", "--launched-only", "--sample", "2")
    assert sorted(run.verdicts().values()) == ["killed", "not reached"]
    said = " ".join(run.output.split())
    assert "--launched-only left out 2 mutants of 1 kernel that no test launches: forgotten (2)" in said
    assert "forgotten, triple: 1 mutant kernel.cl:1" in said


@pytest.mark.parametrize("device", ["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_cupy_module_with_templates_and_constants(bare, device):
    bare.environment["KERNELBITE_DEVICE"] = device
    bare.write(
        "test_it.py",
        '''
        import cupy
        import numpy as np
        import pytest

        SOURCE = r"""
        __constant__ double factor[1];
        template <typename T> __global__ void scale(const T *x, T *out) {
            out[threadIdx.x] = x[threadIdx.x] * (T)factor[0];
        }
        """
        module = cupy.RawModule(code=SOURCE, name_expressions=["scale<float>", "scale<double>"])

        @pytest.mark.parametrize("name", ["float", "double"])
        def test_it(name):
            cupy.ndarray(1, np.float64, module.get_global("factor"))[...] = 3
            x = cupy.arange(1, 5, dtype=name[0])
            out = cupy.empty_like(x)
            module.get_function(f"scale<{name}>")((1,), (4,), (x, out))
            assert (out + 0).get().tolist() == [3, 6, 9, 12]
        ''',
    )
    run = bare.run("mutate", ".")
    assert list(run.verdicts("epsilon").values()) == ["killed"], run.output
    assert set(run.verdicts("arithmetic").values()) == set(run.verdicts("statement").values()) == {"killed"}
    assert set(run.verdicts("bounds").values()) == {"crashed"}
    assert {mutant["file"] for mutant in run.mutants} == {"test_it.py"}
    assert "singly" not in run.output


def test_a_kernel_that_pocl_miscompiles_unless_it_is_inlined_still_gets_a_switch(bare):
    selection = ("-k", "TestSoftmax and test_gradient", "--operator", "arithmetic", "--operator", "statement")
    run = bare.run("mutate", *selection, "--launched-only", "--sample", 2)
    assert set(run.verdicts().values()) == {"killed"} and "singly" not in run.output, run.output
