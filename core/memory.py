"""The host's memory: how much it can still give, and what it holds when it is given."""

import contextlib
import ctypes
import re
from collections.abc import Iterator
from pathlib import Path

_M_PERTURB = -6
_zeroing = False


def available_memory() -> int | None:
    """In bytes, or None where the system does not say."""
    try:
        found = re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text())
    except OSError:
        return None
    return int(found[1]) * 1024 if found else None


def zero_new_memory(zeroing: bool = True) -> None:
    """From now on, all that `malloc` gives in this process."""
    global _zeroing
    if zeroing != _zeroing:
        _zeroing = zeroing
        with contextlib.suppress(AttributeError):  # only glibc has this
            ctypes.CDLL(None).mallopt(_M_PERTURB, 0xFF if zeroing else 0)


@contextlib.contextmanager
def new_memory_untouched() -> Iterator[None]:
    """For a library that asks for far more than it uses."""
    before = _zeroing
    zero_new_memory(False)
    try:
        yield
    finally:
        zero_new_memory(before)
