"""Cutting a grid into boxes, each of which fits the device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from kernelbite.gpu_impl._sweep.plan import Plan
from kernelbite.strategy._job import METRICS, Job

Box = dict[str, range]
"""For each parameter, the places of some of its values."""


class Unsupported(Exception):
    """The sweep cannot run on the device."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"{name}: {why}")


@dataclass(frozen=True)
class Slicer:
    job: Job
    plan: Plan
    guard: int
    """The bytes that rows may take. The threads' own numbers and results may take half as much."""
    most_work: int
    """Bars to simulate in one launch, so that progress shows and no driver's watchdog bites."""

    def row_bytes(self, box: Box) -> int:
        """No less than the rows will take."""
        market = self.job.market
        rows = sum(
            math.prod(len(box[name]) for name in node.parameters) * (market.assets if node.per_asset else 1)
            for node in self.plan.placement.stored
            if node.op != "col"
        )
        return (len(market.series) + rows) * market.bars * (4 if self.job.narrow else 8)

    def cut(self, box: Box) -> Iterator[Box]:
        count = size(box)
        if count > 1 and not self._fits(box, count):
            halves = (_halves(box, name) for name, places in box.items() if len(places) > 1)
            for half in min(halves, key=lambda pair: sum(map(self.row_bytes, pair))):
                yield from self.cut(half)
        else:
            yield box

    def _fits(self, box: Box, count: int) -> bool:
        market = self.job.market
        numbers = count * (3 * len(self.plan.slots) * market.assets + len(METRICS))
        small = count * market.close.size <= self.most_work and 8 * numbers <= min(self.guard // 2, 2**30)
        return small and self.row_bytes(box) <= self.guard


def size(box: Box) -> int:
    return math.prod(map(len, box.values()))


def _halves(box: Box, name: str) -> tuple[Box, Box]:
    places = box[name]
    return box | {name: places[: len(places) // 2]}, box | {name: places[len(places) // 2 :]}
