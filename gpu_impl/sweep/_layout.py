"""For given values of the parameters: the distinct rows, and the numbers that each thread is told."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbite.gpu_impl.sweep._plan import Fill, Plan
from kernelbite.gpu_impl.sweep.emitter import Slot
from kernelbite.gpu_impl.sweep.placement import EXTREMES
from kernelbite.models.constants import SHORTEST_STRETCH
from kernelbite.strategy.job import Floats, Kept, Market
from kernelbite.strategy.nodes import Node, size_names, size_of

STRETCH = 2
"""The column of a `hoist_fill` table that holds the stretch."""


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of one fill."""

    fill: Fill
    first: int
    table: Floats
    """[row, number]"""


class Threads(NamedTuple):
    """What the simulation's threads are told. The host would be slow to make a row for each."""

    values: Floats
    cycles: NDArray[np.int32]
    """A `Cycle` for each number."""


class Layout:
    """The market's series are the first rows. `values` broadcast together, and end in an axis of 1 for the asset."""

    def __init__(self, plan: Plan, market: Market, values: Mapping[str, Floats]) -> None:
        self._plan, self._market, self._values = plan, market, values
        self._row_of = {node: np.array(series) for node, series in market.columns.items()}
        self.rows = len(market.series)
        self.fills = [self._add(fill) for fill in plan.fills]

    def threads(self, shape: tuple[int, ...], chosen: Kept = None) -> Threads:
        """`shape` is that of the combinations, of which those `chosen` are simulated."""
        assets = self._market.assets
        spread = [np.broadcast_to(number, (*shape, assets)) for number in self._numbers(self._plan.slots)]
        columns = [number[..., asset] for asset in range(assets) for number in spread]
        values, steps = zip(*(_cycle(one) if chosen is None else (one[chosen], 1) for one in columns), strict=True)
        lengths = np.array(list(map(len, values)))
        cycles = np.stack([np.cumsum(lengths) - lengths, lengths, steps], axis=1).astype(np.int32)
        return Threads(np.concatenate(values, dtype=np.float64), cycles)

    def _add(self, fill: Fill) -> Rows:
        """A row's key is the fill's structure and the bits of all that it is told: parameters, and earlier rows."""
        told = {node: np.stack(np.broadcast_arrays(*self._numbers(slots)), -1) for node, slots in fill.nodes.items()}
        every = np.concatenate([numbers.reshape(-1, numbers.shape[-1]) for numbers in told.values()], dtype=np.float64)
        keys = every.view(np.int64)
        distinct, places = _distinct(keys)
        start = 0
        for node, numbers in told.items():
            stop = start + numbers[..., 0].size
            self._row_of[node] = self.rows + places[start:stop].reshape(numbers.shape[:-1])
            start = stop
        self.rows += len(distinct)
        return Rows(fill, self.rows - len(distinct), every[distinct])

    def _numbers(self, slots: Sequence[Slot]) -> list[Any]:
        numbers: list[Any] = []
        for kind, node in slots:
            if kind == "row":
                numbers.append(self._row_of[node] * self._market.bars)
            elif node.op == "asset":
                numbers.append(np.arange(self._market.assets))
            else:
                numbers += self._window(node) if kind == "window" else [size_of(node, self._values)]
        return numbers

    def _window(self, node: Node) -> list[Any]:
        """The fields of a `Window`. All windows longer than the series give the same result."""
        (_, least), bars = size_names(node.op)[0], self._market.bars
        # Rows are filled for the combinations that a constraint rules out too, whose sizes may be anything.
        size = np.floor(np.fmax(size_of(node.sizes[0], self._values), least))
        if node.op == "ema":
            return [0, bars, 2 / (size + 1)]
        length = np.minimum(size, bars + 1)
        if node.op == "rsi":
            return [length, bars, 0]
        if node.op in EXTREMES:
            return [length, length, 0]
        divisor: Any = 0
        if node.op == "rolling_std":
            divisor = np.clip(size - size_of(node.sizes[1], self._values), 0, length)
            length = np.where(divisor > 0, length, bars + 1)
        return [length, np.maximum(length, SHORTEST_STRETCH), divisor]


def _cycle(column: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """The values that a broadcast array goes round and round, and how many neighbours share each."""
    varying = [axis for axis, size in enumerate(column.shape) if size > 1 and column.strides[axis]]
    first, stop = (varying[0], varying[-1] + 1) if varying else (0, 0)
    once = tuple(slice(None if first <= axis < stop else 1) for axis in range(column.ndim))
    return np.ravel(column[once]), math.prod(column.shape[stop:])


def _distinct(keys: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where one of each distinct key stands, and for every key, which of those it equals."""
    order = np.lexsort(keys.T)
    opens = np.concatenate([[True], (keys[order[1:]] != keys[order[:-1]]).any(axis=1)])
    places = np.empty_like(order)
    places[order] = np.cumsum(opens) - 1
    return order[opens], places
