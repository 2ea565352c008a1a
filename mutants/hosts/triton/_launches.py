"""Handing the launch of a compiled Triton kernel to the interceptor."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import triton
from triton.compiler import ASTSource, CompiledKernel

from kernelbite.core.imports import when_imported
from kernelbite.devices.device import Launch, Memory, View
from kernelbite.devices.source import Source
from kernelbite.devices.triton.describing import describe, describe_unlaunched, note_libraries
from kernelbite.devices.triton.device import Simulated, TritonDevice, device_named
from kernelbite.devices.triton.specialisation import Specialisation
from kernelbite.mutants.hosts import foreign
from kernelbite.mutants.hosts.host import Connection
from kernelbite.mutants.hosts.triton._ownership import is_users, neighbours, settled

_BEFORE_THE_VALUES = 9
"""The grid, the stream, the function, two kinds of metadata and two hooks."""
_INDUCTOR = "torch._inductor.runtime.triton_heuristics"


def install(hooks: Connection) -> None:
    real, launches = CompiledKernel.run.fget, _Launches(hooks)

    def run(kernel: Any) -> Any:
        launcher = real(kernel)
        return functools.partial(_untraced(launches.launch), kernel, launcher) if launches.claims(kernel) else launcher

    CompiledKernel.run = property(run)
    note_libraries()
    when_imported(_INDUCTOR, _name_inductors_copies)


def current_device() -> TritonDevice:
    driver = triton.runtime.driver.active
    simulated = type(driver).__module__.startswith("kernelbite.")
    return device_named(Simulated.spec if simulated else f"cuda:{driver.get_current_device()}")


class _Launches:
    def __init__(self, hooks: Connection) -> None:
        self._hooks, self._is_users = hooks, functools.partial(is_users, hooks.programs)
        self._files: set[str] = set()

    def claims(self, kernel: Any) -> bool:
        if "_kernelbite_claimed" not in vars(kernel):
            kernel._kernelbite_claimed = self._claims(kernel)
        return bool(kernel._kernelbite_claimed)

    def _claims(self, kernel: Any) -> bool:
        if not isinstance(kernel.src, ASTSource):
            foreign.report(f"Triton, compiled from IR: {kernel.name}")
            return False
        if not self._is_users(kernel.src.fn):
            return False
        if (gluon := kernel.src.fn.is_gluon()) or kernel.metadata.target.backend != "cuda":
            foreign.report(f"{'Gluon' if gluon else f'Triton for {kernel.metadata.target.backend}'}: {kernel.name}")
            return False
        return True

    def launch(self, kernel: Any, launcher: Callable[..., None], *args: Any) -> None:
        __tracebackhide__ = True
        plain, hooks, grid = functools.partial(launcher, *args), self._hooks, tuple(map(int, args[:3]))
        if min(grid) < 1:
            plain()
            return
        with hooks.lock:
            device = current_device()
            launch = self._described(device, kernel, grid, args[_BEFORE_THE_VALUES:])
            self._show_neighbours(device, kernel.src.fn)
            if device.kind == "gpu":
                from kernelbite.mutants.hosts.triton import _allocator

                _allocator.install()
                if sys.modules["torch"].cuda.is_current_stream_capturing():
                    hooks.interceptor.missed(
                        device, launch, f"{launch.kernel} is launched while a CUDA graph is captured"
                    )
                    plain()
                    return
            device.finish()
            hooks.interceptor.launch(device, launch, lambda: (plain(), device.finish()))

    def _described(self, device: TritonDevice, kernel: Any, grid: tuple[int, ...], values: tuple[Any, ...]) -> Launch:
        if "_kernelbite_source" not in vars(kernel):
            kernel._kernelbite_source = settled(self._hooks.programs, describe(kernel, self._is_users)).source
            self._hooks.interceptor.built(device, kernel._kernelbite_source)
        source: Source = kernel._kernelbite_source
        given, by_name = Specialisation.of(source), dict(zip(kernel.src.signature, values, strict=True))
        leaves = [leaf for name, kind in given.signature for leaf in _leaves(kind, by_name.get(name))]
        buffers: dict[int, Memory] = {}
        views: list[View | None] = []
        args: list[object] = []
        opaque = any("pointer_type" in function.text for function in given.functions)
        opaque |= "tt.int_to_ptr" in kernel.asm.get("ttir", "")  # the type may be another pointer's, or a global
        for kind, value in leaves:
            tensor = getattr(value, "base", value)  # of `triton.reinterpret`
            if kind.startswith("*") and getattr(tensor, "is_cuda", False):
                # Views of one storage stay one buffer, or the checker's copies would hide a race between them.
                storage = tensor.untyped_storage()
                args.append(buffers.setdefault(storage.data_ptr(), device.memory_of(storage)))
                views.append(_view(tensor, tensor.data_ptr() and tensor.data_ptr() - storage.data_ptr()))
            else:
                args.append(None if kind == "constexpr" else value)
                views.append(None)
                opaque |= kind.startswith(("*", "tensordesc"))
        group = (32 * kernel.metadata.num_warps, 1, 1)
        threads = tuple(programs * size for programs, size in zip(grid, group, strict=True))
        return Launch(source, given.functions[0].name, threads, group, tuple(args), opaque=opaque, views=tuple(views))

    def _show_neighbours(self, device: TritonDevice, function: Any) -> None:
        """As in a C program, the kernels of a file count even if no test launches them."""
        if (file := function.fn.__code__.co_filename) not in self._files:
            self._files.add(file)
            for other in neighbours(function):
                given = settled(self._hooks.programs, describe_unlaunched(other, self._is_users))
                self._hooks.interceptor.built(device, given.source)


def _view(tensor: Any, offset: int) -> View:
    strides = tuple(stride * tensor.element_size() for stride in tensor.stride())
    return View(offset, dtype=str(tensor.dtype).removeprefix("torch."), shape=tuple(tensor.shape), strides=strides)


def _leaves(kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(kind, str):
        yield kind, value
    else:
        for inner, member in zip(kind[0], value, strict=True):
            yield from _leaves(inner, member)


def _untraced(function: Callable[..., None]) -> Callable[..., None]:
    """After a graph break, `torch.compile` would trace whatever Python it meets."""
    disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
    return _disabled(disable, function) if disable else function


@functools.cache
def _disabled(disable: Callable[..., Callable[..., None]], function: Callable[..., None]) -> Callable[..., None]:
    return disable(function)


def _name_inductors_copies() -> None:
    """Inductor compiles its own copy of a user's kernel, in another process, and launches it past Triton."""
    tuner: Any = sys.modules[_INDUCTOR].CachingAutotuner
    run = tuner.run

    @functools.wraps(run)
    def named(self: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(self, "custom_kernel", False):
            foreign.report(f"torch.compile's copy of {self.fn.__name__} (TORCHDYNAMO_DISABLE=1 runs the kernel itself)")
        return run(self, *args, **kwargs)

    tuner.run = named
