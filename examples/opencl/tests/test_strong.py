"""Its replacement: gaps and subnormals in the data, and the very bits of the same sums done in Python."""

import math

import numpy as np
import pytest
from smooth import smooth


def reference(window, weights, most_gaps):
    present = [(weight, value) for weight, value in zip(weights, window, strict=True) if not math.isnan(value)]
    if len(window) - len(present) > most_gaps:
        return math.nan
    total = norm = 0.0
    for weight, value in present:
        total += weight * value
        norm += weight
    return total / norm


@pytest.mark.bites("epsilon", "fmad", "nan-count", kernel="smooth")
@pytest.mark.parametrize(("most_gaps", "scale"), [(0, 1.0), (1, 1.0), (1, 1e-312)])
def test_same_bits_with_gaps(most_gaps, scale):
    x = np.random.default_rng(1).normal(100, 1, 200) * scale
    x[[0, 50, 51, 120, 199]] = np.nan
    weights = np.array([0.3, 0.7, 1.1, 1.9])
    expected = [reference(window, weights, most_gaps) for window in np.lib.stride_tricks.sliding_window_view(x, 4)]
    np.testing.assert_array_equal(smooth(x, weights, most_gaps), expected)
