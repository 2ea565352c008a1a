"""Guard bands and poison around the buffers of our ops, for tests of memory."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.devices.device import Device, Memory
from kernelbite.devices.faults import listening

BAND = 4096
POISON = 0x5B
"""Repeated, it is a finite float of either width. NaN would pass for a missing bar."""


@dataclass
class _Guarded:
    device: Device
    whole: Memory
    nbytes: int
    content: NDArray[np.uint8] | None
    """What an input held. None for an output."""
    itemsize: int

    def findings(self) -> Iterator[str]:
        whole = self.device.download(self.whole)
        band = (whole.size - self.nbytes) // 2
        before, inside, after = whole[:band], whole[band : band + self.nbytes], whole[band + self.nbytes :]
        role = "an output" if self.content is None else "an input"
        if (touched := np.flatnonzero(before != POISON)).size:
            yield f"a write {band - touched[0]} bytes before the start of {role}"
        if (touched := np.flatnonzero(after != POISON)).size:
            yield f"a write {touched[0]} bytes past the end of {role}"
        if self.content is not None:
            if (changed := np.flatnonzero(inside != self.content)).size:
                yield f"a write to an input, first at element {changed[0] // self.itemsize:,}"
        elif (unwritten := np.flatnonzero((inside.reshape(-1, self.itemsize) == POISON).all(axis=1))).size:
            yield f"{unwritten.size:,} elements of an output were never written, first element {unwritten[0]:,}"


_watches: list[list[_Guarded]] = []


@contextlib.contextmanager
def watching_memory() -> Iterator[list[str]]:
    """Guard the buffers that our ops make. After the block, the list holds every finding, a checker's too."""
    guarded: list[_Guarded] = []
    _watches.append(guarded)
    try:
        with listening() as findings:
            yield findings
    finally:
        _watches.pop()
    findings.extend(finding for buffer in guarded for finding in buffer.findings())


def input_memory(device: Device, array: NDArray[Any]) -> Memory:
    if not _watches:
        return device.upload(array)
    return _guard(device, array.nbytes, array.itemsize, array.reshape(-1).view(np.uint8).copy())


def output_memory(device: Device, nbytes: int, itemsize: int) -> Memory:
    if _watches:
        return _guard(device, nbytes, itemsize, None)
    # Fresh memory often holds the last run's right answer, which would hide a mutant that drops a store.
    return device.for_output(nbytes, None if Device.interceptor is None else POISON)


def _guard(device: Device, nbytes: int, itemsize: int, content: NDArray[np.uint8] | None) -> Memory:
    # A checker knows a buffer's ends itself, and would take a band for part of the buffer.
    band = 0 if device.kind == "checker" or not nbytes else BAND
    image = np.full(nbytes + 2 * band, POISON, np.uint8)
    if content is not None:
        image[band : band + nbytes] = content
    whole = device.upload(image)
    _watches[-1].append(_Guarded(device, whole, nbytes, content, itemsize))
    return device.view(whole, band, nbytes) if band else whole
