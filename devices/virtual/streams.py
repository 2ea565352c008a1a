"""Streams and events. All work is done at once; they only tell whether a GPU would have kept it in that order.

Each piece of work has a number on its stream, and a stream knows up to which number it has waited for each other.
"""

import weakref
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kernelbite.devices.faults import report_fault
from kernelbite.devices.virtual import memory
from kernelbite.devices.virtual.checks import Check, chosen_checks

Way = Literal["reads", "writes", "atomically updates"]
_Clock = dict[int, int]

_MOST_KEPT = 32
"""Of each way to use an allocation, so that many reads do not make a write forgotten."""

_hosts: _Clock = {}
"""What the host has waited for."""
_issued: _Clock = {}
_blocking: _Clock = {}
"""What the next work on the default stream waits for."""
_uses: "weakref.WeakKeyDictionary[memory.Allocation, list[Use]]" = weakref.WeakKeyDictionary()


@dataclass
class Use:
    """What one piece of work did to one allocation."""

    way: Way
    low: int
    high: int
    what: str
    exactly: NDArray[np.uint8] | None = None
    """A bit for each byte from `low // 8 * 8` on. None stands for all between `low` and `high`."""
    stream: int = 0
    number: int = 0

    def first_byte_shared_with(self, other: "Use") -> int | None:
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low >= high or self.way == other.way != "writes":
            return None
        both = np.flatnonzero(self._touched(low, high) & other._touched(low, high))
        return low + int(both[0]) if both.size else None

    def _touched(self, low: int, high: int) -> NDArray[np.uint8]:
        if self.exactly is None:
            return np.ones(1, np.uint8)
        start = self.low // 8
        bits = np.unpackbits(self.exactly[low // 8 - start : (high + 7) // 8 - start], bitorder="little")
        return bits[low % 8 :][: high - low]


class Event:
    def __init__(self, clock: _Clock | None = None) -> None:
        self.clock = clock or {}

    def synchronize(self) -> None:
        _join(_hosts, self.clock)


class Stream:
    """Unless it is `non_blocking`, its work and the default stream's wait for each other."""

    made = 0

    def __init__(self, non_blocking: bool = False) -> None:
        self.name, self.non_blocking = Stream.made, non_blocking
        self._clock: _Clock = {}
        Stream.made += 1

    def record(self) -> Event:
        self._advance()
        return Event(dict(self._clock))

    def wait(self, event: Event) -> None:
        _join(self._clock, event.clock)
        self._advance()

    def synchronize(self) -> None:
        _join(_hosts, self._clock)
        if self is DEFAULT:
            _join(_hosts, _blocking)

    def touch(self, address: int, nbytes: int, writes: bool, what: str, only: NDArray[np.bool_] | None = None) -> None:
        """For a copy, a fill or a library's call. `what` names it in a finding, and `only` has a flag for each byte."""
        allocation = memory.find(address) if nbytes and chosen_checks() & Check.STREAMS else None
        if allocation is not None:
            low = address - allocation.ptr
            exactly = None if only is None else np.packbits(np.pad(only, (low % 8, 0)), bitorder="little")
            use = Use("writes" if writes else "reads", low, low + nbytes, what, exactly)
            self.work([(allocation, "a buffer", use)])

    def work(self, uses: list[tuple[memory.Allocation, str, Use]]) -> None:
        """One piece of work, with each allocation that it used, and the name that it has there."""
        __tracebackhide__ = True
        self._advance()
        findings = []
        for allocation, name, use in uses:
            use.stream, use.number = self.name, self._clock[self.name]
            kept = []
            for earlier in _uses.get(allocation, ()):
                if earlier.number <= _hosts.get(earlier.stream, 0):
                    continue
                if earlier.number > self._clock.get(earlier.stream, 0):
                    if (byte := use.first_byte_shared_with(earlier)) is not None:
                        both = (f"{one.what} on {_called(one.stream)} {one.way} it" for one in (earlier, use))
                        findings.append(f"byte {byte} of {name}: {', and then '.join(both)}")
                        continue
                elif (
                    earlier.way == use.way and use.exactly is None and use.low <= earlier.low < earlier.high <= use.high
                ):
                    continue
                kept.append(earlier)
            if len(alike := [at for at, earlier in enumerate(kept) if earlier.way == use.way]) > _MOST_KEPT:
                del kept[alike[0]]
            _uses[allocation] = [*kept, use]
        if findings:
            report_fault(f"cuda-sim: work on two streams that nothing orders, at {findings[0]}")

    def _advance(self) -> None:
        if not self.non_blocking:
            _join(self._clock, _blocking if self is DEFAULT else DEFAULT._clock)
        self._clock[self.name] = _issued[self.name] = self._clock.get(self.name, 0) + 1
        if not self.non_blocking:
            _join(_blocking, self._clock)


DEFAULT = Stream()


def synchronize() -> None:
    """The host waits for all streams."""
    _join(_hosts, _issued)


def _join(clock: _Clock, other: _Clock) -> None:
    for stream, number in other.items():
        if number > clock.get(stream, 0):
            clock[stream] = number


def _called(stream: int) -> str:
    return f"stream {stream}" if stream else "the default stream"
