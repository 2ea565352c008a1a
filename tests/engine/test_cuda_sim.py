"""Mutation of CuPy kernels with no GPU, and the simulator as the checker in front of one."""

import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "cuda"
THREE = [word for name in ("epsilon", "fmad", "nan-count") for word in ("--operator", name)]

REVERSE = '''
import cupy
import numpy as np

SOURCE = r"""
__constant__ int shift[1];
template <typename T> __global__ void reverse(const T *x, T *out, int n) {
    __shared__ T tile[32];
    int t = threadIdx.x;
    if (t < n)
        tile[t] = x[t];
    __syncthreads();
    for (int done = 0; done != 2; done += 2)
        if (t < n)
            out[t] = tile[n - 1 - t] + shift[0];
    HIDDEN
}
"""
module = cupy.RawModule(code=SOURCE, name_expressions=["reverse<int>"])

def test_it():
    cupy.ndarray(1, np.int32, module.get_global("shift"))[...] = 10
    out = cupy.zeros(5, np.int32)
    module.get_function("reverse<int>")((1,), (32,), (cupy.arange(5, dtype=np.int32), out, 5))
    assert out.tolist() == [14, 13, 12, 11, 10]
'''
INDEXED = '''
pair = cupy.RawModule(code="""extern "C" {
__global__ void choose(int *at) { *at = 3; }
__global__ void take(int *at, int *x) { *x = *(x + *at); }
}""")

def test_an_index_from_another_kernel():
    at, x = cupy.zeros(1, np.int32), cupy.arange(4, dtype=np.int32)
    pair.get_function("choose")((1,), (1,), (at,))
    pair.get_function("take")((1,), (1,), (at, x))
    assert x[0] == 3
'''
# With its checks off, the simulator is as blind as a GPU. The engine is told that it is one.
PRETEND = """
from kernelbite.devices.virtual.device import simulator

simulator(like_cupy=True).kind = "gpu"
"""


@pytest.fixture
def simulated(bare):
    bare.environment["KERNELBITE_DEVICE"] = "cuda-sim"
    return bare


def reasons(run, operator):
    return [mutant.get("statusReason", "") for mutant in run.mutants if mutant["mutatorName"] == operator]


def test_the_example_needs_no_gpu(simulated):
    shutil.copytree(EXAMPLE, simulated.root, dirs_exist_ok=True)
    weak = simulated.run("mutate", "tests/test_weak.py", *THREE)
    assert weak.status == 1 and set(weak.verdicts().values()) == {"survived", "not reached"}, weak.output
    strong = simulated.run("gate")
    assert strong.status == 0 and "CUDA simulated on the CPU" in strong.output, strong.output
    assert {strong.verdicts()[mutant] for mutant in weak.verdicts()} == {"killed"}


@pytest.mark.gpu
@pytest.mark.parametrize("test", ["weak", "strong"])
def test_the_example_gets_the_same_verdicts_on_a_gpu(simulated, test):
    shutil.copytree(EXAMPLE, simulated.root, dirs_exist_ok=True)
    without, real = (simulated.run("mutate", f"tests/test_{test}.py", "--device", on) for on in ("cuda-sim", "cuda"))
    assert real.verdicts() == without.verdicts() and len(real.verdicts()) > 20


@pytest.mark.parametrize("gpu", ["none", "pretended", pytest.param("real", marks=pytest.mark.gpu)])
def test_dangerous_mutants_are_stopped_by_the_simulator(simulated, gpu):
    simulated.write("test_it.py", REVERSE.replace("HIDDEN", "") + INDEXED)
    if gpu == "pretended":
        simulated.write("conftest.py", PRETEND)
        simulated.environment["KERNELBITE_SIM_SKIP"] = "all"
    operators = [word for name in ("barrier", "bounds", "constant") for word in ("--operator", name)]
    run = simulated.run("mutate", "test_it.py", *operators, *(["--device", "cuda"] if gpu == "real" else []))
    (barrier,) = reasons(run, "barrier")
    assert "a race on byte" in barrier and "test_it.py:10" in barrier and "test_it.py:14" in barrier
    assert any("a read out of bounds at test_it.py:10" in reason for reason in reasons(run, "bounds")), run.output
    assert any("in take, a read out of bounds" in reason for reason in reasons(run, "constant")), run.output
    assert "timeout" in run.verdicts().values() and "not run" not in run.verdicts().values(), run.output


def test_what_the_simulator_refuses_never_reaches_a_gpu_unscreened(simulated):
    # Only a mutant of the loop comes to the PTX.
    hidden = 'for (int i = 5; i < n; i++) asm volatile("mov.u32 %0, %%pm0;" : "=r"(out[0]));'
    simulated.write("test_it.py", REVERSE.replace("HIDDEN", hidden))
    simulated.write("conftest.py", PRETEND)
    simulated.environment["KERNELBITE_SIM_SKIP"] = "all"
    run = simulated.run("mutate", "test_it.py", "--operator", "bounds")
    unrun = [mutant["statusReason"] for mutant in run.mutants if mutant["verdict"] == "not run"]
    assert unrun and all("meet a checker, and cuda-sim lacks the register %pm0" in reason for reason in unrun), (
        run.output
    )


@pytest.mark.parametrize("device", ["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_snippets_of_elementwise_and_reduction_kernels_are_mutated(bare, device):
    bare.environment["KERNELBITE_DEVICE"] = device
    bare.write(
        "test_it.py",
        """
        import cupy

        scale = cupy.ElementwiseKernel("T x, raw T k", "T y", "y = x * k[i % 2]", "scale")
        total = cupy.ReductionKernel(
            "T x", "T y",
            "x * x",
            "a + b",
            "y = a / 2",
            0, "total",
        )

        def test_scale():
            assert scale(cupy.asarray([2.0, 3.0, 4.0]), cupy.asarray([5.0, 7.0])).tolist() == [10, 21, 20]

        def test_total_weakly():
            assert total(cupy.asarray([1.0, 1.0])) == 1
        """,
    )
    run = bare.run("mutate", "test_it.py", "--operator", "arithmetic", "--operator", "epsilon")
    verdicts = {}
    for mutant in run.mutants:
        verdicts.setdefault((mutant["location"]["start"]["line"], mutant["mutatorName"]), set()).add(mutant["verdict"])
    assert {mutant["file"] for mutant in run.mutants} == {"test_it.py"}, run.output
    assert {line for line, _ in verdicts} == {3, 6, 7, 8}, run.output
    assert verdicts[3, "epsilon"] == verdicts[7, "arithmetic"] == verdicts[8, "epsilon"] == {"killed"}, run.output
    assert "survived" in verdicts[6, "arithmetic"], run.output  # for ones, x / x is x * x
