"""The inputs that a kernel's tests lack, and how much each matters to that kernel."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.languages import hints
from kernelbite.mutants.languages.hints import Hint
from kernelbite.mutants.model.given import Gap, Given, Lack

WORTH_A_LINE = 40


class Kind(NamedTuple):
    heading: str
    saw: str
    """Said of a parameter."""
    cure: str
    weight: int
    """From 0 to 100, where the kernel's code gives no hint."""
    hinted: tuple[tuple[Hint, int], ...] = ()
    """The weight with each hint, the greatest first."""


KINDS = {
    Lack.STORE: Kind("never written", "was never written", "Check what is stored in {}", 98),
    Lack.OBLONG: Kind("always equal", "were always equal", "Add a case in which {} differ", 95),
    Lack.OTHER_THAN_0: Kind("always 0", "was always 0", "Add a case in which {} is not 0", 92),
    Lack.OTHER_THAN_1: Kind("always 1", "was always 1", "Add a case in which {} is not 1", 72),
    Lack.STRIDED: Kind(
        "always the stride of a contiguous array",
        "was always the stride of a contiguous array",
        "Add an input that is not contiguous, such as a slice or a transpose",
        84,
    ),
    Lack.PARTIAL_BLOCK: Kind(
        "always a multiple of the block",
        "was always a multiple of the block",
        "Add a size that leaves the last block partly filled",
        82,
    ),
    Lack.PARTIAL_VECTOR: Kind(
        "always a multiple of 4", "was always a multiple of 4", "Add an odd size", 30, ((hints.VECTOR, 83),)
    ),
    Lack.SECOND_BLOCK: Kind(
        "one block only", "one block only was launched", "Add a size that takes several blocks", 0, ((hints.BLOCK, 66),)
    ),
    Lack.WIDE: Kind("64 bits wide, and never past 2^31", "was never past 2^31", "Add a size or an index past 2^31", 62),
    Lack.ZERO_ROW: Kind(
        "no row of zeros",
        "had no row of zeros",
        "Add an input with a row of zeros",
        20,
        ((hints.DIVISION, 88), (hints.ROOT, 70), (hints.EPSILON, 70), (hints.SIGN, 55)),
    ),
    Lack.MASKED: Kind(
        "no masked value (-inf)",
        "had no masked value (-inf)",
        "Add an input that is masked with -inf: at the start of a row, and a whole row",
        10,
        ((hints.INFINITY, 86), (hints.EXPONENTIAL, 64)),
    ),
    Lack.LARGE: Kind(
        "no large value",
        "had no large value",
        "Add an input with large values, such as 1,000 times the usual",
        30,
        ((hints.HALF, 87), (hints.EXPONENTIAL, 85), (hints.SQUARE, 56)),
    ),
    Lack.NEGATIVE: Kind(
        "no negative value",
        "had no negative value",
        "Add an input with negative values, and a row with no others",
        45,
        ((hints.MAXIMUM, 89), (hints.SIGN, 89), (hints.ROOT, 78)),
    ),
    Lack.NEGATIVE_ROW: Kind(
        "no row that is all negative",
        "had no row that is all negative",
        "Add an input with a row that is all negative",
        10,
        ((hints.MAXIMUM, 74),),
    ),
    Lack.TINY_ROW: Kind(
        "no tiny row",
        "had no tiny row",
        "Add an input with a tiny row, such as 1e-4 times the usual",
        15,
        ((hints.EPSILON, 80), (hints.DIVISION, 60), (hints.SQUARE, 50)),
    ),
    Lack.OFFSET_ROW: Kind(
        "no offset row",
        "had no offset row",
        "Add an input with a row that lies far from 0, such as the usual plus 1,000",
        10,
        ((hints.MEAN, 68),),
    ),
    Lack.TIE: Kind(
        "no tie", "had no tie", "Add an input whose greatest value stands twice in a row", 5, ((hints.CHOICE, 76),)
    ),
    Lack.NOT_FINITE: Kind(
        "no NaN or infinity",
        "had no NaN or infinity",
        "Add an input with a NaN, and one with an infinity",
        20,
        ((hints.NAN, 90), (hints.MAXIMUM, 42)),
    ),
}
_IMPLIED = {Lack.NEGATIVE_ROW: Lack.NEGATIVE, Lack.OTHER_THAN_1: Lack.STRIDED}
"""Where a parameter has the second, the first is not worth saying."""
_OF_SIZES = (Lack.OBLONG, Lack.PARTIAL_BLOCK, Lack.PARTIAL_VECTOR, Lack.WIDE)


@dataclass(frozen=True)
class Weighed:
    kernel: str
    gap: Gap
    given: Given
    weight: int
    why: str = ""
    """What the kernel does that makes it matter, and where."""


class Gaps:
    def __init__(self, clean: CleanRun) -> None:
        self._clean = clean
        lines = hints.lines_by_kernel(clean.programs.values())
        self.code = functools.cache(lambda kernel: hints.Code(lines.get(kernel, [])))
        self.given = functools.cache(self._given)
        self.of = functools.cache(self._of)

    def _given(self, kernel: str, tests: tuple[str, ...]) -> Given | None:
        each = [given for test in tests if (given := self._clean.runs[test].usage.given.get(kernel))]
        return functools.reduce(Given.joined, each) if each else None

    def fixed(self, kernel: str) -> dict[str, str]:
        """The parameters that had one value in all tests, and that value. Integers, often sizes, come last."""
        if (given := self.given(kernel, tuple(self._clean.runs))) is None:
            return {}
        names = (name for name, (low, high) in given.ranges.items() if low == high and not hints.STRIDE.search(name))
        ordered = sorted(names, key=lambda name: (isinstance(given.ranges[name][0], int), name))
        return {name: given.values_of(name) for name in ordered if not name.startswith("_")}

    def _of(self, kernel: str, tests: tuple[str, ...]) -> list[Weighed]:
        """What all of `tests` leave out, the most telling first."""
        if (given := self.given(kernel, tests)) is None:
            return []
        sizes = {name for name, ends in given.ranges.items() if isinstance(ends[0], int) and name not in given.lengths}
        arrays = given.lengths.keys() & given.ranges.keys()
        uses = functools.cache(lambda hint: self.code(kernel).uses(hint, arrays, sizes))
        found = []
        for gap in _worth_saying(given):
            kind, name = KINDS[gap.lack], next((name for name in gap.parameters if name in arrays), "")
            hinted = (
                (weight, f"{hint.words} at {uses(hint)[name]}") for hint, weight in kind.hinted if name in uses(hint)
            )
            found.append(Weighed(kernel, gap, given, *next(hinted, (kind.weight, ""))))
        return sorted((one for one in found if one.weight), key=_order)


def _order(one: Weighed) -> tuple[int, int, tuple[str, ...], int]:
    """The largest array is likeliest to be the data, and the others its weights."""
    size = max((one.given.lengths.get(name, 0) for name in one.gap.parameters), default=0)
    return -one.weight, -size, one.gap.parameters, one.gap.lack.value


def _worth_saying(given: Given) -> Iterator[Gap]:
    for gap in given.gaps:
        implied = gap.lack in _IMPLIED and Gap(_IMPLIED[gap.lack], gap.parameters) in given.gaps
        numbers = (name for name in gap.parameters if gap.lack in _OF_SIZES and name not in given.lengths)
        flags = any(given.ranges[name][1] <= 1 for name in numbers)
        # An array of one element is a number, and has no rows.
        single = gap.lack not in (Lack.STORE, Lack.WIDE) and any(given.lengths.get(n) == 1 for n in gap.parameters)
        if not (implied or flags or single):
            yield gap
