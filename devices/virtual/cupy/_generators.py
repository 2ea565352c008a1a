"""`cupy.random.Generator`, whose kernels are precompiled.

The threads are those of a GPU, and draw its uniform, normal and exponential numbers and its integers. For the other
distributions, the first thread seeds NumPy.
"""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.api.operands import Array, Operand, submit
from kernelbite.devices.virtual.cupy import _xorwow as xorwow

FUNCTIONS, METHODS = Calls(), Calls()

_BUILT_ON_OTHERS = ("_check_output_array", "chisquare", "dirichlet", "exponential", "f", "gamma", "power")
_THREAD = np.dtype([("state", "u4", 6), ("float64", "f8"), ("float32", "f4"), ("seed", "u8"), ("seeded", "u4")])
"""It takes the 48 bytes of cuRAND's smallest state. A float is the normal number left of a pair, or NaN. Threads are
seeded when they first draw: the first holds the seed, and how many have been."""


def install(module: Any) -> None:
    FUNCTIONS.replace_in(module)
    METHODS.replace_in(module.Generator, harmless=_BUILT_ON_OTHERS)


@FUNCTIONS.add
def init_curand(generator: int, state: int, seed: int, size: int) -> None:
    """The other kinds of generator are xorwow too, from other seeds."""
    first = np.array((0, 0, 0, int(seed) + (generator << 32), 0), _THREAD)
    submit("a generator's seeding", lambda: Operand(state, _THREAD).set(first))


@FUNCTIONS.add
def random_raw(generator: Any, out: Any) -> None:
    _fill(generator, out, lambda threads: xorwow.integers(threads["state"]))


def _threads(place: Operand) -> Array:
    threads: Array = place.get().copy()
    if (seeded := int(threads["seeded"][0])) < len(threads):
        threads["state"][seeded:] = xorwow.seeded(int(threads["seed"][0]), len(threads))[seeded:]
        threads["float64"][seeded:] = threads["float32"][seeded:] = np.nan
        threads["seeded"][0] = len(threads)
    return threads


def _fill(bits: Any, out: Any, draw: Callable[[Array], Array]) -> Any:
    """`draw` gives a number for each thread. Like the kernel, this fills `out` in the order of its memory."""
    __tracebackhide__ = True
    count, size = min(bits._state_size(), out.size), out.size
    place, target = Operand(bits.state(), _THREAD, (count,)), Operand(out.data.ptr, out.dtype, (size,))

    def work() -> None:
        threads = _threads(place)
        target.set(np.concatenate([draw(threads[: size - done]) for done in range(0, size, count)]))
        place.set(threads)

    if size:
        submit("a draw of random numbers", work)
    return out


def _below_one(dtype: DTypeLike, threads: Array) -> Array:
    return xorwow.uniform(threads["state"], dtype) % 1


def _normal(dtype: DTypeLike, threads: Array) -> Array:
    left = threads[np.dtype(dtype).name]
    drawn, lacking = left.copy(), np.isnan(left)
    state = threads["state"][lacking]
    left[:] = np.nan
    drawn[lacking], left[lacking] = xorwow.normal_pairs(state, dtype).T
    threads["state"][lacking] = state
    return drawn


def _up_to(most: int, threads: Array) -> Array:
    drawn, waiting = np.empty(len(threads), np.uint64), np.arange(len(threads))
    while waiting.size:
        state = threads["state"][waiting]
        bits: Array = xorwow.integers(state).astype(np.uint64)
        bits = bits << 32 | xorwow.integers(state) if most >> 32 else bits
        threads["state"][waiting], drawn[waiting] = state, bits & np.uint64(2 ** most.bit_length() - 1)
        waiting = waiting[drawn[waiting] > np.uint64(most)]
    return drawn


def _array(size: Any, dtype: DTypeLike) -> Any:
    return cupy.empty(() if size is None else size, dtype)


def _into(out: Any, drawn: Any) -> Any:
    if out is not None:
        cupy._core.elementwise_copy(drawn, out)
    return drawn if out is None else out


def _size(generator: Any, size: Any, dtype: DTypeLike, out: Any, *, in_c_order: bool = False) -> Any:
    if out is not None:
        generator._check_output_array(dtype, size, out, in_c_order)
    return size if out is None else out.shape


def _draw(generator: Any, draw: Callable[..., Any], size: Any, dtype: DTypeLike, **parameters: Any) -> Any:
    for name, value in parameters.items():
        if not isinstance(value, cupy.ndarray) and type(value) not in (int, float):
            raise TypeError(f"{name} is required to be a cupy.ndarray or a scalar")
    arrays = [cupy.asarray(value) for value in parameters.values()]
    shape = np.broadcast_shapes(*(array.shape for array in arrays)) if size is None else size
    out, first = cupy.empty(shape, dtype), Operand(generator.bit_generator.state(), _THREAD, (1,))
    target, given = Operand.of(out), [Operand.of(cupy.broadcast_to(array, out.shape)) for array in arrays]

    def work() -> None:
        thread = _threads(first)
        rng = np.random.default_rng(np.concatenate([xorwow.integers(thread["state"]) for _ in range(4)]))
        target.set(draw(rng, *(each.get() for each in given), target.shape))
        first.set(thread)

    submit("a draw of random numbers", work)
    return out


def _check_float(dtype: DTypeLike, name: str) -> None:
    if np.dtype(dtype).char not in "fd":
        raise TypeError(f"Unsupported dtype {np.dtype(dtype).name} for {name}")


@METHODS.add
def random(self: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    drawn = _array(_size(self, size, dtype, out), np.float64 if np.dtype(dtype) == np.float64 else np.float32)
    _fill(self.bit_generator, drawn, functools.partial(_below_one, drawn.dtype))
    return _into(out, drawn).astype(dtype, copy=False)


@METHODS.add
def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = np.float64) -> Any:
    low, high = cupy.asarray(low), cupy.asarray(high)
    shape = np.broadcast_shapes(low.shape, high.shape) if size is None else size
    drawn = random(self, shape, np.float64 if np.dtype(dtype) == np.float64 else np.float32)
    low, high = cupy.broadcast_to(low, drawn.shape), cupy.broadcast_to(high, drawn.shape)
    return (low + (high - low) * drawn).astype(dtype, copy=False)


@METHODS.add
def integers(
    self: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Any:
    least, most = (0, int(low) - (not endpoint)) if high is None else (int(low), int(high) - (not endpoint))
    if least > most:
        raise ValueError("low >= high")
    for name, outside in (("low", least < np.iinfo(dtype).min), ("high", most > np.iinfo(dtype).max)):
        if outside:
            raise ValueError(f"{name} is out of bounds for {np.dtype(dtype).name}")
    drawn = _array(size, np.uint64 if (most - least) >> 32 else np.uint32)
    return cupy.add(least, _fill(self.bit_generator, drawn, functools.partial(_up_to, most - least)), dtype=dtype)


@METHODS.add
def standard_normal(self: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    _check_float(dtype, "standard_normal")
    shape = _size(self, size, dtype, out)
    return _fill(self.bit_generator, _array(shape, dtype) if out is None else out, functools.partial(_normal, dtype))


@METHODS.add
def standard_exponential(
    self: Any, size: Any = None, dtype: Any = np.float64, method: str = "inv", out: Any = None
) -> Any:
    if method == "zig":
        raise NotImplementedError("Ziggurat method is not supported")
    drawn = _array(_size(self, size, dtype, out), np.float64)
    _fill(self.bit_generator, drawn, lambda threads: -np.log(1 - _below_one(np.float64, threads)))
    return _into(out, drawn).astype(dtype, copy=False)


@METHODS.add
def standard_gamma(self: Any, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    _check_float(dtype, "standard_gamma")
    size = _size(self, size, dtype, out, in_c_order=True)
    return _into(out, _draw(self, np.random.Generator.standard_gamma, size, dtype, shape=shape))


@METHODS.add
def beta(self: Any, a: Any, b: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    return _draw(self, np.random.Generator.beta, size, dtype, a=a, b=b)


@METHODS.add
def binomial(self: Any, n: Any, p: Any, size: Any = None) -> Any:
    return _draw(self, lambda rng, n, p, shape: rng.binomial(n.astype(np.int64), p, shape), size, np.int64, n=n, p=p)


@METHODS.add
def geometric(self: Any, p: Any, size: Any = None) -> Any:
    return _draw(self, np.random.Generator.geometric, size, np.int64, p=p)


@METHODS.add
def hypergeometric(self: Any, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    def draw(rng: np.random.Generator, good: Any, bad: Any, taken: Any, shape: tuple[int, ...]) -> Any:
        return rng.hypergeometric(good.astype(np.int64), bad.astype(np.int64), taken.astype(np.int64), shape)

    return _draw(self, draw, size, np.int64, ngood=ngood, nbad=nbad, nsample=nsample)


@METHODS.add
def logseries(self: Any, p: Any, size: Any = None) -> Any:
    return _draw(self, np.random.Generator.logseries, size, np.int64, p=p)


@METHODS.add
def poisson(self: Any, lam: Any = 1.0, size: Any = None) -> Any:
    return _draw(self, np.random.Generator.poisson, size, np.int64, lam=lam)
