"""The parts of the windowed ops' error bounds that depend on the input."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

ROUNDING = 2.0**-53 * (1 + 2.0**-20)
"""The relative error of one operation, and a little for the products of such errors."""
UNDERFLOW = math.ulp(0.0)


def share_of_sum(x: Floats, window: int, *, share: float) -> Floats:
    """`share` of the window's Σ|x|."""
    return _over_windows(np.sum, np.abs(x) * share, window)


def share_of_mean(x: Floats, window: int, *, share: float) -> Floats:
    """`share` of the window's mean |x|; nothing where its values are all equal."""
    equal = _over_windows(np.min, x, window) == _over_windows(np.max, x, window)
    return np.where(equal, 0.0, share_of_sum(x, window, share=share) / window)


def ema_error(x: Floats, span: int) -> Floats:
    """Each step rounds a difference, a product and a sum, and its error then decays like a bar's weight."""
    alpha = 2 / (span + 1)

    def errors(row: list[float]) -> list[float]:
        bounds, size, error = [], None, 0.0
        for now in map(abs, row):
            if math.isfinite(now) and size is None:
                size = now
            elif math.isfinite(now) and size is not None:
                step = 2 * alpha * (ROUNDING * now + ROUNDING * size + ROUNDING * error)
                size = (1 - alpha) * size + alpha * now
                error = (1 - alpha) * error + step + ROUNDING * size + UNDERFLOW
            bounds.append(error)
        return bounds

    return _by_rows(errors, x)


def rsi_error(x: Floats, period: int) -> Floats:
    """The decayed roundings of the gains and of the losses, carried through 100·g/(g + l)."""

    def errors(row: list[float]) -> list[float]:
        bounds, changes, bound = [0.0] * len(row), 0, 0.0
        gain = loss = gain_error = loss_error = 0.0
        for t in range(1, len(row)):
            if not (math.isfinite(row[t]) and math.isfinite(row[t - 1])):
                continue
            change = row[t] - row[t - 1]
            changes += 1
            kept = 1 - 1 / period if changes > period else 1.0
            gain, gain_error = _decay(gain, gain_error, kept, max(change, 0.0))
            loss, loss_error = _decay(loss, loss_error, kept, max(-change, 0.0))
            # A flat bar leaves the index as it was, so it may add no error, however small the sums have become.
            if change:
                both = gain + loss
                up, down = gain / both, loss / both
                bound = 100 * (down * (gain_error / both) + up * (loss_error / both) + 3 * ROUNDING * up + UNDERFLOW)
            elif period == 1:
                bound = 0.0
            bounds[t] = bound
        return bounds

    return _by_rows(errors, x)


def extreme_in_window(x: Floats, window: int, ddof: int = 0) -> Flags:
    return np.asarray(_over_windows(np.max, _extreme(x).astype(float), window) == 1)


def extreme_so_far(x: Floats, **_: int) -> Flags:
    return np.asarray(np.logical_or.accumulate(_extreme(x), axis=-1))


def extreme_at_an_end(x: Floats, period: int) -> Flags:
    extreme = _extreme(x)
    extreme[..., period:] |= _extreme(x[..., :-period])
    return extreme


def _extreme(x: Floats) -> Flags:
    """Present, but outside the range in which the ops promise a number."""
    return np.asarray(np.isfinite(x) & (x != 0) & ((np.abs(x) < 1e-100) | (np.abs(x) > 1e100)))


def _decay(total: float, error: float, kept: float, term: float) -> tuple[float, float]:
    """total·kept + term, where the factor, the product, the term and the sum are each rounded."""
    old = total * kept
    roundings = (2 * old if kept < 1 else 0.0) + (term + (old + term) if term else 0.0)
    return old + term, error * kept + ROUNDING * roundings + (UNDERFLOW if total else 0.0)


def _over_windows(reduce: Callable[..., Any], x: Floats, window: int) -> Floats:
    result = np.full(x.shape, np.nan)
    if window <= x.shape[-1]:
        result[..., window - 1 :] = reduce(np.lib.stride_tricks.sliding_window_view(x, window, axis=-1), axis=-1)
    return result


def _by_rows(errors: Callable[[list[float]], list[float]], x: Floats) -> Floats:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).tolist()
    return np.array([errors(row) for row in rows], float).reshape(x.shape)
