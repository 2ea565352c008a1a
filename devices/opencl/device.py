"""OpenCL, through pyopencl."""

import contextlib
import dataclasses
import functools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from kernelbite.core import cache
from kernelbite.core.errors import DeviceError, InputError
from kernelbite.core.memory import available_memory, new_memory_untouched
from kernelbite.devices import driver_threads
from kernelbite.devices.device import OWNER, SOURCE, Device, Kind, Launch, Memory, compile_error, owner_of
from kernelbite.devices.opencl import _pocl as pocl
from kernelbite.devices.opencl import private_api
from kernelbite.devices.opencl._guard_bands import between_guard_bands, share_bytes
from kernelbite.devices.opencl._huge_pages import ask_for_huge_pages
from kernelbite.devices.opencl._pocl_bitcode import bitcode_in, with_own_names
from kernelbite.devices.opencl._pocl_processor import name_the_processor
from kernelbite.devices.source import Source

OCLGRIND = "Oclgrind"


@functools.cache
def platforms() -> tuple[Any, ...]:
    pocl.before_loading()
    if not driver_threads.WITHHELD:
        return _platforms()
    with pocl.without_threads():
        found = _platforms()
        for platform in found:
            if platform.name == pocl.PLATFORM:
                with contextlib.suppress(cl.Error):
                    platform.get_devices()  # it chooses its driver now at the latest
    return found


def _platforms() -> tuple[Any, ...]:
    try:
        return tuple(private_api.all_platforms())
    except cl.Error:  # the loader's way of saying that there are none
        return ()


@functools.cache
def hardware() -> tuple[Any, ...]:
    """The devices that `opencl:N` counts: GPUs first, and never Oclgrind, which claims to be one."""
    found = []
    for platform in platforms():
        if platform.name != OCLGRIND:
            try:
                found += platform.get_devices()
            except cl.Error:  # a driver whose hardware is absent
                continue
    found = list(dict.fromkeys(found))  # a driver can be registered twice
    for device in found:
        if device.platform.name == pocl.PLATFORM:
            name_the_processor(device)
    return tuple(sorted(found, key=lambda device: not device.type & cl.device_type.GPU))


def _options(source: Source) -> bytes:
    return " ".join(map(_quoted, source.options)).encode()


def _quoted(option: str) -> str:
    """A user's options come with their own quotes. A bare path or value with a space in it gets them here."""
    return option if re.search("[\"']", option) else re.sub(r"^(-I|-D\w+=)?(.* .*)", r'\1"\2"', option)


def _bound(kernel: Any, launch: Launch) -> Any:
    setattr(kernel, SOURCE, None)
    for index, argument in enumerate(launch.args):
        if isinstance(argument, np.generic):
            private_api.set_number(kernel, index, argument)
        else:
            kernel.set_arg(index, argument.handle if isinstance(argument, Memory) else argument)
    return kernel


class OpenCLDevice(Device):
    """One command queue, ours or the caller's."""

    language = "opencl"

    def __init__(self, queue: Any) -> None:
        super().__init__()
        self.queue = queue
        device = queue.device
        self._is_pocl = device.platform.name == pocl.PLATFORM
        self.spec, self.kind = self._classify(device)
        self.name = f"{device.name.strip()}, {'PoCL' if self._is_pocl else device.platform.name}"
        self.identity = " | ".join([device.name, device.version, device.driver_version, device.platform.version])
        exact_division = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self.strict_options = ("-cl-fp32-correctly-rounded-divide-sqrt",) if exact_division else ()
        self.has_float64 = bool(device.double_fp_config)
        self._kernels: dict[tuple[str, str], Any] = {}
        self.last_event: Any = None
        alone = self._is_pocl and self.kind == "cpu" and len(device.platform.get_devices()) == 1
        self.threads_are_optional = alone or self.kind == "checker"
        if self._is_pocl:
            pocl.provide_linker()

    def _classify(self, device: Any) -> tuple[str, Kind]:
        spec = f"opencl:{hardware().index(device)}" if device in hardware() else "opencl"
        return spec, "cpu" if device.type & cl.device_type.CPU else "gpu"

    def _build(self, source: Source) -> Any:
        if source.portable and not self.has_float64:
            raise DeviceError(f"{self} has no float64; `kernelbite devices` lists the others")
        # PoCL has a cache of its own, inside ours, and a program loaded from its binary runs slower.
        if self._is_pocl or self.kind == "checker":
            return self.compile(source)
        binary = cache.cached("opencl", self.cache_key(source), lambda: self.binary(self.compile(source)))
        return self._link(private_api.DriverProgram(self.queue.context, [self.queue.device], [binary]), source)

    def compile(self, source: Source) -> Any:
        """The program, straight from the driver's compiler."""
        return self._link(private_api.DriverProgram(self.queue.context, source.text), source)

    def _link(self, program: Any, source: Source) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                private_api.build_driver_program(program, _options(source), [self.queue.device])
        except cl.Error as error:
            log = program.get_build_info(self.queue.device, cl.program_build_info.LOG)
            # Oclgrind's compiler counts lines from the top, whatever `#line` says.
            log = re.sub(r"\binput\.cl:(\d+)", lambda found: source.origin(int(found[1])), log)
            raise compile_error(self.spec, log or str(error)) from None
        return program

    def binary(self, program: Any) -> bytes:
        devices = program.get_info(cl.program_info.DEVICES)
        return bytes(program.get_info(cl.program_info.BINARIES)[devices.index(self.queue.device)])

    def machine_code(self, source: Source, kernels: frozenset[str], *, by_library: bool) -> object:
        from kernelbite.devices.opencl._machine_code import code_in

        # The option gives PoCL a cache entry of its own, holding only the code that suits every launch shape.
        program = self.compile(dataclasses.replace(source, options=(*source.options, "-DKB_COMPARED")))
        with new_memory_untouched():  # PoCL takes hundreds of megabytes to learn a binary's size
            binary = self.binary(program)
        return code_in(program, binary, self.queue.device, source, kernels)

    def intermediate_code(self, source: Source) -> object:
        """PoCL takes seconds to make a kernel's machine code, and a fifth of one to compile it with no linking."""
        if not self._is_pocl:
            return None
        program = private_api.DriverProgram(self.queue.context, with_own_names(source))
        try:
            with warnings.catch_warnings(action="ignore"), new_memory_untouched():
                private_api.compile_driver_program(program, _options(source), [self.queue.device], [])
                bitcode = bitcode_in(self.binary(program), source)
        except cl.Error:  # `machine_code` says why
            return None
        return bitcode and (source.options, bitcode)

    def may_overlap(self, memories: list[Memory]) -> bool:
        buffers = all(isinstance(memory.handle, cl.MemoryObjectHolder) for memory in memories)
        return super().may_overlap(memories) or not buffers or share_bytes(memories)

    def guarded(self, launch: Launch, findings: list[str], fill: int) -> contextlib.AbstractContextManager[Launch]:
        if self.kind != "cpu":
            return super().guarded(launch, findings, fill)
        return between_guard_bands(self, self.queue, launch, findings, fill)

    def execute(self, launch: Launch) -> None:
        key = (launch.source.digest, launch.kernel)
        if key not in self._kernels:
            try:
                self._kernels[key] = cl.Kernel(self.module(launch.source), launch.kernel)
            except cl.LogicError:
                raise InputError(f"the program has no kernel named {launch.kernel}") from None
        kernel = _bound(self._kernels[key], launch)
        self.last_event = cl.enqueue_nd_range_kernel(self.queue, kernel, launch.threads, launch.group, launch.offset)
        if self.queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            cl.enqueue_barrier(self.queue)

    def replayer(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """Each launch gets a kernel object of its own, which keeps its arguments."""
        if self.kind == "checker" or Device.interceptor is not None:  # they look at each launch
            return super().replayer(launches)
        kernels = [_bound(cl.Kernel(self.module(launch.source), launch.kernel), launch) for launch in launches]

        def replay() -> None:
            for kernel, launch in zip(kernels, launches, strict=True):
                cl.enqueue_nd_range_kernel(self.queue, kernel, launch.threads, launch.group, launch.offset)

        return replay

    def free_memory(self) -> int:
        """OpenCL cannot say what a GPU has free, so there it is all of its memory."""
        total = int(self.queue.device.global_mem_size)
        return total if self.kind == "gpu" else min(total, available_memory() or total)

    def largest_allocation(self) -> int:
        return int(self.queue.device.max_mem_alloc_size)

    def allocate(self, nbytes: int) -> Memory:
        try:
            buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, max(nbytes, 1))
            if self._is_pocl and self.kind == "cpu":
                ask_for_huge_pages(self.queue, buffer)
        except cl.Error as error:
            raise DeviceError(f"{self} cannot allocate {nbytes:,} bytes: {error}") from None
        return Memory(buffer, nbytes, owner_of(buffer))

    def view(self, memory: Memory, start: int, nbytes: int) -> Memory:
        part = memory.handle.get_sub_region(start, nbytes)
        vars(part)[OWNER] = memory.owner
        return Memory(part, nbytes, memory.owner)

    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        if array.size:
            cl.enqueue_copy(self.queue, memory.handle, array)

    def read(self, memory: Memory, array: NDArray[Any]) -> None:
        if array.size:
            cl.enqueue_copy(self.queue, array, memory.handle)

    def finish(self) -> None:
        self.queue.finish()
