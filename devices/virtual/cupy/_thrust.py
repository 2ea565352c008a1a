"""Thrust's sorts, which are stable and put NaN last, but for one that a radix sort takes for negative."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.api.operands import Operand, submit

CALLS = Calls()


def install(thrust: ModuleType) -> None:
    CALLS.replace_in(thrust, harmless=("get_build_version",))


def _keys(dtype: Any, ptr: int, shape: Sequence[int], error: type[Exception] = NotImplementedError) -> Operand:
    if np.dtype(dtype).kind not in "biufc" and np.dtype(dtype).name != "bfloat16":
        raise error(f"Sorting arrays with dtype '{dtype}' is not supported")
    return Operand(ptr, dtype, shape)


def _comparable(keys: Operand, descending: bool = False) -> Any:
    values: Any = keys.get().astype(np.float32) if keys.dtype.name == "bfloat16" else keys.get()
    return (~values if keys.dtype.kind in "biu" else -values) if descending else values


def _order(keys: Operand, descending: bool) -> Any:
    values = _comparable(keys, descending)
    if len(keys.shape) == 1 and keys.dtype.char in "fd" and not descending:
        bits = np.where(values == 0, 0, values).view(f"i{values.itemsize}")
        values = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    return np.argsort(values, kind="stable")


@CALLS.add
def sort(dtype: Any, data_start: int, keys_start: int, shape: Sequence[int], descending: bool = False) -> None:
    data = _keys(dtype, data_start, shape)
    submit("Thrust's sort", lambda: data.set(np.take_along_axis(data.get(), _order(data, descending), -1)))


@CALLS.add
def argsort(
    dtype: Any, idx_start: int, data_start: int, keys_start: int, shape: Sequence[int], descending: bool = False
) -> None:
    data, order = _keys(dtype, data_start, shape), Operand(idx_start, np.intp, shape)
    submit("Thrust's argsort", lambda: order.set(_order(data, descending)))


@CALLS.add
def lexsort(dtype: Any, idx_start: int, keys_start: int, k: int, n: int) -> None:
    keys, order = _keys(dtype, keys_start, (k, n), TypeError), Operand(idx_start, np.intp, (n,))
    submit("Thrust's lexsort", lambda: order.set(np.lexsort(_comparable(keys))))
