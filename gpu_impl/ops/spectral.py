"""ATFNet's ops that are one kernel each: transforms, normalising, frequency weights, the softmax and gathering.

They work on the last axis of float32 or float64 arrays, or of their complex types. A complex gradient is
∂L/∂re + i·∂L/∂im.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbite.core.errors import InputError
from kernelbite.gpu_impl._call import call_on
from kernelbite.gpu_impl.ops._operands import Operands
from kernelbite.gpu_impl.ops.layer_kernels import empty
from kernelbite.gpu_impl.sources import KERNELS
from kernelbite.gpu_impl.tensor import Tensor
from kernelbite.models import picks as _picks
from kernelbite.models import spectral_arguments as arguments
from kernelbite.models.attention import EPSILON
from kernelbite.models.floats import COMPLEX, REAL
from kernelbite.models.sinusoids import twiddles
from kernelbite.models.spectral_arguments import Kinds, Shape, check_like, real_type

Gradients = tuple[Any, ...]

_Argument = Tensor | int | np.generic

_LANES_WORTH_A_COMPILE = 16
# Every CUDA GPU has room for this. OpenCL promises less.
_CUDA_TILE_BYTES = 32768
_GPU_GROUP = 256
# Small, so that a checker has few threads to simulate, and short rows reach both transform kernels.
_CPU_GROUP = 32


def fft(z: Any, *, device: str | None = None) -> Any:
    """The discrete Fourier transform, with NumPy's signs and scale. The length is a power of two."""
    return _transform(z, device=device, inverse=False, scaled=False)


def ifft(z: Any, *, device: str | None = None) -> Any:
    """The inverse of `fft`."""
    return _transform(z, device=device, inverse=True, scaled=True)


def fft_backward(z: Any, grad: Any, *, device: str | None = None) -> Gradients:
    return (_transform(z, grad, device=device, inverse=True, scaled=False),)


def ifft_backward(z: Any, grad: Any, *, device: str | None = None) -> Gradients:
    return (_transform(z, grad, device=device, inverse=False, scaled=True),)


def _transform(z: Any, *grad: Any, device: str | None, inverse: bool, scaled: bool) -> Any:
    on = Operands(z, device)
    z = on.take(z)
    n = arguments.check_transform(z)
    if grad:
        z = _take_like(on, "grad", grad[0], z.shape, z.dtype)
    if n == 1:
        reals = z.seen_as((z.size, 2), real_type(z))
        return on.give(_gathered(reals, _picks.stretch(2, 0, 2)), z)
    table = Tensor.of(twiddles(n, z.dtype, inverse=inverse), z.device)
    scale, group, points = real_type(z).type(1 / n if scaled else 1), _group(z), 4
    if z.device.language == "cuda" and points * group < n <= _CUDA_TILE_BYTES // z.dtype.itemsize:
        group, points = n // 16, 16
    defines = {"GROUP": group, "POINTS": points}
    if points <= n <= points * group:
        out = empty(z, z.shape, z.dtype)
        defines |= {"FIXED_SIZE": n} if z.device.kind == "gpu" else {}
        _launch("spectral_fft.cl", "fft", z.size // points, defines, z, table, out, z.size, n, scale)
        return on.give(out)
    for span in (1 << stage for stage in range(n.bit_length() - 1)):
        out, factor = empty(z, z.shape, z.dtype), scale if 2 * span == n else real_type(z).type(1)
        _launch("spectral_fft.cl", "fft_stage", z.size // 2, defines, z, table, out, z.size // 2, n // 2, span, factor)
        z = out
    return on.give(z)


def complex_normalize(z: Any, frozen_stats: bool = False, *, device: str | None = None) -> tuple[Any, Any, Any]:
    """(y, mean, sigma) of each row: σ = √mean|z − μ|², and y = (z − μ)/σ, or 0 where σ = 0.

    A non-finite entry counts as 0. `frozen_stats` changes only the backward.
    """
    return _normalize(COMPLEX, z, 0, device)


def complex_normalize_backward(
    z: Any, grad: Any, frozen_stats: bool = False, *, device: str | None = None
) -> Gradients:
    """With `frozen_stats`, the mean and sigma count as constants: it is then the gradient for y, over σ."""
    return _normalize_backward(COMPLEX, z, 0, grad, frozen_stats, device)


def revin(x: Any, epsilon: float = EPSILON, *, device: str | None = None) -> tuple[Any, Any, Any]:
    """`complex_normalize` for real rows, with `epsilon` added to the variance."""
    return _normalize(REAL, x, epsilon, device)


def revin_backward(x: Any, epsilon: float = EPSILON, *, grad: Any, device: str | None = None) -> Gradients:
    return _normalize_backward(REAL, x, epsilon, grad, False, device)


def _normalize(kinds: Kinds, z: Any, epsilon: float, device: str | None) -> tuple[Any, Any, Any]:
    on = Operands(z, device)
    z = on.take(z)
    rows = arguments.check_rows(kinds, **{"z" if kinds is COMPLEX else "x": z})
    least = arguments.deviation_floor(epsilon, z.dtype)
    y, mean, sigma = empty(z, z.shape, z.dtype), empty(z, rows, z.dtype), empty(z, rows, real_type(z))
    _along_rows("spectral_normalize.cl", "normalize_rows", [z, y, mean, sigma], least)
    return on.give(y), on.give(mean), on.give(sigma)


def _normalize_backward(kinds: Kinds, z: Any, epsilon: float, grad: Any, frozen: bool, device: str | None) -> Gradients:
    on = Operands(z, device)
    z = on.take(z)
    rows = arguments.check_rows(kinds, **{"z" if kinds is COMPLEX else "x": z})
    arguments.check_grads(grad, 3)
    forms = (z.shape, z.dtype), (rows, z.dtype), (rows, real_type(z))
    upstream = [_take_like(on, f"grad[{n}]", grad[n], *form) for n, form in enumerate(forms)]
    out, least = empty(z, z.shape, z.dtype), arguments.deviation_floor(epsilon, z.dtype)
    _along_rows("spectral_normalize.cl", "normalize_rows_backward", [z, *upstream, out], least, int(bool(frozen)))
    return (on.give(out),)


def complex_unnormalize(y: Any, mean: Any, sigma: Any, *, device: str | None = None) -> Any:
    """σ·y + μ for each row, with σ ≤ 0 read as 1. A non-finite entry counts as 0."""
    return _unnormalize(COMPLEX, y, mean, sigma, device)


def complex_unnormalize_backward(y: Any, mean: Any, sigma: Any, grad: Any, *, device: str | None = None) -> Gradients:
    return _unnormalize_backward(COMPLEX, y, mean, sigma, grad, device)


def revin_inverse(y: Any, mean: Any, sigma: Any, *, device: str | None = None) -> Any:
    """`complex_unnormalize` for real rows."""
    return _unnormalize(REAL, y, mean, sigma, device)


def revin_inverse_backward(y: Any, mean: Any, sigma: Any, grad: Any, *, device: str | None = None) -> Gradients:
    return _unnormalize_backward(REAL, y, mean, sigma, grad, device)


def _unnormalize(kinds: Kinds, y: Any, mean: Any, sigma: Any, device: str | None) -> Any:
    on = Operands(y, device)
    y, mean, sigma = map(on.take, (y, mean, sigma))
    arguments.check_statistics(kinds, y, mean, sigma)
    out = empty(y, y.shape, y.dtype)
    _along_rows("spectral_normalize.cl", "unnormalize_rows", [y, mean, sigma, out])
    return on.give(out)


def _unnormalize_backward(kinds: Kinds, y: Any, mean: Any, sigma: Any, grad: Any, device: str | None) -> Gradients:
    on = Operands(y, device)
    inputs = [on.take(array) for array in (y, mean, sigma)]
    arguments.check_statistics(kinds, *inputs)
    return _backward_along_rows(on, "spectral_normalize.cl", "unnormalize_rows_backward", inputs, grad)


def main_freq_weight(z: Any, *, device: str | None = None) -> Any:
    """max|z| / Σ|z| of each row, or 0 for a row of zeros. A non-finite entry counts as 0."""
    return _weight(z, device=device, harmonic=False)


def main_freq_weight_backward(z: Any, grad: Any, *, device: str | None = None) -> Gradients:
    return (_weight(z, grad, device=device, harmonic=False),)


def harmonic_weight(z: Any, *, device: str | None = None) -> Any:
    """The share of the energy |z|², bin 0 aside, that lies in the strongest bin and its next two multiples."""
    return _weight(z, device=device, harmonic=True)


def harmonic_weight_backward(z: Any, grad: Any, *, device: str | None = None) -> Gradients:
    return (_weight(z, grad, device=device, harmonic=True),)


def _weight(z: Any, *grad: Any, device: str | None, harmonic: bool) -> Any:
    on = Operands(z, device)
    z = on.take(z)
    form = arguments.check_spectrum(z), real_type(z)
    if not grad:
        out = empty(z, *form)
        _along_rows("spectral_weights.cl", "frequency_weight", [z, out], int(harmonic))
    else:
        upstream, out = _take_like(on, "grad", grad[0], *form), empty(z, z.shape, z.dtype)
        _along_rows("spectral_weights.cl", "frequency_weight_backward", [z, upstream, out], int(harmonic))
    return on.give(out)


def weighted_sum(a: Any, b: Any, weight: Any, *, device: str | None = None) -> Any:
    """w·a + (1 − w)·b, with a real weight for each row."""
    on = Operands(a, device)
    a, b, weight = map(on.take, (a, b, weight))
    arguments.check_blend(a, b, weight)
    out = empty(a, a.shape, a.dtype)
    _along_rows("spectral_weights.cl", "weighted_sum", [a, b, weight, out])
    return on.give(out)


def weighted_sum_backward(a: Any, b: Any, weight: Any, grad: Any, *, device: str | None = None) -> Gradients:
    on = Operands(a, device)
    inputs = [on.take(array) for array in (a, b, weight)]
    arguments.check_blend(*inputs)
    return _backward_along_rows(on, "spectral_weights.cl", "weighted_sum_backward", inputs, grad)


def softmax(scores: Any, scale: float = 1, *, device: str | None = None) -> Any:
    """The softmax of `scale` times each row, or times its magnitudes if it is complex."""
    on = Operands(scores, device)
    scores = on.take(scores)
    arguments.check_rows(REAL + COMPLEX, scores=scores)
    out = empty(scores, scores.shape, real_type(scores))
    _along_rows("attention_softmax.cl", "softmax", [scores, out], arguments.softmax_scale(scale, scores.dtype))
    return on.give(out)


def softmax_backward(scores: Any, scale: float = 1, *, grad: Any, device: str | None = None) -> Gradients:
    on = Operands(scores, device)
    scores = on.take(scores)
    arguments.check_rows(REAL + COMPLEX, scores=scores)
    grad, out = _take_like(on, "grad", grad, scores.shape, real_type(scores)), empty(scores, scores.shape, scores.dtype)
    factor = arguments.softmax_scale(scale, scores.dtype)
    _along_rows("attention_softmax.cl", "softmax_backward", [scores, grad, out], factor)
    return (on.give(out),)


def gather(x: Tensor, picks: _picks.Picks) -> Tensor:
    """For the wiring of other ops, as is `join`: they take tensors whose shapes have been checked."""
    return _gathered(x, picks)


def gather_backward(x: Tensor, picks: _picks.Picks, grad: Tensor) -> Gradients:
    return (_gathered(grad, _picks.adjoint(picks)),)


def join(*arrays: Tensor) -> Tensor:
    first, offset = arrays[0], 0
    out = empty(first, (*first.shape[:-1], sum(x.shape[-1] for x in arrays)), first.dtype)
    for x in arrays:
        _gather_into(out, offset, x, _picks.stretch(x.shape[-1], 0, x.shape[-1]))
        offset += x.shape[-1]
    return out


def join_backward(*arrays: Tensor, grad: Tensor) -> Gradients:
    widths = [x.shape[-1] for x in arrays]
    return tuple(_gathered(grad, _picks.stretch(sum(widths), sum(widths[:n]), widths[n])) for n in range(len(widths)))


def _gathered(x: Tensor, picks: _picks.Picks) -> Tensor:
    out = empty(x, (*x.shape[:-1], picks.table.shape[1]), x.dtype)
    _gather_into(out, 0, x, picks)
    return out


def _gather_into(out: Tensor, offset: int, x: Tensor, picks: _picks.Picks) -> None:
    terms, count = picks.table.shape
    size, table = math.prod(x.shape[:-1]) * count, Tensor.of(picks.table, x.device)
    sizes = size, count, terms, x.shape[-1], out.shape[-1], offset
    _launch("spectral_gather.cl", "gather", size, {"GROUP": _group(x)}, x, table, out, *sizes)


def _take_like(on: Operands, name: str, array: Any, shape: Shape, dtype: np.dtype[Any]) -> Tensor:
    if array is None:
        raise InputError(f"{name} must be an array, not None")
    tensor = on.take(array)
    check_like(name, tensor, shape, dtype)
    return tensor


def _backward_along_rows(on: Operands, file: str, kernel: str, inputs: list[Tensor], grad: Any) -> Gradients:
    """For an op whose output is like its first input."""
    upstream = _take_like(on, "grad", grad, inputs[0].shape, inputs[0].dtype)
    gradients = [empty(x, x.shape, x.dtype) for x in inputs]
    _along_rows(file, kernel, [*inputs, upstream, *gradients])
    return tuple(map(on.give, gradients))


def _along_rows(file: str, kernel: str, arrays: Sequence[Tensor], *more: _Argument) -> None:
    """The first array gives the rows."""
    first = arrays[0]
    rows, length = math.prod(first.shape[:-1]), first.shape[-1]
    lanes, is_complex = arguments.lanes_for(length), int(first.dtype.kind == "c")
    defines = {"GROUP": arguments.MOST_LANES, "COLLECTORS": arguments.COLLECTORS}
    if first.device.kind == "gpu" and lanes >= _LANES_WORTH_A_COMPILE:
        defines |= {"FIXED_LANES": lanes, "FIXED_COMPLEX": is_complex}
    _launch(file, kernel, rows * lanes, defines, *arrays, rows, length, lanes, is_complex, *more)


def _group(x: Tensor) -> int:
    return _GPU_GROUP if x.device.like_gpu else _CPU_GROUP


def _launch(file: str, kernel: str, threads: int, defines: dict[str, int], first: Tensor, *rest: _Argument) -> None:
    values = [a.memory if isinstance(a, Tensor) else np.int32(a) if isinstance(a, int) else a for a in (first, *rest)]
    call = call_on(first, None)
    call.launch(KERNELS / file, kernel, threads, defines["GROUP"], *values, real=first.dtype, defines=defines)
