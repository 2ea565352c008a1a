"""What one launch was given: the range of each input, and the kinds of input that it lacks."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance.compare.narrow import dtype_named, kind_of
from kernelbite.devices.device import Launch, Memory, View
from kernelbite.mutants.hosts._contents import number_of
from kernelbite.mutants.hosts._snapshots import Snapshots
from kernelbite.mutants.languages.hints import STRIDE
from kernelbite.mutants.languages.program import Parameter, Program
from kernelbite.mutants.model.given import Gap, Given, Lack

_LARGE = 256
"""Its square overflows a half, and its exponential a float."""
_TINY = 1e-2
"""In a row that stays below it, the usual epsilons are no longer lost beside the mean square."""
_OFFSET = 10
"""A row is offset if it lies this many times its own spread from 0."""
_MASKING = -1e4
_MOST_WIDTHS = 4
_CHUNK = 1 << 18
_TILE = re.compile(r"(?i:block|tile|chunk)|^B[A-Z]$")

_Array = NDArray[Any]


class _Input(NamedTuple):
    name: str
    parameter: Parameter
    values: _Array
    shaped: bool
    """Its library has told its shape."""
    changed: bool


def given_to(program: Program, launch: Launch, shots: Snapshots) -> Given:
    numbers, arrays, gaps = program.constants(), [], set()
    tiles = [int(numbers.pop(name)) for name in list(numbers) if _TILE.search(name)]
    for parameter, (argument, view) in zip(program.parameters.get(launch.kernel, ()), launch.passed, strict=False):
        name = parameter.name.removesuffix("__base").removeprefix("_raw_")
        if isinstance(argument, Memory):
            is_typed = view.dtype or parameter.lanes or parameter.dtype != "u1"
            # Several arrays may lie in one allocation, and one whose shape is not known ends where the next begins.
            later = [its.offset for other, its in launch.passed if other is argument and its.offset > view.offset]
            content = shots.before[argument][: None if view.dtype else min(later, default=None)]
            if is_typed and (values := _array(content, view, parameter.dtype)).size:
                arrays.append(_Input(name, parameter, values, bool(view.dtype), shots.has_changed(argument)))
        elif parameter.lanes == 1 and (number := number_of(argument, parameter.dtype)) is not None:
            numbers[name] = math.inf if math.isnan(number) else number
            if parameter.dtype in ("i8", "u8") and abs(number) < 2**31:
                gaps.add(Gap(Lack.WIDE, (name,)))
    integers = {name: number for name, number in numbers.items() if isinstance(number, int)}
    strides = {name: number for name, number in integers.items() if STRIDE.search(name)}
    sizes = {name: number for name, number in integers.items() if name not in strides}
    gaps.update(_of_numbers(numbers))
    gaps.update(_of_sizes(sizes, tiles if program.specialised else list(launch.group or ())))
    gaps.update(_of_strides(strides, list(sizes.values()), [one.values for one in arrays if one.shaped]))
    if launch.group and math.prod(launch.threads) == math.prod(launch.group):
        gaps.add(Gap(Lack.SECOND_BLOCK))
    ranges, lengths = {name: (number, number) for name, number in numbers.items()}, {}
    for name, parameter, values, shaped, changed in arrays:
        if parameter.read:
            with np.errstate(all="ignore"):
                lacks, low, high = _of_array(values, [] if shaped and values.ndim > 1 else list(integers.values()))
            if low == high and changed:  # an output that was cleared
                continue
            gaps.update(Gap(lack, (name,)) for lack in lacks)
            ranges |= {name: (low, high)} if low <= high else {}
        elif parameter.space == "global" and not (parameter.written or changed):
            gaps.add(Gap(Lack.STORE, (name,)))
        lengths[name] = values.size
    return Given(frozenset(gaps), ranges, lengths)


def _array(content: NDArray[np.uint8], view: View, dtype: str) -> _Array:
    """As its library shapes it, or else flat."""
    try:
        values: _Array = np.ndarray(view.shape, dtype_named(view.dtype), content, view.offset, view.strides)
    except (TypeError, ValueError):
        kind = dtype_named(dtype)
        return content[view.offset :][: max(content.size - view.offset, 0) // kind.itemsize * kind.itemsize].view(kind)
    values = np.atleast_1d(values)
    if values.dtype.kind == "c":
        return np.concatenate([values.real, values.imag], axis=-1)
    return values if kind_of(values.dtype) in "biuf" else content[:0]


def _of_numbers(numbers: Mapping[str, float]) -> Iterator[Gap]:
    for name, number in numbers.items():
        if number in (0, 1):
            yield Gap(Lack.OTHER_THAN_1 if number else Lack.OTHER_THAN_0, (name,))


def _of_strides(strides: Mapping[str, int], sizes: list[int], shaped: list[_Array]) -> Iterator[Gap]:
    if all(values.flags.c_contiguous for values in shaped):
        known = {stride // values.itemsize for values in shaped for stride in values.strides}
        for name, stride in strides.items():
            if stride in known or _is_product(stride, sizes):
                yield Gap(Lack.STRIDED, (name,))


def _is_product(number: int, sizes: list[int]) -> bool:
    factors = (at for at, size in enumerate(sizes) if 1 < size <= number and number % size == 0)
    return number == 1 or any(_is_product(number // sizes[at], sizes[at + 1 :]) for at in factors)


def _of_sizes(sizes: Mapping[str, int], blocks: list[int]) -> Iterator[Gap]:
    for (name, size), (other, its) in itertools.combinations(sizes.items(), 2):
        if size == its:
            yield Gap(Lack.OBLONG, (name, other))
    for name, size in sizes.items():
        if any(size % block == 0 for block in blocks if block > 1):
            yield Gap(Lack.PARTIAL_BLOCK, (name,))
        if size % 4 == 0:
            yield Gap(Lack.PARTIAL_VECTOR, (name,))


def _of_array(values: _Array, sizes: list[int]) -> tuple[set[Lack], float, float]:
    """A flat array's rows may be as long as any of `sizes`, so a row is lacking only if it is in each way to cut it."""
    widths = [size for size in dict.fromkeys(sizes) if 1 < size < values.size and values.size % size == 0]
    whole = values.reshape(-1, values.shape[-1]) if values.flags.c_contiguous else np.atleast_2d(values)
    found: set[Lack] = set()
    lows, highs = [], []
    for cut in [values.reshape(-1, width) for width in widths[:_MOST_WIDTHS]] or [whole]:
        step = max(_CHUNK * len(cut) // cut.size, 1)
        for rows in (cut[start : start + step] for start in range(0, len(cut), step)):
            if rows.itemsize < 4 and rows.size <= _CHUNK:  # NumPy reduces the narrow floats slowly
                rows = rows.astype(np.float32)
            low, high = np.fmin.reduce(rows, axis=-1), np.fmax.reduce(rows, axis=-1)
            found.update(_in_rows(rows, low, high))
            lows.append(np.fmin.reduce(low, axis=None))
            highs.append(np.fmax.reduce(high, axis=None))
    number = float if kind_of(values.dtype) == "f" else int
    least, most = number(np.fmin.reduce(lows)), number(np.fmax.reduce(highs))
    extremes = {
        Lack.NEGATIVE: least < 0,
        Lack.LARGE: max(-least, most) >= _LARGE,
        Lack.WIDE: max(-least, most) >= 2**31,
        Lack.MASKED: least <= _MASKING,
        Lack.NOT_FINITE: not math.isfinite(least - most),
    }
    return _kinds_for(values) - found - {lack for lack, is_there in extremes.items() if is_there}, least, most


def _kinds_for(values: _Array) -> set[Lack]:
    """Those that an array of its type could hold."""
    kind = kind_of(values.dtype)
    kinds = {Lack.NEGATIVE, Lack.NEGATIVE_ROW, Lack.TIE} if kind in "if" else set()
    if kind == "f":
        kinds |= {Lack.LARGE, Lack.TINY_ROW, Lack.OFFSET_ROW, Lack.ZERO_ROW, Lack.MASKED, Lack.NOT_FINITE}
    return kinds | {Lack.WIDE} if kind in "iu" and values.itemsize == 8 else kinds


def _in_rows(rows: _Array, least: _Array, most: _Array) -> Iterator[Lack]:
    low, high = least.astype(np.float64), most.astype(np.float64)
    size = np.maximum(-low, high)
    tests = {
        Lack.NEGATIVE_ROW: high < 0,
        Lack.ZERO_ROW: size == 0,
        Lack.TINY_ROW: (size > 0) & (size <= _TINY),
        Lack.OFFSET_ROW: (low < high) & (np.maximum(low, -high) > _OFFSET * (high - low)),
        Lack.NOT_FINITE: np.isnan(np.float64(rows.max())),
        Lack.TIE: np.bool_(np.count_nonzero(rows == most[..., None]) > np.count_nonzero(most == most)),
    }
    return (lack for lack, test in tests.items() if test.any())
