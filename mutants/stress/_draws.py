"""Numbering a test's random inputs, and changing them."""

import itertools
import zlib
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance.compare.arrays import belongs, to_numpy
from kernelbite.mutants.stress._callers import Callers, line_of
from kernelbite.mutants.stress._measuring import dtype_of, typical_size
from kernelbite.mutants.stress.hardenings import Hardening
from kernelbite.mutants.stress.records import Asked, Draw

_FEW_VALUES = 8
"""Fewer integers than this may well be a shape, and integers of a narrower range are flags."""


class Draws:
    def __init__(self, callers: Callers, tell: Callable[[object], None]) -> None:
        self._callers, self._tell = callers, tell
        self._asked: Asked | None = None
        self._numbers: dict[Hashable, int] = {}
        self._numbers_at_import: dict[Hashable, int] = {}
        self._at_import: list[Draw] = []
        self.importing = False

    def begin(self, asked: Asked | None) -> None:
        self._asked = asked
        self._numbers = self._numbers_at_import if self.importing else dict(self._numbers_at_import)
        for draw in self._at_import if asked else ():
            self._tell(draw)

    def drawing(self, call: str, draw: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        callers = self._callers
        if not (self._asked or self.importing) or callers.is_inside:
            return draw(*args, **kwargs)
        with callers.inside():
            drawn = draw(*args, **kwargs)
            if _is_data(drawn) and callers.is_projects(frame := callers.nearest()):
                record = self._change(call, drawn, frame)
                self._at_import.append(record) if self.importing else self._tell(record)
        return drawn

    def _change(self, call: str, drawn: Any, frame: FrameType) -> Draw:
        asked, before = self._asked or Asked(), to_numpy(drawn)
        number = self._number(frame, before)
        after = _hardened(before, asked.hardening) if asked.hardening and number in asked.inputs else before
        changed = after is not before and not np.array_equal(after, before)
        if asked.jitter and after.dtype.kind in "fc":
            after = _jittered(after, *asked.jitter)
        largest, signed = _largest(after), bool((before.real < 0).any())
        growth, typical = largest / (_largest(before) or 1), typical_size(after)
        if after is not before:
            _store(after, drawn)
        span = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        described = line_of(frame), span, call, dtype_of(drawn), before.shape
        return Draw(number, *described, self.importing, changed, largest, typical, growth, signed)

    def _number(self, frame: FrameType, values: NDArray[Any]) -> int:
        """A test may draw the same values twice from one seed, for the kernel and for the reference."""
        calls = tuple((one.f_code.co_filename, one.f_lineno, one.f_lasti) for one in self._callers.chain(frame))
        content = values.size, zlib.crc32(np.ascontiguousarray(values).data)
        numbers = self._numbers
        number = numbers.get(content) or numbers.get(calls) or max(numbers.values(), default=0) + 1
        numbers[content] = number
        numbers.setdefault(calls, number)
        return number


def _is_data(drawn: Any) -> bool:
    if belongs(drawn, "torch", "Tensor") and (drawn.is_meta or type(drawn).__name__ not in ("Tensor", "Parameter")):
        return False
    if not (shape := tuple(getattr(drawn, "shape", ()))) or "bool" in (dtype := dtype_of(drawn)):
        return False
    return int(np.prod(shape)) >= (_FEW_VALUES if "int" in dtype else 1)


def _hardened(values: NDArray[Any], hardening: Hardening) -> NDArray[Any]:
    """The array itself if this is not for it."""
    if values.ndim < hardening.axes or (values.dtype.kind in "iu") != (hardening.of == "integers"):
        return values
    if hardening.outside and int(values.max()) - int(values.min()) < _FEW_VALUES:
        return values
    # In a wider type, so that what the array's own cannot hold shows.
    x = values.astype(np.int64 if hardening.of == "integers" else np.result_type(values, np.float64))
    exec(hardening.statement, {"x": x})
    return values if hardening.of == "integers" and not np.array_equal(x, x.astype(values.dtype)) else x


def _jittered(values: NDArray[Any], seed: int, amount: float) -> NDArray[Any]:
    """Equal values move alike and zeros stay, since a tie or a zero is exact and no matter of rounding."""
    if values.dtype.kind == "c":
        moved = values.astype(complex)
        moved.real, moved.imag = _jittered(values.real, seed, amount), _jittered(values.imag, seed, amount)
        return moved
    distinct, places = np.unique(values, return_inverse=True)
    steps = np.random.Generator(np.random.PCG64(seed)).uniform(-2, 2, distinct.size)
    steps += np.sign(steps) / 2
    return np.asarray(values * (1 + amount * steps[places].reshape(values.shape)))


def _largest(values: NDArray[Any]) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _store(values: NDArray[Any], drawn: Any) -> None:
    if belongs(drawn, "torch", "Tensor"):
        drawn.data.copy_(drawn.new_tensor(values, device="cpu"))
        return
    with np.errstate(all="ignore"):
        fitted = values.astype(drawn.dtype)
    if isinstance(drawn, np.ndarray):
        drawn[...] = fitted
    else:
        drawn.set(np.asfortranarray(fitted) if not drawn.flags.c_contiguous else np.ascontiguousarray(fitted))
