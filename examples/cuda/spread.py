from pathlib import Path

import cupy
import numpy as np

BLOCK = 64

kernel = cupy.RawKernel(Path(__file__).with_name("spread.cu").read_text(), "spread", options=("--fmad=false",))


def spread(quotes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of the three rows of `quotes`."""
    bars = quotes.shape[1]
    out = cupy.empty(bars)
    kernel(((bars + BLOCK - 1) // BLOCK,), (BLOCK,), (cupy.asarray(quotes), cupy.asarray(weights), out, np.int32(bars)))
    return out.get()
