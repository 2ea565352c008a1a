"""From the arguments of a compiled Triton kernel to a launch on the simulator."""

import functools
import importlib
import math
import operator
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources

from kernelbite.core.errors import InputError
from kernelbite.devices.virtual import _limits, memory
from kernelbite.devices.virtual.checks import Check, chosen_checks
from kernelbite.devices.virtual.module import Kernel, Module
from kernelbite.devices.virtual.refusal import refusal

STEPS = "KERNELBITE_SIM_STEPS"

_USUAL_STEPS = "2000"
_FLOATS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "f32": "float32", "fp64": "float64"}
_ASSEMBLY = re.compile(r"(?<=// begin inline asm\n).*?(?=// end inline asm)", re.DOTALL)
_LINE = re.compile(r"^\s*\.loc\s.*\n", re.MULTILINE)
_WORD = struct.Struct("<Q")


@dataclass(frozen=True)
class Loaded:
    """What Triton holds as a module and as a function."""

    name: str
    ptx: str


@functools.lru_cache(maxsize=128)
def _module_of(ptx: str, fusing: bool) -> Module:
    """In a piece of inline assembly, newer LLVMs count on from the source's line as if the piece stood there."""
    return Module(_ASSEMBLY.sub(lambda found: _LINE.sub("", found[0]), ptx), fusing=fusing)


def require_room(metadata: Any) -> None:
    """As Triton does when it loads a kernel."""
    if metadata.shared > _limits.MOST_SHARED_BYTES:
        raise OutOfResources(metadata.shared, _limits.MOST_SHARED_BYTES, "shared memory")


def most_steps() -> int:
    """Of one launch, in millions."""
    setting = os.environ.get(STEPS, "").strip() or _USUAL_STEPS
    if not re.fullmatch("[0-9]{1,9}", setting):
        raise InputError(f"{STEPS} takes a whole number of millions, or 0 for no limit, and not {setting!r}")
    return int(setting)


class Launcher:
    def __init__(self, source: Any, metadata: Any, checks: Check | None = None) -> None:
        """With no `checks`, it has those that the user wants."""
        self._checks = checks
        self._signature, self._metadata = dict(source.signature), metadata
        self._kernel: Kernel | None = None

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: Loaded,
        packed_metadata: object,
        description: object,
        enter: Any,
        leave: Any,
        *values: Any,
    ) -> None:
        __tracebackhide__ = True
        metadata, grid = self._metadata, tuple(map(operator.index, (x, y, z)))
        if self._kernel is None:
            self._kernel = _module_of(function.ptx, metadata.enable_fp_fusion).kernel(function.name)
        given = zip(self._signature.items(), values, strict=True)
        flat = [one for (name, kind), value in given for one in _flattened(str(name), kind, value)]
        flat += [(f"Triton's {use} scratch", "*i8", self._scratch(use, grid, stream)) for use in ("global", "profile")]
        arguments = [_packed(number, kind, value) for number, (_, kind, value) in enumerate(flat)]
        if len(arguments) != len(self._kernel.parameters):
            raise refusal(f"the way in which this Triton passes the arguments of {function.name}")
        if enter is not None:
            enter(description)
        if math.prod(grid) > 0:
            self._kernel.launch(
                grid,
                (32 * metadata.num_warps, 1, 1),
                arguments,
                shared_bytes=metadata.shared,
                checks=chosen_checks() if self._checks is None else self._checks,
                names=[name for name, _, _ in flat],
                tiles=True,
                most_steps=most_steps(),
            )
        if leave is not None:
            leave(description)

    def _scratch(self, use: str, grid: tuple[int, ...], stream: int) -> Any:
        size, alignment = (getattr(self._metadata, f"{use}_scratch_{what}") for what in ("size", "align"))
        allocator = _allocation._allocator if use == "global" else _allocation._profile_allocator
        return allocator.get()(size * math.prod(grid), alignment, stream) if size else None


def _flattened(name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(kind, tuple):
        for index, (inner, member) in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{index}]", inner, member)
    elif kind.startswith("tensordesc"):  # before sm_90, a pointer and its layout
        flags = [value.padding == "nan", *([value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else [])]
        yield name, "*", value.base
        for number in (*value.shape, *value.strides, *flags, *value.shape, *value.strides):
            yield name, "i64", number
    elif kind != "constexpr":
        yield name, kind, value


def _packed(number: int, kind: str, value: Any) -> bytes:
    __tracebackhide__ = True
    if kind in _FLOATS:
        if kind == "bf16":
            importlib.import_module("ml_dtypes")  # which gives NumPy that name, and takes most of a second
        with np.errstate(over="ignore"):
            return np.array(float(value), _FLOATS[kind]).tobytes()
    if not kind.startswith("*") or isinstance(value, int):
        return _WORD.pack(operator.index(value) % 2**64)
    address = 0 if value is None else value.data_ptr()
    if address and memory.find(address) is None:
        raise ValueError(f"Pointer argument (at {number}) cannot be accessed from Triton (cpu tensor?)")
    return _WORD.pack(address)
