"""The kinds of values that cases hold, each with the bug that it is there to show."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kernelbite.conformance.specs._bounded import Array

Shape = tuple[int, ...]

_SCALES: dict[str, dict[str, Sequence[float]]] = {
    # No square of a huge number overflows the accumulator, and no cube of a large one. float16 holds neither square.
    "large": {"float16": (300, 1e3, 4e3), "": (2e5, 4e6, 1e8)},
    "huge": {
        "float16": (1e4, 2e4, 3e4),
        "float64": (1e15, 1e45, 1e99),
        "int32": (1e8, 1e9, 2e9),
        "": (1e10, 1e12, 1e15),
    },
    "tiny": {"float16": (1e-3, 1e-5, 1e-6), "float64": (1e-12, 1e-50, 1e-99), "": (1e-6, 1e-12, 1e-25)},
    "offset": {
        "float16": (250, 900, 1900),
        "bfloat16": (60, 120, 250),
        "float64": (1e5, 1e7, 1e9),
        "": (1e2, 2e3, 2e4),
    },
    "underflow": {"float64": (900, 2000, 200), "": (120, 200, 1000)},
}


class Dice(np.random.RandomState):
    """Seeded by a name, and the same under every NumPy."""

    def __init__(self, name: str, dtype: str) -> None:
        super().__init__(zlib.crc32(name.encode()))
        self.dtype = dtype

    def scales(self, kind: str) -> Sequence[float]:
        return _SCALES[kind].get(self.dtype, _SCALES[kind][""])

    def weights(self, shape: Shape) -> Array:
        """From ½ to 1½ in size, so that none hides a term; mostly positive, so that their sum is not small."""
        return np.asarray(self.uniform(0.5, 1.5, shape) * self.choice([1, 1, 1, -1], shape))


@dataclass(frozen=True)
class Values:
    name: str
    rows: Callable[[Dice, int, int], Array]
    """Takes the number of rows, and their width."""
    cause: str = ""
    """What is likely, if ordinary values of the same shape pass."""
    gradient: bool = True
    nan: bool = False
    inf: bool = False

    def drawn(self, dice: Dice, shape: Shape) -> Array:
        return self.rows(dice, math.prod(shape[:-1]), shape[-1]).reshape(shape)


def by_row(choices: Sequence[float], rows: int, repeat: int = 1) -> Array:
    return np.resize(np.repeat(np.asarray(choices, float), repeat), rows)[:, None]


def _noise(dice: Dice, rows: int, width: int) -> Array:
    """Rows that peak at their last place and at their first; negative ones, beside which a padding of 0 shows."""
    x = dice.normal(size=(rows, width)) * by_row([1, 0.5, 2, 0.7, 1.5], rows)
    x[0::5, -1] += 2 + math.log(width)
    x[1::5, 0] += 1 + math.log(width) / 2
    return x + by_row([0.3, -4, 0, 2.5, -1], rows)


def _scaled(kind: str) -> Callable[[Dice, int, int], Array]:
    def rows_of(dice: Dice, rows: int, width: int) -> Array:
        signs = by_row([1, -1, 0], rows)
        signs = np.where(signs == 0, dice.choice([1, -1], (rows, width)), signs)
        return np.asarray(signs * dice.uniform(0.5, 1, (rows, width)) * by_row(dice.scales(kind), rows, 3))

    return rows_of


def _offset(dice: Dice, rows: int, width: int) -> Array:
    spread = dice.normal(size=(rows, width))
    # In bfloat16, only a row that is nearly constant has a mean so far above its spread.
    spread[2::4] = np.arange(width) == width // 2
    return np.asarray(by_row(dice.scales("offset"), rows) * by_row([1, -1], rows) + spread)


def _negative(dice: Dice, rows: int, width: int) -> Array:
    return -np.abs(3 * dice.normal(size=(rows, width))) - by_row([*dice.scales("underflow"), 0.1, 20], rows)


def _peaks(dice: Dice, rows: int, width: int) -> Array:
    x = dice.normal(size=(rows, width))
    x[np.arange(rows), np.arange(rows) * (width - 1) // max(rows - 1, 1)] = dice.scales("underflow")[0]
    return x


def _spikes(dice: Dice, rows: int, width: int) -> Array:
    """So few terms matter that the loss of one shows through the wide bound of a long row."""
    x = dice.uniform(-0.01, 0.01, (rows, width))
    places = [0, width // 2, width - 1, *dice.randint(width, size=3)]
    x[:, places] = 200 + dice.uniform(-1, 1, (rows, len(places)))
    return x


def _ramps(dice: Dice, rows: int, width: int) -> Array:
    return np.asarray(np.linspace(-1, 1, width) * by_row([4, -4, 60, -60], rows) + dice.normal(size=(rows, width)) / 50)


def _tied(dice: Dice, rows: int, width: int) -> Array:
    x = dice.randint(-2, 2, (rows, width)) * 0.7
    x[::3] = by_row([0.1, -2.7, 7.3], len(x[::3]))
    x[1::6, :], x[1::6, [width // 3, width - 1]] = -1, 3
    return x


def _zero(dice: Dice, rows: int, width: int) -> Array:
    x = _noise(dice, rows, width) * by_row([0, 1, 1], rows)
    x[1::3, ::2] = 0
    return x


def _masked(dice: Dice, rows: int, width: int) -> Array:
    """Masks at the start, at the end, here and there, and all but one place."""
    at, kind = np.arange(width), by_row(range(6), rows)
    masks = [at < width - 1, at > 0, at < width // 2, at > width // 2, at % 3 != (width > 1), at == min(width - 2, 0)]
    return np.where(np.select([kind == number for number in range(6)], masks), -np.inf, _noise(dice, rows, width))


def _with(*planted: tuple[float, float]) -> Callable[[Dice, int, int], Array]:
    """Every other row gets one of these, a value and how far along it lies. The rows between must not be harmed."""

    def rows_of(dice: Dice, rows: int, width: int) -> Array:
        x = _noise(dice, rows, width)
        for row, (value, place) in zip(x[1::2], planted, strict=False):
            row[round(place * (width - 1))] = value
        return x

    return rows_of


def _nans(dice: Dice, rows: int, width: int) -> Array:
    x = _with((np.nan, 0), (np.nan, 1), (np.nan, 0.3))(dice, rows, width)
    x[5::6, width // 2] = np.nan
    return x


_LOST_NAN = "is a NaN lost, as by fmax or a comparison, or does it spread to other rows?"
_OVERFLOW = (
    "does a square, a sum or an exponential overflow, is a value clamped, or does a maximum start from a finite number?"
)
_LOST_PLACE = "is a lane, a warp or a tile left out of a reduction?"

NOISE = Values("noise", _noise)
LARGE = Values("large", _scaled("large"), _OVERFLOW)
HUGE = Values("huge", _scaled("huge"), _OVERFLOW, gradient=False)
TINY = Values("tiny", _scaled("tiny"), "are small values flushed, or swamped by a constant?")
OFFSET = Values("offset", _offset, "does a difference cancel, as in a one-pass variance, the mean square less mean²?")
NEGATIVE = Values("negative", _negative, "does a maximum start from 0, or is a row padded with 0?")
PEAKS = Values("peaks", _peaks, f"does an exponential overflow, or {_LOST_PLACE}")
SPIKES = Values("spikes", _spikes, _LOST_PLACE)
RAMPS = Values("ramps", _ramps, "is a running total not rescaled when the maximum grows, or is a value clamped?")
TIED = Values("tied", _tied, "are equal values mishandled: a tie broken wrongly, or a division by zero?")
ZERO = Values("zero", _zero, "is there a division by zero, or is 0 taken for no value?")
WHOLE = Values(
    "whole",
    lambda dice, rows, width: dice.choice([-2.0, -1, 1, 2], (rows, width)),
    "whole numbers sum exactly in any order: is a term lost or counted twice, or the accumulator too narrow?",
)
ALIKE = Values(
    "alike",
    lambda dice, rows, width: dice.uniform(0.6, 0.8, (rows, width)),
    "a long sum of like terms is off: is the accumulator in half precision?",
)
MASKED = Values(
    "masked", _masked, "masked (-inf) entries: does a running maximum meet -inf - -inf, or 0 * inf?", inf=True
)
ALL_MASKED = Values(
    "all-masked",
    lambda dice, rows, width: np.where(by_row([0, 1], rows), -np.inf, _noise(dice, rows, width)),
    "a row is all -inf: does a maximum start from a finite number, or meet -inf - -inf?",
    gradient=False,
    inf=True,
)
NAN = Values("nan", _nans, _LOST_NAN, gradient=False, nan=True)
# An online softmax skips what comes before its first number, so this one is not at either end.
INNER_NAN = Values("nan", _with((np.nan, 0.3), (np.nan, 0.7)), _LOST_NAN, gradient=False, nan=True)
INFINITE = Values(
    "inf",
    _with((np.inf, 0.4), (-np.inf, 0.6), (np.inf, 1)),
    "is an infinity clamped or lost, or does it spread to other rows?",
    gradient=False,
    inf=True,
)
