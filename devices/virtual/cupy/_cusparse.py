"""cuSPARSE. A descriptor is a Python object here. As on a GPU, a sum or product keeps the zeros that it computes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelbite.devices.virtual.api.operands import (
    Array,
    Library,
    Operand,
    Type,
    scalar,
    scipy,
    transposed,
    type_of,
    vector,
)
from kernelbite.devices.virtual.refusal import refusal

Entries = tuple[Array, Array, Array]
"""Rows, columns and values."""

CALLS = Library("cuSPARSE")

_INDEX = {1: "u2", 2: "i4", 3: "i8"}
_FILL_MODE, _DIAGONAL_TYPE = 0, 1

CALLS.numbered("CUSPARSE_OPERATION_", "NON_TRANSPOSE TRANSPOSE CONJUGATE_TRANSPOSE")
CALLS.numbered("CUSPARSE_INDEX_", "BASE_ZERO 16U 32I 64I")
CALLS.numbered("CUSPARSE_ORDER_", "COL ROW", 1)
CALLS.numbered("CUSPARSE_FILL_MODE_", "LOWER UPPER")
CALLS.numbered("CUSPARSE_DIAG_TYPE_", "NON_UNIT UNIT")
CALLS.numbered("CUSPARSE_SPMAT_", "FILL_MODE DIAG_TYPE")
CALLS.numbered("CUSPARSE_POINTER_MODE_", "HOST DEVICE")
CALLS.numbered("CUSPARSE_SOLVE_POLICY_", "NO_LEVEL USE_LEVEL")
CALLS.update({f"CUSPARSE_{name}_ALG_DEFAULT": 0 for name in ("MV", "MM", "SPSM", "SPARSETODENSE", "DENSETOSPARSE")})
CALLS.update(CUSPARSE_SPGEMM_DEFAULT=0, CUSPARSE_MATRIX_TYPE_GENERAL=0, CUSPARSE_ACTION_NUMERIC=1)
CALLS.update(CUSPARSE_CSR2CSC_ALG1=1, CuSparseError=type("CuSparseError", (RuntimeError,), {}))
CALLS.constant("create createMatDescr spGEMM_createDescr spSM_createDescr spGEMM_workEstimation", 1)
CALLS.constant("destroy destroyMatDescr destroySpMat destroySpVec destroyDnMat destroyDnVec setStream setPointerMode")
CALLS.constant("spGEMM_destroyDescr spSM_destroyDescr spSM_analysis is_cuda_python_build")
CALLS.constant("getVersion get_build_version", 12500)
CALLS.workspace("spMV spMM spSM csr2cscEx2 denseToSparse sparseToDense")
CALLS.workspace("xcsrsort xcscsort xcoosort ?csrgeam2", "_bufferSizeExt")


@dataclass
class _Sparse:
    form: str
    shape: tuple[int, int]
    count: int
    major: int
    """The address of the starts of the rows or columns, or for `coo` of each entry's row."""
    minor: int
    values: int
    dtype: Type
    major_type: str = "i4"
    minor_type: str = "i4"
    attributes: dict[int, int] = field(default_factory=dict)

    def _starts(self) -> Operand:
        return vector(self.major, self.major_type, self.shape[self.form == "csc"] + 1)

    def entries(self) -> Entries:
        minor = vector(self.minor, self.minor_type, self.count).get()
        values = vector(self.values, self.dtype, self.count).get() if self.values else np.ones(self.count)
        if self.form == "coo":
            return vector(self.major, self.major_type, self.count).get(), minor, values
        major = _expanded(self._starts().get())
        return (minor, major, values) if self.form == "csc" else (major, minor, values)

    def get(self) -> Any:
        rows, columns, values = self.entries()
        return scipy("sparse").csr_matrix((values, (rows, columns)), self.shape)

    def plan(self, entries: Entries) -> None:
        """Take the number of entries, and the starts, before there is room for the entries themselves."""
        self.count = len(entries[0])
        if self.form != "coo":
            self._starts().set(_starts(entries[self.form == "csc"], self.shape[self.form == "csc"]))

    def set(self, entries: Entries) -> None:
        major, minor = entries[1::-1] if self.form == "csc" else entries[:2]
        order = np.lexsort((minor, major))
        self.plan(entries)
        if self.form == "coo":
            vector(self.major, self.major_type, self.count).set(major[order])
        vector(self.minor, self.minor_type, self.count).set(minor[order])
        vector(self.values, self.dtype, self.count).set(entries[2][order])


def _expanded(starts: Array) -> Array:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _starts(major: Array, size: int) -> Array:
    return np.concatenate([[0], np.bincount(major, minlength=size).cumsum()])


def _product(a: _Sparse, b: _Sparse) -> Entries:
    """SciPy would take memory for each column of `b`, of which there may be billions. So it gets those in use."""
    rows, columns, values = b.entries()
    used, places = np.unique(columns, return_inverse=True)
    left, make, shape = a.get(), scipy("sparse").csr_matrix, (b.shape[0], len(used))
    product = left @ make((values, (rows, places)), shape)
    left.data = np.ones(left.nnz)
    found = (left @ make((np.ones(len(rows)), (rows, places)), shape)).tocoo()
    there = np.asarray(product[found.row, found.col]).ravel() if found.nnz else found.data
    return found.row, used[found.col], there


def _sum(alpha: Any, a: _Sparse, beta: Any, b: _Sparse) -> Entries:
    (*left, x), (*right, y) = a.entries(), b.entries()
    (rows, columns), places = np.unique(np.hstack([left, right]), axis=1, return_inverse=True)
    values = np.zeros(len(rows), a.dtype)
    np.add.at(values, places.ravel(), np.concatenate([alpha * x, beta * y]))
    return rows, columns, values


def _from_zero(base: int) -> None:
    if base:
        raise refusal("cuSPARSE's indices from 1")


def _compressed(form: str, rows: int, columns: int, count: int, *rest: int) -> _Sparse:
    major, minor, values, major_type, minor_type, base, kind = rest
    _from_zero(base)
    types = type_of(kind), _INDEX[major_type], _INDEX[minor_type]
    return _Sparse(form, (rows, columns), count, major, minor, values, *types)


CALLS.serve("createCsr", lambda *args: _compressed("csr", *args))
CALLS.serve("createCsc", lambda *args: _compressed("csc", *args))
CALLS.serve("createCoo", lambda *args: _compressed("coo", *args[:7], *args[6:]))
CALLS.serve("createDnVec", lambda size, values, kind: vector(values, type_of(kind), size))
CALLS.serve("dnMatSetValues", lambda dense, values: setattr(dense, "ptr", values))
CALLS.serve("spMatSetAttribute", lambda sparse, attribute, value: sparse.attributes.update({attribute: value}))
CALLS.serve("createIdentityPermutation", lambda handle, n, p: vector(p, "i4", n).set(np.arange(n)))
CALLS.serve("gather", lambda handle, dense, sparse: sparse[1].set(dense.get()[sparse[0].get()]))


@CALLS.add
def createDnMat(rows: int, columns: int, leading: int, values: int, kind: int, order: int) -> Operand:
    return Operand(values, type_of(kind), (rows, columns), (1, leading) if order == 1 else (leading, 1))


@CALLS.add
def createSpVec(size: int, count: int, indices: int, values: int, index: int, base: int, kind: int) -> Any:
    _from_zero(base)
    return vector(indices, _INDEX[index], count), vector(values, type_of(kind), count)


@CALLS.add
def csrSetPointers(sparse: _Sparse, starts: int, columns: int, values: int) -> None:
    sparse.major, sparse.minor, sparse.values = starts, columns, values


@CALLS.add
def spMatGetSize(sparse: _Sparse, *places: int) -> None:
    for place, size in zip(places, (*sparse.shape, sparse.count), strict=True):
        Operand(place, "i8").set(size)


@CALLS.add
def xcoo2csr(handle: int, rows: int, count: int, m: int, starts: int, base: int) -> None:
    _from_zero(base)
    vector(starts, "i4", m + 1).set(_starts(vector(rows, "i4", count).get(), m))


@CALLS.add
def xcsr2coo(handle: int, starts: int, count: int, m: int, rows: int, base: int) -> None:
    _from_zero(base)
    vector(rows, "i4", count).set(_expanded(vector(starts, "i4", m + 1).get()))


def _sort(major: Array, minor: int, *moved: int) -> None:
    order = np.lexsort((vector(minor, "i4", len(major)).get(), major))
    for each in (vector(ptr, "i4", len(major)) for ptr in (minor, *moved)):
        each.set(each.get()[order])


@CALLS.add
def xcsrsort(handle: int, m: int, n: int, count: int, description: int, starts: int, minor: int, *rest: int) -> None:
    _sort(_expanded(vector(starts, "i4", m + 1).get()), minor, rest[0])


@CALLS.add
def xcoosortByRow(handle: int, m: int, n: int, count: int, rows: int, columns: int, order: int, work: int) -> None:
    _sort(vector(rows, "i4", count).get(), columns, rows, order)


CALLS.serve("xcscsort", lambda handle, m, n, *rest: xcsrsort(handle, n, m, *rest))
CALLS.serve("xcoosortByColumn", lambda h, m, n, count, i, j, *rest: xcoosortByRow(h, n, m, count, j, i, *rest))


@CALLS.add
def csr2cscEx2(handle: int, m: int, n: int, count: int, *rest: int) -> None:
    values, starts, columns, new_values, new_starts, rows, kind, _, base = rest[:9]
    _from_zero(base)
    entries = _Sparse("csr", (m, n), count, starts, columns, values, type_of(kind)).entries()
    _Sparse("csc", (m, n), count, new_starts, rows, new_values, type_of(kind)).set(entries)


def _nonzero(dense: Operand) -> Entries:
    rows, columns = np.nonzero(dense.get())
    return rows, columns, dense.get()[rows, columns]


CALLS.serve("denseToSparse_analysis", lambda handle, dense, sparse, *rest: sparse.plan(_nonzero(dense)))
CALLS.serve("denseToSparse_convert", lambda handle, dense, sparse, *rest: sparse.set(_nonzero(dense)))


@CALLS.add
def sparseToDense(handle: int, sparse: _Sparse, dense: Operand, *rest: int) -> None:
    rows, columns, values = sparse.entries()
    result = np.zeros(dense.shape, dense.dtype)
    result[rows, columns] = values
    dense.set(result)


@CALLS.add
def spMM(handle: int, left: int, right: int, alpha: int, a: _Sparse, b: Operand, *rest: Any) -> None:
    beta, c, kind = rest[:3]
    product = scalar(alpha, type_of(kind)) * (transposed(a.get(), left) @ transposed(b.get(), right))
    factor = scalar(beta, type_of(kind))
    c.set(product + factor * c.get() if factor else product)


CALLS.serve("spMV", lambda handle, operation, *rest: spMM(handle, operation, 0, *rest))


@CALLS.add
def spSM_solve(handle: int, left: int, right: int, alpha: int, a: _Sparse, b: Operand, c: Operand, *rest: int) -> None:
    sparse, lower, unit = scipy("sparse"), not a.attributes.get(_FILL_MODE), bool(a.attributes.get(_DIAGONAL_TYPE))
    triangle = transposed((sparse.tril if lower else sparse.triu)(a.get()), left).tocsr()
    sides = scalar(alpha, c.dtype) * transposed(b.get(), right)
    c.set(scipy("sparse.linalg").spsolve_triangular(triangle, sides, lower != bool(left), unit_diagonal=unit))


@CALLS.add
def spGEMM_compute(handle: int, left: int, right: int, alpha: int, a: _Sparse, b: _Sparse, *rest: Any) -> int:
    rest[1].count = len(_product(a, b)[0])
    return 1


@CALLS.add
def spGEMM_copy(handle: int, left: int, right: int, alpha: int, a: _Sparse, b: _Sparse, *rest: Any) -> None:
    rows, columns, values = _product(a, b)
    rest[1].set((rows, columns, scalar(alpha, a.dtype) * values))


@CALLS.add
def xcsrgeam2Nnz(handle: int, m: int, n: int, *rest: int) -> None:
    def pattern(count: int, starts: int, columns: int) -> _Sparse:
        return _Sparse("csr", (m, n), count, starts, columns, 0, np.dtype("f8"))

    a, b, c = pattern(*rest[1:4]), pattern(*rest[5:8]), pattern(0, rest[9], 0)
    c.plan(_sum(1, a, 1, b))
    Operand(rest[10], "i4").set(c.count)


@CALLS.typed()
def csrgeam2(t: Type, handle: int, m: int, n: int, *rest: int) -> None:
    def stored(count: int, values: int, starts: int, columns: int) -> _Sparse:
        return _Sparse("csr", (m, n), count, starts, columns, values, t)

    a, b, c = stored(*rest[2:6]), stored(*rest[8:12]), stored(0, *rest[13:16])
    c.set(_sum(scalar(rest[0], t), a, scalar(rest[6], t), b))


def _kept(values: Array, tolerance: Any) -> Any:
    return ~(abs(values) <= np.real(tolerance))


@CALLS.typed()
def nnz_compress(t: Type, handle: int, m: int, description: int, values: int, starts: int, *rest: Any) -> int:
    rows = _expanded(vector(starts, "i4", m + 1).get())
    kept = rows[_kept(vector(values, t, len(rows)).get(), rest[1])]
    vector(rest[0], "i4", m).set(np.bincount(kept, minlength=m))
    return len(kept)


@CALLS.typed()
def csr2csr_compress(t: Type, handle: int, m: int, n: int, description: int, *rest: Any) -> None:
    values, columns, starts, count, _, new_values, new_columns, new_starts, tolerance = rest
    rows, places, entries = _Sparse("csr", (m, n), count, starts, columns, values, t).entries()
    kept = _kept(entries, tolerance)
    vector(new_starts, "i4", m + 1).set(_starts(rows[kept], m))
    vector(new_columns, "i4", kept.sum()).set(places[kept])
    vector(new_values, t, kept.sum()).set(entries[kept])
