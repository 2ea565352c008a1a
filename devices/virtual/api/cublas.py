"""cuBLAS. Its matrices are stored by columns, and a scalar is passed by its address, on the host or the device."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbite.devices.virtual.api.operands import (
    Array,
    Library,
    Operand,
    Type,
    answer,
    matrix,
    pointers,
    real_of,
    scalar,
    scipy,
    transposed,
    type_of,
    vector,
)

CALLS = Library("cuBLAS")

LOWER = 0
_COMPUTED_IN = {64: "f2", 65: "f2", 68: "f4", 69: "f4", 74: "f4", 75: "f4", 77: "f4", 70: "f8", 71: "f8", 72: "i4"}

CALLS.numbered("CUBLAS_OP_", "N T C")
CALLS.numbered("CUBLAS_POINTER_MODE_", "HOST DEVICE")
CALLS.numbered("CUBLAS_SIDE_", "LEFT RIGHT")
CALLS.numbered("CUBLAS_FILL_MODE_", "LOWER UPPER")
CALLS.numbered("CUBLAS_DIAG_", "NON_UNIT UNIT")
CALLS.numbered("CUBLAS_", "DEFAULT_MATH TENSOR_OP_MATH")
CALLS.numbered("CUBLAS_COMPUTE_", "16F 16F_PEDANTIC", 64)
CALLS.numbered("CUBLAS_COMPUTE_", "32F 32F_PEDANTIC 64F 64F_PEDANTIC 32I", 68)
CALLS.update(CUBLAS_COMPUTE_32F_FAST_TF32=77, CUBLAS_GEMM_DEFAULT=-1, CUBLAS_GEMM_DEFAULT_TENSOR_OP=99)
CALLS.update(CUBLASError=type("CUBLASError", (RuntimeError,), {}))
CALLS.constant("destroy setStream setPointerMode setMathMode")
CALLS.constant("getPointerMode getMathMode", 0)
CALLS.constant("create", 1)
CALLS.constant("getVersion", 130000)


def _update(target: Operand, product: Any, beta: Any) -> None:
    """With a `beta` of 0, the target is not read, and may hold NaN."""
    target.set(product + beta * target.get() if beta else product)


def _operand(ptr: int, dtype: Type, operation: int, rows: int, columns: int, leading: int) -> Array:
    """The matrix that has this shape once the operation is applied."""
    stored = matrix(ptr, dtype, *((columns, rows) if operation else (rows, columns)), leading)
    value: Array = transposed(stored.get(), operation)
    return value


def _of_a_vector(names: str, result: str | None, compute: Callable[[Array], Any]) -> None:
    def call(dtype: Type, handle: int, n: int, x: int, incx: int, out: int) -> None:
        answer(out, result or real_of(dtype), compute(vector(x, dtype, n, incx).get()) if n else 0)

    for name, dtype in zip(names.split(), ("f4", "f8", "c8", "c16"), strict=True):
        CALLS.serve(name, functools.partial(call, np.dtype(dtype)))


def _sizes(x: Array) -> Any:
    return abs(x.real) + abs(x.imag)


_of_a_vector("isamax idamax icamax izamax", "i4", lambda x: _sizes(x).argmax() + 1)
_of_a_vector("isamin idamin icamin izamin", "i4", lambda x: _sizes(x).argmin() + 1)
_of_a_vector("sasum dasum scasum dzasum", None, lambda x: _sizes(x).sum(dtype=np.float64))
_of_a_vector("snrm2 dnrm2 scnrm2 dznrm2", None, lambda x: np.hypot.reduce(abs(x), dtype=np.float64))


@CALLS.typed()
def axpy(t: Type, handle: int, n: int, alpha: int, x: int, incx: int, y: int, incy: int) -> None:
    _update(vector(y, t, n, incy), scalar(alpha, t) * vector(x, t, n, incx).get(), 1)


@CALLS.typed()
def scal(t: Type, handle: int, n: int, alpha: int, x: int, incx: int) -> None:
    vector(x, t, n, incx).set(scalar(alpha, t) * vector(x, t, n, incx).get())


@CALLS.typed("sdot ddot cdotu zdotu")
def _dot(t: Type, handle: int, n: int, x: int, incx: int, y: int, incy: int, out: int) -> None:
    answer(out, t, vector(x, t, n, incx).get() @ vector(y, t, n, incy).get())


@CALLS.typed("cdotc zdotc")
def _dotc(t: Type, handle: int, n: int, x: int, incx: int, y: int, incy: int, out: int) -> None:
    answer(out, t, np.vdot(vector(x, t, n, incx).get(), vector(y, t, n, incy).get()))


@CALLS.typed()
def gemv(t: Type, handle: int, trans: int, m: int, n: int, *rest: int) -> None:
    alpha, a, lda, x, incx, beta, y, incy = rest
    left = transposed(matrix(a, t, m, n, lda).get(), trans)
    product = scalar(alpha, t) * (left @ vector(x, t, left.shape[1], incx).get())
    _update(vector(y, t, len(left), incy), product, scalar(beta, t))


@CALLS.typed("sger dger cgeru zgeru")
def _ger(t: Type, handle: int, m: int, n: int, *rest: int, conjugate: bool = False) -> None:
    alpha, x, incx, y, incy, a, lda = rest
    row = vector(y, t, n, incy).get()
    product = np.outer(vector(x, t, m, incx).get(), row.conj() if conjugate else row)
    _update(matrix(a, t, m, n, lda), scalar(alpha, t) * product, 1)


CALLS.typed("cgerc zgerc")(functools.partial(_ger, conjugate=True))


@CALLS.typed("ssbmv dsbmv")
def _sbmv(t: Type, handle: int, uplo: int, n: int, k: int, *rest: int) -> None:
    alpha, a, lda, x, incx, beta, y, incy = rest
    band, values = matrix(a, t, k + 1, n, lda).get(), vector(x, t, n, incx).get()
    product = scipy("linalg.blas").get_blas_funcs("sbmv", dtype=t)(k, 1, band, values, lower=uplo == LOWER)
    _update(vector(y, t, n, incy), scalar(alpha, t) * product, scalar(beta, t))


@CALLS.add
def gemmEx(handle: int, transa: int, transb: int, m: int, n: int, k: int, *rest: int) -> None:
    alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, compute, _ = rest
    wide = np.dtype(_COMPUTED_IN[compute]) if compute in _COMPUTED_IN else type_of(compute)
    wide = np.result_type(wide, np.complex64) if type_of(c_type).kind == "c" else wide
    left, right = _operand(a, type_of(a_type), transa, m, k, lda), _operand(b, type_of(b_type), transb, k, n, ldb)
    product = left.astype(wide, copy=False) @ right.astype(wide, copy=False)
    _update(matrix(c, type_of(c_type), m, n, ldc), scalar(alpha, wide) * product, scalar(beta, wide))


@CALLS.add
def gemmStridedBatchedEx(*args: int) -> None:
    a, a_type, lda, a_step, b, b_type, ldb, b_step, beta, c, c_type, ldc, c_step, count, *how = args[7:]
    for index in range(count):
        left = (a + index * a_step * type_of(a_type).itemsize, a_type, lda)
        right = (b + index * b_step * type_of(b_type).itemsize, b_type, ldb)
        gemmEx(*args[:7], *left, *right, beta, c + index * c_step * type_of(c_type).itemsize, c_type, ldc, *how)


@CALLS.typed()
def gemm(t: Type, handle: int, transa: int, transb: int, m: int, n: int, k: int, *rest: int) -> None:
    alpha, a, lda, b, ldb, beta, c, ldc = rest
    product = _operand(a, t, transa, m, k, lda) @ _operand(b, t, transb, k, n, ldb)
    _update(matrix(c, t, m, n, ldc), scalar(alpha, t) * product, scalar(beta, t))


@CALLS.typed()
def gemmBatched(t: Type, *args: int) -> None:
    lefts, lda, rights, ldb, beta, targets, ldc, count = args[7:]
    for a, b, c in zip(pointers(lefts, count), pointers(rights, count), pointers(targets, count), strict=True):
        gemm(t, *args[:7], a, lda, b, ldb, beta, c, ldc)


@CALLS.typed()
def gemmStridedBatched(t: Type, *args: int) -> None:
    a, lda, a_step, b, ldb, b_step, beta, c, ldc, c_step, count = args[7:]
    for start in range(0, count * t.itemsize, t.itemsize):
        gemm(t, *args[:7], a + start * a_step, lda, b + start * b_step, ldb, beta, c + start * c_step, ldc)


@CALLS.typed()
def geam(t: Type, handle: int, transa: int, transb: int, m: int, n: int, *rest: int) -> None:
    """CuPy transposes with it, so a factor of 1 or 0 must not turn an infinity into NaN."""
    alpha, a, lda, beta, b, ldb, c, ldc = rest
    terms = [
        _operand(ptr, t, trans, m, n, leading) if factor == 1 else factor * _operand(ptr, t, trans, m, n, leading)
        for factor, ptr, trans, leading in ((scalar(alpha, t), a, transa, lda), (scalar(beta, t), b, transb, ldb))
        if factor
    ]
    matrix(c, t, m, n, ldc).set(functools.reduce(np.add, terms) if terms else 0)


@CALLS.typed()
def dgmm(t: Type, handle: int, right: int, m: int, n: int, *rest: int) -> None:
    a, lda, x, incx, c, ldc = rest
    diagonal = vector(x, t, n if right else m, incx).get()
    matrix(c, t, m, n, ldc).set(matrix(a, t, m, n, lda).get() * (diagonal if right else diagonal[:, None]))


@CALLS.typed()
def syrk(t: Type, handle: int, uplo: int, trans: int, n: int, k: int, *rest: int) -> None:
    alpha, a, lda, beta, c, ldc = rest
    left, target = _operand(a, t, min(trans, 1), n, k, lda), matrix(c, t, n, n, ldc)
    before, lower = target.get().copy(), np.tri(n, dtype=bool)
    _update(target, scalar(alpha, t) * (left @ left.T), scalar(beta, t))
    target.set(np.where(lower if uplo == LOWER else lower.T, target.get(), before))


@CALLS.typed()
def trsm(t: Type, handle: int, right: int, uplo: int, trans: int, unit: int, m: int, n: int, *rest: int) -> None:
    alpha, a, lda, b, ldb = rest
    triangle, target = matrix(a, t, n if right else m, n if right else m, lda).get(), matrix(b, t, m, n, ldb)
    solve = scipy("linalg.blas").get_blas_funcs("trsm", dtype=t)
    if m and n:
        target.set(solve(scalar(alpha, t), triangle, target.get(), right, uplo == LOWER, trans, unit))


@CALLS.typed()
def trsmBatched(t: Type, *args: int) -> None:
    triangles, lda, targets, ldb, count = args[8:]
    for a, b in zip(pointers(triangles, count), pointers(targets, count), strict=True):
        trsm(t, *args[:8], a, lda, b, ldb)


def lapack(name: str, dtype: Type) -> Any:
    return scipy("linalg.lapack").get_lapack_funcs(name, dtype=dtype)


def factor(a: Operand, pivots: int, info: int) -> None:
    """LU in place. The pivots count from 1, and SciPy's from 0."""
    lu, order, status = lapack("getrf", a.dtype)(a.get()) if all(a.shape) else (0, 0, 0)
    a.set(lu)
    vector(pivots, "i4", min(a.shape)).set(order + 1)
    Operand(info, "i4").set(status)


def solved(lu: Operand, pivots: int, sides: Array, trans: int = 0) -> Any:
    order = vector(pivots, "i4", len(sides)).get() - 1
    return lapack("getrs", lu.dtype)(lu.get(), order, sides, trans)[0] if sides.size else sides


@CALLS.typed()
def getrfBatched(t: Type, handle: int, n: int, matrices: int, lda: int, pivots: int, info: int, count: int) -> None:
    for index, a in enumerate(pointers(matrices, count)):
        factor(matrix(a, t, n, n, lda), pivots + 4 * n * index, info + 4 * index)


@CALLS.typed()
def getrsBatched(t: Type, handle: int, trans: int, n: int, columns: int, *rest: int) -> None:
    matrices, lda, pivots, sides, ldb, info, count = rest
    for index, (a, b) in enumerate(zip(pointers(matrices, count), pointers(sides, count), strict=True)):
        target = matrix(b, t, n, columns, ldb)
        target.set(solved(matrix(a, t, n, n, lda), pivots + 4 * n * index, target.get(), trans))
    Operand(info, "i4").set(0)


@CALLS.typed()
def getriBatched(t: Type, handle: int, n: int, *rest: int) -> None:
    matrices, lda, pivots, inverses, ldc, info, count = rest
    for index, (a, c) in enumerate(zip(pointers(matrices, count), pointers(inverses, count), strict=True)):
        lu = matrix(a, t, n, n, lda)
        matrix(c, t, n, n, ldc).set(solved(lu, pivots + 4 * n * index, np.eye(n, dtype=t)))
        Operand(info + 4 * index, "i4").set(next(iter(np.flatnonzero(lu.get().diagonal() == 0) + 1), 0))
