"""CUDA's random stream: Philox, spread over threads as torch's kernels spread it."""

import ctypes
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kernelbite.devices.virtual import _library, _limits
from kernelbite.devices.virtual.torch import _native

_Words = NDArray[np.uint32]
"""Four rows of 32-bit words, with a column for each call of the generator."""

_BLOCK = 256
_MOST_THREADS = _limits.PROCESSORS * _limits.THREADS_OF_A_PROCESSOR


def philox(seed: int, position: Any, thread: Any) -> _Words:
    """Each thread has a subsequence of its own."""
    positions, threads = (np.array(one, np.uint64, order="C") for one in np.broadcast_arrays(position, thread))
    words = np.empty((4, *threads.shape), np.uint32)
    _philox()(
        *map(ctypes.c_uint64, (seed, positions.ctypes.data, threads.ctypes.data, words.ctypes.data, threads.size))
    )
    return words


@functools.cache
def _philox() -> Any:
    return _library.built_and_loaded(Path(__file__).with_name("philox.cpp").read_text()).kb_philox


def for_the_host(generator: Any) -> Any:
    """For the distributions that the CPU draws. They repeat with the seed, but their values are not a GPU's."""
    seed, position = _advance(generator, 1)
    return torch.Generator().manual_seed(int(philox(seed, position, [0])[0, 0]))


def _advance(generator: Any, calls: int) -> tuple[int, int]:
    generator = generator or torch.cuda.default_generators[0]
    if generator.device.type != "cuda":
        raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
    offset = generator.get_offset()
    generator.set_offset(offset + 4 * calls)
    return generator.initial_seed(), offset // 4


def _threads_for(count: int) -> int:
    return min(math.ceil(count / _BLOCK) * _BLOCK, _MOST_THREADS)


def _in_memory_order(tensor: Any, like: Any = None) -> Any:
    strides = (tensor if like is None else like).stride()
    return _native.on_host(tensor).permute(sorted(range(tensor.dim()), key=lambda axis: -strides[axis]))


def _store(tensor: Any, values: NDArray[Any]) -> Any:
    """In the order in which its elements lie in memory."""
    view = _in_memory_order(tensor)
    view.copy_(torch.from_numpy(values[: view.numel()]).view(view.shape))
    _native.mark_written(tensor)
    return tensor


def _fill(tensor: Any, generator: Any, draw: Callable[[_Words], NDArray[Any]], per_call: int) -> Any:
    if not (count := tensor.numel()):
        return tensor
    threads = np.arange(_threads_for(count))
    calls = math.ceil(count / (len(threads) * per_call))
    seed, position = _advance(generator, calls)
    # Each thread's first number comes first, so a tensor with few elements has no use for its last two words.
    words = 2 if per_call == 4 and count <= 2 * len(threads) else 4
    rows = [draw(philox(seed, position + call, threads)[:words]) for call in range(calls)]
    return _store(tensor, np.concatenate(rows, axis=None))


def _shifted(words: _Words, by: int) -> NDArray[np.uint64]:
    return words.astype(np.uint64) << np.uint64(by)


def _shares(words: _Words) -> NDArray[np.float32]:
    """Above 0 and up to 1."""
    return words.astype(np.float32) * np.float32(2**-32) + np.float32(2**-33)


def _fill_from_uniform(tensor: Any, generator: Any, shape: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
    """`shape` is given numbers above 0 and up to 1."""
    if tensor.dtype == torch.float64:
        return _fill(tensor, generator, lambda w: shape((w[::2] ^ _shifted(w[1::2], 21)) * 2.0**-53 + 2.0**-54), 2)
    return _fill(tensor, generator, lambda w: shape(_shares(w)), 4)


def _scaled(values: NDArray[Any], factor: float, addend: float) -> NDArray[Any]:
    """With one rounding in float32, as by a fused multiply-add."""
    if (factor, addend) == (1, 0):
        return values
    kind = values.dtype.type
    return (values.astype(np.float64) * float(kind(factor)) + float(kind(addend))).astype(kind)


def _check(op: str, tensor: Any, *args: Any) -> None:
    """The CPU's kernel raises the same errors for a bad type or argument."""
    getattr(torch.empty(1, dtype=tensor.dtype, device="cpu"), op)(*args, generator=torch.Generator())


def _uniform(tensor: Any, low: float = 0.0, high: float = 1.0, *, generator: Any = None) -> Any:
    _check("uniform_", tensor, low, high)
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    ends = torch.tensor([low, high], dtype=real.dtype, device="cpu")
    (low, high), span = ends.tolist(), ends.diff().item()
    view = _native.on_host(_fill_from_uniform(real, generator, lambda values: _scaled(values, span, low)))
    view.masked_fill_(view == high, low)
    return tensor


def _normal(tensor: Any, mean: float = 0.0, std: float = 1.0, *, generator: Any = None) -> Any:
    _check("normal_", tensor, mean, std)
    real, std = (torch.view_as_real(tensor), std / math.sqrt(2)) if tensor.is_complex() else (tensor, std)

    def box_muller(uniform: NDArray[Any]) -> NDArray[Any]:
        radius, angle = np.sqrt(-2 * np.log(uniform[::2])), uniform[1::2] * uniform.dtype.type(2 * math.pi)
        return _scaled(np.stack([np.sin(angle) * radius, np.cos(angle) * radius], axis=1), std, mean)

    _fill_from_uniform(real, generator, box_muller)
    return tensor


def _normal_of_each(mean: Any, std: Any = 1.0, *, generator: Any = None, out: Any = None) -> Any:
    on_the_cpu = (value.cpu() if torch.is_tensor(value) else value for value in (mean, std))
    result = torch.empty_like(torch.normal(*on_the_cpu, generator=torch.Generator()), device="cuda")
    _normal(result, 0.0, 1.0 if torch.is_tensor(std) else std, generator=generator)
    result = (result.mul_(std) if torch.is_tensor(std) else result).add_(mean)
    return result if out is None else out.resize_(result.shape).copy_(result)


def _exponential(tensor: Any, rate: float = 1.0, *, generator: Any = None) -> Any:
    _check("exponential_", tensor, rate)

    def inverted(uniform: NDArray[Any]) -> NDArray[Any]:
        least = np.finfo(uniform.dtype).eps / 2
        logs: NDArray[Any] = np.where(uniform >= 1 - least, -least, np.log(uniform))
        return np.asarray(logs * uniform.dtype.type(-1 / rate))

    return _fill_from_uniform(tensor, generator, inverted)


def _bernoulli(tensor: Any, p: float = 0.5, *, generator: Any = None) -> Any:
    _check("bernoulli_", tensor, p)
    return _fill_from_uniform(tensor, generator, lambda values: values < values.dtype.type(p))


def _bernoulli_of_each(tensor: Any, p: Any, *, generator: Any = None) -> Any:
    """Each thread draws for four neighbours."""
    if not p.is_floating_point():
        raise RuntimeError(f"expected probabilities tensor to have floating type, got {p.dtype}")
    kind = torch.float64 if tensor.dtype == torch.float64 else torch.float32
    p = p.to("cuda", kind).expand(tensor.shape)
    chances = _in_memory_order(p, like=tensor).numpy().ravel()
    if not ((chances >= 0) & (chances <= 1)).all():
        raise RuntimeError("Expected p_in >= 0 && p_in <= 1 to be true, but got false.")
    if not len(chances):
        return tensor
    words = philox(*_advance(generator, 3), np.arange(math.ceil(len(chances) / 4)))
    return _store(tensor, _shares(words).T.ravel()[: len(chances)] <= chances)


def _fill_with_integers(tensor: Any, low: int, high: int, generator: Any, *, wide: bool) -> Any:
    def draw(words: _Words) -> NDArray[np.int64]:
        bits = _shifted(words[::2], 32) | words[1::2] if wide else _shifted(words, 0)
        return (bits % np.uint64(high - low)).view(np.int64) + np.int64(low)

    return _fill(tensor, generator, draw, 2 if wide else 4)


def _integers(tensor: Any, low: int, high: int | None, *, generator: Any = None) -> Any:
    _check("random_", tensor, low, high)
    if high is None:
        _native.on_host(tensor).random_(low, None, generator=for_the_host(generator))
        _native.mark_written(tensor)
        return tensor
    return _fill_with_integers(tensor, low, high, generator, wide=high - low >= 2**28)


def _any_integers(tensor: Any, *, generator: Any = None) -> Any:
    """From 0 to the end of those that the type holds without a gap."""
    _check("random_", tensor)
    if tensor.is_floating_point():
        most = int(2 / torch.finfo(tensor.dtype).eps)
    else:
        most = 1 if tensor.dtype == torch.bool else torch.iinfo(tensor.dtype).max
    return _fill_with_integers(tensor, 0, most + 1, generator, wide=tensor.itemsize == 8)


def _dropout(tensor: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    kept = torch.full_like(tensor, p < 1 or train is False, dtype=torch.bool)
    if train is False or not tensor.numel():
        return tensor.clone(), kept
    if p == 1:
        return torch.zeros_like(tensor), kept
    count, threads = tensor.numel(), _threads_for(tensor.numel())
    seed, position = _advance(None, math.ceil(count / (4 * threads)))
    dense = _in_memory_order(tensor).is_contiguous()
    width = math.gcd(count, math.gcd(tensor.data_ptr(), 16) // tensor.itemsize) if dense else 1
    if width > 1:  # each thread takes that many neighbours, in one load
        calls = math.ceil(width / 4)
        group, call = np.divmod(np.arange(count // width * calls), calls)
        words = philox(seed, position + group // threads * calls + call, group % threads)[:width].T
    else:
        turns = range(math.ceil(count / (4 * threads)))
        words = np.stack([philox(seed, position + turn, np.arange(threads)) for turn in turns])
    _store(kept, _shares(words).ravel() < (1 - p if tensor.dtype != torch.float64 else np.float64(1 - p)))
    return tensor * kept * (1 / (1 - p)), kept


def _permutation(count: int, *, generator: Any = None, out: Any) -> Any:
    """The order of random keys, with just enough bits for ties to be rare. Those are then shuffled."""
    torch.randperm(count, dtype=out.dtype, device="cpu", generator=torch.Generator())
    if not out.resize_(count).numel():
        return out
    bits = min(64, math.ceil(math.log2(count - (6 * count**2 + 1) / (12 * math.log(0.9)))))
    kind = torch.iinfo(torch.int32 if bits <= 32 else torch.int64)
    drawn = _integers(out.new_empty(count, dtype=getattr(torch, kind.dtype)), kind.min, kind.max, generator=generator)
    keys = _native.on_host(drawn).numpy()
    keys = keys if bits == kind.bits else keys & (1 << bits) - 1
    order = np.argsort(keys, kind="stable")
    seed, position = _advance(generator, math.ceil(count / 4))
    _, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
        words = philox(seed, position + np.arange(math.ceil(size / 4)), start).T.ravel().tolist()
        for last, word in zip(range(size - 1, 0, -1), words, strict=False):
            pair = [start + last, start + word % (last + 1)]
            order[pair] = order[pair[::-1]]
    return _store(out, order)


def _multinomial(weights: Any, count: int, replacement: bool = False, *, generator: Any = None, out: Any = None) -> Any:
    torch.multinomial(weights.cpu(), count, replacement, generator=torch.Generator())
    if count == 1 or not replacement:
        chosen = (weights / _exponential(torch.empty_like(weights), generator=generator)).topk(count).indices
    else:
        rows = weights.reshape(-1, weights.shape[-1])
        threads = np.arange(len(rows))[:, None] * math.ceil(count / 128) * 128 + np.arange(count)
        shares = torch.from_numpy(_shares(philox(*_advance(generator, 1), threads)[0])).to(rows)
        ends = (rows / rows.sum(1, keepdim=True)).cumsum(1)
        chosen = torch.searchsorted(ends, shares.minimum(ends[:, -1:])).view(*weights.shape[:-1], count)
    return chosen if out is None else out.resize_(chosen.shape).copy_(chosen)


KERNELS: dict[str, Callable[..., Any]] = {
    "uniform_": _uniform,
    "normal_": _normal,
    "exponential_": _exponential,
    "bernoulli_.float": _bernoulli,
    "bernoulli_.Tensor": _bernoulli_of_each,
    "bernoulli.out": lambda p, *, out, **options: _bernoulli_of_each(out.resize_(p.shape), p, **options),
    "random_": _any_integers,
    "random_.from": _integers,
    "random_.to": lambda tensor, high, **options: _integers(tensor, 0, high, **options),
    "native_dropout": _dropout,
    "randperm.generator_out": _permutation,
    **dict.fromkeys(("multinomial", "multinomial.out"), _multinomial),
    **{
        f"normal.{mean}_{std}{out}": _normal_of_each
        for mean, std in (("Tensor", "float"), ("float", "Tensor"), ("Tensor", "Tensor"))
        for out in ("", "_out")
    },
}
