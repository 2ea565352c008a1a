"""What kind of difference two arrays show. A kind is named only if it accounts for every element that differs."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbite.conformance import _pairs
from kernelbite.conformance._pairs import Array, Pair, Piece, unequal
from kernelbite.gpu_impl._devices.guards import POISON

NOISE = "last-bit noise"
FLUSHED = "flushed subnormals"

_REFERENCE = "the reference"
_PATTERN = 4
"""Fewer differences than this can agree by chance."""
_NOISE_ULPS = 16
_SINGLE_ULPS = 256
_REACH = 4096
"""The longest shift that is looked for."""


@dataclass(frozen=True)
class Cause:
    kind: str
    """Empty if it cannot be told."""
    evidence: str

    def __str__(self) -> str:
        return f"cause: {self.kind or 'unknown'}. {self.evidence[0].upper()}{self.evidence[1:]}"


TURNED = Cause("transposition", "each is the other with its last two axes swapped")


def explain(pair: Pair, sides: tuple[str, str] = ("the result", _REFERENCE)) -> Cause:
    """The arrays must differ somewhere."""
    both = _View(pair, *sides), _View(pair.swapped(), *sides[::-1])
    with np.errstate(all="ignore"):
        for test, either_side in _TESTS if both[0].kind in "fc" else _INTEGER_TESTS if both[0].kind in "iu" else ():
            for view in both if either_side else both[:1]:
                if cause := test(view):
                    return cause
    return Cause("", "no known pattern accounts for all of the differences")


def transposed(actual: Array, expected: Array) -> bool:
    """For arrays of different shapes: is one the other with its last two axes swapped?"""
    if actual.ndim < 2 or actual.dtype != expected.dtype or actual.shape[:-2] != expected.shape[:-2]:
        return False
    turned = np.swapaxes(expected, -1, -2) if expected.ndim == actual.ndim else expected
    return actual.shape == turned.shape and actual.size > 0 and not any(Pair(actual, turned).differing())


class _View:
    """The pair, with `actual` as the side that is suspected."""

    def __init__(self, pair: Pair, name: str, other: str) -> None:
        self.pair, self.name, self.other = pair, name, other
        self.kind = pair.take(pair.actual, slice(0, 1)).dtype.kind

    @functools.cached_property
    def sample(self) -> Piece:
        """The first differences: all of them, or about a piece's worth."""
        found: list[Piece] = []
        for piece in self.pair.differing():
            found.append(piece)
            if sum(len(one.at) for one in found) >= _pairs.PIECE:
                break
        return Piece(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def form(self) -> "np.finfo[Any]":
        return np.finfo(self.sample.actual.dtype)

    @property
    def eps(self) -> float:
        return 0.0 if self.kind in "iu" else 2.0**-7 if self.pair.bfloat16 else float(self.form.eps)

    def each_difference(self, holds: Callable[[Array, Array], Any]) -> bool:
        def pieces() -> Iterator[Piece]:
            yield self.sample
            if len(self.sample.at) >= _pairs.PIECE:
                yield from self.pair.differing()

        return all(np.all(holds(piece.actual, piece.expected)) for piece in pieces())

    def close(self, a: Array, b: Array) -> Any:
        """Equal, but for a few roundings."""
        return ~unequal(a, b) | ((np.abs(a - b) <= _NOISE_ULPS * self.eps * np.abs(b)) & np.isfinite(b))

    def place(self, at: int) -> str:
        index = tuple(int(i) for i in np.unravel_index(at, self.pair.actual.shape))
        return f"index {index[0]:,}" if len(index) == 1 else f"index {index}"


def _parts(values: Array) -> Array:
    return np.concatenate([values.real, values.imag]) if values.dtype.kind == "c" else values


def _signed_zeros(view: _View) -> Cause | None:
    if not view.each_difference(np.equal):
        return None
    return Cause("signed zeros", "the values are equal, and only zeros differ, in their sign")


def _flushed(view: _View) -> Cause | None:
    def holds(a: Array, b: Array) -> Any:
        a, b = _parts(a), _parts(b)
        return (a == b) | ((a == 0) & (np.abs(b) < view.form.tiny))

    if not view.each_difference(holds):
        return None
    return Cause(FLUSHED, f"wherever they differ, {view.name} is 0 and {view.other} is below {view.form.tiny:.3g}")


def _single_precision(view: _View) -> Cause | None:
    if view.form.bits != 64 or len(view.sample.at) < _PATTERN:
        return None
    a, b = _parts(view.sample.actual), _parts(view.sample.expected)
    # Small whole numbers are float32 values too. Rounded ones use its last bits, and are off by as much.
    if not (a.astype(np.float32).view(np.uint32) & 7).any() or not (np.abs(a - b) > 2.0**-32 * np.abs(b)).any():
        return None
    typical = np.median(np.abs(b))

    def holds(a: Array, b: Array) -> Any:
        a, b = _parts(a), _parts(b)
        return (a.astype(np.float32) == a) & (np.abs(a - b) <= _SINGLE_ULPS * 2.0**-23 * np.maximum(np.abs(b), typical))

    if not view.each_difference(holds):
        return None
    stored = view.each_difference(lambda a, b: _parts(a) == _parts(b).astype(np.float32))
    how = f"is {view.other} rounded to float32" if stored else "fits float32 exactly, and is off by float32's roundings"
    return Cause("rounded through float32", f"wherever they differ, {view.name} {how}")


def _nans(view: _View) -> Cause | None:
    """For where `actual` is NaN and `expected` is not."""
    pair, at = view.pair, view.sample.at
    if not view.each_difference(lambda a, b: (np.isnan(a) & ~np.isnan(b)) | view.close(a, b)):
        return None
    at = at[np.isnan(view.sample.actual)]
    if len(at) < 2:
        return None
    breaks = np.flatnonzero((np.diff(at) != 1) | (at[1:] % pair.row == 0))
    starts, ends = at[np.r_[0, breaks + 1]], at[np.r_[breaks, -1]] + 1

    def goes_on(piece: Piece) -> bool:
        after = piece.at[np.isnan(piece.actual)] + 1
        return bool(np.isnan(pair.take(pair.actual, after[after % pair.row != 0])).all())

    if (ends - starts).max() > 1 and all(map(goes_on, pair.differing())):
        said = f"from {view.place(starts[0])} {view.name} stays NaN to the end of the row, and {view.other} does not"
        return Cause("NaN for ever", f"{said}: a state that is never cleared, or a tail that is left as NaN")
    # The end of a row or of the sample cuts a run short, and gaps that overlap make a longer one.
    whole = (ends % pair.row != 0) & ((ends <= at[-1]) | (len(view.sample.at) < _pairs.PIECE))
    lengths = Counter((ends - starts)[whole].tolist())
    if not lengths or (window := min(lengths)) < 2 or 2 * lengths[window] < lengths.total():
        return None
    times = "once" if lengths[window] == 1 else f"{lengths[window]:,} times"
    said = (
        f"{view.name} is NaN for {window:,} bars where {view.other} has numbers, {times} from {view.place(starts[0])}"
    )
    return Cause("NaN for one window", f"{said}: one side loses count of missing values")


def _unwritten(view: _View) -> Cause | None:
    pair, sample = view.pair, view.sample
    filling = sample.actual[:1]
    # A reference's tail of one value is the right answer.
    if view.name == _REFERENCE or not view.each_difference(lambda a, _: ~unequal(a, filling)):
        return None
    if set(filling.tobytes()) == {POISON}:
        return Cause("unwritten", f"wherever they differ, {view.name} holds what its buffer was filled with")
    if len(sample.at) < 2 or not unequal(sample.expected, sample.expected[:1]).any():
        return None
    first, column = int(sample.at[0]), int((sample.at % pair.row).min())
    tails: dict[str, Callable[[Array], Any]] = {f"from {view.place(first)} on": lambda at: at >= first}
    if column and pair.actual.ndim > 1:
        tails = {f"in each row from place {column:,} on": lambda at: at % pair.row >= column, **tails}
    for where, inside in tails.items():
        if _is_filled(pair, inside, filling):
            kind = "unwritten tail" if first or column else "unwritten"
            return Cause(kind, f"{where}, {view.name} is all {filling[0]}, and nothing else differs")
    return None


def _is_filled(pair: Pair, inside: Callable[[Array], Any], filling: Array) -> bool:
    """And the other side is mostly not, or the filling may simply be the right answer."""
    differing = total = 0
    for piece in pair.pieces():
        tail = inside(piece.at)
        if unequal(piece.actual[tail], filling).any():
            return False
        differing, total = differing + int(unequal(piece.expected[tail], filling).sum()), total + int(tail.sum())
    return 4 * differing >= 3 * total


def _moved(view: _View, source: Array, origin: Callable[[Array], tuple[Array, Array]]) -> bool:
    """Does each element come from `source`? `origin` gives the places to take, and which of them exist."""
    explained = left = 0
    for piece in view.pair.pieces():
        places, exists = origin(piece.at)
        if not view.close(piece.actual[exists], view.pair.take(source, places[exists])).all():
            return False
        differs = ~view.close(piece.actual, piece.expected)
        explained, left = explained + int((differs & exists).sum()), left + int((differs & ~exists).sum())
    return explained >= max(left, _PATTERN)


def _shift(view: _View) -> Cause | None:
    pair, sample = view.pair, view.sample
    usable = np.flatnonzero(np.isfinite(sample.actual))
    steps: dict[int, None] = {}
    for probe in usable[[len(usable) // 2, len(usable) // 3, 0]] if len(usable) >= _PATTERN else ():
        at = int(sample.at[probe])
        near = np.arange(max(at - _REACH, 0), min(at + _REACH + 1, pair.actual.size))
        matches = at - near[view.close(sample.actual[probe : probe + 1], pair.take(pair.expected, near))]
        steps |= dict.fromkeys(sorted(matches[matches != 0].tolist(), key=abs)[:_PATTERN])

    def origin(step: int, at: Array) -> tuple[Array, Array]:
        span = pair.row if abs(step) < pair.row else pair.actual.size
        return at - step, (at % span >= step) & (at % span - step < span)

    for step in steps:
        if _moved(view, pair.expected, functools.partial(origin, step)):
            count, unit = (abs(step) // pair.row, "row") if step % pair.row == 0 else (abs(step), "place")
            when = f"{count:,} {unit}{'s' if count > 1 else ''} {'late' if step > 0 else 'early'}"
            return Cause("shift", f"{view.name} is {view.other}, {when}")
    return None


def _transposition(view: _View) -> Cause | None:
    expected = view.pair.expected
    if expected.ndim < 2:
        return None
    for turned in (np.swapaxes(expected, -1, -2), expected.T)[: expected.ndim - 1]:
        if _moved(view, turned, lambda at: (at, np.ones(len(at), bool))):
            return Cause("transposition", f"{view.name} holds the elements of {view.other} column by column")
    return None


def _offset_or_factor(view: _View) -> Cause | None:
    a, b = view.sample.actual, view.sample.expected
    if len(a) < _PATTERN or not (np.isfinite(a) & np.isfinite(b)).all():
        return None
    wide = np.result_type(a.dtype, np.float64)
    least, greatest = np.abs(b).argmin(), np.abs(b).argmax()
    offset, factor = wide.type(a[least]) - wide.type(b[least]), wide.type(a[greatest]) / wide.type(b[greatest])
    slack = 2 * view.eps
    varied = bool((b != b[0]).any())
    adds = abs(offset) > 4 * slack * np.median(np.abs(b)) and view.each_difference(
        lambda a, b: np.abs(a.astype(wide) - b - offset) <= slack * (np.abs(a) + np.abs(b))
    )
    scales = abs(factor - 1) > _NOISE_ULPS * view.eps and view.each_difference(
        lambda a, b: np.abs(a - b.astype(wide) * factor) <= 4 * slack * np.abs(a)
    )
    added, scaled = f"{view.other} {offset:+.3g}", f"{view.other} times {factor:.10g}"
    if adds and (scales or not varied):
        return Cause("", f"the values are too alike to tell whether {view.name} is {added}, or wrong in another way")
    if adds or (scales and factor != 0):
        kind, how = ("constant offset", added) if adds else ("constant factor", scaled)
        return Cause(kind, f"wherever they differ, {view.name} is {how}")
    return None


def _noise(view: _View) -> Cause | None:
    # Where a sum cancels, a rounding of its terms is many ulps of the result.
    first = _parts(next(view.pair.pieces()).expected)
    sizes = np.abs(first[np.isfinite(first)])
    typical = float(np.median(sizes)) if sizes.size else 0.0
    worst = 0.0

    def holds(a: Array, b: Array) -> Any:
        nonlocal worst
        size = np.maximum(np.maximum(np.abs(b).astype(float), typical), float(view.form.tiny))
        errors = np.abs(a - b) / size / view.eps
        worst = max(worst, float(errors.max()))
        return errors <= _NOISE_ULPS

    # That is rare, whereas small values that are plain wrong would hide behind large ones in numbers.
    a, b = view.sample.actual, view.sample.expected
    far = int((np.abs(a - b) > _NOISE_ULPS * view.eps * np.maximum(np.abs(b), view.form.tiny)).sum())
    if far > max(len(a) // 10, len(a) > 2) or not view.each_difference(holds):
        return None
    said = f"no difference is over {max(worst, 0.5):.2g} times the type's epsilon, relative to the values' size"
    return Cause(NOISE, f"{said}, as when a*b+c is contracted or a sum's order changes")


_Test = tuple[Callable[[_View], Cause | None], bool]
"""With whether it must be tried both ways round. The more particular kinds come first."""
_INTEGER_TESTS: tuple[_Test, ...] = (
    (_unwritten, True),
    (_transposition, True),
    (_shift, False),
    (_offset_or_factor, False),
)
_TESTS: tuple[_Test, ...] = (
    (_signed_zeros, False),
    (_flushed, True),
    (_single_precision, True),
    (_nans, True),
    *_INTEGER_TESTS,
    (_noise, False),
)
