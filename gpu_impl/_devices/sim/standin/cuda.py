"""`cupy.cuda`: what a test asks of the device and its memory pool."""

from typing import Any

from kernelbite.gpu_impl._devices.sim import limits
from kernelbite.gpu_impl._devices.sim.memory import Allocation, OutOfMemoryError, Span
from kernelbite.gpu_impl._devices.sim.standin import streams
from kernelbite.gpu_impl._devices.sim.standin.array import MemoryPointer

_VERSION = 13000


class MemoryPool:
    """Nothing is kept for reuse, so all that it holds is in use."""

    def __init__(self, allocator: object = None) -> None:
        pass

    def malloc(self, size: int) -> MemoryPointer:
        return alloc(size)

    def used_bytes(self) -> int:
        return Allocation.used

    total_bytes = used_bytes

    def free_bytes(self) -> int:
        return 0

    n_free_blocks = free_bytes

    def free_all_blocks(self, stream: object = None) -> None:
        pass

    def get_limit(self) -> int:
        return Allocation.limit

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        Allocation.limit = size if size is not None else int((fraction or 0) * streams.memory_info()[1])


POOL = MemoryPool()


def alloc(size: int) -> MemoryPointer:
    return MemoryPointer(Allocation(size), 0)


def nothing(*_: object, **__: object) -> None:
    """For what only waits, marks a profile, or chooses where memory comes from."""


def _properties(device: int) -> dict[str, Any]:
    streams.check_device(device)
    attributes = streams.ATTRIBUTES
    return {
        "name": b"cuda-sim (simulated)",
        "major": 8,
        "minor": 0,
        "totalGlobalMem": streams.memory_info()[1],
        "totalConstMem": attributes["TotalConstantMemory"],
        "warpSize": attributes["WarpSize"],
        "regsPerBlock": attributes["MaxRegistersPerBlock"],
        "regsPerMultiprocessor": attributes["MaxRegistersPerMultiprocessor"],
        "multiProcessorCount": attributes["MultiProcessorCount"],
        "maxThreadsPerMultiProcessor": attributes["MaxThreadsPerMultiProcessor"],
        "sharedMemPerMultiprocessor": attributes["MaxSharedMemoryPerMultiprocessor"],
        "sharedMemPerBlock": limits.USUAL_SHARED_BYTES,
        "sharedMemPerBlockOptin": limits.MOST_SHARED_BYTES,
        "maxThreadsPerBlock": limits.MOST_THREADS,
        "maxThreadsDim": limits.LARGEST_BLOCK,
        "maxGridSize": limits.LARGEST_GRID,
    }


RUNTIME = {
    "CUDARuntimeError": streams.CUDARuntimeError,
    "is_hip": False,
    "getDevice": lambda: 0,
    "getDeviceCount": lambda: 1,
    "setDevice": streams.check_device,
    "getDeviceProperties": _properties,
    "memGetInfo": streams.memory_info,
    "runtimeGetVersion": lambda: _VERSION,
    "driverGetVersion": lambda: _VERSION,
    "deviceSynchronize": nothing,
    "streamSynchronize": nothing,
}
DEVICE = {"Device": streams.Device, "get_device_id": lambda: 0}
STREAM = {
    "Stream": streams.Stream,
    "Event": streams.Event,
    "get_elapsed_time": streams.get_elapsed_time,
    "get_current_stream": lambda device_id=None: streams.Stream.null,
}
MEMORY = {
    "MemoryPointer": MemoryPointer,
    "MemoryPool": MemoryPool,
    "Memory": Allocation,
    "UnownedMemory": Span,
    "OutOfMemoryError": OutOfMemoryError,
    "alloc": alloc,
    "get_allocator": lambda: POOL.malloc,
    "set_allocator": nothing,
}
