"""torch's allocator on a GPU, which cuts its tensors from large allocations and hands freed ones out again."""

import bisect
from collections.abc import Iterator

import numpy as np
import torch

from kernelbite.devices.compiled.device import Span, device_named
from kernelbite.devices.device import Memory, Owner

_owners: dict[int, Owner] = {}
_written: dict[int, int] = {}
"""The size of each buffer that a kernel has been given and that is not known to be freed, by its address."""


class Blocks:
    """The tensors' memory as it is now."""

    def __init__(self) -> None:
        self._used = sorted(_blocks("active_allocated", "requested_size"))

    def memory_at(self, address: int) -> Memory | None:
        after = bisect.bisect(self._used, address, key=lambda block: block[0])
        start, size = self._used[after - 1] if after else (0, 0)
        if address > start + size:
            return None
        _written[start] = max(size, _written.get(start, 0))
        return Memory(Span(start), size, _owners.setdefault(start, Owner()))


def clear_free_blocks() -> None:
    """The last run's right answer would hide a mutant that drops a store, since C++'s `empty` may be given it."""
    device = device_named(f"cuda:{torch.cuda.current_device()}")
    torch.cuda.synchronize()
    for start, size in _blocks("inactive", "size"):
        ends = ((max(start, at), min(start + size, at + length)) for at, length in _written.items())
        for low, high in ((low, high) for low, high in ends if low < high):
            device.write(Memory(Span(low), high - low), np.zeros(high - low, np.uint8))
    for start in _written.keys() - dict(_blocks("active_allocated", "size")).keys():
        del _written[start], _owners[start]


def _blocks(state: str, size: str) -> Iterator[tuple[int, int]]:
    for segment in torch.cuda.memory_snapshot():
        yield from ((block["address"], block[size]) for block in segment["blocks"] if block["state"] == state)
