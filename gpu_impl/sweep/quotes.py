"""The closes, in the form that the simulation reads."""

import numpy as np
from numpy.typing import NDArray

from kernelbite.gpu_impl.sweep.programs import COASTED_BATCH
from kernelbite.strategy.job import Floats


def from_closes(close: Floats) -> Floats:
    """[bar, asset]: the last close above 0, negated at a bar that has none. Before the first, it is 0."""
    tradable = close > 0
    if not tradable.all():
        latest = np.maximum.accumulate(np.where(tradable, np.arange(close.shape[1]), 0), axis=1)
        close = np.where(tradable, close, -np.fmax(np.take_along_axis(close, latest, axis=1), 0))
    return np.ascontiguousarray(close.T)


def with_spans(quotes: Floats, day_ends: NDArray[np.int32]) -> Floats:
    """One asset's quotes, and then a `Span` for each batch, at the place of its first bar divided by its length."""
    batch, day_starts = COASTED_BATCH, np.concatenate([[0], day_ends[:-1]])
    per_day = (day_ends - day_starts) // batch
    earlier = np.cumsum(per_day) - per_day
    starts = np.repeat(day_starts - earlier * batch, per_day) + np.arange(per_day.sum()) * batch
    closes = np.abs(quotes[starts + np.arange(batch)[:, None]])
    spans = np.zeros((len(quotes) // batch, 3))
    spans[starts // batch] = np.stack([closes.min(axis=0), closes.max(axis=0), closes[-1]], axis=1)
    return np.concatenate([quotes, spans.ravel()])
