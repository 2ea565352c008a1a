"""CUDA that leans on the toolkit's headers, and on a library's own."""

import pytest

from kernelbite.devices.cuda import toolkit
from kernelbite.mutants.languages.c.analysis import ParseError

GROUPS = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_reduce.cuh>
#include <cuda/std/complex>
#include <cuda/std/span>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>
namespace cg = cooperative_groups;
template <class T> struct Larger { __device__ T operator()(T a, T b) const { return a > b ? a : b; } };

extern "C" __global__ void groups(const float *x, float *y, float gate, int turns) {
    auto block = cg::this_thread_block();
    auto tile = cg::tiled_partition<32>(block);
    float v = x[block.thread_rank()] * 3.0f;
    if (gate > 0.5f) v = cg::reduce(tile, v, cg::plus<float>());
    while (turns--) v = cg::reduce(tile, v, [](auto p, auto q) { return p - q; });
    cg::sync(block);
    block.sync();
    y[0] = v;
}
extern "C" __global__ void blocks(const float *x, float *y, int n, float gate) {
    using Reduce = cub::BlockReduce<float, 64>;
    __shared__ Reduce::TempStorage room;
    if (gate > 1.5f) y[1] = Reduce(room).Reduce(x[threadIdx.x], Larger<float>(), n - 7);
}
extern "C" __global__ void spans(float *x, cuda::std::complex<float> *z, __nv_fp8_e4m3 *e, int n) {
    cuda::std::span<float> all(x, n - 9);
    if (threadIdx.x < all.size()) all[threadIdx.x] = 5.0f;
    *z = cuda::std::conj(z[2]);
    *e = __nv_fp8_e4m3(*x);
    NV_IF_TARGET(NV_IS_DEVICE, (x[3] = 4 + n;))
}
extern "C" __global__ void tiles(const half *a, float *c, int stride) {
    using namespace nvcuda::wmma;
    __shared__ float staged[4];
    __pipeline_memcpy_async(staged, c, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 2.5f);
    load_matrix_sync(left, a, stride + 16);
    load_matrix_sync(right, a, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
}
"""


def test_kernels_that_use_the_toolkits_libraries(program_of, listed, cubin):
    program = program_of(GROUPS, "cuda", tuple(f"-I{folder}" for folder in toolkit.include_folders()))
    sites = dict(listed(program))
    assert {site.mutant.place.file for site in sites.values()} == {"kernel.cu"}
    assert [line for line in sites if line.startswith("barrier")] == [
        "barrier: cg::sync(block) ->",
        "barrier: block.sync() ->",
        "barrier: __pipeline_wait_prior(0) ->",
    ]
    steering = ["0.5f -> 1.5f", "1.5f -> 2.5f", "7 -> 8", "9 -> 10"]
    assert all(sites[f"constant: {change}"].guards_memory for change in steering)
    assert sites["arithmetic: + -> -"].guards_memory
    assert sites["statement: mma_sync(sum, left, right, sum) ->"].guards_memory
    assert not sites["constant: 3.0f -> 4.0f"].risky
    assert not sites["constant: 2.5f -> 3.5f"].risky
    assert {"epsilon: 5.0f -> 5.0f + 1e-12", "bounds: threadIdx.x < all.size() -> 1"} <= sites.keys()
    assert "epsilon: cuda::std::conj(z[2]) -> cuda::std::conj(z[2]) + 1e-12" in sites
    assert "statement: fill_fragment(sum, 2.5f) ->" not in sites  # the sum would be garbage
    called_back = [(line, site.kernels) for line, site in listed(program) if site.mutant.function == "operator()"]
    assert called_back == [
        ("comparison: > -> <", {"blocks"}),
        ("half: p - q -> half_rounded(p - q)", {"groups"}),
        ("term: p - q -> p", {"groups"}),
        ("arithmetic: - -> +", {"groups"}),
    ]
    assert sorted(one.reason for one in program.unmutated) == [
        "NV_IF_TARGET is a header's macro",
        "a stored __nv_fp8_e4m3 cannot be nudged",
    ]
    switched = program.switched(record=True)
    assert "KB_TICK(kb_count0, kb_budget)" in switched.text  # its threads leave the loop together
    assert cubin(switched)


ARRAY = """
#define CUPY_FOR(i, n) \\
    for (ptrdiff_t i = threadIdx.x; i < (n); i += blockDim.x)
template <class T> class CArray {
    T *data_;
    ptrdiff_t size_;
public:
    __device__ ptrdiff_t size() const { return size_; }
    __device__ T &operator[](ptrdiff_t i) { return data_[i]; }
    __device__ T &operator[](const ptrdiff_t *at) { return data_[at[0]]; }
};
class CIndexer {
    ptrdiff_t at_[1];
public:
    __device__ void set(ptrdiff_t i) { at_[0] = i; }
    __device__ const ptrdiff_t *get() const { return at_; }
};
"""


@pytest.fixture
def with_header(program_of, tmp_path):
    """Analyses a kernel that includes a header of CuPy's with the given text."""
    (tmp_path / "include/cupy").mkdir(parents=True)

    def with_header(header, kernel):
        (tmp_path / "include/cupy/carray.cuh").write_text(header)
        return program_of(f"#include <cupy/carray.cuh>\n{kernel}", "cuda", (f"-I{tmp_path}/include",))

    return with_header


def test_a_librarys_array_is_a_buffer_and_its_loop_has_a_budget(with_header, listed, cubin):
    kernel = """__global__ void k(CArray<double> y, CIndexer index, int shift) {
        CUPY_FOR(i, y.size()) { index.set(i + shift); double &out = y[index.get()]; out = out * 3.0; }
        ptrdiff_t at[] = {7};
        y[at] = 0;
    }"""
    program = with_header(ARRAY, kernel)
    sites = dict(listed(program))
    assert sites["arithmetic: + -> -"].guards_memory
    assert sites["constant: 7 -> 8"].guards_memory
    assert not sites["epsilon: out * 3.0 -> out * 3.0 + 1e-12"].risky
    assert not any(line.startswith("bounds: <") for line in sites)
    assert program.parameters["k"][0].dtype == "f8"
    assert program.switched(record=True).text.count("KB_TICK(kb_count") == 1
    assert cubin(program.switched(record=True))


@pytest.mark.parametrize("use", ["*x = broken(2) + 1;", "Broken b; b.v = 2;", "auto v = broken(2); *x = v + 1;"])
def test_what_clang_drops_after_an_error_in_a_header_is_reported(with_header, use):
    header = "struct Broken { unknown v; };\ninline auto broken(int n) { return n + unknown; }\n"
    hurt, sound = f"__global__ void hurt(int *x) {{ {use} }}", "__global__ void sound(int *x) { *x = 3; }"
    program = with_header(header, f"{hurt}\n{sound}")
    assert {site.mutant.function for site in program.sites.values()} == {"sound"}
    assert [one.reason.partition(":")[0] for one in program.unmutated] == ["hurt could not be parsed"]
    with pytest.raises(ParseError, match=r"kernel\.cu:2: "):
        with_header(header, hurt)


def test_a_header_is_read_again_when_it_changes(with_header, listed):
    kernel = "__global__ void k(real *x) { *x = x[1]; }"
    for real, nudged in (("int", False), ("double", True)):
        program = with_header(f"typedef {real} real;", kernel)
        assert any(line.startswith("epsilon") for line, _ in listed(program)) == nudged


def test_the_users_header_is_mutated_whatever_its_name(program_of, tmp_path):
    (tmp_path / "cuda/include").mkdir(parents=True)
    (tmp_path / "cuda/include/cuda_helpers.h").write_text("__device__ int twice(int v) { return 2 * v; }")
    text = '#include "cuda_helpers.h"\n__global__ void k(int *x) { *x = twice(*x); }'
    program = program_of(text, "cuda", (f"-I{tmp_path}/cuda/include",))
    assert "twice" in {site.mutant.function for site in program.sites.values()}


def test_threads_leave_a_loop_together_if_its_assembly_has_a_barrier(program_of):
    text = '__device__ void meet() { asm volatile("%s"); }\n__global__ void k(int n) { while (n--) meet(); }'
    for instruction, budget in (("bar.sync 1, 64;", "kb_budget"), ("membar.gl;", "kb_open")):
        assert f"KB_TICK(kb_count0, {budget})" in program_of(text % instruction, "cuda").single(None).text


def test_a_structured_binding_has_sites_and_carries_an_index(program_of, listed, cubin):
    text = """struct Both { int at; float value; };
    __device__ Both both(int n) { return {n + 5, 2.5f}; }
    __global__ void k(float *x) { auto [at, value] = both(7); x[at] = value; }"""
    program = program_of(text, "cuda")
    sites = dict(listed(program))
    assert sites["constant: 5 -> 6"].guards_memory and sites["constant: 7 -> 8"].guards_memory
    assert cubin(program.switched(record=True))


def test_a_librarys_atomic_is_reported(with_header):
    header = "struct Counter { int *cell; __device__ int fetch_add(int) const; };"
    program = with_header(header, "__global__ void k(Counter total) { total.fetch_add(2); }")
    assert [one.reason for one in program.unmutated] == ["fetch_add has no plain form"]
