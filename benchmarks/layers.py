"""The matrix product beside cuBLAS, and a training step beside that of eager PyTorch.

python benchmarks/layers.py            # needs an NVIDIA GPU, CuPy and PyTorch
python benchmarks/layers.py --tilings  # also each candidate tile, on its own
"""

import sys
import time
from functools import partial

import cupy
import numpy as np

from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.ops import layer_kernels as kernels
from kernelbite.gpu_impl.ops import layers as ops
from kernelbite.gpu_impl.tensor import Tensor
from kernelbite.gpu_impl.training import Trainer
from kernelbite.models.learning import initial_linear, mapped, mean_squared_error

# Batches, rows, columns, terms, and whether a and b are given transposed.
SHAPES = {
    "large square": (1, 4096, 4096, 4096, False, False),
    "square": (1, 1024, 1024, 1024, False, False),
    "linear map": (1, 9408, 128, 64, False, True),
    "its weight's gradient": (1, 128, 64, 9408, True, False),
    "long linear map": (1, 224, 96, 2688, False, True),
    "attention scores": (896, 42, 42, 16, False, True),
}
TILINGS = [
    (16, 8, 16, True),
    (16, 8, 8, True),
    (16, 4, 16, True),
    (16, 4, 16),
    (16, 4, 32),
    (8, 4, 16),
    (8, 4, 16, True),
    (8, 2, 16),
    (8, 2, 16, True),
]


def microseconds(function, repeats):
    """The median of five rounds."""
    rounds = []
    for _ in range(6):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            function()
        cupy.cuda.Device().synchronize()
        rounds.append((time.perf_counter() - start) / repeats * 1e6)
    return float(np.median(rounds[1:]))


def replayed(device, function, repeats):
    """Many launches in one graph, so that the host's time is left out."""
    launches = device.recording = []
    function()
    device.recording = None
    return microseconds(device.replayer(launches * repeats), 1) / repeats


def products(device, tilings):
    chosen, random = kernels._GPU, np.random.default_rng(0)
    print(f"{'float32, microseconds':<24}{'ours':>9}{'cuBLAS':>9}{'TFLOP/s':>9}", *(f"{t!s:>18}" for t in tilings))
    for name, (batches, rows, columns, depth, turn_a, turn_b) in SHAPES.items():
        a = random.random((batches, *((depth, rows) if turn_a else (rows, depth))), np.float32)
        b = random.random((batches, *((columns, depth) if turn_b else (depth, columns))), np.float32)
        ours = partial(ops.matmul, Tensor.of(a, device), Tensor.of(b, device), turn_a, turn_b)
        repeats, times = 2 if rows * columns * depth > 1e10 else 40, []
        for tuning in (*(chosen._replace(tilings=(kernels.Tiling(*t),)) for t in tilings), chosen):
            kernels._GPU = tuning
            times.append(replayed(device, ours, repeats))
        theirs = cublas(a, b, turn_a, turn_b, repeats)
        rate = 2e-6 * batches * rows * columns * depth / times[-1]
        print(f"{name:<24}{times[-1]:>9.1f}{theirs:>9.1f}{rate:>9.1f}", *(f"{each:>18.1f}" for each in times[:-1]))


def cublas(a, b, turn_a, turn_b, repeats):
    """Through PyTorch, whose calls of cuBLAS can be put in a graph too. TF32 is off by default."""
    import torch

    a, b = (torch.from_numpy(x).cuda() for x in (a, b))
    product = partial(torch.matmul, (a.mT if turn_a else a).squeeze(0), (b.mT if turn_b else b).squeeze(0))
    product()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            product()
    return microseconds(graph.replay, 1) / repeats


def training_step(device):
    """Four linear maps of 64 with GELU between them, on 1,024 rows."""
    import torch

    rows, names = np.random.default_rng(0).random((1024, 64), np.float32), "abcd"
    x = Tensor.of(rows, device)

    def loss(ops, parameters, key):
        hidden = mapped(ops, parameters, names[0], x)
        for name in names[1:]:
            hidden = mapped(ops, parameters, name, ops.gelu(hidden))
        return mean_squared_error(ops, hidden, x)

    parameters = {k: v for name in names for k, v in initial_linear(ops, name, 64, 64, 0, np.float32).items()}
    trainer = Trainer([ops], loss, parameters, seed=0, device=device)
    layers = [layer for _ in names for layer in (torch.nn.GELU("tanh"), torch.nn.Linear(64, 64))]
    model, rows = torch.nn.Sequential(*layers[1:]).cuda(), torch.from_numpy(rows).cuda()
    adam = torch.optim.Adam(model.parameters())

    def eager():
        adam.zero_grad()
        torch.nn.functional.mse_loss(model(rows), rows).backward()
        adam.step()

    ours, theirs = microseconds(partial(trainer.step, 1e-3), 50), microseconds(eager, 50)
    print(f"training step: {ours:.0f} microseconds, and {theirs:.0f} in eager PyTorch")


if __name__ == "__main__":
    gpu = get_device("cuda")
    print(gpu)
    products(gpu, TILINGS if "--tilings" in sys.argv else [])
    training_step(gpu)
