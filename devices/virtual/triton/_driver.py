"""What Triton asks of a GPU's driver."""

import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler import ASTSource, CompilationError

from kernelbite.devices.triton import linking, tuning
from kernelbite.devices.virtual import _limits
from kernelbite.devices.virtual.refusal import refusal
from kernelbite.devices.virtual.triton.launcher import Launcher, Loaded

_NEWER_GPU = re.compile(r"type \w+(?= not supported in this architecture)|.*(?= requires NVIDIA SM\d+)")


def install() -> None:
    real_hash = CUDABackend.hash
    # What is compiled here holds PTX in place of a cubin, so it must not share a GPU's entries in Triton's cache.
    CUDABackend.hash = lambda self: f"{real_hash(self)}-cuda-sim"
    CUDABackend.make_cubin = lambda self, ptx, *_: ptx.encode()
    CUDABackend.parse_options = _naming_newer_gpus(CUDABackend.parse_options)
    ASTSource.make_ir = _naming_newer_gpus(ASTSource.make_ir)
    linking.install()
    tuning.pin()  # the simulator's times say nothing of a GPU's
    drivers = triton.runtime.driver
    drivers._default = drivers._active = _Driver()


def _naming_newer_gpus(step: Callable[..., Any]) -> Callable[..., Any]:
    """What the compiler rejects only for this target is no fault of the kernel's."""

    def named(*args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        try:
            return step(*args, **options)
        except (CompilationError, ValueError) as error:
            cause: BaseException | None = error
            while cause is not None:
                if found := _NEWER_GPU.search(str(cause)):
                    raise refusal(f"Triton's {found[0]}, which needs a newer GPU than the A100 that it is") from None
                cause = cause.__cause__
            raise

    return named


class _Utilities:
    def load_binary(
        self, name: str, ptx: bytes, shared_bytes: int, device: int
    ) -> tuple[Loaded, Loaded, int, int, int]:
        """The module, the function, its registers and spills, and the most threads of a block."""
        loaded = Loaded(name, ptx.decode())
        return loaded, loaded, 32, 0, _limits.MOST_THREADS

    def unload_module(self, module: Loaded) -> None:
        pass

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": _limits.MOST_SHARED_BYTES,
            "max_num_regs": _limits.MOST_REGISTERS,
            "multiprocessor_count": _limits.PROCESSORS,
            "warpSize": 32,
            "sm_clock_rate": _limits.CLOCK_KHZ,
            "mem_clock_rate": _limits.MEMORY_CLOCK_KHZ,
            "mem_bus_width": _limits.BUS_BITS,
        }


class _Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        self.utils, self.launcher_cls = _Utilities(), Launcher
        self.get_device_capability = lambda device=0: (8, 0)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device=0: 0
        self.set_current_device = lambda device: self.get_device_interface().set_device(device)

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", 80, 32)

    def get_benchmarker(self) -> Callable[..., Any]:
        return _time_once

    def get_empty_cache_for_benchmark(self) -> None:
        """There is no cache to flush between timings."""

    def clear_cache(self, cache: None) -> None:
        pass


def _time_once(call: Callable[[], object], quantiles: Sequence[float] | None = None, **_: Any) -> Any:
    start = time.perf_counter()
    call()
    milliseconds = 1000 * (time.perf_counter() - start)
    return [milliseconds] * len(quantiles) if quantiles else milliseconds
