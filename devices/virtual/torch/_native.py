"""device.cpp, built once for each version of torch, and the memory that it hands out."""

import ctypes
import functools
import gc
from pathlib import Path
from typing import Any

import torch

from kernelbite.core import cache
from kernelbite.core.errors import DeviceError, InputError
from kernelbite.devices.virtual import _library, memory
from kernelbite.devices.virtual._compiler import VARIABLE, Rejected, find_compiler
from kernelbite.devices.virtual.refusal import refusal

_ALLOCATE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(ctypes.c_char_p))
_GRAIN = 512
"""torch counts memory in blocks of this size."""


class Heap:
    def __init__(self) -> None:
        self._blocks: dict[int, memory.Allocation] = {}
        self._why_not = b""
        self.used = self.peak = 0

    def allocate(self, nbytes: int, why_not: Any) -> int | None:
        self.collect()
        try:
            if memory.free_memory() < nbytes <= memory.capacity():
                gc.collect()  # the frames of a failed test hold its tensors in cycles, which a GPU has room for
                self.collect()
            block = memory.Allocation(nbytes)
        except (memory.OutOfMemoryError, InputError) as error:
            if isinstance(error, MemoryError) and memory.capacity() < nbytes + memory.Allocation.used < 40 << 30:
                refusal(f"the memory for this test, which a GPU has: give it smaller tensors, or raise {memory.CAP}")
            why_not[0] = self._why_not = str(error).encode()
            return None
        self._blocks[block.ptr] = block
        self.used += nbytes + -nbytes % _GRAIN
        self.peak = max(self.peak, self.used)
        return block.ptr

    def collect(self) -> None:
        while start := library().kb_torch_take_dead():
            nbytes = self._blocks.pop(start).size
            self.used -= nbytes + -nbytes % _GRAIN


HEAP = Heap()
_allocate = _ALLOCATE(HEAP.allocate)


def install() -> None:
    library().kb_torch_install(_allocate)


@functools.cache
def library() -> ctypes.CDLL:
    compiler, folder = find_compiler(), Path(torch.__file__).parent
    if compiler.is_zig:
        raise DeviceError(f"ziglang cannot build against torch: install g++, or name one in {VARIABLE}")
    text = Path(__file__).with_name("device.cpp").read_text()
    options = ["-std=c++20", f"-I{folder / 'include'}", f"-L{folder / 'lib'}", "-lc10", "-ltorch_cpu"]
    key = f"{torch.__version__} {torch.version.git_version} {compiler}\n{text}"
    try:
        image = cache.cached(_library.SECTION, key, lambda: compiler.extension(text, options))
    except Rejected as log:
        errors = [line for line in str(log).splitlines() if "error" in line] or [str(log)]
        raise DeviceError(f"{compiler} cannot build against it ({errors[0]}): name another in {VARIABLE}") from None
    _library.runtime()
    loaded = _library.load(image)
    address = ctypes.c_void_p
    for name, result, parameters in (
        ("install", None, [_ALLOCATE]),
        ("share_kernel", None, [ctypes.c_char_p]),
        ("limit_host", ctypes.c_size_t, [ctypes.c_size_t]),
        ("take_dead", address, []),
        ("lend", None, [address, address]),
        ("wrap_number", None, [address]),
        ("mark_written", None, [address]),
    ):
        function = getattr(loaded, f"kb_torch_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded


def on_host(tensor: Any) -> Any:
    """A CPU tensor in the same memory, which it does not keep alive."""
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    library().kb_torch_lend(view._cdata, tensor._cdata)
    return view


def wrapped(number: complex) -> Any:
    """What torch makes of a number that is given for a tensor."""
    kinds = {float: torch.float64, complex: torch.complex128}
    tensor = torch.tensor(number, dtype=kinds.get(type(number)), device="cpu")
    library().kb_torch_wrap_number(tensor._cdata)
    return tensor


def mark_written(tensor: Any) -> None:
    with _library.LOCK:
        library().kb_torch_mark_written(tensor._cdata)
