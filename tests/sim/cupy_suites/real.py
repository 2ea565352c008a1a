"""What CuPy does on a GPU. NumPy's results, or the definition, are the reference."""

import ctypes
import pickle
import resource

import cupy as cp
import cupy.cublas
import cupyx.lapack
import cupyx.scipy.fft
import cupyx.scipy.linalg
import cupyx.scipy.sparse
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from kernelbite.gpu_impl import ops

SCALE = """
__constant__ float factor;
template <class T> __global__ void scale(const T *x, T *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * factor;
}
"""
ADD_ONE = cp.RawKernel('extern "C" __global__ void add_one(float *x) { x[threadIdx.x] += 1; }', "add_one")


def normal(*shape, dtype="f8", seed=0):
    parts = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-2, -1)


def test_a_module_with_a_template_and_a_constant():
    module = cp.RawModule(code=SCALE, name_expressions=["scale<double>"])
    cp.ndarray(1, "f4", module.get_global("factor")).set(np.float32([3]))
    x, y = cp.asarray(normal(70)), cp.empty(70)
    module.get_function("scale<double>")((3,), (32,), (x, y, np.int32(70)))
    assert_array_equal(y.get(), normal(70) * 3)
    with pytest.raises(cp.cuda.driver.CUDADriverError, match="NOT_FOUND"):
        module.get_function("absent")


def test_what_a_gpu_would_not_compile_or_launch():
    with pytest.raises(cp.cuda.compiler.CompileException, match="unknown_name"):
        cp.RawKernel('extern "C" __global__ void k() { unknown_name(); }', "k").compile()
    code = 'extern "C" __global__ void k(float *x) { extern __shared__ float s[]; s[14000] = 2; *x = s[14000]; }'
    kernel, x = cp.RawKernel(code, "k"), cp.zeros(1, "f4")
    for block, shared in ((2000, 0), (1, 60000)):
        with pytest.raises(cp.cuda.driver.CUDADriverError, match="INVALID_VALUE"):
            kernel((1,), (block,), (x,), shared_mem=shared)
    kernel.max_dynamic_shared_size_bytes = 60000
    kernel((1,), (1,), (x,), shared_mem=60000)
    assert x.get() == 2 and kernel.num_regs > 0


def test_generated_kernels_keep_cupys_layouts():
    x = normal(4, 6, dtype="f4")
    doubled = cp.asarray(x).T * 2
    assert doubled.flags.c_contiguous
    assert_array_equal(doubled.get(), x.T * 2)
    squared = cp.ElementwiseKernel("T x", "T y", "y = x * x + i", "squared")(cp.asarray(x[0]))
    assert_allclose(squared.get(), x[0] ** 2 + np.arange(6), rtol=1e-6)
    largest = cp.ReductionKernel("T x", "T y", "abs(x)", "max(a, b)", "y = a", "0", "largest")
    assert_array_equal(largest(cp.asarray(x), axis=0).get(), abs(x).max(0))
    assert cp.asarray(np.arange(1000, dtype="i4")).sum().get() == 499500


def test_cubs_reductions_scans_and_histograms():
    x = normal(5, 40)
    x[3, 7] = np.nan
    for order, axis in (("C", None), ("C", 1), ("F", 0), ("F", None)):
        for name in ("sum", "prod", "min", "max") + ("argmin", "argmax") * (axis is None):
            got = getattr(cp.asarray(x, order=order), name)(axis=axis, keepdims=True)
            assert_allclose(got.get(), getattr(x, name)(axis=axis, keepdims=True), rtol=1e-12, strict=True)
    with pytest.raises(ValueError, match="zero-size"):
        cp.empty(0).max()
    assert_allclose(cp.asarray(x[0]).cumsum().get(), x[0].cumsum(), rtol=1e-12)
    whole = np.array([0, 5, 5, 2, 7, 0, 5])
    assert_array_equal(cp.bincount(cp.asarray(whole)).get(), np.bincount(whole))
    edges = np.array([-1, 0, 0.5, x[0].max()])
    assert_array_equal(cp.histogram(cp.asarray(x[0]), cp.asarray(edges))[0].get(), np.histogram(x[0], edges)[0])


def test_sorts_are_stable_and_put_nan_last():
    keys = np.round(normal(3, 200))
    keys[1, 5] = np.nan
    by_hand = [sorted(range(200), key=lambda i, row=row: (np.isnan(row[i]), np.nan_to_num(row[i]))) for row in keys]
    assert_array_equal(cp.argsort(cp.asarray(keys)).get(), by_hand)
    assert_array_equal(cp.sort(cp.asarray(keys)).get(), np.take_along_axis(keys, np.array(by_hand), 1))
    assert cp.lexsort(cp.asarray(keys[::2].copy())).get().tolist() == sorted(
        range(200), key=lambda i: (*keys[::-2, i],)
    )


def test_the_edges_of_sorts_scans_and_extremes():
    def floats(*values):
        return cp.asarray(np.array(values, "f4"))

    assert floats(0, np.nan, -0.0, -np.inf, -np.nan, 0, -1).argsort().get().tolist() == [4, 3, 6, 0, 2, 5, 1]
    assert floats(3e38, 3e38, -3e38).cumsum().get()[-1] == np.inf
    assert floats(2**24, 1, 1).cumsum().get().tolist() == [2**24] * 3
    extremes = floats(0, -0.0).max(), floats(-0.0, 0).max(), floats(0, -0.0).min()
    assert [np.signbit(one.get()) for one in extremes] == [False, True, True]


@pytest.mark.parametrize(
    "name, arguments, mean, variance",
    [
        ("random", {}, 1 / 2, 1 / 12),
        ("uniform", {"low": -2, "high": 4}, 1, 3),
        ("integers", {"low": 3, "high": 6, "endpoint": True}, 4.5, 1.25),
        ("standard_normal", {"dtype": "f4"}, 0, 1),
        ("standard_exponential", {}, 1, 1),
        ("standard_gamma", {"shape": 3.0}, 3, 3),
        ("beta", {"a": 1.0, "b": 3.0}, 1 / 4, 3 / 80),
        ("binomial", {"n": 10, "p": 0.2}, 2, 1.6),
        ("geometric", {"p": 0.25}, 4, 12),
        ("hypergeometric", {"ngood": 6, "nbad": 4, "nsample": 5}, 3, 2 / 3),
        ("logseries", {"p": 0.5}, 1.4427, 0.804),
        ("poisson", {"lam": 5.0}, 5, 5),
    ],
)
def test_a_generators_distribution(name, arguments, mean, variance):
    def draws(seed):
        generator = cp.random.default_rng(seed)
        return [getattr(generator, name)(size=20000, **arguments).get() for _ in range(2)]

    first, second = draws(1)
    assert_allclose([first.mean(), first.var()], [mean, variance], rtol=0.1, atol=0.03 * (mean == 0))
    assert (first != second).any() and (first == draws(1)[0]).all() and (first != draws(2)[0]).any()


def test_seeded_numbers_are_those_that_an_h200_drew():
    older, newer = cp.random.RandomState, cp.random.default_rng
    assert older(0).rand(3).get().tolist() == [0.4384508447184235, 0.4603647022031429, 0.25021470801764173]
    assert_allclose(older(2).randn(3).get(), [-1.3322096848, 0.152434955, -0.2751994062], atol=1e-10)
    assert newer(0).random(3).get().tolist() == [0.6803991211554103, 0.16383168436153556, 0.2727209591777677]
    assert newer(2).integers(0, 100, 5).get().tolist() == [26, 43, 26, 40, 72]
    generator = cp.random.Generator(cp.random.XORWOW(5))
    generator.bit_generator.random_raw(6), generator.random(5), generator.random(5, dtype="f4")
    assert_allclose(
        [generator.standard_normal(5).get()[4] for _ in range(2)], [-1.6434249304717314, 0.531479045165237], rtol=1e-14
    )


def test_the_older_generator():
    x, y = cp.random.RandomState(1).normal(3, 2, 20001).get(), cp.random.RandomState(1).rand(20000).get()
    assert_allclose([x.mean(), x.std(), y.mean(), y.var()], [3, 2, 1 / 2, 1 / 12], rtol=0.03)
    assert_array_equal(x, cp.random.RandomState(1).normal(3, 2, 20001).get())
    order = cp.random.RandomState(1).permutation(50).get().tolist()
    assert sorted(order) == list(range(50)) != order


def test_fourier_transforms():
    z, x = normal(3, 4, 5, dtype="c16"), normal(3, 4, 5)
    waves = np.exp(-2j * np.pi * np.outer(range(5), range(5)) / 5)
    assert_allclose(cp.fft.fft(cp.asarray(z)).get(), z @ waves, atol=1e-12)
    for name, values, how in [
        ("ifftn", z, {"axes": (1, 2)}),
        ("fftn", z, {"axes": (0, 1)}),
        ("fftn", np.asfortranarray(z), {"axes": (1, 2)}),
        ("rfft", x, {}),
        ("rfftn", x, {}),
        ("irfft", z, {"n": 9}),
        ("irfft2", z, {"s": (4, 8)}),
    ]:
        got = getattr(cp.fft, name)(cp.asarray(values), **how).get()
        assert_allclose(got, getattr(np.fft, name)(values, **how), atol=1e-12, strict=True)
    with cupyx.scipy.fft.get_fft_plan(cp.asarray(z), axes=(1, 2)):
        assert_allclose(cupyx.scipy.fft.fft2(cp.asarray(z), overwrite_x=True).get(), np.fft.fft2(z), atol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_products_of_matrices(dtype):
    a, b = normal(2, 3, 4, dtype=dtype), normal(2, 4, 5, dtype=dtype)
    for left, right in ((a[0], b[0]), (np.asfortranarray(a[0]), b[0]), (a, b), (a[:1], b)):
        assert_allclose((cp.asarray(left) @ cp.asarray(right)).get(), left @ right, rtol=1e-4, strict=True)
    a[0, 1, 2] = np.inf
    assert_array_equal(cp.asfortranarray(cp.asarray(a[0])).get(), a[0])
    x, y = cp.asarray(normal(3, dtype=dtype)), cp.asarray(normal(4, dtype=dtype))
    expected = 2 * adjoint(a[1]) @ x.get() + 3 * y.get()
    cupy.cublas.gemv("H", 2, cp.asarray(a[1]), x, 3, y)
    assert_allclose(y.get(), expected, rtol=1e-4)


@pytest.mark.parametrize("stack", [(), (2,)])
def test_decompositions_give_back_their_matrix(stack):
    a, tall, b = (normal(*stack, *shape, dtype="c16") for shape in ((4, 4), (5, 3), (4, 2)))
    positive = a @ adjoint(a)

    def of(function, *arrays, **how):
        result = function(*map(cp.asarray, arrays), **how)
        return [part.get() for part in result] if isinstance(result, tuple) else result.get()

    assert_allclose(a @ of(cp.linalg.solve, a, b), b)
    assert_allclose(of(cp.linalg.inv, a) @ a @ b, b)
    assert_allclose(positive @ of(cupyx.lapack.posv, positive, b[..., :1].copy()), b[..., :1])
    root = of(cp.linalg.cholesky, positive)
    assert_allclose(root @ adjoint(root), positive)
    q, r = of(cp.linalg.qr, tall)
    assert_allclose(q @ np.triu(r), tall)
    for matrix in (tall, adjoint(tall).copy()):
        u, s, vh = of(cp.linalg.svd, matrix, full_matrices=False)
        assert_allclose(u * s[..., None, :] @ vh, matrix)
    w, v = of(cp.linalg.eigh, np.triu(positive), UPLO="U")
    assert_allclose(v * w[..., None, :] @ adjoint(v), positive)


def test_least_squares_and_triangles():
    a, b = normal(6, 3), normal(6, 2)
    assert_allclose(cupyx.lapack.gels(cp.asarray(a), cp.asarray(b)).get(), np.linalg.lstsq(a, b, rcond=None)[0])
    x = cupyx.scipy.linalg.solve_triangular(cp.asarray(a[:3]), cp.asarray(b[:3]), trans="T", lower=True).get()
    assert_allclose(np.tril(a[:3]).T @ x, b[:3])


def test_sparse_matrices():
    a, b = normal(5, 5) * (normal(5, 5, seed=1) > 0), normal(5, 5, seed=2) * (normal(5, 5, seed=3) > 0)
    left, right = (cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(each)) for each in (a, b))
    assert_allclose((left @ right).get().toarray(), a @ b)
    assert_allclose((left - right).get().toarray(), a - b)
    assert (left - left).nnz == left.nnz
    assert_allclose((left.T @ cp.asarray(b[0])).get(), a.T @ b[0])
    assert_array_equal(left.tocsc().get().toarray(), a)
    assert_array_equal(left.tocoo().get().toarray(), a)


def test_a_sparse_product_takes_no_memory_for_empty_columns():
    wide = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(([3.0], [2**26 - 1], [0, 1]), (1, 2**26)))
    two = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix([[2.0]]))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    product = two @ wide + wide
    assert (product.data.tolist(), product.indices.tolist()) == ([9], [2**26 - 1])
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 300_000  # kilobytes


def test_a_graph_runs_only_when_it_is_launched():
    x = cp.zeros(4, "f4")
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        ADD_ONE((1,), (4,), (x,))
        total = x.copy().sum()
        graph = stream.end_capture()
        assert not x.get().any()
        graph.launch()
        graph.launch()
        assert total.get() == 8


def test_streams_that_an_event_orders():
    first, second = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    with first:
        start, x = first.record(), cp.asarray(np.ones(4, "f4"))
    second.wait_event(end := first.record())
    with second:
        ADD_ONE((1,), (4,), (x,))
        assert x.get().tolist() == [2] * 4
    assert cp.cuda.get_elapsed_time(start, end) > 0


def test_the_pool_keeps_accounts_and_a_limit():
    pool = cp.get_default_memory_pool()
    before, x = pool.used_bytes(), cp.empty(100, "f8")
    assert pool.used_bytes() == before + 1024
    del x
    assert pool.used_bytes() == before
    with pytest.raises(cp.cuda.memory.OutOfMemoryError):
        cp.empty(1 << 45, "u1")


def test_a_library_rejects_a_capture_and_its_error_can_be_pickled():
    x = cp.asarray(np.eye(2))
    x @ x
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(NotImplementedError, match="cuBLAS API during stream capture"):
            x @ x
        stream.end_capture()
    assert type(pickle.loads(pickle.dumps(cp.cuda.cublas.CUBLASError(1)))) is cp.cuda.cublas.CUBLASError


def test_the_devices_own_pool():
    pool = cp.cuda.MemoryAsyncPool()
    before = pool.used_bytes()
    with cp.cuda.using_allocator(pool.malloc):
        x = cp.asarray(np.ones(256, "f4"))
    assert pool.used_bytes() == before + 1024 and x.get().sum() == 256
    reserved = pool.total_bytes()
    del x
    assert pool.total_bytes() == reserved > before + 1024
    pool.free_all_blocks()
    assert pool.total_bytes() < reserved


def test_the_host_sees_managed_memory():
    x = cp.ndarray(4, "f4", cp.cuda.malloc_managed(16))
    seen = np.ctypeslib.as_array((ctypes.c_float * 4).from_address(x.data.ptr))
    seen[:] = 5
    ADD_ONE((1,), (4,), (x,))
    cp.cuda.Device().synchronize()
    assert seen.tolist() == [6] * 4


def test_our_ops_take_and_give_its_arrays():
    x = normal(40, dtype="f4")
    result = ops.relu(cp.asarray(x))
    assert isinstance(result, cp.ndarray)
    assert_array_equal(result.get(), np.maximum(x, 0))
