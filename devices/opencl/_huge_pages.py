"""Huge pages for a CPU's large buffers, as NumPy asks for its arrays: a fast kernel feels each page fault."""

import ctypes
import mmap
import sys
from typing import Any

import numpy as np
import pyopencl as cl

_LEAST_BYTES = 2**22


def ask_for_huge_pages(queue: Any, buffer: Any) -> None:
    """It is only advice, which the system may ignore. Mapping a CPU's buffer gives its address, and copies nothing."""
    if sys.platform != "linux" or buffer.size < _LEAST_BYTES:
        return
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, buffer.size, np.uint8, is_blocking=False)
    skipped = -mapped.ctypes.data % mmap.PAGESIZE
    start, length = ctypes.c_void_p(mapped.ctypes.data + skipped), ctypes.c_size_t(buffer.size - skipped)
    ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
    mapped.base.release(queue)
