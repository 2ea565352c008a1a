"""What a launch's buffers hold, read by the types of the kernel's parameters, and never copied whole."""

import math
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance.compare.narrow import dtype_named
from kernelbite.devices.device import Launch, Memory
from kernelbite.mutants.languages.program import Parameter, Program

Contents = Mapping[Memory, NDArray[np.uint8]]

LEAST_CHANGE = math.ulp(0.0)
"""That of other bits for the same value: the sign of a zero, or the sign or payload of a NaN."""

_CHUNK = 1 << 18
"""In elements."""


def same_bytes(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
    return all(np.array_equal(left, right) for left, right in zip(_chunks(one), _chunks(other), strict=True))


def constant_inputs(
    program: Program, launch: Launch, before: Contents, after: Contents
) -> Iterator[tuple[str, str | None]]:
    """Each array or float that the kernel reads, and its value if that is the same throughout, or a bare 0."""
    for parameter, argument in _arguments(program, launch):
        if parameter.read and isinstance(argument, Memory) and argument in before:
            values = _typed(before[argument], parameter.dtype)
            if values.size > 1:
                bits = _bits(values)
                constant = all((chunk == bits[0]).all() for chunk in _chunks(bits))
                # One that the launch changes is an output that was cleared.
                constant = constant and same_bytes(before[argument], after[argument])
                yield parameter.name.removesuffix("__base"), f"all {values[0].item():g}" if constant else None
        elif parameter.read and parameter.dtype.startswith(("f", "bf")):
            raw = argument if isinstance(argument, bytes) else np.asarray(argument).tobytes()
            yield parameter.name, None if any(raw) else "0"


def number_of(argument: object, dtype: str) -> float | None:
    """What a parameter of this type is passed by value, if that is one real number."""
    raw = argument.tobytes() if isinstance(argument, np.generic | np.ndarray) else argument
    if isinstance(raw, bytes) and len(raw) == (kind := dtype_named(dtype)).itemsize:
        argument = np.frombuffer(raw, kind).item()
    return float(argument) if isinstance(argument, float) else int(argument) if isinstance(argument, Integral) else None


def same_bits(program: Program, launch: Launch, one: Contents, other: Contents) -> bool:
    """Any NaN equals any NaN: which operand's sign and payload it keeps is the compiler's choice."""
    return all(
        _is_float(left) and np.isnan(left).all() and np.isnan(right).all()
        for buffers in _differing(program, launch, one, other)
        for left, right in _changed_values(*buffers)
    )


def largest_change(program: Program, launch: Launch, sound: Contents, mutated: Contents) -> float:
    """Relative to each value, or to its buffer's median size if that is more. No tolerance covers an infinite one.

    It is 0 only if every byte is the same.
    """
    return max((_change(*pair) for pair in _differing(program, launch, sound, mutated)), default=0.0)


def has_untyped_buffers(program: Program, launch: Launch) -> bool:
    """A compiled kernel's, whose bytes may be floats of any width. How much they have changed cannot be told."""
    buffers = {argument for argument in launch.args if isinstance(argument, Memory)}
    untyped = buffers - _stated_types(program, launch).keys()
    return launch.source.is_compiled and program.untyped == "u1" and bool(untyped)


def _stated_types(program: Program, launch: Launch) -> dict[Memory, str]:
    buffers = ((given, argument) for given, argument in _arguments(program, launch) if isinstance(argument, Memory))
    return {memory: given.dtype for given, memory in buffers if given.lanes or given.dtype != "u1"}


def _differing(
    program: Program, launch: Launch, one: Contents, other: Contents
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    dtypes = _stated_types(program, launch)
    for memory in one:
        if not same_bytes(one[memory], other[memory]):
            dtype = dtypes.get(memory, program.untyped)
            left, right = _typed(one[memory], dtype), _typed(other[memory], dtype)
            yield left, right
            yield one[memory][left.nbytes :], other[memory][left.nbytes :]  # the bytes after the last whole element


def _changed_values(one: NDArray[Any], other: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The elements whose bits differ, a chunk at a time."""
    for left, right in zip(_chunks(one), _chunks(other), strict=True):
        if (differ := _bits(left) != _bits(right)).any():
            yield left[differ], right[differ]


def _change(sound: NDArray[Any], mutated: NDArray[Any]) -> float:
    largest, typical = 0.0, None
    with np.errstate(all="ignore"):
        for old, new in _changed_values(sound, mutated):
            if not _is_float(sound):
                return math.inf
            numbers = ~(np.isnan(old) & np.isnan(new))
            old, new = old[numbers].astype(np.float64), new[numbers].astype(np.float64)
            if not (np.isfinite(old).all() and np.isfinite(new).all()):
                return math.inf
            typical = typical or _median_size(sound)
            relative = np.abs(old - new) / np.maximum(np.abs(old), typical)
            largest = max(largest, float(relative.max(initial=LEAST_CHANGE)))
    return largest


def _median_size(values: NDArray[Any]) -> float:
    """Of those that are finite and not zero; if they are more than a chunk, of about that many, evenly spaced."""

    def sizes() -> Iterator[NDArray[Any]]:
        return (np.abs(chunk[np.isfinite(chunk) & (chunk != 0)]) for chunk in _chunks(values))

    step = math.ceil(sum(map(len, sizes())) / _CHUNK)
    return float(np.median(np.concatenate([part[::step].astype(np.float64) for part in sizes()]))) if step else 1.0


def _arguments(program: Program, launch: Launch) -> Iterator[tuple[Parameter, Any]]:
    return zip(program.parameters.get(launch.kernel, ()), launch.args, strict=False)


def _typed(content: NDArray[np.uint8], dtype: str) -> NDArray[Any]:
    size = (kind := dtype_named(dtype)).itemsize
    return content[: content.size // size * size].view(kind)


def _is_float(values: NDArray[Any]) -> bool:
    return "float" in values.dtype.name  # the kind of bfloat16 is not "f"


def _bits(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")


def _chunks(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    return (values[start : start + _CHUNK] for start in range(0, values.size, _CHUNK))
