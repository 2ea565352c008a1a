"""The gradient check for any test, and any library's arrays."""

import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance._arrays import belongs, is_bfloat16, to_numpy
from kernelbite.conformance._draws import signed_units
from kernelbite.conformance._gradient import DIRECTIONS, ULPS, UPSTREAMS, WHOLE, Arrays, Judge, settings
from kernelbite.conformance._oracle import Oracle
from kernelbite.conformance._slopes import Function, is_float
from kernelbite.core.errors import InputError


def assert_gradient(
    exact_forward: Callable[..., Any],
    backward: Any,
    *inputs: Any,
    grad: Any = None,
    ulps: float = ULPS,
    whole: int = WHOLE,
    directions: int = DIRECTIONS,
    kinks_ok: bool = False,
) -> None:
    """Assert that `backward(*inputs, grad)` is the gradient of `exact_forward(*inputs)`, for every float array input.

    `exact_forward` gets NumPy arrays of mpmath numbers in their place, and is differentiated numerically. `backward`
    may also be a `torch.autograd.Function`. `grad` is seeded unless given, and a tuple if there are several outputs.
    The error allowed is `ulps` times the type's epsilon, scaled by conditioning. An input of more than `whole` real
    numbers is checked along `directions` random directions. A kink gives a warning, unless `kinks_ok`.
    """
    __tracebackhide__ = True
    if not callable(exact_forward) or not callable(backward):
        raise InputError("assert_gradient takes two functions, the exact forward and the backward, and then the inputs")
    if any(map(is_bfloat16, inputs)):
        raise InputError("gradients in bfloat16 cannot be checked: give float16, float32, float64 or complex inputs")
    host = [np.array(to_numpy(x)) if hasattr(x, "shape") else x for x in inputs]
    floats = [place for place, x in enumerate(host) if is_float(x)]
    if not floats:
        raise InputError("no input is an array of floats, so there is no gradient to check")
    chosen = settings(host, ulps, whole, directions)
    upstreams, several = _upstreams(exact_forward, host, grad)
    oracle = Oracle(exact_forward, host, upstreams, chosen)

    def run(upstream: Arrays) -> Arrays:
        parts = tuple(_like(inputs[floats[0]], part) for part in upstream)
        fresh = [x.copy() if isinstance(x, np.ndarray) else x for x in inputs]
        if isinstance(backward, type) and hasattr(backward, "apply"):
            result = _through_autograd(backward, fresh, floats, parts)
        else:
            result = backward(*fresh, parts if several else parts[0])
        gradients = list(result) if isinstance(result, tuple | list) else [result]
        if len(gradients) == len(inputs):
            # torch's custom: None for each input that is no float array.
            gradients = [gradients[place] for place in floats]
        zeros = dict(enumerate(np.zeros_like(host[place]) for place in floats))
        return tuple(
            zeros.get(n, np.zeros(())) if g is None else np.array(to_numpy(g)) for n, g in enumerate(gradients)
        )

    title = getattr(backward, "__name__", "<lambda>").replace("<lambda>", "the backward")
    judge = Judge(
        title, host, input_names(exact_forward, len(host)), upstreams, oracle.table(None), run, lambda: oracle
    )
    if finding := judge.vacuity() or judge.finding([run(upstream) for upstream in upstreams]):
        raise AssertionError(finding)
    if not kinks_ok and (kinks := judge.kinks()):
        warnings.warn(f"{kinks}. Pass kinks_ok=True if that is meant", stacklevel=2)


def input_names(function: Callable[..., Any], count: int) -> list[str]:
    """`input 2 (weight)`, or `input 2` where the function does not name it."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [f" ({p.name})" for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [f"input {place + 1}{names[place] if place < len(names) else ''}" for place in range(count)]


def seeded_upstreams(outputs: Sequence[tuple[tuple[int, ...], Any]]) -> list[Arrays]:
    """For outputs of these shapes and types."""
    return [
        tuple(signed_units(f"upstream {draw} {number}", *output) for number, output in enumerate(outputs))
        for draw in range(UPSTREAMS)
    ]


def _upstreams(exact: Callable[..., Any], host: list[Any], grad: Any) -> tuple[list[Arrays], bool]:
    function = Function(exact, host)
    with function.precision():
        outputs, several = function.outputs()
    if grad is not None:
        given = tuple(np.array(to_numpy(part)) for part in (grad if isinstance(grad, tuple) else (grad,)))
        shapes = [[array.shape for array in arrays] for arrays in (given, outputs)]
        if shapes[0] != shapes[1]:
            raise InputError(f"grad has shapes {shapes[0]}, and the exact forward's outputs {shapes[1]}")
        return [given], several
    real = np.result_type(*(x.real.dtype for x in host if is_float(x)))
    kinds = [np.result_type(real, np.complex64) if any(map(_is_complex, y.flat)) else real for y in outputs]
    return seeded_upstreams([(y.shape, kind) for y, kind in zip(outputs, kinds, strict=True)]), several


def _is_complex(value: object) -> bool:
    return hasattr(value, "_mpc_") or isinstance(value, complex)


def _like(model: Any, array: NDArray[Any]) -> Any:
    """A copy of `array`, of the same library as `model` and on its device."""
    if belongs(model, "torch", "Tensor"):
        return sys.modules["torch"].tensor(array, device=model.device)
    if belongs(model, "cupy", "ndarray"):
        with model.device:
            return sys.modules["cupy"].asarray(array)
    if belongs(model, "pyopencl.array", "Array"):
        return sys.modules["pyopencl.array"].to_device(model.queue, array)
    if belongs(model, "jax", "Array"):
        return sys.modules["jax"].numpy.asarray(array)
    return array.copy()


def _through_autograd(function: Any, inputs: list[Any], floats: list[int], upstream: tuple[Any, ...]) -> Any:
    torch = sys.modules["torch"]
    tensors = [torch.as_tensor(x).detach().clone() if hasattr(x, "shape") else x for x in inputs]
    leaves = [tensors[place].requires_grad_() for place in floats]
    with torch.enable_grad():
        # A function that works in place may not be given a leaf.
        result = function.apply(*(x.clone() if place in floats else x for place, x in enumerate(tensors)))
    outputs = result if isinstance(result, tuple) else (result,)
    if len(outputs) != len(upstream):
        raise InputError(f"{function.__name__} gives {len(outputs)} outputs, and the exact forward {len(upstream)}")
    pairs = [(y, torch.as_tensor(g).to(y)) for y, g in zip(outputs, upstream, strict=True) if y.requires_grad]
    return torch.autograd.grad([y for y, _ in pairs], leaves, [g for _, g in pairs], allow_unused=True)
