"""An op with one case, and what the references say of it: worked out once, and kept in the process and on disk."""

import functools
import io
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance import _case
from kernelbite.conformance._arrays import to_numpy
from kernelbite.conformance._bound import limits
from kernelbite.core.errors import InputError

if TYPE_CHECKING:
    from kernelbite.conformance._op import Op

SAMPLED_BARS = 48

_SECTION = "references"
_FORMAT = "1"
"""Raise it when what is stored changes its meaning."""


class Trial:
    def __init__(self, op: "Op", case: _case.Case, *, from_series: bool = False, on_disk: bool = True) -> None:
        self.op = op
        self.case = case
        self.from_series = from_series
        self._on_disk = on_disk

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.case.arguments.items())
        return f"{self.op.name}({arguments})"

    @functools.cached_property
    def inputs(self) -> _case.Inputs:
        return _case.inputs_of(self.case)

    def run(self, inputs: _case.Inputs | None = None) -> NDArray[Any]:
        """The subject's output, for copies of the inputs unless told."""
        return self._call("subject", _case.copies(self.inputs) if inputs is None else inputs)

    @functools.cached_property
    def expected(self) -> NDArray[Any]:
        """What `ordered` gives."""
        return self._kept(lambda: self._call("ordered", _case.copies(self.inputs)).copy(), self.op.ordered)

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
    def limits(self) -> NDArray[Any]:
        """What `exact` and the bound allow, at `bars`."""
        if self.expected.dtype.kind != "f":
            raise InputError(
                f"{self.op.name}: the error test needs real floats, and ordered gives {self.expected.dtype}"
            )
        shape = (self.expected.shape, self.expected.dtype, self.case.lookback, self.bars)
        return self._kept(self._work_out_limits, self.op.exact, self.op.bound, shape, limits)

    def _work_out_limits(self) -> NDArray[Any]:
        if self.bars is None:
            return self._limits_of(self.inputs, self.expected.shape, ...)
        if any(array.shape[-1:] != self.expected.shape[-1:] for array in self.inputs):
            raise InputError(f"case {self.case.name}: with a lookback, inputs and output share their last axis")
        columns = []
        for bar in self.bars.tolist():
            stretch = (..., slice(max(bar - (self.case.lookback or 0), 0), bar + 1))
            inputs = tuple(array[stretch] for array in self.inputs)
            columns.append(self._limits_of(inputs, self.expected[stretch].shape, (..., slice(-1, None))))
        return np.concatenate(columns, axis=-1)

    def _limits_of(self, inputs: _case.Inputs, shape: tuple[int, ...], part: Any) -> NDArray[Any]:
        exact = np.asarray(self.op.exact(*_case.copies(inputs), **self.case.arguments), object)
        if exact.shape != shape:
            raise InputError(f"{self}: exact gives shape {exact.shape}, and ordered {shape}")
        return limits(self.op.bound, exact, self.expected.dtype, inputs, self.case.arguments, part)

    def _call(self, version: str, inputs: _case.Inputs) -> NDArray[Any]:
        output = getattr(self.op, version)(*inputs, **self.case.arguments)
        array = None if isinstance(output, tuple) else to_numpy(output)
        if array is None or array.dtype.kind not in "biufc":
            raise InputError(f"{self}: {version} must return one array of numbers, not this {type(output).__name__}")
        return array

    def _kept(self, work_out: Callable[[], NDArray[Any]], *makers: object) -> NDArray[Any]:
        """`work_out()`, from the disk if it is certain that `makers` and the case are as they were."""
        from kernelbite.conformance._fingerprint import fingerprint
        from kernelbite.gpu_impl._devices import cache

        def as_bytes() -> bytes:
            file = io.BytesIO()
            np.save(file, work_out(), allow_pickle=False)
            return file.getvalue()

        if not self._on_disk:
            return work_out()
        keys = [_FORMAT, fingerprint(self.inputs, dict(self.case.arguments), makers)]
        if None in keys:
            return work_out()
        array: NDArray[Any] = np.load(io.BytesIO(cache.cached(_SECTION, repr(keys), as_bytes)), allow_pickle=False)
        return array
