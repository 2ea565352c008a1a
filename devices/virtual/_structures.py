"""The runtime's structures, as runtime/state.h, notes.h and regions.h have them."""

import ctypes
import enum
import functools
import struct

GIVEN = struct.Struct("QQPii")
"""A shared array, a variable or a parameter: its start, size and name, whether races count, and if it is writable."""
PROGRAM = struct.Struct("7P9I0P")
LAUNCH = struct.Struct("3P13I0P")
REGION = struct.Struct("QQP" + "QQP" * 3 + "Q")
"""Its start, size and name. Then what was read, written and updated: two offsets, and a bit for each byte. Last, a
number of bytes that were surely written."""


class Gravity(enum.IntEnum):
    FINDING = 0
    NEVER_WRITTEN = 1
    DOUBT = 2
    REFUSAL = 3
    LACK = 4


class Note(ctypes.Structure):
    _fields_ = (("gravity", ctypes.c_int), ("key", ctypes.c_uint64), ("text", ctypes.c_char * 1008))


class Outcome(ctypes.Structure):
    _fields_ = (
        ("notes", ctypes.POINTER(Note)),
        ("regions", ctypes.c_uint64),
        *((name, ctypes.c_uint32) for name in ("note_count", "region_count", "region_bytes", "printed")),
    )


def address_of(content: bytes) -> int:
    return ctypes.cast(content, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def given(start: int, size: int, name: str, *, watched: bool = True, writable: bool = True) -> bytes:
    return GIVEN.pack(start, size, _text(name)[1], watched, writable)


@functools.cache
def _text(name: str) -> tuple[bytes, int]:
    """Kept for good, since the runtime is given its address."""
    content = name.encode()
    return content, address_of(content)
