"""What a worker is asked to do to a test, and what it saw the test draw and compare."""

from dataclasses import dataclass
from typing import NamedTuple

from kernelbite.mutants.stress.hardenings import Hardening


class Line(NamedTuple):
    file: str
    number: int


Key = tuple[Line, int]
"""A comparison: its line, and how many were made on that line before it. Those read from a check count from -1 down."""

ASSERTED, FINITE = "assert", "isfinite"
"""The names of comparisons that were read from a check's source. The second demands only that there is no NaN."""


@dataclass(frozen=True)
class Asked:
    """As it is, it only has the test watched."""

    hardening: Hardening | None = None
    inputs: frozenset[int] = frozenset()
    """Those that it applies to."""
    jitter: tuple[int, float] | None = None
    """A seed, and the relative amount by which every float that is drawn may then be moved."""
    lenient: bool = False
    """No comparison ends the test, so that the later ones are seen too."""
    focus: tuple[Key, tuple[int, ...]] | None = None
    """The elements of a comparison whose values are wanted."""
    watch: Line | None = None
    """A check whose arrays are wanted even if it holds."""


@dataclass(frozen=True)
class Draw:
    """An array that a random generator gave to the project."""

    input: int
    """From 1. Draws are one input if the same chain of calls made them, or if they hold the same values."""
    line: Line
    span: tuple[int | None, ...]
    """The call's first and last line, and its first and last column."""
    call: str
    dtype: str
    shape: tuple[int, ...]
    at_import: bool
    changed: bool
    largest: float
    """The size of its largest finite value, as the test got it."""
    typical: float
    growth: float
    """By how much the hardening has multiplied `largest`."""
    signed: bool
    """As it was drawn, it has values below 0."""

    @property
    def is_float(self) -> bool:
        return "int" not in self.dtype


@dataclass(frozen=True)
class Side:
    """One of the two arrays of a comparison."""

    dtype: str
    digest: int
    typical: float
    """The median size of its finite values that are not 0."""
    is_zero: bool
    is_finite: bool
    has_nan: bool
    could_be_zero: bool
    """The comparison would hold with zeros in its place."""


@dataclass(frozen=True)
class Element:
    index: int
    """In C order."""
    values: tuple[complex, complex]


@dataclass(frozen=True)
class Compared:
    key: Key
    call: str
    tolerance: tuple[float, float] | None
    """`rtol` and `atol`, if they are known."""
    held: bool
    shape: tuple[int, ...]
    sides: tuple[Side, Side]
    error: float
    """The largest difference of two finite values."""
    allowed: float
    """What the tolerance allows at that place."""
    relative: float
    """The largest difference, relative to the values or to their typical size, whichever is more."""
    share: float
    """The most of its tolerance that any element used."""
    rounding: float
    """The most of its tolerance that one unit in an element's last place would use."""
    differing: int
    """How many elements are not equal."""
    elements: tuple[Element, ...]
    """Those in focus, or else some of each kind that breaks the tolerance."""


@dataclass(frozen=True)
class Overflowed:
    """NumPy overflowed, so the reference may be wrong even where it is finite."""


@dataclass(frozen=True)
class Warned:
    """A kernel did what GPUs accept, and its language leaves undefined."""

    words: str


@dataclass(frozen=True)
class Raised:
    """An exception that is no failed assertion ended the test."""
