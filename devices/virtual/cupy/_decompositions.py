"""`cupyx.cusolver`, which is compiled against cuSOLVER. `cupy.linalg` calls it for stacks of matrices."""

import warnings
from typing import Any

import cupy
import numpy as np

from kernelbite.devices.virtual.api.operands import Array, Library, Operand
from kernelbite.devices.virtual.cupy._cusolver import solve_sparse, symmetric_eigen, without_nan

CALLS = Library("cuSOLVER")

CALLS.constant("check_availability", True)


def _by_rows(value: Array, dtype: Any = None) -> Any:
    array = cupy.empty(value.shape, dtype or value.dtype)
    Operand.of(array).set(value)
    return array


def _by_columns(value: Array, dtype: Any = None) -> Any:
    return _by_rows(value.swapaxes(-2, -1), dtype).swapaxes(-2, -1)


def _floats(a: Any) -> Array:
    if a.dtype.char not in "fdFD":
        raise TypeError(f"unsupported dtype (actual: {a.dtype})")
    return Operand.of(a).get()


@CALLS.add
def gesvdj(a: Any, full_matrices: bool = True, compute_uv: bool = True, overwrite_a: bool = False) -> Any:
    """It gives V, and not its conjugate transpose."""
    u, s, vh = without_nan(np.linalg.svd, _floats(a), compute_uv and (full_matrices or a.ndim == 3))
    if not compute_uv:
        return _by_rows(s)
    kept = slice(None if full_matrices else s.shape[-1])
    return _by_columns(u)[..., kept], _by_rows(s), _by_columns(vh.conj().swapaxes(-2, -1))[..., kept]


CALLS.serve("_gesvdj_batched", gesvdj)


@CALLS.add
def _gesvd_batched(a: Any, a_dtype: str, full_matrices: bool, compute_uv: bool, overwrite_a: bool) -> Any:
    u, s, vh = without_nan(np.linalg.svd, Operand.of(a).get().astype(a_dtype), compute_uv and full_matrices)
    left, right = (_by_columns, _by_rows) if a.shape[-2] > a.shape[-1] else (_by_rows, _by_columns)
    return (left(u), _by_rows(s), right(vh.conj().swapaxes(-2, -1))) if compute_uv else _by_rows(s)


@CALLS.add
def gesvda(a: Any, compute_uv: bool = True) -> Any:
    u, s, vh = without_nan(np.linalg.svd, _floats(a), False)
    return (_by_columns(u), _by_rows(s), _by_columns(vh.conj().swapaxes(-2, -1))) if compute_uv else _by_rows(s)


@CALLS.add
def syevj(a: Any, UPLO: str = "L", with_eigen_vector: bool = True) -> Any:
    if UPLO not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    computed, given = cupy.linalg._util.linalg_common_type(a, reject_float16=False)
    values, basis = symmetric_eigen(Operand.of(a).get().astype(computed), UPLO)
    w = _by_rows(values, given.char.lower())
    return (w, _by_columns(basis, given)) if with_eigen_vector else w


CALLS.serve("_syevj_batched", syevj)


@CALLS.add
def _geqrf_orgqr_batched(a: Any, mode: Any) -> Any:
    computed, given = cupy.linalg._util.linalg_common_type(a)
    parts: Any = np.linalg.qr(Operand.of(a).get().astype(computed), mode)
    if mode == "r":
        return _by_columns(parts, given)
    return tuple((_by_rows if mode == "raw" else _by_columns)(part, given) for part in parts)


def _solution(x: Array, b: Any) -> Any:
    return (_by_columns if b.ndim == 2 else _by_rows)(x, b.dtype)


@CALLS.add
def gesv(a: Any, b: Any) -> Any:
    return _solution(np.linalg.solve(_floats(a), _floats(b)), b)


@CALLS.add
def gels(a: Any, b: Any) -> Any:
    if a.shape[0] < a.shape[1]:
        raise ValueError("m must be equal to or greater than n.")
    return _solution(np.linalg.lstsq(_floats(a), _floats(b), rcond=None)[0], b)


@CALLS.add
def csrlsvqr(A: Any, b: Any, tol: float = 0, reorder: int = 1) -> Any:
    if getattr(A, "format", "") != "csr" or b.ndim != 1 or A.shape != (len(b), len(b)):
        raise ValueError("A must be a square CSR matrix, and b a vector of its size")
    if A.dtype != b.dtype or A.dtype.char not in "fdFD":
        raise TypeError("A and b must have the same dtype, of float or complex")
    arrays = (A.data, A.indptr.astype("i4"), A.indices.astype("i4"), cupy.ascontiguousarray(b))
    x, singular = cupy.empty(len(b), b.dtype), np.empty(1, "i4")
    places = [array.data.ptr for array in arrays]
    solve_sparse(A.dtype, 0, len(b), A.nnz, 0, *places, tol, reorder, x.data.ptr, singular.ctypes.data)
    if singular[0] >= 0:
        warnings.warn(f"A is not positive definite or near singular under tolerance {tol}", stacklevel=2)
    return x
