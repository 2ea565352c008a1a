"""cuBLAS for compiled programs: its handles, and C's names for the products that CuPy is served too."""

import ctypes
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from kernelbite.devices.cudart.declarations import Declarations, plain_name, put_int, put_word
from kernelbite.devices.virtual.api import allocations, cublas
from kernelbite.devices.virtual.api.operands import on_stream

_INVALID_VALUE, _MAPPING_ERROR = 7, 11
_HALF, _COMPUTE_16F = 2, 64
_TO_DEVICE, _TO_HOST = 1, 2
_SETTINGS = {"Stream": put_word, "MathMode": put_int, "PointerMode": put_int}

_handles = itertools.count(0x10, 0x10)
_settings: dict[tuple[int, str], int] = defaultdict(int)


def calls(declared: Declarations) -> dict[str, Callable[..., Any]]:
    products = dict(cublas.CALLS, hgemm=_hgemm, hgemmStridedBatched=_hgemm_strided)
    served: dict[str, Callable[..., Any]] = {}
    for name in map(plain_name, declared.names):
        if name.startswith("cublas") and (product := products.get(name[6].lower() + name[7:])):
            served[name] = functools.partial(_on_its_stream, name, product)
    for setting, put in _SETTINGS.items():
        served[f"cublasSet{setting}"] = functools.partial(_set, setting)
        served[f"cublasGet{setting}"] = functools.partial(_get, setting, put)
    names = {
        number: ctypes.create_string_buffer(name.encode())
        for name, number in declared.enums.items()
        if "STATUS" in name
    }
    for verb, kind in (("Set", _TO_DEVICE), ("Get", _TO_HOST)):
        served[f"cublas{verb}Matrix"] = functools.partial(_copy, kind)
        served[f"cublas{verb}Vector"] = functools.partial(_copy_vector, kind)
    return served | {
        "cublasCreate": new_handle,
        "cublasGetVersion": lambda handle, out: put_int(out, cublas.CALLS["getVersion"]()),
        **dict.fromkeys(("cublasDestroy", "cublasSetWorkspace", "cublasSetAtomicsMode"), lambda *_: None),
        **dict.fromkeys(
            ("cublasGetStatusName", "cublasGetStatusString"), lambda code: ctypes.addressof(names.get(code, names[14]))
        ),
    }


def new_handle(out: int) -> None:
    put_word(out, next(_handles))


def _set(setting: str, handle: int, value: int) -> None:
    _settings[handle, setting] = value


def _get(setting: str, put: Callable[[int, int], None], handle: int, out: int) -> None:
    put(out, _settings[handle, setting])


def _on_its_stream(name: str, product: Callable[..., None], handle: int, *arguments: int) -> int:
    __tracebackhide__ = True
    if "gemm" in name.lower() and "Batched" not in name and _has_short_columns("Ex" in name, *arguments):
        return _INVALID_VALUE
    with on_stream(_settings[handle, "Stream"]):
        product(handle, *arguments)
    return 0


def _has_short_columns(typed: bool, transa: int, transb: int, m: int, n: int, k: int, *rest: int) -> bool:
    lda, ldb, ldc = (rest[index] for index in ((3, 6, 10) if typed else (2, 4, 7)))
    return min(m, n, k) < 0 or lda < (k if transa else m) or ldb < (n if transb else k) or ldc < m


def _hgemm(*arguments: int) -> None:
    *first, a, lda, b, ldb, beta, c, ldc = arguments
    cublas.CALLS["gemmEx"](*first, a, _HALF, lda, b, _HALF, ldb, beta, c, _HALF, ldc, _COMPUTE_16F, 0)


def _hgemm_strided(*arguments: int) -> None:
    *first, a, lda, a_step, b, ldb, b_step, beta, c, ldc, c_step, count = arguments
    operands = a, _HALF, lda, a_step, b, _HALF, ldb, b_step, beta, c, _HALF, ldc, c_step
    cublas.CALLS["gemmStridedBatchedEx"](*first, *operands, count, _COMPUTE_16F, 0)


def _copy(kind: int, rows: int, columns: int, size: int, source: int, step: int, to: int, to_step: int) -> int:
    if rows == step == to_step:
        rows, columns = rows * columns, 1
    try:
        allocations.memcpy2D(to, to_step * size, source, step * size, rows * size, columns, kind)
    except RuntimeError:
        return _MAPPING_ERROR
    return 0


def _copy_vector(kind: int, count: int, *rest: int) -> int:
    return _copy(kind, 1, count, *rest)
