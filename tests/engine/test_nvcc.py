"""Whole runs on a project that nvcc builds."""

import sys

import pytest

from kernelbite.core.errors import DeviceError
from kernelbite.devices.compiled.device import device_named
from kernelbite.devices.nvcc._finding import find_nvcc
from kernelbite.devices.source import Source
from kernelbite.mutants.engine.clock import Clock
from kernelbite.mutants.engine.messages import Scope, Setup
from kernelbite.mutants.hosts.programs import Programs

HEADER = """
    #pragma once
    constexpr int BLOCK = 32;
    __constant__ float offset = 0;
    __device__ const int steps[1] = {4};
    template <class T> struct View { int size; T *data; };
    template <class T> __device__ T shifted(T value, int step) { return step == sizeof(T) ? value + offset : T(); }
    __device__ int count;
    __device__ inline void twice() { if (!threadIdx.x && !blockIdx.x) count = 2; }
    template <class T> __global__ void never_made(T *) {}
"""
MAIN = """
    #include <cmath>
    #include "ops.cuh"

    namespace cuda { namespace {
    template <class T> __global__ void shift(View<T> x, T *y) {
        int i = blockIdx.x * BLOCK + threadIdx.x;
        if (i < x.size) y[i] = shifted(x.data[i], steps[blockIdx.y]);
        twice();
    }
    } }
    __global__ void unused(float *y) { y[0] = y[1] - y[2]; }
    template <class F> __global__ void each(F f) { f(); }

    int main(int count, char **) {
        const int n = 64;
        float one = 1, host[n], *x, *y;
        for (int i = 0; i < n; i++) host[i] = i;
        cudaMalloc(&x, n * 4), cudaMalloc(&y, n * 4);
        cudaMemcpy(x, host, n * 4, cudaMemcpyHostToDevice), cudaMemcpyToSymbol(offset, &one, 4);
        int blocks = (n + BLOCK - 1) / BLOCK;
        cuda::shift<<<dim3(blocks, 1), BLOCK>>>(View<float>{n, x}, y);
        each<<<1, 1>>>([] __device__ { twice(); });
        cudaMemcpy(host, y, n * 4, cudaMemcpyDeviceToHost);
        for (int i = 0; i < n; i++) if (count == 1 && fabs(host[i] - (i + 1)) > 1e-3) return 1;
    }
"""


@pytest.fixture
def compiled(bare):
    try:
        find_nvcc()
    except DeviceError as error:
        pytest.skip(str(error))
    bare.write("ops.cuh", HEADER)
    bare.write("main.cu", MAIN)
    bare.environment["KERNELBITE_DEVICE"] = "cuda-sim"
    return bare


def only(*operators):
    return [word for name in operators for word in ("--operator", name)]


def test_kernels_and_launches_get_the_verdicts_of_edits_made_by_hand(compiled):
    build = ("--build", "nvcc --extended-lambda main.cu -o main")
    run = compiled.run(
        "mutate", *build, "--run", "PYTHONPATH=x ./main", *only("arithmetic", "constant", "grid", "launch-axes")
    )
    assert {(m["file"], m["description"]): m["verdict"] for m in run.mutants} == {
        ("ops.cuh", "+ made -"): "killed",
        ("ops.cuh", "4 made 5"): "killed",
        ("ops.cuh", "2 made 3"): "not run",
        ("main.cu", "* made +"): "killed",
        ("main.cu", "+ made -"): "crashed",
        ("main.cu", "- made +"): "not reached",
        ("main.cu", "the grid rounded down"): "survived",
        ("main.cu", "x and y of the grid swapped"): "killed",
    }, run.output
    assert "host code uses BLOCK too" in run.output and "it is made from a lambda in host code" in run.output
    assert "offset gives a variable its size or first value" in run.output and "each uses twice too" in run.output
    assert "never_made (ops.cuh)" in run.output and "unused (main.cu)" not in run.output
    assert "leaves the last block partly empty" in run.output and "exits 0 even if" not in run.output
    assert sorted(path.name for path in compiled.root.iterdir()) == ["main.cu", "ops.cuh"]


def test_a_program_that_cannot_fail_is_named_and_an_edit_confirms_it(compiled):
    """It is a library, so its kernels are read while it is being loaded."""
    compiled.write("drive.py", "import ctypes; ctypes.CDLL('./main.so').main(2, None)")
    build = "nvcc --extended-lambda -shared -Xcompiler -fPIC main.cu -o main.so"
    chosen = (*only("arithmetic"), "--include", "ops.cuh", "--min-score", 0, "--confirm", 1)
    run = compiled.run("mutate", "--build", build, "--run", f"{sys.executable} drive.py", *chosen)
    assert (run.status, list(run.verdicts().values())) == (1, ["survived"]), run.output
    assert "drive.py exits 0 even if no kernel runs" in run.output and "1 agreed" in run.output
    assert run.mutants[0]["kernelbite"]["change"] > 0.01


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("x[0] = 1; x[1] = missing(x[0]);", "k: k.cu:1: use of undeclared identifier 'missing'"),
        ("x[0] = rand();", "k: the kernel does not compile on nvcc"),  # only nvcc knows that it is the host's
    ],
)
def test_a_kernel_that_cannot_be_read_or_compiled_is_refused_whole_and_by_name(compiled, body, why):
    path = compiled.write("k.cu", f'extern "C" __global__ void k(int *x) {{ {body} }}')
    source = Source("nvcc", f'#include "{path}"', (str(find_nvcc()), "-arch=compute_80"), ("k",))
    setup = Setup("command", (), Scope(compiled.root), compiled.scratch, True, ("constant",))
    programs, device = Programs(setup, Clock(compiled.scratch / "clock")), device_named("cuda-sim")
    programs.try_compiling(device, source)
    assert programs.get(device, source).why.startswith(why) and not programs.get(device, source).sites
