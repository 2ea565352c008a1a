"""The buffers of a launch, found by their addresses among the bytes of its arguments."""

import re
import sys
from collections.abc import Callable, Iterator

import numpy as np

from kernelbite.devices.compiled import symbols
from kernelbite.devices.compiled.device import ADDRESS, CompiledDevice, Inner, Span
from kernelbite.devices.cudart import launches
from kernelbite.devices.device import Launch, Memory, View
from kernelbite.devices.source import Source

_LEAST_ADDRESS = 1 << 16
_SEARCHED_BYTES = 4096
"""Of a buffer that may hold the addresses of others."""
_NUMBER = (
    r"((un)?signed |long |short )*(bool|char|short|int|long|float|double)\d?|__half2?|__nv_\w+|c10::(Half|BFloat16)"
)
_PLAIN = re.compile(rf"({_NUMBER})( const| volatile)*(?P<pointer>\*)?")


def described(device: CompiledDevice, source: Source, call: launches.Call) -> Launch:
    """Its addresses are all in its views, so that it can be done on copies of the buffers."""
    buffers, (expression,) = _Buffers(device), source.templates
    kinds = symbols.parameter_types(expression) or [""] * len(call.arguments)
    own: list[tuple[object, View | None]] = []
    inner: list[tuple[object, View | None]] = []
    opaque = False
    for number, (kind, argument) in enumerate(zip(kinds, call.arguments, strict=False)):
        plain, rest, first = _PLAIN.fullmatch(kind), bytearray(argument), None
        for at, address, memory in () if plain and not plain["pointer"] else buffers.within(argument):
            ADDRESS.pack_into(rest, at, 0)
            opaque |= not (plain or call.capturing) and buffers.holds_addresses(memory)
            if at:
                inner.append((memory, Inner(address - memory.handle.ptr, parameter=number, at=at)))
            else:
                first = memory, address - memory.handle.ptr
        own.append((first[0], View(first[1], bytes(rest[ADDRESS.size :]))) if first else (bytes(rest), None))
        opaque |= kind.endswith("*") and any(rest)
    places = call.unit.variables().items()
    variables = tuple((symbols.spelled(name), Memory(Span(address), size)) for name, (address, size) in places)
    opaque |= not call.capturing and any(buffers.holds_addresses(memory) for _, memory in variables)
    threads = tuple(blocks * size for blocks, size in zip(call.grid, call.block, strict=True))
    return Launch(
        source,
        symbols.launch_name(expression),
        threads,
        call.block,
        tuple(value for value, _ in (*own, *inner)),
        shared_bytes=call.shared_bytes,
        variables=variables,
        opaque=opaque,
        views=tuple(view for _, view in (*own, *inner)),
    )


class _Buffers:
    """Addresses in one allocation give one `Memory`, or a checker's copies would hide a race between them."""

    def __init__(self, device: CompiledDevice) -> None:
        self._device = device
        self._found: dict[int, Memory] = {}
        self._of_torch: Callable[[int], Memory | None] = lambda address: None
        if device.kind == "gpu" and "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
            from kernelbite.mutants.hosts.nvcc import _torch

            self._of_torch = _torch.Blocks().memory_at

    def within(self, content: bytes) -> Iterator[tuple[int, int, Memory]]:
        """The offset of each address, the address, and what it points into."""
        words = np.frombuffer(content, np.uint64, len(content) // ADDRESS.size)
        for index in np.flatnonzero((words >= _LEAST_ADDRESS) & (words < 1 << 48)).tolist():
            if memory := self._memory_at(address := int(words[index])):
                yield index * ADDRESS.size, address, self._found.setdefault(memory.handle.ptr, memory)

    def holds_addresses(self, memory: Memory) -> bool:
        start = self._device.download(self._device.view(memory, 0, min(memory.nbytes, _SEARCHED_BYTES)))
        return any(self.within(start.tobytes()))

    def _memory_at(self, address: int) -> Memory | None:
        found = launches.allocation_at(address)
        return found and (self._of_torch(address) or self._device.memory_at(*found))
