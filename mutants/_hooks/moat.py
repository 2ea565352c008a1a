"""Guard bands on a CPU device, where a wild write would land in the worker's own memory."""

import contextlib
import mmap
import sys
from collections.abc import Iterator

import numpy as np
import pyopencl as cl

from kernelbite.gpu_impl._devices.device import Launch, Memory
from kernelbite.gpu_impl._devices.guards import BAND, POISON
from kernelbite.gpu_impl._devices.opencl import OpenCLDevice
from kernelbite.mutants._hooks.instrumented import memories, with_memories

# Address space that is never touched costs nothing. The wide moat holds whatever a 32-bit index of doubles can reach.
_WIDTHS = (1 << 35, 1 << 24)
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_INTACT = bytes([POISON]) * BAND


class _Island:
    """A copy of a buffer, with a poisoned band and then a stretch of unused addresses on either side."""

    def __init__(self, device: OpenCLDevice, original: Memory) -> None:
        self._pages, self._start = _reserve(original.nbytes)
        self._end = self._start + original.nbytes
        self._pages[self._start - BAND : self._start] = self._pages[self._end : self._end + BAND] = _INTACT
        self.content = np.frombuffer(self._pages, np.uint8, original.nbytes, self._start)
        device.read(original, self.content)
        self.before = self.content.tobytes()
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        self.memory = Memory(cl.Buffer(device.queue.context, flags, hostbuf=self.content), original.nbytes)

    def breach(self) -> str:
        if self._pages[self._start - BAND : self._start] != _INTACT:
            return "before the start"
        return "past the end" if self._pages[self._end : self._end + BAND] != _INTACT else ""


@contextlib.contextmanager
def moated(device: OpenCLDevice, launch: Launch, findings: list[str]) -> Iterator[Launch]:
    """`launch` on guarded copies of its buffers. Afterwards, results are copied back and breaches listed."""
    islands = {memory: _Island(device, memory) for memory in memories(launch) if memory.nbytes}
    yield with_memories(launch, {m: islands[m].memory if m in islands else m for m in memories(launch)})
    for original, island in islands.items():
        device.read(island.memory, island.content)
        if where := island.breach():
            number = next(index for index, argument in enumerate(launch.args, 1) if argument is original)
            findings.append(f"guard band: {launch.kernel} wrote {where} of argument {number}")
        if island.content.tobytes() != island.before:
            device.write(original, island.content)


def _reserve(nbytes: int) -> tuple[mmap.mmap, int]:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    wide, narrow = _WIDTHS
    try:
        return mmap.mmap(-1, nbytes + 2 * wide, flags), wide
    except OSError:  # a limit on address space; a write beyond the narrow moat ends the worker instead
        return mmap.mmap(-1, nbytes + 2 * narrow, flags), narrow
