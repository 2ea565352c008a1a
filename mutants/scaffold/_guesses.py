"""Guesses at a kernel's launch and inputs, likeliest first. What the user has given holds in each."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelbite.core.errors import InputError
from kernelbite.mutants.scaffold._arguments import Argument
from kernelbite.mutants.scaffold._kernel import BLOCK_SIZE, GRID_SIZE, SECOND_AXIS, Kernel
from kernelbite.mutants.scaffold.wishes import EVERY_BUFFER, Wishes

_ROOMY, _ROOMIER, _SHARED = 2**16, 2**20, 2**15
"""Where the search starts on cuda-sim, which then finds the least that will do."""
_COUNT = re.compile(r"n|.*(size|len|length|count|total|bars|elements|elems)|num.*|n_.*|nrows", re.IGNORECASE)
_WIDTH = re.compile(r"[CVPD]|OC|Vp|HS|d|(?i:.*(cols|width|dim|hidden.*|channels|classes|vocab.*|pitch)|ld[a-c]?)")
_SMALL = {r"B|NH|(?i:batch.*|.*heads)": 2, r"T|(?i:seq.*)": 4}
_ROWS = 8
_FRACTION = re.compile(r"beta\d.*|momentum|.*decay.*|lr|.*rate|p|.*prob.*|drop.*", re.IGNORECASE)
_OFFSETS = re.compile(r"rows|.*(ptrs?|offsets?|starts)|cu_.*", re.IGNORECASE)


@dataclass(frozen=True)
class Guess:
    groups: tuple[int, ...]
    group: tuple[int, ...]
    values: dict[str, float]
    lengths: dict[str, int]
    fills: dict[str, str]
    """A buffer that has none starts as zeros."""
    shared: int
    outputs: tuple[str, ...]
    gaps: bool = False
    """There is a second case, with NaN in the inputs."""

    @property
    def threads(self) -> tuple[int, ...]:
        return tuple(groups * group for groups, group in zip(self.groups, self.group, strict=True))


class _Layout(NamedTuple):
    groups: tuple[int, ...]
    group: tuple[int, ...]
    length: int
    """Of each buffer, in OpenCL."""
    size: int = 0
    """The first whole number that is named like a size; `other` is each of the rest."""
    other: int = 3
    width: int = 0
    """Of a row, if the numbers are taken for the sizes of a tensor."""


def guesses(kernel: Kernel, arguments: Sequence[Argument], wishes: Wishes) -> list[Guess]:
    _check(kernel, arguments, wishes)
    buffers = [one for one in arguments if one.is_buffer]
    outputs = tuple(one.name for one in buffers if one.space == "global")
    shared = _SHARED * kernel.dynamic if wishes.shared is None else wishes.shared
    counts = [value for value in wishes.values.values() if isinstance(value, int) and value <= _ROOMIER]

    def made(layout: _Layout, length: int, whole: str = "0:8") -> Guess:
        groups, group = wishes.groups or fixed_grid(kernel) or layout.groups, wishes.group or layout.group
        axes = max(len(groups), len(group))
        groups, group = ((*sizes, 1, 1)[:axes] for sizes in (groups, group))
        length = wishes.lengths.get(EVERY_BUFFER, length if kernel.cuda else max([layout.length, *counts]))
        lengths = {one.name: one.length or wishes.lengths.get(one.name, length) for one in buffers}
        fills = {one.name: _fill(one, whole) for one in buffers} | wishes.fills
        values = _values(arguments, layout, math.prod(group)) | wishes.values
        return Guess(groups, group, values, lengths, fills, shared, outputs)

    layouts = list(_layouts(kernel, arguments))
    found = [made(layout, _ROOMY) for layout in layouts]
    if any(one.read and one.space != "value" and one.dtype[0] in "iu" for one in kernel.parameters):
        found += [made(layout, _ROOMY, "distinct") for layout in layouts[:2]]
    found += [made(layout, _ROOMIER) for layout in layouts[:3]]
    return [guess for at, guess in enumerate(found) if guess not in found[:at]]


def tamer(guess: Guess, arguments: Sequence[Argument], wishes: Wishes) -> Iterator[Guess]:
    """The guess, and then with floats on which roots, logarithms and powers are likelier to be finite."""
    yield guess
    floats = [one.name for one in arguments if one.is_float and one.name not in (*wishes.fills, *wishes.values)]
    for fill in ("0.5:4", "0.1:0.9"):
        guess = dataclasses.replace(guess, fills=guess.fills | {name: fill for name in floats if name in guess.fills})
        yield guess
    smaller = {name: round(1 / (1 + x), 2) for name in floats if (x := guess.values.get(name, 0)) >= 1}
    yield dataclasses.replace(guess, values=guess.values | smaller)


def fixed_grid(kernel: Kernel) -> tuple[int, ...]:
    return tuple(_constants(kernel, GRID_SIZE)[:1])


def _constants(kernel: Kernel, pattern: str) -> list[int]:
    return [value for name, value in kernel.constants.items() if re.fullmatch(pattern, name) and 0 < value <= 1024]


def _layouts(kernel: Kernel, arguments: Sequence[Argument]) -> Iterator[_Layout]:
    """Tightest first, since a buffer with room to spare hides an index that is off by one."""
    wholes = [one.name for one in arguments if one.space == "value" and "int" in one.dtype]
    sizes = [name for name in wholes if not re.fullmatch(BLOCK_SIZE, name)]
    tensor = len(sizes) > 1 and any(re.fullmatch("|".join([_WIDTH.pattern, *_SMALL]), name) for name in sizes)
    tuned = [kernel.constants.get(f"block_size_{axis}") for axis in "xy"]
    named = [tuned[0]] if tuned[0] else _constants(kernel, BLOCK_SIZE)
    if SECOND_AXIS.search(kernel.code):
        tall = bool(re.search(r"threadIdx \. y|get_(global|local)_id \( 1 \)", kernel.code))
        heights = [tuned[1]] if tuned[1] else _constants(kernel, r"(?i:block_?(rows|(size|dim)_?y))")
        groups = [(x, (heights or [x])[0] if tall else 1) for x in named]
        yield from (_Layout((2, 2), group, 4096, 2 * group[0], 2 * group[0]) for group in groups)
        if tuned[0]:
            return
        rows = [_Layout((_ROWS, y), (32, 4) if tall else (64, 1), 4096, width=128) for y in (1, 2)] * tensor
        sides = [(8, 13, 169), (8, 16, 256), (16, 32, 1024), (32, 64, 4096)]
        tiles = [_Layout((2, 2), (side, side if tall else 1), length, n, n) for side, n, length in sides]
        yield from rows + tiles if re.search(r"(?i)shfl|warp", kernel.code) or not tall else tiles + rows
        return
    blocks = named if tuned[0] else [*named, 64, 32, 128, 256, 512, 1024]
    if tensor:
        for width in (104, 128, 1024) if kernel.cuda else (104,):
            yield from (_Layout((_ROWS,), (x,), 1024, width=width) for x in blocks[: None if kernel.cuda else 1])
    yield from (_Layout((4,), (x,), length, 3 * x + x // 8) for x in named for length in (4 * x, 4096))
    if not tuned[0]:
        flat = [(64, 200, 200), (64, 200, 256), (64, 200, 1024), (256, 1000, 1024), (256, 1000, 4096), (32, 100, 4096)]
        flat += [(x, 4 * x, 0) for x in blocks] * kernel.cuda
        yield from (_Layout((4,), (group,), length, count) for group, count, length in flat)
    if kernel.cuda:
        yield from (_Layout((1,), (x,), 0, x) for x in blocks)


def _values(arguments: Sequence[Argument], layout: _Layout, threads: int) -> dict[str, float]:
    scalars = [one for one in arguments if one.space == "value"]
    wholes = [one.name for one in scalars if "int" in one.dtype and not re.fullmatch(BLOCK_SIZE, one.name)]
    size = next(filter(_COUNT.fullmatch, wholes), wholes[0] if wholes else None)

    def value(place: int, one: Argument) -> float:
        if one.is_float:
            usual = round(3 / (4 + place), 2) if _FRACTION.fullmatch(one.name) else round(0.7 + 0.6 * place, 1)
            return 0.001 if one.name.lower().startswith("eps") else usual
        if one.dtype == "bool":
            return True
        if one.name not in wholes:
            whole = threads
        elif layout.width:
            small = (x for pattern, x in _SMALL.items() if re.fullmatch(pattern, one.name))
            whole = layout.width if _WIDTH.fullmatch(one.name) else next(small, _ROWS)
        else:
            whole = layout.size if one.name == size else layout.other
        return min(whole, int(np.iinfo(one.dtype).max))

    return {one.name: value(place, one) for place, one in enumerate(scalars)}


def _fill(buffer: Argument, whole: str) -> str:
    if buffer.is_float:
        return "mixed"
    if buffer.dtype == "bool":
        return "0:2"
    return "ascending" if _OFFSETS.fullmatch(buffer.name) else "1:8" if buffer.length == 1 else whole


def _check(kernel: Kernel, arguments: Sequence[Argument], wishes: Wishes) -> None:
    scalars = {one.name: one for one in arguments if one.space == "value"}
    buffers = [one.name for one in arguments if one.is_buffer]
    sized = [one.name for one in arguments if one.is_buffer and not one.length]
    lengths = [name for name in wishes.lengths if name != EVERY_BUFFER]
    for flag, given, known in (
        ("--set", [*wishes.values], [*scalars]),
        ("--length", lengths, sized),
        ("--fill", [*wishes.fills], buffers),
    ):
        for name in given:
            if name not in known:
                raise InputError(
                    f"{flag} cannot name {name!r}: for {kernel.name} it takes {', '.join(known) or 'none'}"
                )
    for name, value in wishes.values.items():
        if not (one := scalars[name]).is_float:
            low, high = (0, 1) if one.dtype == "bool" else (np.iinfo(one.dtype).min, np.iinfo(one.dtype).max)
            if value != int(value) or not low <= value <= high:
                raise InputError(f"--set {name}={value}: {name} is of type {one.dtype}, which cannot hold that")
    if wishes.shared is not None and not kernel.dynamic:
        raise InputError(f"--shared sizes `extern __shared__` memory, and {kernel.name} has none")
