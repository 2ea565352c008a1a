"""cuFFT's plans. A transform is computed in float64, and rounded once."""

import math
import threading
from collections.abc import Sequence
from typing import Any, Self

import cupy
import numpy as np

from kernelbite.devices.virtual.api.calls import Calls, refusing
from kernelbite.devices.virtual.api.operands import Operand, submit
from kernelbite.devices.virtual.refusal import refusal

_KINDS = {  # the number, and the types of the input and the output
    "C2C": (0x29, "c8", "c8"),
    "R2C": (0x2A, "f4", "c8"),
    "C2R": (0x2C, "c8", "f4"),
    "Z2Z": (0x69, "c16", "c16"),
    "D2Z": (0x6A, "f8", "c16"),
    "Z2D": (0x6C, "c16", "f8"),
}
_TYPES = {number: (np.dtype(source), np.dtype(target)) for number, source, target in _KINDS.values()}
_FORWARD = -1

CALLS = Calls({f"CUFFT_{name}": kind[0] for name, kind in _KINDS.items()}, CUFFT_FORWARD=_FORWARD, CUFFT_INVERSE=1)
CALLS.constant("getVersion", 12000)

_current = threading.local()


def install_callbacks(fft: Any) -> None:
    fft.config.set_cufft_callbacks = refusing("cuFFT's callbacks")


@CALLS.add
def get_current_plan() -> Any:
    return getattr(_current, "plan", None)


@CALLS.add
class CuFFTError(RuntimeError):
    pass


@CALLS.add
def _get_output_shape_and_dtype(a: Any, fft_type: int, last_axis: Any, out_size: Any) -> tuple[tuple[int, ...], Any]:
    source, target = _TYPES[fft_type]
    shape = list(a.shape)
    if source != target:
        shape[last_axis] = out_size
    return tuple(shape), target


@CALLS.add
def _check_output_array(a: Any, out: Any, fft_type: int, last_axis: Any, out_size: Any) -> None:
    shape, dtype = _get_output_shape_and_dtype(a, fft_type, last_axis, out_size)
    if (out.shape, out.dtype) != (shape, dtype):
        raise ValueError(f"out must have shape {shape} and dtype {dtype}")
    if (out.flags.c_contiguous, out.flags.f_contiguous) != (a.flags.c_contiguous, a.flags.f_contiguous):
        raise ValueError("output contiguity mismatch")


class _Plan:
    gpus = None
    handle = 1
    fft_type: int
    last_axis: int | None
    last_size: int | None
    _plan_key: tuple[Any, ...]
    """As cuFFT takes them: the shape; the storage's shape, step and distance for each side; the type; the batch."""

    @classmethod
    def _create(cls, *args: Any, **kwargs: Any) -> Self:
        return cls(*args, **kwargs)

    @property
    def work_area(self) -> Any:
        """CuPy's cache of plans adds up their sizes."""
        size = math.prod(self._plan_key[0]) * self._plan_key[-1] * _TYPES[self.fft_type][1].itemsize
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(0, -(-size // 512) * 512, None, 0), 0)

    def __enter__(self) -> Self:
        _current.plan = self
        return self

    def __exit__(self, *error: object) -> None:
        _current.plan = None

    def get_output_array(self, a: Any, order: str = "C") -> Any:
        return cupy.empty(*_get_output_shape_and_dtype(a, self.fft_type, self.last_axis, self.last_size), order)

    def check_output_array(self, a: Any, out: Any) -> None:
        if out is not a:
            _check_output_array(a, out, self.fft_type, self.last_axis, self.last_size)

    def fft(self, a: Any, out: Any, direction: int) -> None:
        __tracebackhide__ = True
        shape, batch = self._plan_key[0], self._plan_key[-1]
        takes, gives = _TYPES[self.fft_type]
        half, axes = (*shape[:-1], shape[-1] // 2 + 1), range(1, 1 + len(shape))
        source = _batches(a.data.ptr, takes, batch, half if gives.kind == "f" else shape, *self._plan_key[1:4])
        target = _batches(out.data.ptr, gives, batch, half if takes.kind == "f" else shape, *self._plan_key[4:7])

        def transform() -> None:
            values = source.get().astype(np.result_type(takes, np.float64))
            if takes.kind == "f":
                target.set(np.fft.rfftn(values, shape, axes))
            elif gives.kind == "f":
                target.set(np.fft.irfftn(values, shape, axes, "forward"))
            elif direction == _FORWARD:
                target.set(np.fft.fftn(values, shape, axes))
            else:
                target.set(np.fft.ifftn(values, shape, axes, "forward"))

        submit("cuFFT's transform", transform)


def _batches(
    ptr: int, dtype: Any, batch: int, shape: Sequence[int], storage: Sequence[int] | None, step: int, distance: int
) -> Operand:
    if storage is None:
        return Operand(ptr, dtype, (batch, *shape))
    steps = [step * math.prod(storage[axis + 1 :]) for axis in range(len(shape))]
    return Operand(ptr, dtype, (batch, *shape), (distance, *steps))


@CALLS.add
class Plan1d(_Plan):
    def __init__(self, nx: int, fft_type: int, batch: int, *, devices: Any = None, out: Any = None) -> None:
        if devices is not None:
            raise refusal("cuFFT on several GPUs")
        if nx < 1 and batch:
            raise CuFFTError("CUFFT_INVALID_SIZE")
        self.nx, self.fft_type, self.batch = nx, fft_type, batch
        self.last_axis, self.last_size = -1, nx // 2 + 1 if _TYPES[fft_type][0].kind == "f" else nx
        self._plan_key = ((nx,), None, 1, 0, None, 1, 0, fft_type, batch)


@CALLS.add
class PlanNd(_Plan):
    def __init__(
        self,
        shape: Sequence[int],
        inembed: Sequence[int] | None,
        istride: int,
        idist: int,
        onembed: Sequence[int] | None,
        ostride: int,
        odist: int,
        fft_type: int,
        batch: int,
        order: str | None = None,
        last_axis: int | None = None,
        last_size: int | None = None,
    ) -> None:
        self.shape, self.fft_type = tuple(shape), fft_type
        self.order, self.last_axis, self.last_size = order, last_axis, last_size
        sides = (inembed and tuple(inembed), istride, idist, onembed and tuple(onembed), ostride, odist)
        self._plan_key = (self.shape, *sides, fft_type, batch)
