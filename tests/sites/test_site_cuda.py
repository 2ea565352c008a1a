"""CUDA C++ as people write it: instrumented forms compile, and our kernels mutate alike in both languages."""

import dataclasses

import numpy as np
import pytest

from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.device import Device
from kernelbite.devices.registry import get_device
from kernelbite.devices.source import Source
from kernelbite.gpu_impl import ops
from kernelbite.gpu_impl.sources import KERNELS, PRELUDE
from kernelbite.mutants.languages.c.analysis import analyse
from kernelbite.mutants.languages.c.parse.tracing import Tracer

HEADER = """
#pragma once
template <class T> __device__ __forceinline__ T across_warp(T v) {
    #pragma unroll
    for (int step = 16; step > 0; step >>= 1) v += __shfl_down_sync(0xffffffff, v, step);
    return v;
}
"""

VARIED = """
#include "warp.cuh"
#include "warp.cuh"
#define AT(i, j) a[(i) * n + (j)]
__constant__ double WEIGHTS[2] = {1.5, 2.5};
constexpr __device__ int twice(int v) { return 2 * v; }

namespace sums {
struct Sum {
    float total;
    int missing;
    float *home;
    __device__ Sum(float *home) : total(0), missing(0), home(home) {}
    __device__ void take(float v) { if (v != v) missing++; else total += v; }
    __device__ Sum operator+(const Sum &other) const { Sum both(home); both.total = total + other.total; return both; }
    __device__ void store(int i) { home[i] = total; }
};
}
struct Pair { double re, im; };
__device__ int find(const int *m) { for (int i = 0;; i++) if (m[i]) return i; }

template <class T, int M> __global__ void __launch_bounds__(256) rows(const T *__restrict__ a, T *out, int n) {
    extern __shared__ char raw[];
    T *tile = reinterpret_cast<T *>(raw);
    const int size = WIDTH + 1;
    T own[size] = {};
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if constexpr (M > 1) own[1] = AT(i, 1);
    tile[threadIdx.x] = across_warp(own[1] * T(2));
    __syncthreads();
    auto first = [&](int count) { T total = 0; while (count-- > 0) total += tile[count]; return total; };
    for (T v : own) out[i] += v;
    if (i < n) out[i] = first(M) + twice(3);
}

template <class T> __global__ void unused(T *x) { *x = 0; }

extern "C" __global__ void mixed(float4 *v, float *x, Pair *pairs, int *m, double *y) {
    sums::Sum sum(x);
    sum.take(v->x);
    (sum + sum).store(find(m));
    v[1] = make_float4(sqrtf(v->y), 1, 2, fminf(*x, 3.0f));
    *pairs = Pair{1, *y * WEIGHTS[1]};
    atomicAdd(y, 0.5 * atomicCAS(m, 0, 1));
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
}
"""


@pytest.fixture
def varied(program_of, tmp_path):
    (tmp_path / "warp.cuh").write_text(HEADER)
    options = ("--std=c++17", "-DWIDTH=3", f"-I{tmp_path}")
    return program_of(VARIED, "cuda", options, ("rows<float, 2>", "rows<int,1>"))


def test_every_form_compiles(varied, cubin):
    singles = [varied.single(name) for name, site in varied.sites.items() if site.number is None]
    forms = [varied.switched(record=True), varied.switched(record=False), *singles]
    assert len({cubin(form) for form in forms}) > len(forms) - 3


def test_only_what_must_be_is_compiled_singly(varied, listed):
    assert [line for line, site in listed(varied) if site.number is None and "fmad" not in line] == [
        "constant: 1.5 -> 2.5",
        "constant: 2.5 -> 3.5",
        "constant: 0 -> 1",
        "constant: 0 -> 1",
        "fast-math: rows -> rows",
        "arithmetic: + -> -",
        "constant: 1 -> 2",
        "barrier: __syncthreads() ->",
        "fast-math: mixed -> mixed",
    ]


def test_methods_lambdas_and_templates_are_mutated(varied, listed):
    kernels = {line: site.kernels for line, site in listed(varied)}
    assert kernels["call: __shfl_down_sync -> __shfl_up_sync"] == {"rows<float, 2>", "rows<int,1>"}
    assert kernels["bounds: count -> count + 1"] == {"rows<float, 2>", "rows<int,1>"}
    assert kernels["epsilon: out[i] += v -> out[i] = out[i] + v + 1e-12"] == {"rows<float, 2>"}
    assert kernels["epsilon: total -> total + 1e-12"] == kernels["nan-count: missing++ ->"] == {"mixed"}
    assert sorted(one.reason for one in varied.unmutated) == [
        "a constexpr function may run at compile time",
        "inline assembly",
        "it is defined by a -D option",
        "the template unused is never instantiated, so it has no types",
    ]


def test_the_bare_form_compiles_to_the_users_own_code(program_of, cubin):
    text = "#define TIMES(a, b) a * b\n__global__ void k(double *x) { *x = TIMES(x[1], x[2]) + x[3]; }"
    program = program_of(text, "cuda")
    assert cubin(program.bare(None)) == cubin(Source("cuda", text, ("-w",)))
    assert all(cubin(program.bare(name)) != cubin(program.bare(None)) for name in program.sites)


def test_the_usual_headers_give_their_types(program_of, listed):
    text = """
    #include <cooperative_groups.h>
    #include <cuda_fp16.h>
    #include <cupy/complex.cuh>
    #include <stdint.h>
    __global__ void k(complex<float> *z, __half *h, uint32_t n) {
        *z = conj(z[n]) + __half2float(*h);
        cooperative_groups::this_thread_block().sync();
        *h = __float2half(z->real());
    }"""
    program = program_of(text, "cuda", operators=["call", "barrier", "epsilon"])
    assert [line for line, _ in listed(program)] == [
        "epsilon: conj(z[n]) + __half2float(*h) -> conj(z[n]) + __half2float(*h) + 1e-12",
        "call: conj(z[n]) -> z[n]",
        "barrier: cooperative_groups::this_thread_block().sync() ->",
    ]
    assert [one.reason for one in program.unmutated] == ["a stored __half cannot be nudged"]
    assert "#include <cupy/complex.cuh>" in program.switched(record=False).text


@pytest.mark.parametrize("op", ["rolling_std", "rolling_max", "rsi"])
def test_a_portable_kernel_has_the_same_mutants_in_both_languages(op, opencl, cubin, monkeypatch):
    launches = []
    monkeypatch.setattr(Device, "interceptor", lambda device, launch: launches.append(launch))
    getattr(ops, op)(np.ones(9), 3, device="opencl")
    source = launches[0].source
    defines = tuple(option for option in source.options if option.startswith("-D"))
    twin = dataclasses.replace(source, language="cuda", options=nvrtc.STRICT_OPTIONS + defines)
    pairs = ((source, opencl), (twin, get_device("cuda-sim")))
    programs = [
        analyse(one, Tracer(KERNELS, libraries=[PRELUDE], ours=PRELUDE.parent), device) for one, device in pairs
    ]
    first, second = (
        [(site.mutant, site.risky) for site in program.sites.values() if site.mutant.operator != "fast-math"]
        for program in programs
    )
    assert first == second
    assert len(first) > 20
    assert not any(mutant.place.file == PRELUDE.name for mutant, _ in first)
    assert cubin(programs[1].switched(record=True))


def test_what_is_handed_to_a_function_that_is_called_through_a_pointer_is_risky(program_of):
    text = """
    __device__ void put(float *x, int at) { x[at] = 0; }
    __device__ void pick(float *x, const int *at) { x[*at] = 0; }
    struct Base { __device__ virtual void put(float *x, int at) {} };
    template <class T>
    __device__ void each(void use(T *, int), void (**table)(float *, const int *), Base *base, T *x, T *z, int n) {
        int at = n + 11, ats[1];
        ats[0] = n + 12;
        use(z, at);
        (*use)(x, n + 13);
        table[0](x, ats);
        base->put(x, n + 14);
        if (n + 15 < 0) (*use)(x, n);
    }
    extern "C" __global__ void k(float *x, float *y, float *z, int n, Base *base) {
        void (*table[1])(float *, const int *) = {pick};
        each(put, table, base, x, z, n);
        *y = *y + 16;
    }"""
    sites = program_of(text, "cuda", operators=["constant"]).sites.values()
    risky = {site.mutant.description.split()[0]: site.risky for site in sites}
    assert [risky[str(number)] for number in range(11, 17)] == [True] * 5 + [False]
