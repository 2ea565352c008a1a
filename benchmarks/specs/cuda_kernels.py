"""The host code of the four CUDA kernels."""

import functools
from pathlib import Path

import cupy
import numpy as np

ARRAYS = "cupy"
HERE = Path(__file__).parent
BLOCK = 64


@functools.cache
def kernel(name):
    return cupy.RawKernel((HERE / f"{name}.cu").read_text(), name, options=(f"-I{HERE}",))


def launch(name, grid, block, inputs, shape, *scalars):
    out = cupy.empty(shape, np.float32)
    scalars = [np.float32(value) if isinstance(value, float) else np.int32(value) for value in scalars]
    kernel(name)(grid, block, (*map(cupy.ascontiguousarray, inputs), out, *scalars))
    return out


def softmax(x):
    return launch("softmax", (x.size // x.shape[-1],), (BLOCK,), [x], x.shape, x.shape[-1])


def layer_norm(x, weight, bias, eps):
    return launch("layer_norm", (x.size // x.shape[-1],), (BLOCK,), [x, weight, bias], x.shape, x.shape[-1], eps)


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    return launch("matmul", (-(-n // 16), -(-m // 16)), (16, 16), [a, b], (m, n), m, n, k)


def attention(q, k, v, causal):
    *_, length, width = q.shape
    rows = q.size // width
    return launch(
        "attention", (-(-rows // BLOCK),), (BLOCK,), [q, k, v], q.shape, rows, length, k.shape[2], width, causal
    )
