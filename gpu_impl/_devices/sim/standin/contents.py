"""What each module of the stand-in holds: fixed names, and a function that finds further ones."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from kernelbite.gpu_impl._devices.sim.snippets import Elementwise, Reduction
from kernelbite.gpu_impl._devices.sim.standin import cuda, functions, random, streams, testing
from kernelbite.gpu_impl._devices.sim.standin.array import ndarray, on_device
from kernelbite.gpu_impl._devices.sim.standin.kernels import CompileException, RawKernel, RawModule


class _OnSimulator:
    @property
    def xp(self) -> Any:
        return importlib.import_module("cupy")

    def make_kernel(self, code: str, name: str, options: tuple[str, ...]) -> Any:
        return RawKernel(code, name, options)


class ElementwiseKernel(_OnSimulator, Elementwise):
    pass


class ReductionKernel(_OnSimulator, Reduction):
    pass


def _get_array_module(*args: object) -> Any:
    return importlib.import_module("cupy") if any(isinstance(one, ndarray) for one in args) else np


_CUPY = {
    "__version__": "14.0.0",
    "ndarray": ndarray,
    "RawKernel": RawKernel,
    "RawModule": RawModule,
    "ElementwiseKernel": ElementwiseKernel,
    "ReductionKernel": ReductionKernel,
    "array": functions.array,
    "asarray": functions.asarray,
    "asanyarray": functions.asarray,
    "ascontiguousarray": functions.ascontiguousarray,
    "asnumpy": functions.asnumpy,
    "empty": functions.empty,
    "zeros": functions.empty,
    "empty_like": functions.empty_like,
    "memoize": functions.memoize,
    "clear_memo": cuda.nothing,
    "newaxis": None,
    "s_": np.s_,
    "is_available": lambda: True,
    "get_array_module": _get_array_module,
    "get_default_memory_pool": lambda: cuda.POOL,
    "get_default_pinned_memory_pool": lambda: cuda.POOL,
}
_CUDA = {
    **cuda.DEVICE,
    **cuda.STREAM,
    **cuda.MEMORY,
    "is_available": lambda: True,
    "set_pinned_memory_allocator": cuda.nothing,
}
_DRIVER = {"CUDADriverError": streams.CUDADriverError}
_RANDOM = {
    "RandomState": random.RandomState,
    "Generator": random.Generator,
    "default_rng": random.default_rng,
    "reset_states": random.reset_states,
}
_STRIDES = {"as_strided": functools.partial(on_device, np.lib.stride_tricks.as_strided)}

MODULES: dict[str, tuple[dict[str, Any], Callable[[str], Any] | None]] = {
    "cupy": (_CUPY, functools.partial(functions.from_numpy, np)),
    "cupy.linalg": ({}, functools.partial(functions.from_numpy, np.linalg)),
    "cupy.fft": ({}, functions.transform),
    "cupy.random": (_RANDOM, random.of_global_state),
    "cupy.testing": (testing.names(), None),
    "cupy.typing": ({"NDArray": NDArray, "ArrayLike": ArrayLike, "DTypeLike": DTypeLike}, None),
    "cupy.lib": ({}, None),
    "cupy.lib.stride_tricks": (_STRIDES, None),
    "cupy.cuda": (_CUDA, None),
    "cupy.cuda.compiler": ({"CompileException": CompileException}, None),
    "cupy.cuda.device": (cuda.DEVICE, None),
    "cupy.cuda.driver": (_DRIVER, None),
    "cupy.cuda.memory": (cuda.MEMORY, None),
    "cupy.cuda.nvtx": (dict.fromkeys(["RangePush", "RangePop", "Mark"], cuda.nothing), None),
    "cupy.cuda.runtime": (cuda.RUNTIME, None),
    "cupy.cuda.stream": (cuda.STREAM, None),
    "cupy_backends.cuda.api.driver": (_DRIVER, None),
    "cupy_backends.cuda.api.runtime": (cuda.RUNTIME, None),
}
