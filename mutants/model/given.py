"""What a kernel was given, summed up over any number of launches."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


class Lack(enum.Enum):
    """A kind of input that real bugs have needed."""

    LARGE = enum.auto()
    TINY_ROW = enum.auto()
    OFFSET_ROW = enum.auto()
    NEGATIVE = enum.auto()
    NEGATIVE_ROW = enum.auto()
    TIE = enum.auto()
    ZERO_ROW = enum.auto()
    MASKED = enum.auto()
    NOT_FINITE = enum.auto()
    WIDE = enum.auto()
    """An integer that 32 bits cannot hold."""
    OTHER_THAN_0 = enum.auto()
    OTHER_THAN_1 = enum.auto()
    OBLONG = enum.auto()
    """Two sizes that differ."""
    PARTIAL_BLOCK = enum.auto()
    PARTIAL_VECTOR = enum.auto()
    """A size that is no multiple of 4."""
    STRIDED = enum.auto()
    SECOND_BLOCK = enum.auto()
    STORE = enum.auto()
    """A launch that changes an output."""


class Gap(NamedTuple):
    lack: Lack
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class Given:
    gaps: frozenset[Gap] = frozenset()
    """Those that every launch had, of the launches that had their parameters."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The least and greatest value of each number, and of each array that is read."""
    lengths: dict[str, int] = field(default_factory=dict)
    """The most elements that each array had."""

    def joined(self, other: "Given") -> "Given":
        def kept(one: Given, second: Given) -> Iterable[Gap]:
            known = second.ranges.keys() | second.lengths.keys()
            return (gap for gap in one.gaps - second.gaps if not known.issuperset(gap.parameters))

        ranges, lengths = self.ranges | other.ranges, self.lengths | other.lengths
        for name in self.ranges.keys() & other.ranges.keys():
            lows, highs = zip(self.ranges[name], other.ranges[name], strict=True)
            ranges[name] = min(lows), max(highs)
        for name in self.lengths.keys() & other.lengths.keys():
            lengths[name] = max(self.lengths[name], other.lengths[name])
        return Given((self.gaps & other.gaps).union(kept(self, other), kept(other, self)), ranges, lengths)

    def values_of(self, name: str) -> str:
        """`6`, or `from -1.5 to 2`."""
        low, high = (f"{end:,}" if isinstance(end, int) else f"{end:.3g}" for end in self.ranges[name])
        return low if self.ranges[name][0] == self.ranges[name][1] else f"from {low} to {high}"
