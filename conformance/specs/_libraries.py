"""A case's arrays in the subject's library, each laid out in memory as the case asks."""

import importlib
import math
from typing import Any

import numpy as np

from kernelbite.conformance.compare.arrays import host_copy
from kernelbite.conformance.compare.strides import to_torch
from kernelbite.conformance.specs._bounded import Array
from kernelbite.conformance.specs._values import Shape
from kernelbite.core.errors import DeviceError

LIBRARIES = ("numpy", "cupy", "torch")

UNLIKE = {
    "mixed": ("sliced", "transposed", ""),
    "transposed-first": ("transposed", "", ""),
    "transposed-rest": ("", "transposed", "transposed"),
    "misaligned-rest": ("", "misaligned", "misaligned"),
}
"""A layout for each input, since host code may look at one of them and speak for all."""
_FILLER = 77
"""Between the elements of an array. Unlike a NaN, it changes a maximum too."""
_ALIGNMENT = 16
"""In elements. Rows that lie apart by a multiple of it stay as aligned as they were."""


class Placed:
    """A fresh copy of `array`. `number` is its place among the arguments, so that no two have the same gaps."""

    def __init__(self, array: Array, layout: str, number: int, library: str, device: Any) -> None:
        layout = UNLIKE[layout][number] if layout in UNLIKE else layout
        steps, start = _steps(array.shape, layout, number), int(layout == "misaligned")
        span = 1 + sum((length - 1) * step for length, step in zip(array.shape, steps, strict=True))
        self._before = np.full(start + max(span, array.size), 0 if array.dtype.kind == "i" else _FILLER, array.dtype)
        strides = tuple(step * array.itemsize for step in steps)
        np.lib.stride_tricks.as_strided(_bits(self._before)[start:], array.shape, strides)[...] = _bits(array)
        self._view = start, array.shape, steps
        module = imported(library)
        if library == "torch":
            self._memory = to_torch(self._before, _torch_device(module, device))
            self.array = self._memory.as_strided(array.shape, steps, start).detach()
        elif library == "cupy":
            self._memory = module.asarray(self._before.view(np.uint8))
            self.array = module.ndarray(array.shape, array.dtype, self._memory.data + start * array.itemsize, strides)
        else:
            self._memory = self._before.copy()
            self.array = np.ndarray(
                array.shape, array.dtype, self._memory.view(np.uint8), start * array.itemsize, strides
            )

    def changes(self) -> tuple[bool, bool]:
        """Whether an element has changed, and whether a gap has."""
        after = host_copy(self._memory).tobytes()
        if after == self._before.tobytes():
            return False, False
        changed = np.frombuffer(after, f"V{self._before.itemsize}") != _bits(self._before)
        start, shape, steps = self._view
        elements = np.lib.stride_tricks.as_strided(changed[start:], shape, steps)
        in_elements, elements[...] = bool(elements.any()), False
        return in_elements, bool(changed.any())


def imported(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        advice = "; with no GPU, use --device cuda-sim" if library == "cupy" else ""
        raise DeviceError(f'arrays="{library}" needs {library}, which cannot be imported ({error}){advice}') from None


def _torch_device(torch: Any, device: Any) -> Any:
    if device is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError, TypeError) as error:
        raise DeviceError(f"torch cannot use device={device!r} ({error}); with no GPU, use --device cuda-sim") from None


def _bits(array: Array) -> Array:
    return array.view(f"V{array.itemsize}")


def _steps(shape: Shape, layout: str, number: int) -> list[int]:
    """The strides, in elements."""
    if layout == "broadcast":
        return [0] * len(shape)
    order, spans = list(range(len(shape))), list(shape)
    if layout == "transposed" and len(shape) > 1:
        order[-2:] = order[:-3:-1]
    if layout == "heads-inside" and len(shape) == 4:
        order[1:3] = 2, 1
    if layout == "sliced":
        spans = [*(length + 1 for length in shape[:-1]), shape[-1] + _ALIGNMENT * (number + 1)]
    # A vector that is cut from a matrix has gaps between its elements.
    unit = 2 + number if layout == "strided" or (layout == "transposed" and len(shape) == 1) else 1
    return [unit * math.prod(spans[later] for later in order[order.index(axis) + 1 :]) for axis in range(len(shape))]
