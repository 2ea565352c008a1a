"""What a gradient may be: limits on each element of a small input's, and on random directions of a large one's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance._draws import signed_units
from kernelbite.conformance._slopes import STEP_BITS, Floats, Function, Slopes, reals
from kernelbite.core.errors import InputError

PROBES = np.dtype(
    [(name, "<i8") for name in ("place", "element", "direction")]
    + [(name, "?") for name in ("skips_zeros", "kink")]
    + [(name, "<f8") for name in ("value", "spread", "scale", "allowed")]
)
"""One row for each upstream gradient, and one column for each probe of input `place`: of its real number `element`, or
else along a seeded `direction`. The probe passes within `spread + allowed` of `value`; only a kink has a spread."""


@dataclass(frozen=True)
class Settings:
    ulps: float
    whole: int
    directions: int
    epsilon: float
    tiny: float
    """The least positive number of the gradients' type."""


def direction_of(probe: Any, values: Floats) -> Floats:
    """The weights with which a probe sums the gradient of an input that holds `values`."""
    if probe["element"] >= 0:
        return np.asarray(np.arange(values.size) == probe["element"], float)
    weights = signed_units(f"direction {probe['place']} {probe['direction']}", values.shape)
    return np.where(np.isfinite(values) & ((values != 0) | (not probe["skips_zeros"])), weights, 0.0)


class Oracle:
    def __init__(
        self,
        exact: Callable[..., Any],
        inputs: Sequence[Any],
        upstreams: Sequence[Sequence[NDArray[Any]]],
        settings: Settings,
    ) -> None:
        self._function = Function(exact, inputs)
        self._inputs = inputs
        self._settings = settings
        weights = np.array([np.concatenate([reals(part) for part in upstream]) for upstream in upstreams])
        self._weights = np.where(np.isfinite(weights), weights, 0.0)
        with self._function.precision():
            self._function.prepare([part.dtype.kind == "c" for part in upstreams[0]], settings.epsilon)

    def table(self, absolute: Sequence[Sequence[Any]] | None) -> NDArray[Any]:
        """`PROBES`. `absolute` is a further allowance, for each upstream gradient and each float input."""
        with self._function.precision(), np.errstate(all="ignore"):
            blocks = [self._probes(place, values) for place, values in self._function.values.items()]
            typical = _typical(np.concatenate(blocks, axis=1))
            for number, (place, block) in enumerate(zip(self._function.values, blocks, strict=True)):
                # Rounding errors cross between neighbours, and an input with no effect gets the others' errors.
                floor = _typical(block) if block["scale"].any() else typical
                size = (block["scale"] + floor) * self._settings.epsilon + self._settings.tiny
                block["allowed"] += self._settings.ulps * size
                for row, terms in zip(block, absolute or (), strict=False):
                    extra = self._per_real(terms[number], place)
                    row["allowed"] += [np.abs(direction_of(p, self._function.values[place])) @ extra for p in row]
        return np.concatenate(blocks, axis=1)

    def along(self, place: int, direction: Floats) -> Floats:
        """The exact gradient summed with those weights, for each upstream gradient."""
        with self._function.precision(), np.errstate(all="ignore"):
            return _sums(self._weights * self._function.slopes(place, direction).central)

    def _probes(self, place: int, values: Floats) -> NDArray[Any]:
        whole = values.size <= max(self._settings.whole, self._settings.directions)
        block = np.zeros((len(self._weights), values.size if whole else self._settings.directions), PROBES)
        block["place"], block["element"], block["direction"] = place, -1, -1
        block["element" if whole else "direction"] = np.arange(block.shape[1])
        for column in block.T:
            if whole and not math.isfinite(values[column[0]["element"]]):
                continue
            slopes = self._function.slopes(place, direction_of(column[0], values))
            if not whole and (slopes.jumps or slopes.kinked.any()) and (values == 0).any():
                column["skips_zeros"] = True
                slopes = self._function.slopes(place, direction_of(column[0], values))
            self._fill(column, slopes, whole=whole)
        if not whole:
            # One direction may be nearly square to the gradient.
            block["scale"] = block["scale"].max(axis=1, keepdims=True)
        elif self._inputs[place].dtype.kind == "c":
            block["scale"] = np.repeat(np.maximum(block["scale"][:, ::2], block["scale"][:, 1::2]), 2, axis=1)
        return block

    def _fill(self, column: NDArray[Any], slopes: Slopes, *, whole: bool) -> None:
        if slopes.central.size != self._weights.shape[1]:
            raise InputError("the exact forward's outputs do not have the shapes of grad")
        column["kink"] = slopes.jumps or slopes.kinked.any()
        # A direction may cross several kinks of one output, and then its two slopes limit nothing.
        if slopes.jumps or (slopes.kinked.any() and not whole):
            column["spread"] = np.inf
            return
        terms = self._weights * slopes.central
        column["value"] = _sums(terms)
        column["spread"] = np.abs(self._weights) @ np.where(slopes.kinked, np.abs(slopes.bend), 0) / 2
        column["allowed"] = np.abs(self._weights) @ slopes.doubt
        # Along a random direction the errors of the elements add as squares.
        column["scale"] = np.abs(terms).sum(axis=1) if whole else np.hypot.reduce(terms, axis=1, initial=0)
        if slopes.kinked.any():
            column["scale"] += column["spread"]
        else:
            drift = np.abs(_sums(self._weights * slopes.nearby) - column["value"]) / self._settings.epsilon
            curvature = np.abs(self._weights @ slopes.bend) * 2.0**STEP_BITS
            column["scale"] += np.fmax(drift, curvature)

    def _per_real(self, term: Any, place: int) -> Floats:
        x = self._inputs[place]
        try:
            extra = np.broadcast_to(np.asarray(term, float), x.shape).ravel()
        except ValueError:
            raise InputError(f"absolute has shape {np.shape(term)} for input {place + 1}, of {x.shape}") from None
        if not (np.isfinite(extra) & (extra >= 0)).all():
            raise InputError(f"absolute must be finite and 0 or more, and is not for input {place + 1}")
        return np.repeat(extra, 2 if x.dtype.kind == "c" else 1)


def _sums(terms: Floats) -> Floats:
    return np.array([math.fsum(row) if np.isfinite(row).all() else np.nan for row in terms])


def _typical(block: NDArray[Any]) -> Floats:
    """The median of the scales that are not 0, as a column. The lower one, so that an outlier of two sets nothing."""
    rows = [np.sort(row[row > 0]) for row in block["scale"]]
    return np.array([[row[(row.size - 1) // 2] if row.size else 0.0] for row in rows])
