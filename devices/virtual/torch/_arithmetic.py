"""Where CUDA's kernels compute otherwise than the CPU's: in float16 and bfloat16, most use float32 and round once."""

import functools
from collections.abc import Callable, Container
from typing import Any

import torch

_HALVES = (torch.float16, torch.bfloat16)
_WIDENED = {
    *("mm", "bmm", "addmm", "baddbmm", "addbmm", "addmv", "addr", "dot", "vdot", "_addmm_activation"),
    *("sum", "nansum", "mean", "prod", "var", "std", "var_mean", "std_mean", "norm", "linalg_vector_norm"),
    *("cumsum", "cumprod", "_logcumsumexp", "trace", "renorm", "linalg_cross"),
    *("_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"),
    *("native_layer_norm", "native_layer_norm_backward", "native_group_norm", "native_group_norm_backward"),
    *("native_batch_norm", "native_batch_norm_backward", "_native_batch_norm_legit"),
    *("nll_loss_forward", "nll_loss2d_forward", "embedding_dense_backward"),
    *("gelu", "glu", "elu", "softplus", "hardswish", "hardsigmoid", "leaky_relu", "mish", "silu"),
    *(
        "gelu_backward",
        "glu_backward",
        "elu_backward",
        "log_sigmoid_backward",
        "softplus_backward",
        "hardswish_backward",
    ),
    *("hardsigmoid_backward", "leaky_relu_backward", "mish_backward", "silu_backward"),
    *("convolution", "_convolution", "convolution_backward", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
    *("multi_margin_loss", "multi_margin_loss_backward"),
    *("multilabel_margin_loss_forward", "multilabel_margin_loss_backward"),
    *("avg_pool2d", "avg_pool3d", "avg_pool2d_backward", "avg_pool3d_backward"),
}
"""Beside those that torch tags as pointwise."""
_NOT_WIDENED = {"eq", "ne", "lt", "le", "gt", "ge", "nextafter", "nan_to_num", "frexp", "threshold", "masked_fill"}
"""These round a number to the tensor's type first, or depend on that type."""
_TAKE_WIDE_NUMBERS = {"add", "sub", "rsub", "mul", "div", "floor_divide"}
"""In the other pointwise ops, a number that stands for a tensor is first rounded to the half."""
_WIDE_STATISTICS = {"native_layer_norm", "native_batch_norm", "_native_batch_norm_legit"}
"""Their results after the first stay in float32."""
_STATISTICS = {"mean", "rstd", "save_mean", "save_invstd"}
_UPDATED = {"running_mean", "running_var"}
"""Batch norm writes these, though its schema does not say so."""


def run(op: Any, arguments: dict[str, Any], written: list[str], on_device: Container[str]) -> Any:
    """`op` on CPU tensors, with the result that it has if those named in `on_device` are CUDA tensors."""
    __tracebackhide__ = True
    name = op._opname.removesuffix("_")
    if arguments.get("half_to_float"):
        return op(**arguments | {"self": arguments["self"].float(), "half_to_float": False})
    if arguments.get("input_dtype") in _HALVES and arguments["output"].dtype == torch.float32:
        result = op(**arguments | {"input_dtype": torch.float32})
        return result if written else result.to(arguments["input_dtype"])
    if not _is_widened(op) or (half := _half_of(arguments)) is None:
        return op(**arguments)
    if torch.Tag.pointwise in op.tags:
        for key, value in arguments.items():
            is_number = isinstance(value, torch.Tensor) and value.is_floating_point() and not value.dim()
            if is_number and key not in written and (key in on_device or name not in _TAKE_WIDE_NUMBERS):
                arguments = arguments | {key: value.to(half)}
    if name in _IN_STEPS and not written:
        return _IN_STEPS[name](half, *arguments.values())
    wide = {key: value.float() if _has_type(value, half) else value for key, value in arguments.items()}
    wide |= {"input_dtype": torch.float32} if "input_dtype" in wide else {}
    result = op(**wide)
    given = {id(wide[key]): arguments[key] for key in (*written, *_UPDATED & wide.keys()) if wide[key] is not None}
    for value in wide.values():
        if (narrow := given.get(id(value))) is not None and narrow is not value:
            (narrow if narrow.shape == value.shape else narrow.resize_(value.shape)).copy_(value)

    def rounded(number: int, value: Any) -> Any:
        if id(value) in given:
            return given[id(value)]
        stays = not _has_type(value, torch.float32) or (number and name in _WIDE_STATISTICS)
        return value if stays else value.to(half)

    return tuple(map(rounded, range(len(result)), result)) if isinstance(result, tuple) else rounded(0, result)


@functools.cache
def _is_widened(op: Any) -> bool:
    name = op._opname.removesuffix("_")
    return name in _WIDENED or (torch.Tag.pointwise in op.tags and name not in _NOT_WIDENED)


def _half_of(arguments: dict[str, Any]) -> Any:
    """The type in which the op would work, if that is one of the halves."""
    if any(isinstance(value, torch.dtype) for key, value in arguments.items() if key != "input_dtype"):
        return None
    tensors = [value for key, value in arguments.items() if isinstance(value, torch.Tensor) and key not in _STATISTICS]
    inexact = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    types = {tensor.dtype for tensor in [one for one in inexact if one.dim() or one.is_complex()] or inexact}
    half = types.pop() if len(types) == 1 else None
    return half if half in _HALVES and arguments.get("input_dtype", half) == half else None


def _has_type(value: Any, dtype: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == dtype


def _power(half: Any, base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, torch.Tensor) and exponent in (3, -2):
        return base * base * base if exponent == 3 else (base * base).reciprocal()
    rounded = [torch.as_tensor(one, device="cpu").to(half).float() for one in (base, exponent)]
    return torch.pow(rounded[0], rounded[1] if isinstance(exponent, torch.Tensor) else rounded[1].item()).to(half)


def _softmax_backward(half: Any, gradient: Any, shares: Any, axis: int, _: Any) -> Any:
    products = (gradient * shares).float()
    return (products - shares * products.sum(axis, keepdim=True)).to(half).contiguous()


_IN_STEPS: dict[str, Callable[..., Any]] = {
    "pow": _power,
    "tanh_backward": lambda half, gradient, y: gradient * (1 - y * y),
    "sigmoid_backward": lambda half, gradient, y: gradient * (1 - y) * y,
    "log_sigmoid_backward": lambda half, gradient, x, _: (gradient * x.float().neg().sigmoid()).to(half),
    "_softmax_backward_data": _softmax_backward,
}
"""These round at other places than the end."""


def _product(name: str, /, *args: Any, out: Any = None, **factors: Any) -> Any:
    """With the type of its result after the operands, which only CUDA's kernels take."""
    *operands, dtype = args
    given = {operand.dtype for operand in operands[-2:]}
    if len(given) > 1 or not (dtype in given or (dtype == torch.float32 and given <= set(_HALVES))):
        raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
    result = getattr(torch, name)(*(operand.to(dtype) for operand in operands), **factors)
    return result if out is None else out.resize_(result.shape).copy_(result)


KERNELS = {
    f"{name}.{overload}": functools.partial(_product, name)
    for name in ("mm", "bmm", "addmm", "baddbmm")
    for overload in ("dtype", "dtype_out")
}
