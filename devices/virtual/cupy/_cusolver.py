"""cuSOLVER, by LAPACK. The signs of singular vectors and eigenvectors, and `eig`'s order, may not be a GPU's."""

import warnings
from typing import Any

import numpy as np

from kernelbite.devices.virtual.api.cublas import LOWER, factor, lapack, solved
from kernelbite.devices.virtual.api.operands import (
    Array,
    Library,
    Operand,
    Type,
    matrix,
    pointers,
    real_of,
    scipy,
    type_of,
    vector,
)
from kernelbite.devices.virtual.refusal import refusal

CALLS = Library("cuSOLVER")

CALLS.numbered("CUSOLVER_EIG_MODE_", "NOVECTOR VECTOR")
CALLS.update(CUSOLVERError=type("CUSOLVERError", (RuntimeError,), {}))
CALLS.constant("destroy spDestroy destroyParams setStream")
CALLS.constant("create spCreate createParams", 1)
CALLS.constant("_getVersion", (12, 0, 0))
CALLS.constant("xsyevd_bufferSize xgeev_bufferSize", (1, 1))
CALLS.workspace("?getrf ?potrf ?geqrf ?gesvd sorgqr dorgqr cungqr zungqr sormqr dormqr cunmqr zunmqr")


def without_nan(decompose: Any, a: Array, *args: Any) -> list[Array]:
    """NumPy raises an error for a matrix that is not finite, where cuSOLVER gives NaN."""
    finite = np.asarray(np.isfinite(a).all(axis=(-2, -1)))
    parts = decompose(np.where(finite[..., None, None], a, 0), *args)
    return [np.where(finite.reshape(finite.shape + (1,) * (x.ndim - finite.ndim)), x, np.nan) for x in parts]


def symmetric_eigen(a: Array, uplo: str) -> list[Array]:
    return without_nan(np.linalg.eigh, np.tril(a) if uplo == "L" else np.triu(a), uplo)


def _report(info: int, status: int = 0) -> None:
    Operand(info, "i4").set(status)


@CALLS.typed()
def getrf(t: Type, handle: int, m: int, n: int, a: int, lda: int, work: int, pivots: int, info: int) -> None:
    if not pivots:
        raise refusal("cuSOLVER's getrf without pivoting")
    factor(matrix(a, t, m, n, lda), pivots, info)


@CALLS.typed()
def getrs(t: Type, handle: int, trans: int, n: int, columns: int, *rest: int) -> None:
    a, lda, pivots, b, ldb, info = rest
    target = matrix(b, t, n, columns, ldb)
    target.set(solved(matrix(a, t, n, n, lda), pivots, target.get(), trans))
    _report(info)


@CALLS.typed()
def potrf(t: Type, handle: int, uplo: int, n: int, a: int, lda: int, work: int, size: int, info: int) -> None:
    target = matrix(a, t, n, n, lda)
    root, status = lapack("potrf", t)(target.get(), lower=uplo == LOWER, clean=False)
    if status:  # by default CuPy does not read it, and half a factor must not look like a result
        root[status - 1 :, status - 1 :] = np.nan
    target.set(root)
    _report(info, status)


@CALLS.typed()
def potrfBatched(t: Type, handle: int, uplo: int, n: int, matrices: int, lda: int, info: int, count: int) -> None:
    for index, a in enumerate(pointers(matrices, count)):
        potrf(t, handle, uplo, n, a, lda, 0, 0, info + 4 * index)


@CALLS.typed()
def potrs(t: Type, handle: int, uplo: int, n: int, columns: int, *rest: int) -> None:
    a, lda, b, ldb, info = rest
    target = matrix(b, t, n, columns, ldb)
    target.set(lapack("potrs", t)(matrix(a, t, n, n, lda).get(), target.get(), lower=uplo == LOWER)[0])
    _report(info)


@CALLS.typed()
def potrsBatched(t: Type, *args: int) -> None:
    columns, matrices, lda, sides, ldb, info, count = args[3:]
    if columns != 1:
        raise CALLS["CUSOLVERError"]("CUSOLVER_STATUS_INVALID_VALUE: potrsBatched takes one right-hand side")
    for a, b in zip(pointers(matrices, count), pointers(sides, count), strict=True):
        potrs(t, *args[:4], a, lda, b, ldb, info)


@CALLS.typed()
def geqrf(t: Type, handle: int, m: int, n: int, a: int, lda: int, tau: int, work: int, size: int, info: int) -> None:
    target = matrix(a, t, m, n, lda)
    reflectors, scales = np.linalg.qr(target.get(), "raw")
    target.set(reflectors.T)
    vector(tau, t, min(m, n)).set(scales)
    _report(info)


@CALLS.typed("sorgqr dorgqr cungqr zungqr")
def _orgqr(t: Type, handle: int, m: int, n: int, k: int, a: int, lda: int, tau: int, *rest: int) -> None:
    target = matrix(a, t, m, n, lda)
    target.set(lapack("orgqr", t)(target.get(), vector(tau, t, k).get())[0])
    _report(rest[-1])


@CALLS.typed("sormqr dormqr cunmqr zunmqr")
def _ormqr(t: Type, handle: int, right: int, trans: int, m: int, n: int, k: int, *rest: int) -> None:
    a, lda, tau, c, ldc, _, _, info = rest
    reflectors, target = matrix(a, t, n if right else m, k, lda).get(), matrix(c, t, m, n, ldc)
    multiply = lapack("ormqr", t)
    target.set(multiply("LR"[right], "NTC"[trans], reflectors, vector(tau, t, k).get(), target.get(), max(m, n))[0])
    _report(info)


@CALLS.typed()
def gesvd(t: Type, handle: int, jobu: int, jobvt: int, m: int, n: int, *rest: int) -> None:
    """Each job is a letter: All vectors, the Smaller number of them, those Over the input, or None."""
    a, lda, s, u, ldu, vt, ldvt, _, _, _, info = rest
    left, values, right = without_nan(np.linalg.svd, matrix(a, t, m, n, lda).get(), ord("A") in (jobu, jobvt))
    k = len(values)
    vector(s, real_of(t), k).set(values)
    for job, whole, part, ptr, leading in ((jobu, left, left[:, :k], u, ldu), (jobvt, right, right[:k], vt, ldvt)):
        wanted = whole if job == ord("A") else part
        if job != ord("N"):
            place = (a, lda) if job == ord("O") else (ptr, leading)
            matrix(place[0], t, len(wanted), wanted.shape[1], place[1]).set(wanted)
    _report(info)


@CALLS.add
def xsyevd(handle: int, params: int, vectors: int, uplo: int, n: int, *rest: int) -> None:
    a_type, a, lda, w_type, w = rest[:5]
    target = matrix(a, type_of(a_type), n, n, lda)
    values, basis = symmetric_eigen(target.get(), "LU"[uplo])
    vector(w, type_of(w_type), n).set(values)
    if vectors:
        target.set(basis)
    _report(rest[-1])


@CALLS.add
def xgeev(handle: int, params: int, left: int, right: int, n: int, *rest: int) -> None:
    a_type, a, lda, w_type, w, _, _, _, v_type, v, ldv = rest[:11]
    if left or type_of(w_type).kind != "c":
        raise refusal("cuSOLVER's xgeev for left eigenvectors, or with real storage for the eigenvalues")
    values, basis = without_nan(np.linalg.eig, matrix(a, type_of(a_type), n, n, lda).get())
    vector(w, type_of(w_type), n).set(values)
    if type_of(v_type).kind != "c":  # a conjugate pair is stored as the real and the imaginary part of its first
        basis = np.where(values.imag < 0, -basis.imag, basis.real)
    if right:
        matrix(v, type_of(v_type), n, n, ldv).set(basis)
    _report(rest[-1])


@CALLS.typed("scsrlsvqr dcsrlsvqr ccsrlsvqr zcsrlsvqr scsrlsvchol dcsrlsvchol ccsrlsvchol zcsrlsvchol")
def solve_sparse(t: Type, handle: int, m: int, count: int, description: int, *rest: Any) -> None:
    values, starts, columns, b, _, _, x, singular = rest
    parts = vector(values, t, count).get(), vector(columns, "i4", count).get(), vector(starts, "i4", m + 1).get()
    a = scipy("sparse").csr_matrix(parts, (m, m), copy=True)
    a.check_format()
    with warnings.catch_warnings(action="ignore"):  # of a singular matrix, which is reported below
        solution = scipy("sparse.linalg").spsolve(a, vector(b, t, m).get())
    vector(x, t, m).set(solution)
    _report(singular, -1 if np.isfinite(solution).all() else 0)
