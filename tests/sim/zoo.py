"""Kernels in the styles of real projects, each with a launch and with its result as NumPy computes it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BARRIER = re.compile(r"(__syncthreads|__syncwarp|block\.sync)\(\);(  // spare.*)?")


@dataclass
class Case:
    name: str
    grid: tuple
    block: tuple
    arguments: list
    expected: dict
    """By the argument's position."""
    tolerance: float = 0
    shared: int = 0
    template: str = ""
    constants: dict = field(default_factory=dict)
    same_bits: bool = True
    """It calls no inexact maths function and adds no floats atomically, so a GPU gives the same bits."""

    @property
    def text(self):
        return (Path(__file__).parent / "kernels" / f"{self.name}.cu").read_text()

    def without_a_barrier(self):
        """For each barrier: its line, whether it is needed, and the text without it."""
        for found in BARRIER.finditer(self.text):
            before, after = self.text[: found.start()], self.text[found.end() :]
            yield before.count("\n") + 1, not found[2], before + after

    def run(self, cupy, text=None, name=None):
        """With `name`, the kernel is called that, so that a tool's log tells the variants apart."""
        name = name or self.name
        code = (text or self.text).replace(f" {self.name}(", f" {name}(")
        templates = [name + self.template] if self.template else None
        module = cupy.RawModule(code=code, options=("--fmad=false", "--std=c++17"), name_expressions=templates)
        for variable, values in self.constants.items():
            cupy.ndarray(values.shape, values.dtype, module.get_global(variable)).set(values)
        given = [cupy.asarray(one) if one.ndim else one for one in self.arguments]
        module.get_function(name + self.template)(self.grid, self.block, tuple(given), shared_mem=self.shared)
        return {position: given[position].get() for position in self.expected}


def _cases():
    random = np.random.default_rng(8)
    i4, f4 = np.int32, np.float32

    def normal(*shape, dtype=np.float64):
        return random.normal(size=shape).astype(dtype)

    def whole(*shape):
        return random.integers(-1000, 1000, shape, i4)

    x = normal(1000)
    sums = np.add.reduceat(x, range(0, 1000, 256))
    yield Case("tree_sum", (4,), (128,), [x, np.zeros(4), i4(1000)], {1: sums}, 1e-13, 1024, "<double, 2>")

    x = whole(3, 128)
    yield Case("warp_tail", (3,), (128,), [x, np.zeros(3, i4)], {1: x.max(axis=1)})

    x = whole(4000).astype(f4)
    yield Case("shuffle_sum", (3,), (128,), [x, np.zeros(1, f4), i4(4000)], {1: x.sum(keepdims=True)})

    x = normal(40, 64)
    parts = x.reshape(8, 5, 64).sum(axis=0)
    arguments = [x, np.zeros((5, 64)), np.zeros(64), np.zeros(1), i4(40)]
    yield Case("last_block", (5,), (64,), arguments, {2: x.sum(axis=0), 3: parts.max().reshape(1)}, 1e-13)

    x = whole(2, 256)
    yield Case("scan", (2,), (128,), [x, np.zeros_like(x), i4(256)], {1: x.cumsum(axis=1) - x}, shared=264 * 4)

    a, b = normal(20, 37, dtype=f4), normal(37, 35, dtype=f4)
    arguments = [a, b, np.zeros((20, 35), f4), i4(20), i4(37), i4(35)]
    yield Case("matmul", (3, 2), (16, 16), arguments, {2: a.astype(float) @ b}, 1e-5)

    x = normal(3, 300, dtype=f4)
    shares = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(axis=1, keepdims=True)
    yield Case("softmax", (3,), (128,), [x, np.zeros_like(x), i4(300)], {1: shares}, 1e-7, same_bits=False)

    grad, x, gain = normal(10, 70, dtype=f4), normal(10, 70, dtype=f4), normal(70, dtype=f4)
    mean, rstd = x.mean(axis=1, keepdims=True), 1 / x.std(axis=1, keepdims=True)
    unit = (x - mean) * rstd
    jacobians = (np.eye(70) - 1 / 70 - unit[:, :, None] * unit[:, None, :] / 70) * rstd[:, :, None]
    expected = {5: np.einsum("ri,rij->rj", grad * gain, jacobians), 6: (grad * unit).sum(axis=0)}
    arguments = [grad, x, gain, mean, rstd, np.zeros_like(x), np.zeros_like(gain), i4(10), i4(70)]
    yield Case("layer_norm_backward", (3,), (128,), arguments, expected, 1e-5, 280, same_bits=False)

    x = random.integers(0, 256, 4000, np.uint8)
    yield Case("histogram", (2,), (96,), [x, np.zeros(256, np.uint32), i4(1000)], {1: np.bincount(x, minlength=256)})

    matrix, x = normal(21, 150) * (random.random((21, 150)) < 0.2), normal(150)
    starts = np.concatenate([[0], np.count_nonzero(matrix, axis=1).cumsum()]).astype(i4)
    arguments = [starts, matrix.nonzero()[1].astype(i4), matrix[matrix != 0], x, np.zeros(21), i4(21), i4(150)]
    yield Case("sparse_product", (2,), (128,), arguments, {4: matrix @ x}, 1e-13, 1200)

    x, weights = normal(8, 8, 16, dtype=f4), f4([-6, 1, 0.5, 0.25])
    around = sum(weights[3 - axis] * (np.roll(x, 1, axis) + np.roll(x, -1, axis)) for axis in range(3))
    arguments = [x, np.zeros_like(x), np.array((16, 8, 8), "i4,i4,i4")]
    expected = {1: weights[0] * x + around}
    yield Case("stencil", (2, 2, 2), (8, 4, 4), arguments, expected, 1e-5, constants={"weights": weights})

    x = normal(2, 128, dtype=f4)
    yield Case("bitonic_sort", (2,), (128,), [x, np.zeros((2, 128), i4)], {1: x.argsort(axis=1)})

    x, gain = normal(3, 400, dtype=np.float16), normal(400, dtype=np.float16)
    scaled = x / np.sqrt((x.astype(float) ** 2).mean(axis=1, keepdims=True)) * gain
    yield Case("rms_norm", (3,), (128,), [x, gain, np.zeros_like(x), i4(200)], {2: scaled}, 1e-2)

    x = normal(2, 128) + 1j * normal(2, 128)
    yield Case("fft", (2,), (64,), [x, np.zeros_like(x)], {1: np.fft.fft(x)}, 1e-13, same_bits=False)

    x = whole(2, 128)
    kept = np.array([np.pad(row[row > 0], (0, (row <= 0).sum())) for row in x])
    yield Case("compact", (2,), (128,), [x, np.zeros_like(x), np.zeros(2, i4)], {1: kept, 2: (x > 0).sum(axis=1)})


CASES = list(_cases())
