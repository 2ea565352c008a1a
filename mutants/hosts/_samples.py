"""A few of each kernel's launches, from which the report tells whether a ready-made suite fits it."""

import sys

from kernelbite.conformance.compare.narrow import dtype_named
from kernelbite.devices.device import Launch, Memory
from kernelbite.mutants.engine.messages import Sample
from kernelbite.mutants.hosts._contents import Contents, number_of
from kernelbite.mutants.hosts._snapshots import Snapshots
from kernelbite.mutants.languages.program import Program

_LAUNCHES = 2
_BYTES = 1 << 17
_BUFFERS = 6


def keep_sample(samples: dict[tuple[str, int], Sample], program: Program, launch: Launch, shots: Snapshots) -> None:
    free = [key for key in ((launch.kernel, number) for number in range(_LAUNCHES)) if key not in samples]
    # Tests that use the specs need not be told of them.
    if not free or len(shots.before) > _BUFFERS or "kernelbite.conformance.specs" in sys.modules:
        return
    given = list(zip(program.parameters.get(launch.kernel, ()), launch.args, strict=False))
    buffers = [(one, memory) for one, memory in given if isinstance(memory, Memory) and memory in shots.before]
    inputs = [_start(shots.before, memory, one.dtype) for one, memory in buffers if one.read]
    outputs = [_start(shots.after, memory, one.dtype) for one, memory in buffers if shots.has_changed(memory)]
    scalars = [number for one, value in given if (number := number_of(value, one.dtype)) is not None]
    if inputs and outputs and all(size for _, _, size in (*inputs, *outputs)):
        samples[free[0]] = Sample(tuple(inputs), tuple(outputs), tuple(scalars))


def _start(contents: Contents, memory: Memory, dtype: str) -> tuple[str, bytes, int]:
    itemsize = dtype_named(dtype).itemsize
    size = contents[memory].size // itemsize
    return dtype, contents[memory][: min(size * itemsize, _BYTES)].tobytes(), size
