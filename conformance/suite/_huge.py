"""Ops on arrays too large for any memory, of which only one end exists. There a 32-bit size or index shows.

The op is given tensors of the full shape, and plans its launches for that. Each buffer holds only its first or last
bytes, zeros but for the test's values, and each launch runs only its first or last threads.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable
from typing import Any, Literal
from unittest import mock

import numpy as np
import pytest
from numpy.typing import DTypeLike, NDArray

from kernelbite.devices.device import Device, Launch, Memory
from kernelbite.devices.registry import get_device
from kernelbite.devices.source import HARNESS, Source
from kernelbite.gpu_impl.tensor import Tensor

End = Literal["first", "last"]

_THREADS = 64
_BYTES = 1 << 17
"""More than those threads reach in any of our kernels."""

_KERNEL = re.compile(r"^KERNEL void (?:\w+\([^()]*\)\s+)?(\w+)\(([^()]*)\) \{", re.MULTILINE)
_PARAMETERS = re.compile(r"^#define (\w+) (\w+ .*,.*)$", re.MULTILINE)
# PoCL compiles a small launch for small offsets, so the first thread's number comes as three digits, one to an axis.
_DIGIT = 1 << 15
_NUMBERS = f"""\
#define get_global_id(axis) (get_global_id(0) + {_DIGIT} * (get_global_offset(1) + {_DIGIT} * get_global_offset(2)))
#define get_group_id(axis) (get_global_id(0) / get_local_size(0))
"""
# PoCL loses the local arrays of a kernel that is really called, and Oclgrind cannot run an inlined `restrict`.
_INLINED = "#define __kernel __kernel __attribute__((always_inline))\n#define restrict\n"


@dataclasses.dataclass(frozen=True, eq=False)
class _Buffer(Memory):
    """Its handle is the `Memory` that stands for one end of it."""


class Huge:
    def __init__(self, end: End) -> None:
        self.end, self._device, self._last = end, get_device(), end == "last"
        if self._last and self._device.like_gpu:
            pytest.skip("the last threads of a launch run alone only on an OpenCL CPU")

    def tensor(self, values: NDArray[Any], shape: tuple[int, ...]) -> Tensor:
        """Zeros, with `values` at the end that exists."""
        return Tensor(self._device, self._buffer(shape, values.dtype, values), shape, values.dtype)

    def values(self, tensor: Tensor, shape: tuple[int, ...]) -> NDArray[Any]:
        """As many from that end as fill `shape`."""
        held = self._device.download(tensor.memory.handle).view(tensor.dtype)
        return held[self._at_end(math.prod(shape))].reshape(shape)

    def call(self, op: Callable[..., Any], *args: Any, without: str = "") -> tuple[Tensor, ...]:
        """The op's outputs. `without` names a kernel that is not to run."""

        def launch(whole: Launch) -> None:
            for part in self._parts(whole) if whole.kernel != without else ():
                Device.launch(self._device, part)

        def for_output(nbytes: int, fill: int | None) -> Memory:
            """Zeros whatever the fill, since later kernels sum what the threads that do not run would have written."""
            return self._buffer((nbytes,), np.uint8)

        with mock.patch.multiple(self._device, launch=launch, for_output=for_output):
            outputs = op(*args)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def _at_end(self, count: int) -> slice:
        return slice(-count, None) if self._last else slice(count)

    def _buffer(self, shape: tuple[int, ...], dtype: DTypeLike, values: NDArray[Any] | None = None) -> _Buffer:
        size, itemsize = math.prod(shape), np.dtype(dtype).itemsize
        held = np.zeros(min(size, _BYTES // itemsize), dtype)
        if values is not None:
            held[self._at_end(values.size)] = values.ravel()
        return _Buffer(self._device.upload(held), size * itemsize)

    def _parts(self, whole: Launch) -> list[Launch]:
        assert whole.group is not None
        (threads,), (group,) = whole.threads, whole.group
        kept = min(threads, -(-_THREADS // group) * group)
        args = tuple(one.handle if isinstance(one, _Buffer) else one for one in whole.args)
        absent = [np.int64(one.nbytes - one.handle.nbytes) for one in whole.args if isinstance(one, _Buffer)]
        if not self._last or (kept == threads and not any(absent)):
            return [dataclasses.replace(whole, threads=(kept,), args=args)]
        source, kernel = _with_callers(whole.source), _caller_of(whole.kernel)
        # One group at a time: on PoCL, all groups share the local arrays of a kernel that another calls.
        # The last goes first, so that it does not hide what another writes past its own rows.
        firsts = reversed(range(threads - kept, threads, group))
        offsets = [tuple(first // _DIGIT**axis % _DIGIT for axis in range(3)) for first in firsts]
        return [Launch(source, kernel, (group, 1, 1), (group, 1, 1), (*args, *absent), offset) for offset in offsets]


def _caller_of(kernel: str) -> str:
    """Oclgrind gives a kernel only the local arrays of those whose names start with its own."""
    return kernel[:-1]


@functools.cache
def _with_callers(source: Source) -> Source:
    """Each kernel gets another, which calls it with the addresses at which the whole buffers would start."""
    macros, callers = dict(_PARAMETERS.findall(source.text)), ""
    for kernel, listed in _KERNEL.findall(source.text):
        parameters = [one for word in listed.split(",") for one in macros.get(word.strip(), word).split(",")]
        names = [re.split(r"[ *]", one)[-1] for one in parameters]
        buffers = [name for name, one in zip(names, parameters, strict=True) if "*" in one]
        given = [f"(GLOBAL void *)((GLOBAL char *){one} - absent_{one})" if one in buffers else one for one in names]
        parameters += [f" i64 absent_{name}" for name in buffers]
        callers += f"KERNEL void {_caller_of(kernel)}({','.join(parameters)}) {{ {kernel}({', '.join(given)}); }}\n"
    ours = f'#line 1 "{HARNESS}"\n'
    return dataclasses.replace(source, text=ours + _NUMBERS + _INLINED + source.text + ours + callers)
