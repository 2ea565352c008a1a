"""torch's own ops on CUDA tensors. Each runs its CPU kernel on the same memory."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import torch

from kernelbite.devices.virtual import memory
from kernelbite.devices.virtual.refusal import refusal
from kernelbite.devices.virtual.torch import _arithmetic, _native, _random

_IN_CPP = {"empty.memory_format", "empty_strided"}
_TOUCH_NO_ELEMENT = {
    *("as_strided", "view", "unfold", "_reshape_alias", "view_as_real", "view_as_complex", "is_set_to"),
    *("set_.source_Storage", "set_.source_Storage_storage_offset", "set_.source_Tensor"),
}
_CHOOSE_BY_DEVICE = {"copy_", "convolution", "_convolution", "convolution_backward"}
"""These have one kernel for all devices, which looks for CUDA's code."""
_TAKE_CPU_TENSORS = {"copy_", "index", "_index_put_impl_", "_ctc_loss", "_ctc_loss_backward"}
_CPU = torch.device("cpu")

_libraries: list[Any] = []
"""A kernel is registered for as long as its library lives."""


def install() -> None:
    aten, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend((aten, others))
    on_the_cpu, real = _with_kernel("CPU"), _with_kernel("CUDA")  # torch's CUDA build has real ones, which need a GPU
    explicit = _with_kernel("CompositeExplicitAutograd") | _with_kernel("CompositeExplicitAutogradNonFunctional")
    implicit = real & _with_kernel("CompositeImplicitAutograd") - on_the_cpu
    kernels: dict[str, Callable[..., Any]] = {name: functools.partial(_lacked, name) for name in real}
    kernels |= {name: _Op(name) for name in on_the_cpu | real & explicit | _CHOOSE_BY_DEVICE}
    kernels |= {**_KERNELS, **_arithmetic.KERNELS, **_random.KERNELS}
    with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
        for name in _TOUCH_NO_ELEMENT:
            _native.library().kb_torch_share_kernel(name.encode())
        for name in kernels.keys() - _IN_CPP - _TOUCH_NO_ELEMENT - implicit:
            aten.m.impl(name, "CUDA", functools.partial(_plainly, kernels[name]), False)
        for key in ("CUDA", "AutogradCUDA"):  # autograd follows the ops that these are made of
            aten.m.impl("scaled_dot_product_attention", key, _attention, False)
            for name in implicit:
                aten.m.impl(name, key, functools.partial(_decomposed, name), False)
    others.fallback(_missing, "CUDA")
    torch._tensor_str._tensor_str = functools.partial(_printed, torch._tensor_str._tensor_str)


def _printed(values_of: Callable[..., str], tensor: Any, indent: int) -> str:
    """torch takes several ops for each number that it prints, and they give the same on the CPU."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cuda and not tensor._is_zerotensor()
    return values_of(_native.on_host(tensor) if is_plain else tensor, indent)


def _with_kernel(key: str) -> set[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}


def _named(name: str) -> Any:
    op, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, op), overload or "default")


def _decomposed(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _named(name)._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _attention(query: Any, key: Any, value: Any, mask: Any = None, /, *args: Any, **options: Any) -> Any:
    """By its definition. Choosing among CUDA's fused kernels would ask the driver."""
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -math.inf)
    return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, mask, *args, **options)[0]


def _lacked(name: str, /, *args: Any, **kwargs: Any) -> None:
    __tracebackhide__ = True
    _missing(_named(name))


def _plainly(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
        return kernel(*args, **kwargs)


class _Op:
    def __init__(self, name: str) -> None:
        self._name = name

    @functools.cached_property
    def _op(self) -> Any:
        return _named(self._name)

    @functools.cached_property
    def _parameters(self) -> dict[str, tuple[bool, bool]]:
        """Whether each is a tensor, and whether it is written."""
        return {one.name: (str(one.type) == "Tensor", one.is_write) for one in self._op._schema.arguments}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        loan = _Loan(self._op._opname)
        given = dict(zip(self._parameters, args, strict=False)) | kwargs
        lent = {name: loan.lend(value, *self._parameters[name]) for name, value in given.items()}
        if torch.Tag.nondeterministic_seeded in self._op.tags and "generator" in self._parameters:
            lent["generator"] = _random.for_the_host(lent.get("generator"))
        written = [name for name in lent if self._parameters[name][1]]
        on_device = [name for name, value in given.items() if isinstance(value, torch.Tensor) and value.is_cuda]
        limit = _native.library().kb_torch_limit_host(2 * memory.capacity())  # halves are computed in float32
        try:
            result = _arithmetic.run(self._op, lent, written, on_device)
        finally:
            _native.library().kb_torch_limit_host(limit)
        loan.settle()
        return loan.take(result)


class _Loan:
    """The tensors of one call, each with the view through which the CPU works on it."""

    def __init__(self, op: str) -> None:
        self._op = op
        self._views: dict[int, Any] = {}
        self._owners: dict[int, Any] = {}
        self._written: list[Any] = []

    def lend(self, value: Any, is_tensor: bool, is_written: bool) -> Any:
        __tracebackhide__ = True
        if isinstance(value, list | tuple):
            return [self.lend(one, False, is_written) for one in value]
        if isinstance(value, torch.device):
            return _CPU
        if not isinstance(value, torch.Tensor):
            return _native.wrapped(value) if is_tensor and value is not None else value
        if not value.is_cuda:
            if (value.dim() or is_written) and self._op not in _TAKE_CPU_TENSORS:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two devices, "
                    f"cuda:0 and {value.device}! (in {self._op})"
                )
            self._owners[id(value)] = value
            return value
        if id(value) not in self._views:
            view = self._views[id(value)] = _native.on_host(value)
            self._owners[id(view)] = value
        self._written += [value] * is_written
        return self._views[id(value)]

    def settle(self) -> None:
        for tensor in self._written:
            view = self._views[id(tensor)]
            if view.shape != tensor.shape or view.stride() != tensor.stride():  # an `out` that was resized
                values = view.clone() if view.data_ptr() == tensor.data_ptr() else view  # it has moved if it grew
                tensor.resize_(view.shape).as_strided_(view.shape, values.stride())
                _native.on_host(tensor).copy_(values)
            _native.mark_written(tensor)

    def take(self, result: Any) -> Any:
        __tracebackhide__ = True
        if isinstance(result, list | tuple):
            return type(result)(map(self.take, result))
        if not isinstance(result, torch.Tensor):
            return result
        if id(result) in self._owners:
            return self._owners[id(result)]
        if result.layout != torch.strided or result.is_quantized or result.is_nested:
            raise refusal(f"sparse, quantized and nested CUDA tensors, which torch's {self._op} gives")
        tensor = torch.empty_like(result, device="cuda")
        _native.on_host(tensor).copy_(result)
        _native.mark_written(tensor)
        return tensor


def _resize(tensor: Any, size: list[int], **options: Any) -> Any:
    """The CPU's kernel takes the new memory from the storage's own allocator."""
    storage = tensor.untyped_storage()
    start, nbytes = storage.data_ptr(), storage.nbytes()
    old = memory.find(start)
    torch.ops.aten.resize_.default._op_dk(torch._C.DispatchKey.CPU, tensor, size, **options)
    if old is not None and storage.data_ptr() != start:
        memory.copy(storage.data_ptr(), start, nbytes)
    return tensor


def _clear(tensor: Any) -> Any:
    return tensor.set_(tensor.new_empty(0))


def _missing(op: Any, /, *args: Any, **kwargs: Any) -> None:
    __tracebackhide__ = True
    if op.namespace == "aten":
        raise refusal(f"torch's {op.name()}, which has no kernel for the CPU")
    raise NotImplementedError(f"Could not run '{op.name()}' with arguments from the 'CUDA' backend.")


_KERNELS: dict[str, Callable[..., Any]] = {
    "resize_": _resize,
    "set_": _clear,
    "record_stream": lambda tensor, stream: None,
    **dict.fromkeys(("_use_cudnn_ctc_loss", "_use_cudnn_ctc_loss.Tensor"), lambda *_: False),
}
