from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array

GROUP = 32

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernel = cl.Program(context, Path(__file__).with_name("smooth.cl").read_text()).build().smooth


def smooth(x: np.ndarray, weights: np.ndarray, most_gaps: int = 1) -> np.ndarray:
    """The weighted mean of each window of `x`; NaN where more than `most_gaps` of its values are missing."""
    count = len(x) - len(weights) + 1
    out = cl.array.empty(queue, count, np.float64)
    buffers = [array.data for array in (cl.array.to_device(queue, x), cl.array.to_device(queue, weights), out)]
    threads = (count + GROUP - 1) // GROUP * GROUP
    kernel(queue, (threads,), (GROUP,), *buffers, np.int32(count), np.int32(len(weights)), np.int32(most_gaps))
    return out.get()
