"""The ways in which a test is made harder."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from kernelbite.core.errors import InputError


@dataclass(frozen=True)
class Hardening:
    name: str
    words: str
    """What becomes of an input, as in "its input is ..."."""
    statement: str = ""
    """Changes the array `x` in place. It is what we run and what users paste, so NumPy, torch and CuPy all take it."""
    orders: int = 0
    """Of magnitude, by which it moves the values."""
    _: KW_ONLY
    of: Literal["floats", "integers", "memory", "streams"] = "floats"
    axes: int = 1
    """An array with fewer is left alone."""
    finite: bool = True
    eps: float = 1.0
    """In a coarser type than this, nothing would be left of the input."""
    underflows: bool = False
    """Squares become 0 in float32. A sound kernel may then be far off, but it gives no NaN or infinity."""
    exact: bool = False
    """It sets a value that the test may turn into 0, so that moving it by a rounding error would undo it."""
    fill: int = 0
    """The byte that fresh memory holds."""
    outside: bool = False
    """Integers leave the range that they were drawn from, which indices and lengths must not."""

    @property
    def unfit_for_integers(self) -> bool:
        return not self.finite or (self.orders >= 8 and family_of(self) != "tiny")


# None goes so high that a square overflows float32, which sound kernels do not expect.
FAMILIES: dict[str, tuple[Hardening, ...]] = {
    "memory": (
        Hardening("poison", "fresh memory has every bit set", of="memory", fill=0xFF),
        # A maximum passes over NaN and -1.
        Hardening("poison-large", "fresh memory holds large numbers", of="memory", fill=0x7B),
    ),
    "streams": (Hardening("overlap", "streams wait only where the code says so", of="streams"),),
    "large": (
        Hardening("times-10", "scaled by 10", "x *= 10", 1),
        Hardening("times-100", "scaled by 100", "x *= 100", 2),
        Hardening("times-1e4", "scaled by 1e4", "x *= 1e4", 4),
        Hardening("times-1e10", "scaled by 1e10", "x *= 1e10", 10),
    ),
    "zero": (
        Hardening("one-zero", "0 in its first place", "x[(0,) * x.ndim] = 0"),
        Hardening("zero-row", "0 in its first row", "x[0] = 0", axes=2),
        Hardening("all-zero", "0 throughout", "x[...] = 0"),
    ),
    "negative": (
        Hardening("negative", "all negative", "x[x.real > 0] *= -1"),
        Hardening("below-1000", "all below -1000", "x[x.real > 0] *= -1; x -= 1000", 3),
        Hardening("negative-1e10", "all negative, and scaled by 1e10", "x[x.real > 0] *= -1; x *= 1e10", 11),
    ),
    "offset": (
        Hardening("plus-10", "offset by 10", "x += 10", 1),
        Hardening("plus-1000", "offset by 1000", "x += 1000", 3, eps=1e-3),
        Hardening("plus-1e8", "offset by 1e8", "x += 1e8", 8, eps=1e-9),
    ),
    "tiny": (
        Hardening("times-1e-2", "scaled by 0.01", "x *= 1e-2", 2),
        Hardening("times-1e-4", "scaled by 1e-4", "x *= 1e-4", 4),
        Hardening("times-1e-8", "scaled by 1e-8", "x *= 1e-8", 8),
        Hardening("times-1e-12", "scaled by 1e-12", "x *= 1e-12", 12),
        Hardening("times-1e-20", "scaled by 1e-20", "x *= 1e-20", 20, underflows=True),
    ),
    "tied": (
        Hardening("pairs", "tied in pairs", "x[..., 1::2] = 1 * x[..., :-1:2]"),
        Hardening("constant-rows", "constant along each row", "x[...] = 1 * x[..., :1]"),
        Hardening("all-one", "1 throughout", "x[...] = 1"),
        Hardening("all-half", "0.5 throughout", "x[...] = 0.5", exact=True),
    ),
    "repeated": (Hardening("equal-rows", "the same in every row", "x[...] = 1 * x[:1]", axes=2),),
    "masked": (
        Hardening("mask-first", "-inf at the start of each row", 'x[..., 0] = -float("inf")', finite=False),
        Hardening("mask-most", "-inf but for the end of each row", 'x[..., :-1] = -float("inf")', finite=False),
        Hardening("mask-row", "-inf in its first row", 'x[0] = -float("inf")', axes=2, finite=False),
    ),
    "infinite": (Hardening("one-inf", "inf in its first place", 'x[(0,) * x.ndim] = float("inf")', finite=False),),
    "nan": (Hardening("one-nan", "NaN in its first place", 'x[(0,) * x.ndim] = float("nan")', finite=False),),
    "least": (Hardening("all-least", "its least value throughout", "x[...] = x.min()", of="integers"),),
    "greatest": (Hardening("all-greatest", "its greatest value throughout", "x[...] = x.max()", of="integers"),),
    "negative integers": (
        Hardening("below-zero", "all negative", "x[...] = -abs(x) - 1", of="integers", outside=True),
        Hardening("far-below-zero", "all below -2**24", "x[...] = -abs(x) - 2**24", 7, of="integers", outside=True),
    ),
    "large integers": (
        Hardening("past-30-bits", "above 2**30", "x += 2**30", 9, of="integers", outside=True),
        Hardening("past-32-bits", "above 2**32", "x += 2**32", 10, of="integers", outside=True),
    ),
}
"""Each from its mildest to its harshest."""

BY_NAME = {one.name: one for family in FAMILIES.values() for one in family}


def named(name: str) -> Hardening:
    if name not in BY_NAME:
        raise InputError(f"there is no transformation {name!r}; there are {', '.join(BY_NAME)}")
    return BY_NAME[name]


def family_of(hardening: Hardening) -> str:
    return next(name for name, family in FAMILIES.items() if hardening in family)


def harshness(hardening: Hardening) -> tuple[bool, int, int, int]:
    family = family_of(hardening)
    return not hardening.finite, hardening.orders, FAMILIES[family].index(hardening), list(FAMILIES).index(family)
