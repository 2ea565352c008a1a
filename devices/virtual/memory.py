"""The simulated GPU's memory: the host's, in allocations that the runtime knows of."""

import ctypes
import functools
import os
import re
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.core.errors import InputError
from kernelbite.core.memory import available_memory
from kernelbite.devices.device import Owner
from kernelbite.devices.virtual import _library

CAP = "KERNELBITE_SIM_MEMORY"

_USUAL_CAP = 4 << 30
_UNWRITTEN, _WRITTEN = 16, 32
"""The offsets of those fields in the runtime's `Allocation`."""
_alive: "weakref.WeakValueDictionary[int, Allocation]" = weakref.WeakValueDictionary()


class OutOfMemoryError(MemoryError):
    pass


class Span:
    """Bytes at an address, which `owner` keeps alive."""

    device_id = 0

    def __init__(self, ptr: int, size: int, owner: object = None, device_id: int = 0) -> None:
        self.ptr, self.size, self._owner = int(ptr), int(size), owner

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "shape": (self.size,), "typestr": "|u1", "data": (self.ptr, False)}

    def bytes(self) -> NDArray[np.uint8]:
        """Whoever writes through them calls `mark_written`."""
        return np.asarray(self) if self.size else np.empty(0, np.uint8)


class Allocation(Span, Owner):
    """It starts zeroed, and has unused addresses on either side. As on a GPU, an empty one is a null pointer.

    Unless it is `written`, a kernel's read of a byte that nothing has written since is a finding.
    """

    used = 0
    """Bytes in all that are alive."""
    limit = 0
    """A cap below the device's own, or 0."""

    def __init__(self, size: int, written: bool = False) -> None:
        super().__init__(0, size)
        if not size:
            return
        fits = size <= free_memory() and not 0 < Allocation.limit < Allocation.used + size
        with _library.LOCK:
            handle = _library.runtime().kb_sim_allocate(size, written) if fits else 0
            if not handle:
                room = f"{Allocation.used:,} of its {Allocation.limit or capacity():,} are in use, and {CAP} sets that"
                raise OutOfMemoryError(f"cuda-sim cannot allocate {size:,} bytes: {room}")
            self.ptr = ctypes.c_uint64.from_address(handle).value
            Allocation.used += self.size
            _alive[handle] = self
        weakref.finalize(self, _free, handle, self.size).atexit = False


def find(address: int) -> Allocation | None:
    """The one that holds the address, or ends at it."""
    with _library.LOCK:
        found = _alive.get(_library.runtime().kb_sim_find(address))
    return found if found is not None and 0 <= address - found.ptr <= found.size else None


def never_written(address: int) -> int:
    """How many bytes of the allocation that holds the address."""
    with _library.LOCK:
        handle = _library.runtime().kb_sim_find(address)
        return ctypes.c_uint64.from_address(handle + _UNWRITTEN).value if handle else 0


def written_bits(allocation: Allocation) -> bytes:
    """Which of its bytes have been written, for `set_written`. It is empty if all have."""
    count, bits = _record_of(allocation)
    return bytes(count) + (bits.bytes().tobytes() if count.value < allocation.size else b"") if count.value else b""


def set_written(allocation: Allocation, written: bytes) -> None:
    count, bits = _record_of(allocation)
    count.value = int.from_bytes(written[:8], "little")
    if count.value:
        bits.bytes()[:] = np.frombuffer(written[8:] or b"\0", np.uint8)


def _record_of(allocation: Allocation) -> tuple[ctypes.c_uint64, Span]:
    """The count of its bytes that were never written, and a bit for each that was."""
    with _library.LOCK:
        handle = _library.runtime().kb_sim_find(allocation.ptr)
    if not handle:  # it is empty
        return ctypes.c_uint64(), Span(0, 0)
    count, bits = (ctypes.c_uint64.from_address(handle + field) for field in (_UNWRITTEN, _WRITTEN))
    return count, Span(bits.value, (allocation.size + 7) // 8)


def mark_written(address: int, nbytes: int) -> None:
    with _library.LOCK:
        _library.runtime().kb_sim_wrote(address, nbytes, 0)


def copy(to: int, source: int, nbytes: int) -> None:
    """Either may be the host's memory."""
    ctypes.memmove(to, source, nbytes)
    with _library.LOCK:
        _library.runtime().kb_sim_wrote(to, nbytes, source)


def fill(to: int, byte: int, nbytes: int) -> None:
    ctypes.memset(to, byte & 0xFF, nbytes)
    mark_written(to, nbytes)


def capacity() -> int:
    return _capacity(os.environ.get(CAP, "").strip())


def free_memory() -> int:
    return max(capacity() - Allocation.used, 0)


@functools.cache
def _capacity(setting: str) -> int:
    if not setting:
        return min(_USUAL_CAP, (available_memory() or 2 * _USUAL_CAP) // 2)
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([MG])(?:I?B)?", setting.upper())):
        raise InputError(f"{CAP} takes a size such as 512M or 8G, and not {setting!r}")
    return int(float(found[1]) * (1 << (20 if found[2] == "M" else 30)))


def _free(handle: int, size: int) -> None:
    with _library.LOCK:
        _library.runtime().kb_sim_free(handle)
        Allocation.used -= size
