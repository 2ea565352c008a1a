"""Launches of the layer kernels, on tensors whose shapes and types have been checked."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelbite.core.errors import InputError
from kernelbite.gpu_impl._call import call_on
from kernelbite.gpu_impl.sources import KERNELS
from kernelbite.gpu_impl.tensor import Tensor
from kernelbite.models.layer_arguments import PRODUCT_RUN, SUM_RUN, Shape

# The kernels count in 32 bits, which is faster on a GPU, and look a little past the end.
MOST_REALS = 2**30

COMBINATIONS = {"ADD": 0, "SUBTRACT": 1, "MULTIPLY": 2, "SIGN": 3}
ACTIVATIONS = {"RELU": 0, "GELU": 1, "SIGMOID": 2, "SOFTPLUS": 3}

_Argument = Tensor | int | np.generic


class Tiling(NamedTuple):
    """How a matrix product is cut up. It changes the speed, never the bits."""

    side: int
    """A group has side × side threads."""
    each: int
    """A thread makes each × each elements."""
    step: int
    """Terms in local memory at a time: it divides a run, and `side` divides `each * step`."""
    ahead: bool = False
    """The next terms are loaded while these are multiplied, which pays where few groups fit the device at once."""

    @property
    def tile(self) -> int:
        return self.side * self.each

    def tiles(self, rows: int, columns: int) -> tuple[int, int]:
        return -(-rows // self.tile), -(-columns // self.tile)

    def defines(self) -> dict[str, int]:
        return {
            "SIDE": self.side,
            "EACH": self.each,
            "STEP": self.step,
            "PIECE": min(self.each, 4),
            "AHEAD": int(self.ahead),
            "TILE": self.tile,
            "GROUP": self.side**2,
            "LOADS": self.each * self.step // self.side,
            "PITCH": self.tile + 4,  # spreads a column over the banks of shared memory, and keeps rows aligned
            "RUN": PRODUCT_RUN,
        }


class _Tuning(NamedTuple):
    tilings: tuple[Tiling, ...]
    """From the largest, which does the most work for each value that it loads."""
    busy: int
    """This many tiles keep the device busy."""
    group: int


_GPU = _Tuning(
    (Tiling(16, 8, 8, ahead=True), Tiling(16, 4, 16), Tiling(8, 4, 16), Tiling(8, 2, 16)), busy=256, group=256
)
# Small, so that a checker has few idle threads to simulate and a small array still spans several groups.
_CPU = _Tuning((Tiling(2, 8, 4),), busy=4, group=32)


def _tuning(x: Tensor) -> _Tuning:
    return _GPU if x.device.like_gpu else _CPU


def check_size(shape: Shape, dtype: np.dtype[Any]) -> None:
    if math.prod(shape) * (2 if dtype.kind == "c" else 1) > MOST_REALS:
        raise InputError(f"an array of shape {list(shape)} is too large: the kernels take {MOST_REALS:,} numbers")


def parts(x: Tensor) -> Tensor:
    """A complex array as pairs of reals; a real one as it is."""
    return x.seen_as((*x.shape, 2), np.finfo(x.dtype).dtype) if x.dtype.kind == "c" else x


def empty(beside: Tensor, shape: Shape, dtype: np.dtype[Any]) -> Tensor:
    check_size(shape, dtype)
    return Tensor(beside.device, call_on(beside, None).output(shape, dtype), shape, dtype)


def _passed(argument: _Argument) -> Any:
    if isinstance(argument, Tensor):
        return argument.memory
    return np.int32(argument) if isinstance(argument, int | np.signedinteger) else argument


def _launch(
    file: str, kernel: str, threads: int, group: int, out: Tensor, args: Sequence[_Argument], defines: Mapping[str, Any]
) -> None:
    values = map(_passed, args)
    call_on(out, None).launch(KERNELS / file, kernel, threads, group, *values, real=out.dtype, defines=defines)


def each(
    file: str, kernel: str, inputs: Sequence[Tensor], shape: Shape, *args: int | np.generic, dtype: Any = None
) -> Tensor:
    """A new array, by a kernel that takes the inputs, the output, its size and `args`, with a thread to an element."""
    out = empty(inputs[0], shape, inputs[0].dtype if dtype is None else dtype)
    digits = np.finfo(out.dtype).nmant + 1
    defines: dict[str, Mapping[str, Any]] = {
        "arrays.cl": COMBINATIONS,
        "activations.cl": ACTIVATIONS,
        "noise.cl": {"SPARE_BITS": 64 - digits, "LAST_PLACE": 2.0**-digits},
    }
    _launch(file, kernel, out.size, _tuning(out).group, out, (*inputs, out, out.size, *args), defines[file])
    return out


def product(
    a: Tensor, b: Tensor, shape: Shape, transpose_a: bool, transpose_b: bool, bias: Tensor | None = None
) -> Tensor:
    batches, (rows, columns), depth = math.prod(shape[:-2]), shape[-2:], a.shape[-2 if transpose_a else -1]
    runs, tuning = max(-(-depth // PRODUCT_RUN), 1), _tuning(a)
    tiling = _tiling(tuning, batches * runs, rows, columns, deep=depth >= PRODUCT_RUN and a.dtype == np.float32)
    down, across = tiling.tiles(rows, columns)
    pieces = runs if batches * down * across < tuning.busy else 1
    out = empty(a, (pieces, *shape), a.dtype)
    sizes = batches, rows, columns, depth, PRODUCT_RUN if pieces > 1 else depth, down, across
    args = a, b, bias or a, out, *sizes, int(transpose_a), int(not transpose_b), int(bias is not None)
    group, defines = tiling.side**2, tiling.defines()
    if tiling.ahead:
        defines |= {"A_ACROSS": int(transpose_a), "B_ACROSS": int(not transpose_b)}
    _launch("matmul.cl", "matmul", pieces * batches * down * across * group, group, out, args, defines)
    return total(out, (1, pieces, math.prod(shape)), pieces).reshape(shape)


def _tiling(tuning: _Tuning, sheets: int, rows: int, columns: int, *, deep: bool) -> Tiling:
    """The largest tile that keeps the device busy, and is not mostly past the edge.

    One that loads ahead takes all of a thread's registers in float32, and is slow to start, so it must be `deep`.
    """
    for tiling in (one for one in tuning.tilings if deep or not one.ahead):
        tiles = math.prod(tiling.tiles(rows, columns))
        if sheets * tiles >= tuning.busy and 2 * rows * columns > tiles * tiling.tile**2:
            return tiling
    return tuning.tilings[-1]


def total(x: Tensor, layout: tuple[int, int, int], run: int = SUM_RUN) -> Tensor:
    """From [outer, count, inner] to [outer, 1, inner]."""
    outer, count, inner = layout
    while count != 1:
        runs = max(-(-count // run), 1)
        x, count = each("arrays.cl", "sum_runs", [x], (outer, runs, inner), count, inner, runs, run), runs
    return x.reshape((outer, 1, inner))


def combined(kind: str, a: Tensor, b: Tensor, inner: int = 1) -> Tensor:
    return each("arrays.cl", "combine", [a, b], a.shape, b.size, inner, COMBINATIONS[kind])


def scaled(x: Tensor, factor: float) -> Tensor:
    return each("arrays.cl", "scale", [x], x.shape, x.dtype.type(factor))


def rearranged(x: Tensor, sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    """The array whose axes have these sizes, and these strides in `x`."""
    tables = [Tensor.of(np.array(column[::-1], np.int32), x.device) for column in (sizes, strides)]
    return each("arrays.cl", "permute", [x, *tables], tuple(sizes), len(sizes))


def adam_in_place(value: Tensor, grad: Tensor, mean: Tensor, square: Tensor, rates: Tensor) -> None:
    args = value, grad, mean, square, rates, value.size
    _launch("arrays.cl", "adam", value.size, _tuning(value).group, value, args, COMBINATIONS)
