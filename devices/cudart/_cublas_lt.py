"""cuBLASLt's product, with a bias, ReLU or GELU after it, and their gradients as far as a transformer needs them."""

import ctypes
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbite.devices.cudart._cublas import new_handle
from kernelbite.devices.cudart.declarations import Declarations, put_int, put_word
from kernelbite.devices.virtual.api.operands import Operand, on_stream, scalar, submit, transposed, type_of, vector
from kernelbite.devices.virtual.refusal import refusal

Described = dict[str, int]

_PRODUCT, _LAYOUT = "CUBLASLT_MATMUL_DESC_", "CUBLASLT_MATRIX_LAYOUT_"
_SERVED = {
    _PRODUCT: "COMPUTE_TYPE SCALE_TYPE POINTER_MODE TRANSA TRANSB EPILOGUE BIAS_POINTER BIAS_DATA_TYPE"
    " EPILOGUE_AUX_POINTER EPILOGUE_AUX_LD",
    _LAYOUT: "TYPE ORDER ROWS COLS LD BATCH_COUNT STRIDED_BATCH_OFFSET",
}
_RELU, _BIAS, _GELU, _AUX, _DGELU, _BGRADA, _BGRADB = 2, 4, 32, 128, 192, 256, 512
_EPILOGUES = (1, _RELU, _BIAS, _RELU | _BIAS, _DGELU, _BGRADA, _BGRADB, *(_GELU | more for more in (0, 4, 128, 132)))
_MOST = {"ORDER": 1, "POINTER_MODE": 1}
_HEURISTIC_BYTES = 96
_CUBIC, _SLOPE = 0.044715, math.sqrt(2 / math.pi)

_described: dict[int, Described] = {}
_handles = itertools.count(0x10, 0x10)


def calls(declared: Declarations) -> dict[str, Callable[..., Any]]:
    def set_attribute(prefix: str, handle: int, number: int, source: int, size: int) -> None:
        name = next((name for name, its in declared.enums.items() if its == number and name.startswith(prefix)), "")
        value, short = int.from_bytes(ctypes.string_at(source, size), "little", signed=True), name.removeprefix(prefix)
        known = short in _SERVED[prefix].split() and value <= _MOST.get(short, value)
        if not known or (short == "EPILOGUE" and value not in _EPILOGUES):
            raise refusal(f"cublasLtMatmul with {name or f'the attribute {number}'} set to {value}")
        _described[handle][short] = value

    harmless = ("Destroy", "MatmulPreferenceDestroy", "MatmulPreferenceSetAttribute")
    served: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("Create", "MatmulPreferenceCreate"), new_handle),
        **dict.fromkeys(harmless, lambda *_: None),
        **dict.fromkeys(("MatmulDescDestroy", "MatrixLayoutDestroy"), _forget),
        "MatmulDescCreate": functools.partial(_describe, ("COMPUTE_TYPE", "SCALE_TYPE")),
        "MatrixLayoutCreate": functools.partial(_describe, ("TYPE", "ROWS", "COLS", "LD")),
        "MatmulDescSetAttribute": functools.partial(set_attribute, _PRODUCT),
        "MatrixLayoutSetAttribute": functools.partial(set_attribute, _LAYOUT),
        "MatmulAlgoGetHeuristic": _one_algorithm,
        "Matmul": _matmul,
    }
    return {f"cublasLt{name}": function for name, function in served.items()}


def _describe(names: tuple[str, ...], out: int, *values: int) -> None:
    _described[handle := next(_handles)] = dict(zip(names, values, strict=True))
    put_word(out, handle)


def _forget(handle: int) -> None:
    _described.pop(handle, None)


def _one_algorithm(*arguments: int) -> None:
    ctypes.memset(arguments[-2], 0, _HEURISTIC_BYTES)
    put_int(arguments[-1], 1)


def _matmul(handle: int, how: int, alpha: int, *rest: int) -> None:
    __tracebackhide__ = True
    a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, *_, stream = rest
    operands = [(a, a_layout), (b, b_layout), (c, c_layout), (d, d_layout)]

    def work() -> None:
        for index in range(_described[d_layout].get("BATCH_COUNT", 1)):
            _product(_described[how], alpha, beta, *(_matrix(at, _described[layout], index) for at, layout in operands))

    with on_stream(stream):
        submit("cuBLAS's cublasLtMatmul", work)


def _matrix(start: int, layout: Described, index: int) -> Operand:
    kind, steps = type_of(layout["TYPE"]), (layout["LD"], 1) if layout.get("ORDER") else (1, layout["LD"])
    start += index * layout.get("STRIDED_BATCH_OFFSET", 0) * kind.itemsize
    return Operand(start, kind, (layout["ROWS"], layout["COLS"]), steps)


def _product(how: Described, alpha: int, beta: int, *operands: Operand) -> None:
    a, b, c, d = operands
    scale, epilogue = type_of(how["SCALE_TYPE"]), how.get("EPILOGUE", 1)
    wide = np.result_type(scale, np.float32)
    left = transposed(a.get(), how.get("TRANSA", 0)).astype(wide, copy=False)
    right = transposed(b.get(), how.get("TRANSB", 0)).astype(wide, copy=False)
    value = scalar(alpha, scale) * (left @ right)
    if factor := scalar(beta, scale):
        value += factor * c.get().astype(wide)
    bias_type = type_of(how["BIAS_DATA_TYPE"]) if how.get("BIAS_DATA_TYPE", -1) >= 0 else d.dtype
    bias = vector(how.get("BIAS_POINTER", 0), bias_type, d.shape[epilogue == _BGRADB])
    aux = Operand(how.get("EPILOGUE_AUX_POINTER", 0), d.dtype, d.shape, (1, how.get("EPILOGUE_AUX_LD", 0)))
    if epilogue & _BIAS:
        value += bias.get().astype(wide)[:, None]
    if epilogue & (_BGRADA | _BGRADB):
        bias.set(left.sum(axis=1) if epilogue == _BGRADA else right.sum(axis=0))
    if epilogue == _DGELU:
        x = aux.get().astype(wide)
        value *= 0.5 * (1 + _tanh(x) + x * (1 - _tanh(x) ** 2) * _SLOPE * (1 + 3 * _CUBIC * x * x))
    elif epilogue & _GELU:
        if epilogue & _AUX:
            aux.set(value)
        value *= 0.5 * (1 + _tanh(value))
    d.set(np.maximum(value, 0) if epilogue & _RELU else value)


def _tanh(x: Any) -> Any:
    return np.tanh(_SLOPE * (x + _CUBIC * x * x * x))
