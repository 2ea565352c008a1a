"""Its replacement: gaps in the data, and the very bits of the same sums done in NumPy."""

import numpy as np
import pytest
from spread import spread


@pytest.mark.bites("epsilon", "fmad", "nan-count", kernel="spread")
def test_same_bits_with_gaps():
    quotes = np.random.default_rng(1).normal(100, 1, (3, 200))
    quotes[0, [0, 50, 51]] = quotes[2, [51, 199]] = np.nan
    weights = np.array([0.3, -1.1, 0.7])
    legs = weights[:, None] * np.nan_to_num(quotes)
    expected = np.where(np.isnan(quotes).sum(axis=0) > 1, np.nan, legs[0] + legs[1] + legs[2])
    np.testing.assert_array_equal(spread(quotes, weights), expected)
