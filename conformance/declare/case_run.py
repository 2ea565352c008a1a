"""An op with one case, and what the references say of it: worked out once, and kept in the process and on disk."""

import dataclasses
import functools
import io
import os
import random
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance.compare.arrays import host_copy
from kernelbite.conformance.compare.narrow import dtype_named, float_info, kind_of, narrow_type
from kernelbite.conformance.compare.strides import copies, copy_like, steps_of
from kernelbite.conformance.declare import case as _case
from kernelbite.conformance.declare._declaration import Declaration
from kernelbite.conformance.declare.bound import Bound, limits
from kernelbite.conformance.gradient.assertion import input_names, seeded_upstreams
from kernelbite.conformance.gradient.declaration import Arrays, GradientJudge, settings
from kernelbite.conformance.gradient.limits import Oracle
from kernelbite.core.errors import InputError

SAMPLED_BARS = 48

_SECTION = "references"
_FORMAT = "3"
"""Raise it when what is stored changes its meaning."""


class CaseRun:
    def __init__(
        self, op: Declaration, case: _case.Case, *, from_series: bool = False, saved: bool = False, on_disk: bool = True
    ) -> None:
        self.op = op
        self.case = case
        self.from_series = from_series
        self._saved = saved
        self._on_disk = on_disk

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.case.arguments.items())
        return f"{self.op.name}({arguments})"

    @functools.cached_property
    def inputs(self) -> _case.Inputs:
        return _case.inputs_of(dataclasses.replace(self.case, inputs=self._given))

    @functools.cached_property
    def _given(self) -> tuple[Any, ...]:
        return _case.given_inputs(self.case)

    @functools.cached_property
    def _models(self) -> tuple[Any, ...]:
        """For each input, a tensor if the subject is to get one. A saved case follows the op's first."""
        if not self._saved:
            return self._given
        first = _case.given_inputs(self.op.cases[0])
        return first if len(first) == len(self._given) else self._given

    def run(self, inputs: _case.Inputs | None = None) -> NDArray[Any]:
        """The subject's first output."""
        return self.run_all(inputs)[0]

    def run_all(self, inputs: _case.Inputs | None = None) -> Arrays:
        """The subject's outputs, for copies of the inputs unless told."""
        outputs = self._call("subject", self.op.subject, copies(self.inputs) if inputs is None else inputs)
        # A twin written in plain NumPy holds bfloat16 values as float32.
        widened = [n for n, y in enumerate(outputs) if narrow_type(y) == "bfloat16" and self._is_float32(n)]
        return tuple(y.astype(np.float32) if n in widened else y for n, y in enumerate(outputs))

    def _is_float32(self, output: int) -> bool:
        return output < len(self.outputs) and self.outputs[output].dtype == np.float32

    @functools.cached_property
    def outputs(self) -> Arrays:
        """What `ordered` gives."""
        return self._kept(lambda: self._call("ordered", self.op.ordered, copies(self.inputs)), self.op.ordered)

    @property
    def expected(self) -> NDArray[Any]:
        """The first of `outputs`."""
        return self.outputs[0]

    @functools.cached_property
    def bars(self) -> NDArray[np.intp] | None:
        """The places on the last axis that `exact` checks. None: all."""
        if self.case.lookback is None or self.expected.ndim == 0 or self.expected.shape[-1] <= SAMPLED_BARS:
            return None
        count = self.expected.shape[-1]
        # Only random() is promised to give the same numbers in every Python.
        draw = random.Random(count).random
        shuffled = np.array(sorted(range(count), key=lambda _: draw()))
        missing = np.isnan(self.expected).reshape(-1, count).all(axis=0)
        # Both kinds of bar: a sample of a series that is mostly gaps could be all NaN, or miss a wrong NaN.
        gaps = shuffled[missing[shuffled]][: SAMPLED_BARS // 4]
        values = shuffled[~missing[shuffled]][: SAMPLED_BARS - gaps.size]
        return np.unique([*gaps, *values, min(self.case.lookback, count - 1), count - 1])

    @functools.cached_property
    def all_limits(self) -> Arrays:
        """What `exact` and the bound allow for each output, at `bars`."""
        shapes = ([(y.shape, y.dtype) for y in self.outputs], self.case.lookback, self.bars)
        return self._kept(self._work_out_limits, self.op.exact, self.op.bound, shapes, limits)

    @property
    def limits(self) -> NDArray[Any]:
        """The first of `all_limits`."""
        return self.all_limits[0]

    @functools.cached_property
    def upstreams(self) -> list[Arrays]:
        """The gradients that the backward is given: for each call, one for each output."""
        if self.case.grad is None:
            return seeded_upstreams([(y.shape, y.dtype if kind_of(y.dtype) in "fc" else float) for y in self.outputs])
        given = _case.grad_of(self.case)
        if [part.shape for part in given] != [y.shape for y in self.outputs]:
            raise InputError(f"case {self.case.name}: grad must have the shapes of the outputs")
        return [given]

    def run_backward(self, upstream: Arrays, inputs: _case.Inputs | None = None, version: str = "subject") -> Arrays:
        """The gradients, for copies of the inputs and of `upstream` unless `inputs` are given."""
        if inputs is None:
            inputs, upstream = copies(self.inputs), copies(upstream)
        return self._call(f"the gradient's {version}", getattr(self.op.gradient, version), inputs, upstream)

    @functools.cached_property
    def gradients(self) -> list[Arrays]:
        """What the `ordered` backward gives, for each of `upstreams`."""
        assert self.op.gradient is not None
        return [
            self._kept(functools.partial(self.run_backward, grad, None, "ordered"), self.op.gradient.ordered, grad)
            for grad in self.upstreams
        ]

    @functools.cached_property
    def judge(self) -> GradientJudge:
        """What differentiated `exact` allows."""
        gradient = self.op.gradient
        assert gradient is not None
        chosen = settings(self.inputs, gradient.ulps, gradient.whole, gradient.directions)

        def oracle() -> Oracle:
            return Oracle(functools.partial(self.op.exact, **self.case.arguments), self.inputs, self.upstreams, chosen)

        def work_out() -> Arrays:
            if (absolute := gradient.absolute) is None:
                return (oracle().table(None),)
            terms = [absolute(*self.inputs, grad=_as_grad(grad), **self.case.arguments) for grad in self.upstreams]
            if any(not isinstance(term, tuple) or len(term) != len(self.gradients[0]) for term in terms):
                raise InputError(f"{self}: the gradient's absolute must give a tuple, with one for each float input")
            return (oracle().table(terms),)

        (table,) = self._kept(work_out, self.op.exact, gradient.absolute, chosen, self.upstreams, Oracle)
        names = input_names(self.op.exact, len(self.inputs))
        return GradientJudge(
            f"the backward of {self}", self.inputs, names, self.upstreams, table, self.run_backward, oracle
        )

    def _work_out_limits(self) -> Arrays:
        if self.bars is None:
            return self._limits_of(self.inputs, ..., ...)
        if any(array.shape[-1:] != self.expected.shape[-1:] for array in (*self.inputs, *self.outputs)):
            raise InputError(f"case {self.case.name}: with a lookback, inputs and output share their last axis")
        columns = []
        for bar in self.bars.tolist():
            stretch = (..., slice(max(bar - (self.case.lookback or 0), 0), bar + 1))
            inputs = tuple(array[stretch] for array in self.inputs)
            columns.append(self._limits_of(inputs, stretch, (..., slice(-1, None))))
        pieces = zip(self.outputs, zip(*columns, strict=True), strict=True)
        return tuple(np.concatenate(tables, axis=output.ndim - 1) for output, tables in pieces)

    def _limits_of(self, inputs: _case.Inputs, stretch: Any, part: Any) -> Arrays:
        result = self.op.exact(*copies(inputs), **self._arguments())
        count = len(self.outputs)
        exacts = result if count > 1 or (isinstance(result, tuple) and len(result) == 1) else [result]
        bounds = [self.op.bound] * count if isinstance(self.op.bound, Bound) else self.op.bound
        if not len(exacts) == len(bounds) == count:
            raise InputError(
                f"{self}: ordered gives {count} outputs, exact {len(exacts)}, and {len(bounds)} have bounds"
            )
        tables = []
        for values, bound, output in zip(exacts, bounds, self.outputs, strict=True):
            exact = np.asarray(values, object)
            if exact.shape != output[stretch].shape:
                raise InputError(f"{self}: exact gives shape {exact.shape}, and ordered {output[stretch].shape}")
            info = float_info(output.dtype if kind_of(output.dtype) in "fc" else np.dtype(float))
            tables.append(limits(bound, exact, output.dtype, info, inputs, self.case.arguments, part))
        return tuple(tables)

    def _arguments(self) -> dict[str, Any]:
        """With copies of their arrays, so that a subject which writes to one does not mislead the references."""
        arguments = self.case.arguments
        return {name: copies((x,))[0] if type(x) is np.ndarray else x for name, x in arguments.items()}

    def _call(self, version: str, function: Callable[..., Any], inputs: _case.Inputs, upstream: Arrays = ()) -> Arrays:
        hosts = (*inputs, *upstream)
        models = [*self._models, *[next(filter(_case.is_tensor, self._models), None)] * len(upstream)]
        passed = [copy_like(m, x, steps_of(x)) if _case.is_tensor(m) else x for m, x in zip(models, hosts, strict=True)]
        grad = {"grad": _as_grad(tuple(passed[len(inputs) :]))} if upstream else {}
        output = function(*passed[: len(inputs)], **grad, **self._arguments())
        for host, tensor in zip(hosts, passed, strict=True):
            # The memory test looks for writes in the arrays that it gave.
            if tensor is not host and (after := host_copy(tensor)).tobytes() != host.tobytes():
                host[...] = after
        # Copies, since the next version may write to the same buffer.
        arrays = tuple(host_copy(part) for part in (output if isinstance(output, tuple) else [output]))
        if not arrays or any(kind_of(array.dtype) not in "biufc" for array in arrays):
            kind = type(output).__name__
            raise InputError(f"{self}: {version} must return one array of numbers or a tuple of them, not this {kind}")
        return arrays

    def _kept(self, work_out: Callable[[], Arrays], *makers: object) -> Arrays:
        """`work_out()`, from the disk if it is certain that `makers` and the case are as they were."""
        from kernelbite.conformance.declare._fingerprint import fingerprint
        from kernelbite.core import cache

        def as_bytes() -> bytes:
            file = io.BytesIO()
            for array in work_out():
                # A .npy file cannot name a type that NumPy lacks.
                narrow = narrow_type(array)
                np.save(file, np.array(narrow))
                np.save(file, array.astype(np.float32) if narrow else array, allow_pickle=False)
            return file.getvalue()

        tensors = list(map(_case.is_tensor, self._models))
        on_disk = self._on_disk and cache.PATCHED not in os.environ
        key = fingerprint(self.inputs, dict(self.case.arguments), makers, tensors) if on_disk else None
        if key is None:
            return work_out()
        content = cache.cached(_SECTION, repr([_FORMAT, key]), as_bytes)
        file, arrays = io.BytesIO(content), []
        while file.tell() < len(content):
            narrow, array = str(np.load(file)), np.load(file, allow_pickle=False)
            arrays.append(array.astype(dtype_named(narrow)) if narrow else array)
        return tuple(arrays)


def _as_grad(upstream: Arrays) -> NDArray[Any] | Arrays:
    return upstream[0] if len(upstream) == 1 else upstream
