"""`torch.cuda`. Its Python code stays, and the functions under it are ours."""

import functools
import re
import time
import types
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kernelbite.devices.virtual import _limits, memory, streams
from kernelbite.devices.virtual.refusal import refusal
from kernelbite.devices.virtual.torch._native import HEAP

_CUDA = int(torch._C._autograd.DeviceType.CUDA.value)


class Stream(torch.Stream):  # type: ignore[misc]
    """To kernels all are the default stream, so their work runs in the order in which it was given."""

    cuda_stream = priority = 0

    def __new__(cls, device: Any = None, priority: int = 0, **identity: int) -> Any:
        return super().__new__(cls, **identity) if identity else super().__new__(cls, "cuda", priority=priority)

    def synchronize(self) -> None:
        streams.DEFAULT.synchronize()

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream


class Event(torch.Event):  # type: ignore[misc]
    def __new__(cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, **_: bool) -> Any:
        if interprocess:
            raise refusal("events that processes share")
        event = super().__new__(cls, "cuda", enable_timing=enable_timing)
        event.enable_timing = enable_timing
        return event

    def record(self, stream: Any = None) -> None:
        super().record(stream)
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        """torch's own takes no subclass."""
        if not all(event.enable_timing and "_seconds" in vars(event) for event in (self, end_event)):
            raise ValueError("Both events must be created with argument 'enable_timing=True', and be recorded.")
        return 1000 * (end_event._seconds - self._seconds)

    def synchronize(self) -> None:
        streams.DEFAULT.synchronize()


def install() -> None:
    declared = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    for name in re.findall(r"^def (_cuda_\w+)", declared, re.MULTILINE):
        setattr(torch._C, name, _refusing(f"torch.cuda's {name.removeprefix('_cuda_')}"))
    for name, function in _SERVED.items():
        setattr(torch._C, f"_cuda_{name}", function)
    torch._C._has_cuda = True
    # Dynamo's reset imports these from a build that has CUDA.
    vars(torch._C).setdefault("_cuda_CUDAAllocator_AllocatorState", type("AllocatorState", (), {}))
    vars(torch._C).setdefault("_set_cached_tensors_enabled", lambda enabled: None)
    torch._C._accelerator_emptyCache = HEAP.collect
    torch._C._accelerator_isAllocatorInitialized = lambda: True
    torch._C._accelerator_getDeviceStats = _statistics
    torch._C._accelerator_resetPeakStats = _reset_peak
    torch.version.cuda = torch.version.cuda or "13.0"
    seeds = torch.cuda._lazy_seed_tracker.get_calls()
    vars(torch.cuda).update(
        _initialized=True,
        _cached_device_count=1,
        _cudart=types.SimpleNamespace(cudaMemGetInfo=_free_and_total),
        _exchange_device=_exchange_device,
        _maybe_exchange_device=lambda index: _exchange_device(index),  # Dynamo tells the two apart
        _get_device_properties=_properties,
        Stream=Stream,
        Event=Event,
        ExternalStream=_refusing("torch.cuda.ExternalStream"),
    )
    torch.cuda.memory_summary = torch.cuda.memory.memory_summary = _refusing("torch.cuda.memory_summary")
    marks = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")  # no profiler is there to read them
    vars(torch.cuda.nvtx)["_nvtx"] = types.SimpleNamespace(**dict.fromkeys(marks, lambda *_: 0))
    torch.cuda.default_generators = (torch.Generator("cuda"),)
    vars(torch.cuda.streams).update(Stream=Stream, Event=Event)
    vars(torch.cuda.graphs)["_cuda_isCurrentStreamCapturing"] = _SERVED["isCurrentStreamCapturing"]
    torch.cuda.CUDAGraph.__new__ = _refusing("torch's CUDA graphs")
    torch.UntypedStorage.__new__, torch.UntypedStorage.resize_ = _new_storage, _resize_storage
    for seed, _ in filter(None, seeds):
        seed()


def _refusing(what: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> None:
        __tracebackhide__ = True
        raise refusal(what)

    return refuse


def _new_storage(cls: Any, *args: Any, **options: Any) -> Any:
    if options.get("device") is None or torch.device(options["device"]).type != "cuda":
        return torch._C.StorageBase.__new__(cls, *args, **options)
    make = torch.empty if not args or isinstance(args[0], int) else torch.tensor
    return make(*args or (0,), dtype=torch.uint8, device=options["device"]).untyped_storage()


def _resize_storage(storage: Any, nbytes: int) -> Any:
    if storage.device.type == "cuda":
        raise refusal("resizing the storage of a CUDA tensor")
    return torch._C.StorageBase.resize_(storage, nbytes)


def _exchange_device(index: int) -> int:
    if index > 0:
        raise RuntimeError(f"CUDA error: invalid device ordinal: cuda-sim has one GPU, and not cuda:{index}")
    return min(index, 0)


def _set_stream(**identity: int) -> None:
    torch._C._accelerator_setStream(torch.Stream(**identity))


def _free_and_total(device: int) -> tuple[int, int]:
    HEAP.collect()
    return memory.free_memory(), memory.capacity()


def _statistics(device: int) -> dict[str, Any]:
    HEAP.collect()
    counts = {"all": {"current": HEAP.used, "peak": HEAP.peak}}
    return dict.fromkeys(("allocated_bytes", "reserved_bytes", "active_bytes"), counts)


def _reset_peak(device: int) -> None:
    HEAP.collect()
    HEAP.peak = HEAP.used


@functools.cache
def _properties(device: int) -> types.SimpleNamespace:
    return types.SimpleNamespace(
        name="cuda-sim",
        gcnArchName="cuda-sim",
        uuid=uuid.UUID(bytes=b"kernelbite's sim"),
        major=8,
        minor=0,
        total_memory=memory.capacity(),
        multi_processor_count=_limits.PROCESSORS,
        max_threads_per_multi_processor=_limits.THREADS_OF_A_PROCESSOR,
        max_threads_per_block=_limits.MOST_THREADS,
        regs_per_multiprocessor=_limits.MOST_REGISTERS,
        shared_memory_per_block=_limits.USUAL_SHARED_BYTES,
        shared_memory_per_block_optin=_limits.MOST_SHARED_BYTES,
        shared_memory_per_multiprocessor=_limits.SHARED_OF_A_PROCESSOR,
        L2_cache_size=_limits.L2_BYTES,
        clock_rate=_limits.CLOCK_KHZ,
        memory_clock_rate=_limits.MEMORY_CLOCK_KHZ,
        memory_bus_width=_limits.BUS_BITS,
        warp_size=32,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


_SERVED: dict[str, Callable[..., Any]] = {
    "getDeviceCount": lambda: 1,
    "getDevice": lambda: 0,
    "setDevice": _exchange_device,
    "exchangeDevice": _exchange_device,
    "maybeExchangeDevice": _exchange_device,
    "canDeviceAccessPeer": lambda device, peer: False,
    "getArchFlags": lambda: "sm_80",
    "getCompiledVersion": lambda: 13000,
    "synchronize": streams.synchronize,
    "getCurrentStream": lambda device: (torch._C._accelerator_getStream(0).stream_id, 0, _CUDA),
    "getDefaultStream": lambda device: (0, 0, _CUDA),
    "getCurrentRawStream": lambda device: Stream.cuda_stream,
    "setStream": _set_stream,
    "isCurrentStreamCapturing": lambda: False,
    "get_sync_debug_mode": lambda: 0,
    "emptyCache": HEAP.collect,
    "memoryStats": _statistics,
    "resetPeakMemoryStats": _reset_peak,
    "getAllocatorBackend": lambda: "native",
    # There is nothing for these to act on.
    **dict.fromkeys(
        ("init", "sleep", "ipc_collect", "clearCublasWorkspaces", "resetAccumulatedMemoryStats"), lambda *_: None
    ),
}
