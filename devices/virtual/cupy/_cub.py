"""CUB's reductions, scans and histograms of whole arrays. CuPy itself decides when to call them."""

from types import ModuleType
from typing import Any

import cupy
import numpy as np

from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.api.operands import Array, Operand, submit
from kernelbite.devices.virtual.cupy import _capsules as capsules
from kernelbite.devices.virtual.cupy._driver import is_of_cupy

CALLS = Calls()

_OPERATIONS = ("sum", "min", "max", "argmin", "argmax", "cumsum", "cumprod", "prod")
_OF_A_THREAD = 16
_DECIDING = (
    *("cub_reduction", "cub_scan", "cub_histogram", "get_build_version", "_get_cuda_build_version"),
    *("_preprocess_array", "_cub_device_segmented_reduce_axis_compatible"),
)


def install(cub: ModuleType) -> None:
    CALLS.replace_in(cub, harmless=_DECIDING)


def install_accelerators(module: Any) -> None:
    """The others, such as nvmath's, would go to the driver themselves. CuPy does without them."""
    for kind in ("elementwise", "reduction", "routine"):
        chosen = getattr(module, f"get_{kind}_accelerators")()
        chosen[:] = [accelerator for accelerator in chosen if accelerator == module.ACCELERATOR_CUB]


def install_block_reduction(module: ModuleType) -> None:
    """CUB's headers take 3 s to compile, and CuPy's plain reduction 0.1 s.

    So its own reductions use the plain one where the layout is the same. A user's always gets what it would on a GPU.
    """
    name = "_try_to_call_cub_reduction"
    attempt = capsules.original(module, name)

    def chosen(kernel: Any, inputs: list[Any], *more: Any) -> int:
        __tracebackhide__ = True
        plain = is_of_cupy(kernel.name) and all(getattr(array, "_c_contiguous", True) for array in inputs)
        return 0 if plain else attempt(kernel, inputs, *more)

    capsules.replace(module, {name: chosen})


def _wide(values: Array) -> Any:
    return np.result_type(values.dtype, np.float64) if values.dtype.kind in "fcV" else values.dtype


def _reduced(operation: str, values: Array, axes: tuple[int, ...] | None) -> Any:
    """Floats are summed in float64, and rounded once: CUB's order depends on the GPU."""
    if operation in ("sum", "prod"):
        return getattr(values, operation)(axes, dtype=_wide(values))
    result = getattr(values, operation)(axes)
    if operation in ("min", "max") and values.dtype.kind == "f" and not result.all():
        # Of zeros, the maximum is the first and the minimum the last.
        rows = (np.moveaxis(values, axes, range(-len(axes), 0)) if axes else values).reshape(*result.shape, -1)
        rows = rows[..., ::-1] if operation == "min" else rows
        zeros = np.take_along_axis(rows, (rows == 0).argmax(-1, keepdims=True), -1)[..., 0]
        return np.where(result == 0, zeros, result)
    return result


def _scanned(combine: np.ufunc, values: Array) -> Array:
    """As in CUB, a thread goes through its few elements in their own type, from the total of all before them."""
    runs = np.resize(values, (-(-len(values) // _OF_A_THREAD), _OF_A_THREAD))
    totals = combine.reduce(runs[:-1], axis=1, dtype=runs.dtype)
    runs[1:, 0] = combine(combine.accumulate(totals, dtype=_wide(values)).astype(runs.dtype), runs[1:, 0])
    return combine.accumulate(runs, axis=1, dtype=runs.dtype).ravel()[: len(values)]


@CALLS.add
def device_reduce(
    x: Any, op: int, reduce_axis: tuple[int, ...], out_axis: tuple[int, ...], out: Any = None, keepdims: bool = False
) -> Any:
    if out is not None and out.ndim != x.ndim * bool(keepdims):
        raise ValueError("output parameter for reduction operation has the wrong number of dimensions")
    return _reduce(x, op, None, (1,) * x.ndim * bool(keepdims), out)


@CALLS.add
def device_segmented_reduce(
    x: Any,
    op: int,
    reduce_axis: tuple[int, ...],
    out_axis: tuple[int, ...],
    out: Any = None,
    keepdims: bool = False,
    contiguous_size: int = 0,
) -> Any:
    kept = range(x.ndim) if keepdims else out_axis
    shape = tuple(x.shape[axis] if axis in out_axis else 1 for axis in kept)
    if out is not None and out.shape != shape:
        raise ValueError("output parameter for reduction operation has the wrong shape")
    return _reduce(x, op, reduce_axis, shape, out)


def _reduce(x: Any, op: int, axes: tuple[int, ...] | None, shape: tuple[int, ...], out: Any) -> Any:
    __tracebackhide__ = True
    operation = _OPERATIONS[op]
    if operation not in ("sum", "prod") and 0 in (x.shape if axes is None else [x.shape[axis] for axis in axes]):
        raise ValueError(f"zero-size array to reduction operation CUPY_CUB_{operation.upper()} which has no identity")
    y = cupy.empty(shape, np.int64 if "arg" in operation else x.dtype, "C" if x.flags.c_contiguous else "F")
    source, target = Operand.of(x), Operand.of(y)
    submit(f"CUB's {operation}", lambda: target.set(np.reshape(_reduced(operation, source.get(), axes), shape)))
    if out is not None:
        cupy._core.elementwise_copy(y, out)
    return y if out is None else out


@CALLS.add
def device_scan(x: Any, op: int) -> Any:
    __tracebackhide__ = True
    x = x if x.flags.c_contiguous else cupy.ascontiguousarray(x)
    operation, flat = _OPERATIONS[op], Operand(x.data.ptr, x.dtype, (x.size,))
    combine = np.add if operation == "cumsum" else np.multiply
    submit(f"CUB's {operation}", lambda: flat.set(_scanned(combine, flat.get())))
    return x


@CALLS.add
def device_histogram(x: Any, y: Any, bins: Any) -> Any:
    """`bins` is the edges, or how many whole numbers from 0 are the edges. Each bin lacks its upper edge."""
    __tracebackhide__ = True
    source, target = Operand.of(x), Operand.of(y)
    edges = Operand.of(bins).get if isinstance(bins, cupy.ndarray) else lambda: np.arange(bins)

    def count() -> None:
        places = np.searchsorted(edges(), source.get().ravel(), side="right")
        target.set(np.bincount(places, minlength=target.shape[0] + 2)[1:-1])

    submit("CUB's histogram", count)
    return y
