"""The test that most kernels have: clean random data, and a tolerance."""

import numpy as np
from smooth import smooth


def test_close_to_numpy():
    x = np.random.default_rng(1).normal(100, 1, 200)
    weights = np.array([0.1, 0.2, 0.3, 0.4])
    assert np.allclose(smooth(x, weights), np.correlate(x, weights) / weights.sum())
