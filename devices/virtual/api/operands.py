"""Device memory as NumPy arrays, for the calls that NumPy and SciPy serve in place of NVIDIA's libraries."""

import contextlib
import functools
import importlib
import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kernelbite.devices.faults import KernelFault
from kernelbite.devices.virtual import memory, streams
from kernelbite.devices.virtual.api import queues
from kernelbite.devices.virtual.api.calls import Calls, Function
from kernelbite.devices.virtual.refusal import refusal

Array = NDArray[Any]
Type = np.dtype[Any]

_BY_LETTER = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
_BY_NUMBER = {0: "f4", 1: "f8", 2: "f2", 3: "i1", 4: "c8", 5: "c16", 8: "u1", 10: "i4", 14: "bfloat16"}


class _Call(threading.local):
    what: str
    stream: streams.Stream
    handle: int | None = None


_call = _Call()


@contextlib.contextmanager
def on_stream(handle: int) -> Iterator[None]:
    """For the calls of a compiled program. Others go to CuPy's current stream."""
    _call.handle = handle
    try:
        yield
    finally:
        _call.handle = None


def _handle() -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream().ptr) if _call.handle is None else _call.handle


class Operand:
    """An array at an address, on the device or the host. `steps` count elements, and are C's by default."""

    def __init__(self, ptr: int, dtype: DTypeLike, shape: Sequence[int] = (), steps: Sequence[int] = ()) -> None:
        self.ptr, self.dtype, self.shape = int(ptr), np.dtype(dtype), tuple(map(int, shape))
        steps = steps or [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        self.strides = tuple(int(step) * self.dtype.itemsize for step in steps)

    @classmethod
    def of(cls, array: Any) -> "Operand":
        operand = cls(array.data.ptr, array.dtype, array.shape)
        operand.strides = array.strides
        return operand

    def get(self) -> Array:
        """A view, which is not to be written."""
        return self._view(writes=False)

    def set(self, value: ArrayLike) -> None:
        self._view(writes=True)[...] = value

    def _view(self, *, writes: bool) -> Array:
        __tracebackhide__ = True
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        start = self.ptr + sum(reach for reach in reaches if reach < 0)
        size = sum(map(abs, reaches)) + self.dtype.itemsize
        home = memory.find(self.ptr)
        if not self.ptr or (home is not None and not home.ptr <= start <= start + size <= home.ptr + home.size):
            raise KernelFault(f"cuda-sim: {_call.what} {'writes' if writes else 'reads'} outside an allocation")
        if home is not None:
            _call.stream.touch(start, size, writes, _call.what, self._without_gaps(start, size))
            if writes:
                memory.mark_written(start, size)
        return np.ndarray(self.shape, self.dtype, memory.Span(start, size).bytes(), self.ptr - start, self.strides)

    def _without_gaps(self, start: int, size: int) -> NDArray[np.bool_] | None:
        """Which of the bytes are its own, unless all are. Another stream may be at work on the rest of a matrix."""
        count = math.prod(length for length, stride in zip(self.shape, self.strides, strict=True) if stride)
        if count * self.dtype.itemsize >= size:
            return None
        own = np.zeros(size, np.bool_)
        np.ndarray((*self.shape, self.dtype.itemsize), np.bool_, own, self.ptr - start, (*self.strides, 1))[...] = True
        return own


def vector(ptr: int, dtype: DTypeLike, size: int, step: int = 1) -> Operand:
    """As in BLAS, a negative step starts at the far end."""
    return Operand(ptr - min(step, 0) * (size - 1) * np.dtype(dtype).itemsize, dtype, (size,), (step,))


def matrix(ptr: int, dtype: DTypeLike, rows: int, columns: int, leading: int) -> Operand:
    return Operand(ptr, dtype, (rows, columns), (1, leading))


def pointers(ptr: int, count: int) -> list[int]:
    return [int(each) for each in vector(ptr, np.uintp, count).get()]


def scalar(ptr: int, dtype: DTypeLike) -> Any:
    return Operand(ptr, dtype).get()[()]


def answer(ptr: int, dtype: DTypeLike, value: ArrayLike) -> None:
    """A call that gives a number to the host waits for its stream."""
    Operand(ptr, dtype).set(value)
    if memory.find(ptr) is None:
        _call.stream.synchronize()


def transposed(value: Any, operation: int) -> Any:
    """By the numbers of cuBLAS and cuSPARSE: not at all, plainly, or with conjugation."""
    return value if operation == 0 else value.T if operation == 1 else value.conj().T


def type_of(number: int) -> Type:
    """Of a `cudaDataType`."""
    if number not in _BY_NUMBER:
        raise refusal(f"{_call.what} for cudaDataType {number}")
    if _BY_NUMBER[number] == "bfloat16":
        importlib.import_module("ml_dtypes")  # which gives NumPy that name
    return np.dtype(_BY_NUMBER[number])


def real_of(dtype: Type) -> Type:
    return np.dtype(dtype.char.lower())


def scipy(module: str) -> Any:
    try:
        return importlib.import_module(f"scipy.{module}")
    except ImportError:
        raise refusal(f"{_call.what} without SciPy: pip install scipy") from None


def submit(what: str, work: Callable[[], object]) -> None:
    """During a capture it is done later, so `work` must read its operands itself."""
    __tracebackhide__ = True

    def do(stream: streams.Stream) -> None:
        __tracebackhide__ = True
        _call.what, _call.stream = what, stream
        with np.errstate(all="ignore"):
            work()

    queues.submit(_handle(), do)


class Library(Calls):
    """Its calls take pointers to the host's scalars, which would be gone by the time that a graph is launched."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title
        self._served: set[str] = set()

    def add(self, function: Function) -> Function:
        self.serve(function.__name__, function)
        return function

    def typed(self, names: str = "") -> Callable[[Function], Function]:
        """A function of the element type and then the call's arguments. Each name starts with that type's letter."""

        def add(function: Function) -> Function:
            for name in names.split() or [letter + function.__name__ for letter in _BY_LETTER]:
                self.serve(name, functools.partial(function, np.dtype(_BY_LETTER[name[0]])))
            return function

        return add

    def workspace(self, names: str, suffix: str = "_bufferSize") -> None:
        """A name that starts with `?` is there for each of the four types."""
        for letter in _BY_LETTER:
            self.constant(" ".join(name.replace("?", letter) + suffix for name in names.split()), 1)

    def serve(self, name: str, function: Callable[..., Any]) -> None:
        what = f"{self._title}'s {name}"

        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if queues.streamIsCapturing(_handle()):
                raise refusal(f"{what} in a graph")
            results = []
            submit(what, lambda: results.append(function(*args, **kwargs)))
            return results[0]

        call.__name__ = name
        self[name] = call
        self._served.add(name)

    def make_up(self, module: ModuleType) -> None:
        """CuPy's bindings reject a call during a capture themselves, and their errors can be pickled."""

        def bound(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if queues.streamIsCapturing(_handle()):
                raise NotImplementedError(f"calling {self._title} API during stream capture is currently unsupported")
            return call(*args, **kwargs)

        super().make_up(module)
        for name, value in self.items():
            if name in self._served:
                setattr(module, name, functools.wraps(value)(functools.partial(bound, value)))
            elif isinstance(value, type):
                value.__module__ = module.__name__
