"""A subject with one case in one type: its arguments, what the reference allows, and a run."""

import dataclasses
import functools
import inspect
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbite.conformance.compare.arrays import host_copy
from kernelbite.conformance.compare.narrow import dtype_named, kind_of
from kernelbite.conformance.specs._bounded import Arithmetic, Array, Bounded
from kernelbite.conformance.specs._cases import Case
from kernelbite.conformance.specs._libraries import Placed, imported
from kernelbite.conformance.specs._limits import Limits, numbers
from kernelbite.conformance.specs._options import Options, fitted
from kernelbite.conformance.specs._spec import Spec
from kernelbite.conformance.specs._values import Dice
from kernelbite.core.words import count
from kernelbite.devices.virtual.refusal import SimulationWarning

_UNDEFINED_CAST = ".* converts a float to an integer that cannot hold it"
"""The one doubt of the simulator's that is never a habit of right kernels. The result depends on the compiler."""
_UPSTREAM = re.compile(r"g|d_?(y|o|out|output)|(grad|upstream)\w*|\w+_grad", re.IGNORECASE)
"""Usual names for the upstream gradient."""


class Unfit(Exception):
    """The subject's answer cannot be compared. The message says why, and follows the subject's name."""


class NoAutograd(Exception):
    """The subject gives autograd nothing to follow."""


class Output(NamedTuple):
    name: str
    """Of the argument whose gradient it is. Nothing for the forward's result."""
    got: Array
    limits: Limits

    @property
    def wrong(self) -> Array:
        return self.limits.outside(self.got)


@dataclass(frozen=True, eq=False)
class Trial:
    spec: Spec
    subject: Callable[..., Any]
    options: Options
    dtype: str
    case: Case
    gradient: bool = False

    def varied(self, **changes: Any) -> "Trial":
        case = dataclasses.replace(self.case, about="", **changes)
        return dataclasses.replace(self, case=fitted(self.spec, self.options, case))

    @functools.cached_property
    def arguments(self) -> tuple[Any, ...]:
        drawn = self.spec.arguments(self._dice("inputs"), self.case)
        return tuple(_cast(x, self.dtype) if _is_numbers(x, "fc") else x for x in drawn)

    @functools.cached_property
    def upstream(self) -> Array:
        dice, (shape, dtype) = self._dice("grad"), (self.limits.shape, self.limits.dtype)
        grad = dice.weights(shape) + (1j * dice.weights(shape) if dtype.kind == "c" else 0)
        return (np.full(shape, grad.flat[0]) if self.case.grad_layout == "broadcast" else grad).astype(dtype)

    @property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic.of(dtype_named(self.dtype), tf32=self.options.tf32)

    def evaluated(self, formula: Callable[..., Any], arithmetic: Arithmetic, *more: Array) -> Any:
        """An array of the type under test is a `Bounded`, even if that is an integer type."""
        given = [*self.arguments, *more]
        lifted = [arithmetic.given(x) if _is_numbers(x, "fc") or x is given[0] else x for x in given]
        with np.errstate(all="ignore"):
            return formula(*lifted)

    def limits_of(self, result: Bounded) -> Limits:
        dtype = np.dtype(np.int64) if self.spec.gives_indices else dtype_named(self.options.out_dtype or self.dtype)
        return Limits.of(result, dtype, infinite_input=self.case.values.inf)

    @functools.cached_property
    def limits(self) -> Limits:
        return self.limits_of(self.evaluated(self.spec.forward, self.arithmetic))

    def gradient_limits_in(self, arithmetic: Arithmetic) -> dict[str, Limits]:
        assert self.spec.backward is not None
        gradients = zip(
            self.spec.parameters, self.evaluated(self.spec.backward, arithmetic, self.upstream), strict=False
        )
        return {name: Limits.of(gradient, dtype_named(self.dtype)) for name, gradient in gradients}

    @functools.cached_property
    def gradient_limits(self) -> dict[str, Limits]:
        return self.gradient_limits_in(self.arithmetic)

    @property
    def backward_misfit(self) -> str:
        """Advice, if the backward's parameters show that it is not called as it expects."""
        backward, wanted = self.options.backward, self.spec.parameters
        if not self.gradient or not callable(backward):
            return ""
        try:
            signature = inspect.signature(backward, follow_wrapped=False)
        except (TypeError, ValueError):
            return ""
        names = list(signature.parameters)
        try:
            by_name = "grad" in names and signature.parameters["grad"].kind is inspect.Parameter.KEYWORD_ONLY
            signature.bind(*wanted, grad=None) if by_name else signature.bind(*wanted, None)
        except TypeError:
            return f"its backward must take {', '.join(wanted)}, grad: wrap yours in a lambda"
        early = [name for name in names[: len(wanted)] if _UPSTREAM.fullmatch(name)]
        if early and "grad" not in names and not _UPSTREAM.fullmatch(names[-1]):
            return f"the upstream gradient is passed last, unless its parameter is named grad: is {early[0]} that one?"
        return ""

    def run(self) -> list[Output]:
        """On fresh copies of the arguments."""
        __tracebackhide__ = True
        placed = {
            name: self._placed(x, self.case.layout, number)
            for number, (name, x) in enumerate(zip(self.spec.parameters, self.arguments, strict=True))
            if isinstance(x, np.ndarray)
        }
        passed = [
            placed[name].array if name in placed else x
            for name, x in zip(self.spec.parameters, self.arguments, strict=True)
        ]
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("error", _UNDEFINED_CAST, SimulationWarning)
            if self.gradient:
                placed["grad"] = self._placed(self.upstream, self.case.grad_layout, len(passed))
                outputs = self._backward(passed, placed["grad"].array)
            else:
                outputs = [self._output("", self.subject(*passed), self.limits)]
        for name, array in placed.items():
            elements, gaps = array.changes()
            if gaps:
                raise Unfit(f"writes between the elements of its input {name}: are its strides or its offset ignored?")
            if elements and not self.options.in_place:
                raise Unfit(f"writes to its input {name}; if that is meant, declare in_place=True")
        return outputs

    def attempt(self) -> list[Output] | None:
        try:
            return self.run()
        except Exception:  # whatever the subject makes of a case that only serves to explain another
            return None

    def passes(self) -> bool:
        outputs = self.attempt()
        return outputs is not None and not any(output.wrong.any() for output in outputs)

    def _backward(self, passed: list[Any], grad: Any) -> list[Output]:
        __tracebackhide__ = True
        expected, outputs = self.gradient_limits, []
        if callable(self.options.backward):
            result = _called_with_grad(self.options.backward, passed, grad)
            gradients = list(result) if isinstance(result, tuple | list) else [result]
            if not len(expected) <= len(gradients) <= len(passed):
                raise Unfit(
                    f"gives {count(len(gradients), 'gradient')}, expected one for each of {', '.join(expected)}"
                )
        else:
            forward, gradients = self._through_autograd(passed, grad)
            outputs.append(forward)
        outputs += [self._output(*each) for each in zip(expected, gradients, expected.values(), strict=False)]
        if self.spec.pooled:
            outputs[-1] = outputs[-1]._replace(got=self.spec.pooled(numbers(self.arguments[0]), outputs[-1].got))
        return outputs

    def _through_autograd(self, passed: list[Any], grad: Any) -> tuple[Output, list[Any]]:
        __tracebackhide__ = True
        torch = imported("torch")
        inputs, in_place = passed[: len(self.gradient_limits)], self.options.in_place
        leaves = [(x.clone() if in_place else x).requires_grad_() for x in inputs]
        with torch.enable_grad():
            if in_place:  # autograd lets nothing write to a leaf, and a clone would lose the case's layout
                for x, leaf in zip(inputs, leaves, strict=True):
                    x.copy_(leaf)
            copies = [x.grad_fn for x in inputs if in_place]
            try:
                result = self.subject(*passed)
            except RuntimeError as error:
                if "requires grad" in str(error) and "in-place" in str(error):
                    raise Unfit("writes to an input; if that is meant, declare in_place=True") from error
                if "requires grad" in str(error):
                    raise NoAutograd(f"it refuses a tensor that requires grad ({error})") from error
                raise
        forward = self._output("", result, self.limits)
        if not getattr(result, "requires_grad", False):
            raise NoAutograd("its result does not require grad")
        if result.grad_fn in copies:
            raise NoAutograd("it returns its input, which it has overwritten unknown to autograd")
        return forward, list(torch.autograd.grad(result, leaves, grad, allow_unused=True))

    def _output(self, name: str, result: Any, limits: Limits) -> Output:
        what = f"gives, as the gradient of {name}," if name else "returns"
        if not hasattr(result, "shape") or not hasattr(result, "dtype"):
            kind = "tuple" if isinstance(result, tuple) else type(result).__name__
            raise Unfit(f"{what} {'None' if result is None else f'a {kind}'}, expected one array")
        got = host_copy(result)
        if got.shape != limits.shape:
            raise Unfit(f"{what} shape {got.shape}, expected shape {limits.shape}")
        if got.dtype != limits.dtype and not (self.spec.gives_indices and got.dtype.kind in "iu"):
            declarable = not name and got.dtype.name in self.spec.dtypes and not self.spec.gives_indices
            advice = f'; if that is meant, declare out_dtype="{got.dtype}"' if declarable else ""
            raise Unfit(f"{what} {got.dtype}, expected {limits.dtype}{advice}")
        return Output(name, numbers(got), limits)

    def _placed(self, array: Array, layout: str, number: int) -> Placed:
        return Placed(array, layout, number, self.options.arrays, self.options.device)

    def _dice(self, purpose: str) -> Dice:
        """A case keeps its values in any layout, and with any setting."""
        case = self.case
        return Dice(f"{purpose} {case.values.name} {case.shape} {case.columns} {case.keys}", self.dtype)


def _is_numbers(x: object, kinds: str) -> bool:
    return isinstance(x, np.ndarray) and kind_of(x.dtype) in kinds


def _cast(x: Array, dtype: str) -> Array:
    if dtype.startswith("int"):
        x = np.rint(np.where(np.abs(x) < 1e4, 100 * x, x))
    return np.ascontiguousarray(x).astype(dtype_named(dtype))


def _called_with_grad(backward: Callable[..., Any], passed: list[Any], grad: Any) -> Any:
    """`grad` goes where the backward has a parameter of that name, and otherwise last."""
    __tracebackhide__ = True
    try:
        parameters = inspect.signature(backward).parameters
    except (TypeError, ValueError):
        return backward(*passed, grad)
    if "grad" in parameters and parameters["grad"].kind is inspect.Parameter.KEYWORD_ONLY:
        return backward(*passed, grad=grad)
    place = list(parameters).index("grad") if "grad" in parameters else len(passed)
    return backward(*passed[:place], grad, *passed[place:])
