"""CUDA's runtime on the simulator: its kernels, their variables and its errors. Other calls are refused by name."""

import contextlib
import ctypes
import functools
import itertools
import re
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from kernelbite.devices.cudart import _runtime
from kernelbite.devices.cudart._kernels import Entry, Kernels
from kernelbite.devices.cudart.declarations import Declarations, is_per_thread, plain_name, put_int, put_word, words
from kernelbite.devices.cudart.launches import Call, Size, Unit
from kernelbite.devices.virtual import memory
from kernelbite.devices.virtual.api import errors, queues
from kernelbite.devices.virtual.api.functions import LoadedKernel
from kernelbite.devices.virtual.checks import Check, chosen_checks
from kernelbite.devices.virtual.module import Module
from kernelbite.devices.virtual.refusal import refusal

_INVALID_CONFIGURATION, _INVALID_SYMBOL, _INVALID_FUNCTION = 9, 13, 98
_PER_THREAD = 2
_USUAL_REGISTERS = 32
_NEED_NO_GPU = ("cudaGetErrorName", "cudaGetErrorString", "cudaCreateChannelDesc", "cudaRuntimeGetVersion")
_OF_A_LIBRARY = re.compile(r"_ZN(3cub|6thrust)")
"""cub's scans read what other blocks are still writing, and its loads go past what was written."""
_HINTS = (
    "Ignore",
    "AccessPolicyWindow",
    "SynchronizationPolicy",
    "Priority",
    "MemSyncDomain",
    "PreferredSharedMemoryCarveout",
)
_UNFUSED = re.compile(r"(^|[ ,=])--?fmad[= ]false")
_FAMILIES = {
    "cuDNN": "cudnn.*",
    "cuFFT": "cufft.*",
    "cuRAND's host API": "curand.*",
    "cuSOLVER": "cusolver.*",
    "cuSPARSE": "cusparse.*",
    "NCCL": "nccl.*",
    "the driver's API": "cu[A-Z].*|.*DriverEntryPoint.*",
    "interoperation with graphics": ".*(Graphics|cudaGL|EGL|VDPAU).*",
    "graphs": ".*(Graph|Capture).*",
    "textures": ".*(Texture|Surface|Array).*",
    "memory that processes share": ".*Ipc.*",
}


class _OfTheThread(threading.local):
    def __init__(self) -> None:
        self.error = 0
        self.configurations: list[tuple[bytes, bytes, int, int]] = []


class Simulated(Kernels):
    simulated = True

    def __init__(self, declared: Declarations) -> None:
        super().__init__(declared)
        self._thread, self._handles = _OfTheThread(), itertools.count(0x10, 0x10)
        self._symbols: dict[int, tuple[Unit, str]] = {}
        self._module, self._loaded = functools.cache(_module_of), functools.cache(self._load)
        self._calls = _runtime.calls(declared, self._symbol) | self._own_calls()

    def functions(self) -> Callable[[str], Callable[..., Any] | int]:
        real = ctypes.CDLL(self.declared.real)

        def function_of(name: str) -> Callable[..., Any] | int:
            plain = plain_name(name)
            if name in _NEED_NO_GPU:
                return ctypes.cast(real[name], ctypes.c_void_p).value or 0
            if name.startswith("cublas"):
                return functools.partial(self._cublas, plain)
            if plain not in self._calls:
                return functools.partial(_refuse, plain)
            streams = [index for index, kind in enumerate(self.declared.parameters(name)) if kind == "stream"]
            return functools.partial(self._serve, plain, streams * is_per_thread(name))

        return function_of

    def parameter_sizes(self, entry: Entry) -> list[int]:
        return [parameter.size for parameter in self._loaded(entry).kernel.parameters]

    def address_of(self, unit: Unit, variable: str) -> int:
        return self._module(unit).variable(variable).ptr

    def allocation_at(self, address: int) -> tuple[int, int] | None:
        found = memory.find(address)
        return None if found is None else (found.ptr, found.size)

    def unfit(self, call: Call) -> str:
        return self._loaded(Entry(call.unit, call.symbol)).unfit(call.grid, call.block, call.shared_bytes)

    def synchronize(self) -> None:
        """All work has ended."""

    def _serve(self, name: str, own_streams: list[int], *arguments: Any) -> Any:
        __tracebackhide__ = True
        if own_streams:
            arguments = tuple(value or _PER_THREAD * (at in own_streams) for at, value in enumerate(arguments))
        try:
            return self._calls[name](*arguments)
        except RuntimeError as error:
            if not hasattr(error, "status"):
                raise
            if error.status == errors.INVALID_VALUE and (why := str(error).partition("(")[2]):
                self.unheeded = f"{name} did nothing ({why}"
            self._thread.error = error.status
            return error.status

    def _cublas(self, name: str, *arguments: Any) -> Any:
        __tracebackhide__ = True
        return self._cublas_calls.get(name, functools.partial(_refuse, name))(*arguments)

    @functools.cached_property
    def _cublas_calls(self) -> dict[str, Callable[..., Any]]:
        from kernelbite.devices.cudart import _cublas, _cublas_lt

        return _cublas.calls(self.declared) | _cublas_lt.calls(self.declared)

    def _own_calls(self) -> dict[str, Callable[..., Any]]:
        def resident(out: int, kernel: int, block: int, shared: int, flags: int = 0) -> None:
            put_int(out, self._loaded(self._entry(kernel)).resident_blocks(block, shared) if block > 0 else 0)

        return {
            "kernelbite_site": self.site,
            "__cudaRegisterFatBinary": self._add_unit,
            "__cudaRegisterFatBinaryEnd": self.loaded,
            "__cudaUnregisterFatBinary": lambda unit: None,
            "__cudaInitModule": lambda unit: 1,
            "__cudaRegisterFunction": self.add_kernel,
            "__cudaRegisterVar": self._add_variable,
            "__cudaRegisterManagedVar": self._add_managed,
            "__cudaPushCallConfiguration": self._push,
            "__cudaPopCallConfiguration": self._pop,
            **dict.fromkeys(("__cudaGetKernel", "cudaGetKernel"), put_word),
            **dict.fromkeys(("__cudaLaunchKernel", "cudaLaunchKernel"), self._launch),
            "cudaLaunchCooperativeKernel": functools.partial(self._launch, cooperative=True),
            "cudaLaunchKernelExC": self._launch_configured,
            "cudaGetLastError": functools.partial(self._last_error, clear=True),
            "cudaPeekAtLastError": functools.partial(self._last_error, clear=False),
            "cudaFuncGetAttributes": self._get_attributes,
            "cudaFuncSetAttribute": self._set_attribute,
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor": resident,
            "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags": resident,
        }

    def _add_unit(self, wrapper: int) -> int:
        self.add_unit(handle := next(self._handles), wrapper)
        return handle

    def _add_variable(self, unit: int, host: int, device: int, name: int, *rest: int) -> None:
        self.add_variable(unit, host, device, name, *rest)
        self._symbols[host] = self.units[unit], ctypes.string_at(name).decode()

    def _add_managed(self, unit: int, pointer: int, device: int, name: int, *rest: int) -> None:
        address = self.address_of(self.units[unit], ctypes.string_at(name).decode())
        put_word(pointer, address)
        self._add_variable(unit, address, device, name, *rest)

    def _symbol(self, host: int) -> memory.Allocation:
        if host not in self._symbols:
            raise errors.runtime_error(_INVALID_SYMBOL)
        unit, name = self._symbols[host]
        return self._module(unit).variable(name)

    def _entry(self, kernel: int) -> Entry:
        if kernel not in self.entries:
            raise errors.runtime_error(_INVALID_FUNCTION)
        return self.entries[kernel]

    def _load(self, entry: Entry) -> LoadedKernel:
        return LoadedKernel(self._module(entry.unit).kernel(entry.symbol))

    def _last_error(self, *, clear: bool) -> int:
        error, self.unheeded = self._thread.error, ""
        self._thread.error *= not clear
        return error

    def _get_attributes(self, out: int, kernel: int) -> None:
        loaded = self._loaded(self._entry(kernel))
        values = {
            "sharedSizeBytes": loaded.kernel.shared_bytes,
            "maxThreadsPerBlock": loaded.kernel.most_threads,
            "maxDynamicSharedSizeBytes": loaded.most_dynamic_shared,
            "preferredShmemCarveout": loaded.carveout,
        }
        versions = dict.fromkeys(("ptxVersion", "binaryVersion"), 80)
        self.declared.fill("cudaFuncAttributes", out, values | versions | {"numRegs": _USUAL_REGISTERS})

    def _set_attribute(self, kernel: int, attribute: int, value: int) -> None:
        if not self._loaded(self._entry(kernel)).set(attribute, value):
            raise errors.runtime_error(errors.INVALID_VALUE)

    def _push(self, grid: Any, block: Any, shared: int, stream: int) -> None:
        self._thread.configurations.append((bytes(grid), bytes(block), shared, stream))

    def _pop(self, *places: int) -> None:
        grid, block, shared, stream = self._thread.configurations.pop()
        ctypes.memmove(places[0], grid, len(grid))
        ctypes.memmove(places[1], block, len(block))
        put_word(places[2], shared)
        put_word(places[3], stream)

    def _launch(self, kernel: int, grid: Any, block: Any, *rest: int, cooperative: bool = False) -> int:
        __tracebackhide__ = True
        pointers, shared, stream = rest
        return self._submit(kernel, words(grid), words(block), pointers, shared, stream, cooperative)

    def _launch_configured(self, config: int, kernel: int, pointers: int) -> int:
        __tracebackhide__ = True
        grid, block, shared, stream, attributes = self.configured(config)
        prefix = "cudaLaunchAttribute"
        names = {number: name.removeprefix(prefix) for name, number in self.declared.enums.items() if prefix in name}
        asked = {names.get(number, "") for number, at in attributes.items() if ctypes.c_int.from_address(at).value}
        if lacked := sorted(asked - {*_HINTS, "Cooperative", "ProgrammaticStreamSerialization"}):
            raise refusal(f"launches with {prefix}{lacked[0]}")
        return self._submit(kernel, grid, block, pointers, shared, stream, "Cooperative" in asked)

    def _submit(
        self, kernel: int, grid: Size, block: Size, pointers: int, shared: int, stream: int, cooperative: bool
    ) -> int:
        __tracebackhide__ = True
        queues.stream_of(stream)
        return self.launch(self._entry(kernel), grid, block, pointers, shared, stream, cooperative, self._start)

    def _start(self, call: Call) -> int:
        __tracebackhide__ = True
        kernel = self._loaded(Entry(call.unit, call.symbol)).kernel
        if why := self.unfit(call):
            if all(call.grid):  # else there was no work to lose
                self.unheeded = f"{kernel.name} was not launched, since {why}"
            self._thread.error = errors.INVALID_VALUE if "shared memory" in why else _INVALID_CONFIGURATION
            return self._thread.error
        checks = chosen_checks() & (Check.BOUNDS | Check.STREAMS if _OF_A_LIBRARY.match(call.symbol) else ~Check(0))
        stream = queues.stream_of(call.stream)
        kernel.launch(
            call.grid, call.block, call.arguments, shared_bytes=call.shared_bytes, checks=checks, stream=stream
        )
        return 0


def _module_of(unit: Unit) -> Module:
    if not unit.ptx:
        raise refusal("device code that was compiled by another nvcc than the one that kernelbite put on the PATH")
    if unit.compile is None:
        return Module(unit.ptx)
    texts = {}  # for a finding to name parameters, and quote lines
    with contextlib.suppress(OSError):
        texts[unit.compile.source.name] = unit.compile.source.read_text(errors="replace")
    return Module(unit.ptx, texts, fusing=not _UNFUSED.search(" ".join(unit.compile.flags)))


def _refuse(name: str, *arguments: object) -> NoReturn:
    __tracebackhide__ = True
    family = next((family for family, pattern in _FAMILIES.items() if re.fullmatch(pattern, name)), None)
    raise refusal(f"{family} ({name})" if family else name)
