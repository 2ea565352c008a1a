"""What a launch's buffers hold, read by the types of the kernel's parameters."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.gpu_impl._devices.device import Launch, Memory
from kernelbite.mutants._sites.parameters import Parameter
from kernelbite.mutants._sites.program import Program

Contents = Mapping[Memory, NDArray[np.uint8]]


def constant_inputs(
    program: Program, launch: Launch, before: Contents, after: Contents
) -> Iterator[tuple[str, str | None]]:
    """Each array or float that the kernel reads, and its value if that is the same throughout, or a bare 0."""
    for parameter, argument in _arguments(program, launch):
        if parameter.read and isinstance(argument, Memory) and argument in before:
            values = _typed(before[argument], parameter.dtype)
            if values.size > 1:
                bits = values.view(f"u{values.itemsize}")
                # One that the launch changes is an output that was cleared.
                constant = (bits == bits[0]).all() and np.array_equal(before[argument], after[argument])
                yield parameter.name.removesuffix("__base"), f"all {values[0]:g}" if constant else None
        elif parameter.read and parameter.dtype.startswith("f"):
            raw = argument if isinstance(argument, bytes) else np.asarray(argument).tobytes()
            yield parameter.name, None if any(raw) else "0"


def same_bits(program: Program, launch: Launch, one: Contents, other: Contents) -> bool:
    """Any NaN equals any NaN: which operand's sign and payload it keeps is the compiler's choice."""
    for left, right in _differing(program, launch, one, other):
        if left.dtype.kind != "f":
            return False
        bits = f"u{left.itemsize}"
        if not ((left.view(bits) == right.view(bits)) | (np.isnan(left) & np.isnan(right))).all():
            return False
    return True


def largest_change(program: Program, launch: Launch, sound: Contents, mutated: Contents) -> float:
    """Relative to each value, or to its buffer's median size if that is more. No tolerance covers an infinite one."""
    return max((_change(*pair) for pair in _differing(program, launch, sound, mutated)), default=0.0)


def _differing(
    program: Program, launch: Launch, one: Contents, other: Contents
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    dtypes = {argument: given.dtype for given, argument in _arguments(program, launch) if isinstance(argument, Memory)}
    for memory in one:
        if not np.array_equal(one[memory], other[memory]):
            dtype = dtypes.get(memory, "u1")
            yield _typed(one[memory], dtype), _typed(other[memory], dtype)


def _change(sound: NDArray[Any], mutated: NDArray[Any]) -> float:
    if sound.dtype.kind != "f":
        return math.inf
    with np.errstate(all="ignore"):
        sound, mutated = sound.astype(np.float64), mutated.astype(np.float64)
        differ = (sound != mutated) & ~(np.isnan(sound) & np.isnan(mutated))
        if not differ.any():
            return 0.0
        if not (np.isfinite(sound[differ]).all() and np.isfinite(mutated[differ]).all()):
            return math.inf
        sizes = np.abs(sound[np.isfinite(sound) & (sound != 0)])
        typical = float(np.median(sizes)) if sizes.size else 1.0
        return float(np.max(np.abs(sound - mutated)[differ] / np.maximum(np.abs(sound[differ]), typical)))


def _arguments(program: Program, launch: Launch) -> Iterator[tuple[Parameter, Any]]:
    return zip(program.parameters.get(launch.kernel, ()), launch.args, strict=False)


def _typed(content: NDArray[np.uint8], dtype: str) -> NDArray[Any]:
    size = np.dtype(dtype).itemsize
    return content[: content.size // size * size].view(dtype)
