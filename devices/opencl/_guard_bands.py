"""Guard bands on a CPU device, where a wild write would land in the worker's own memory."""

import contextlib
import mmap
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from kernelbite.devices.device import Device, Launch, Memory
from kernelbite.devices.guards import BAND

# Address space that is never touched costs nothing. The wide margin holds whatever a 32-bit index of doubles can reach.
_WIDTHS = (1 << 35, 1 << 24)
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_CHUNK = 1 << 20


class _GuardedCopy:
    """A copy of buffers that overlap, with a filled band and then a stretch of unused addresses on either side."""

    def __init__(self, device: Device, queue: Any, offsets: dict[Memory, int], fill: int) -> None:
        self._device, self._offsets, self._intact = device, offsets, bytes([fill]) * BAND
        self._queue = queue
        self._nbytes = max(offset + memory.nbytes for memory, offset in offsets.items())
        self._pages, start = _reserve(self._nbytes)
        self._before, self._after = (slice(at, at + BAND) for at in (start - BAND, start + self._nbytes))
        self._pages[self._before] = self._pages[self._after] = self._intact
        self._contents = {m: np.frombuffer(self._pages, np.uint8, m.nbytes, start + offsets[m]) for m in offsets}
        self.copies: dict[Memory, Memory] = {}
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        for original, content in self._contents.items():
            device.read(original, content)
            buffer = cl.Buffer(queue.context, flags, hostbuf=content)
            self.copies[original] = Memory(buffer, original.nbytes, original.owner)

    def copy_back(self) -> None:
        for original, content in self._contents.items():
            self._device.read(self.copies[original], content)
            if not _holds(self._queue, original, content):
                self._device.write(original, content)

    def breaches(self) -> Iterator[tuple[str, Memory]]:
        if self._pages[self._before] != self._intact:
            yield "before the start", min(self._offsets, key=self._offsets.__getitem__)
        if self._pages[self._after] != self._intact:
            yield "past the end", max(self._offsets, key=lambda memory: self._offsets[memory] + memory.nbytes)


@contextlib.contextmanager
def between_guard_bands(device: Device, queue: Any, launch: Launch, findings: list[str], fill: int) -> Iterator[Launch]:
    """`launch` on guarded copies of its buffers. Afterwards, results are copied back and breaches listed.

    Nothing is raised. A finding names the kernel, the side and the argument, and so is the same for the same fault.
    The bands hold the byte `fill`, so a stray write of that very byte goes unseen.
    """
    groups = [_GuardedCopy(device, queue, offsets, fill) for offsets in _overlapping(launch.memories)]
    copies = {original: copy for group in groups for original, copy in group.copies.items()}
    yield launch.on_copies(copies)
    for group in groups:
        group.copy_back()
        for where, original in group.breaches():
            number = next(index for index, argument in enumerate(launch.args, 1) if argument is original)
            findings.append(f"guard band: {launch.kernel} wrote {where} of argument {number}")


def share_bytes(buffers: list[Memory]) -> bool:
    return any(len(group) > 1 for group in _overlapping(buffers))


def _overlapping(buffers: list[Memory]) -> list[dict[Memory, int]]:
    """Groups of buffers that share bytes, as a sub-buffer and its parent do, each with its offset in the group."""
    places = {memory: _place(memory) for memory in buffers if memory.nbytes}
    groups: list[dict[Memory, int]] = []
    first, end = 0, (0, 0)
    for memory in sorted(places, key=places.__getitem__):
        parent, offset = places[memory]
        if (parent, offset) >= end:
            groups.append({})
            first = offset
        groups[-1][memory] = offset - first
        end = max(end, (parent, offset + memory.nbytes))
    return sorted(groups, key=lambda group: min(map(buffers.index, group)))


def _place(memory: Memory) -> tuple[int, int]:
    """The allocation, or 0 for the host's own memory, and the offset in it."""
    if memory.handle.flags & cl.mem_flags.USE_HOST_PTR:
        return 0, memory.handle.get_host_array((1,), np.uint8).ctypes.data
    parent = memory.handle.associated_memobject
    return (memory.handle.int_ptr, 0) if parent is None else (parent.int_ptr, memory.handle.offset)


def _holds(queue: Any, memory: Memory, content: NDArray[np.uint8]) -> bool:
    for start in range(0, content.size, _CHUNK):
        expected = content[start : start + _CHUNK]
        held = np.empty_like(expected)
        cl.enqueue_copy(queue, held, memory.handle, src_offset=start)
        if not np.array_equal(held, expected):
            return False
    return True


def _reserve(nbytes: int) -> tuple[mmap.mmap, int]:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    wide, narrow = _WIDTHS
    try:
        return mmap.mmap(-1, nbytes + 2 * wide, flags), wide
    except OSError:  # a limit on address space; a write beyond the narrow margin ends the worker instead
        return mmap.mmap(-1, nbytes + 2 * narrow, flags), narrow
