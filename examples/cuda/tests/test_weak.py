"""The test that most kernels have: clean random data, and a tolerance."""

import numpy as np
from spread import spread


def test_close_to_numpy():
    quotes = np.random.default_rng(1).normal(100, 1, (3, 200))
    weights = np.array([0.3, -1.1, 0.7])
    assert np.allclose(spread(quotes, weights), weights @ quotes)
