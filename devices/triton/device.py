"""The devices on which the forms of a Triton kernel run: `cuda-sim`, as the device or as the checker, and a GPU."""

import contextlib
import dataclasses
import functools
import re
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import triton
from numpy.typing import NDArray
from triton.backends.compiler import GPUTarget

from kernelbite.core.errors import CompileError, DeviceError
from kernelbite.devices.device import OWNER, Device, Launch, Memory, Owner
from kernelbite.devices.faults import DeviceLost
from kernelbite.devices.source import Source
from kernelbite.devices.triton import _compiling
from kernelbite.devices.triton.specialisation import Specialisation

_BY_ARCHITECTURE = re.compile(r"target_info|current_target|capability|make_tensor_descriptor|warp_specialize")
"""What Triton compiles otherwise for a later GPU than for the simulator's."""


class TritonDevice(Device):
    """A launch has an argument for each leaf of the signature. A tensor is its whole storage, and a view."""

    language = "triton"
    strict_options = ()
    target: Any
    _codes: Mapping[Source, _compiling.Code] = {}
    """The forms that were last tried or compiled, which are mostly built next."""

    def _code(self, source: Source) -> _compiling.Code:
        return self._codes.get(source) or _compiling.Code(Specialisation.of(source), self.target)

    def compile_together(self, sources: Iterable[Source], cores: int) -> None:
        """Triton's front end is Python, and stays in this thread. Its passes and ptxas fill its cache from others."""
        codes: dict[Source, _compiling.Code] = {}
        begun = set()
        # The filter of warnings is the process's, and threads that each set it would not put it back.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cores) as threads:
            for source in (source for source in sources if source.digest not in self._modules):
                with contextlib.suppress(CompileError):
                    code = codes[source] = self._code(source)
                    if (key := (code.hash(), Specialisation.of(source).options)) not in begun:
                        begun.add(key)
                        threads.submit(self._compile, code)
        self._codes = codes

    def machine_code(self, source: Source, kernels: frozenset[str], *, by_library: bool) -> object:
        """A kernel that was never launched has no code."""
        if not (given := Specialisation.of(source)).signature:
            return None
        self._codes = {source: _compiling.Code(given, self.target)}
        return self._codes[source]

    def with_state(self, launch: Launch, name: str, nbytes: int) -> tuple[Launch, Memory]:
        """It is the first argument, since the last may have a default or a star."""
        if nbytes not in self._states:
            self._states[nbytes] = self.allocate(nbytes)
        words = self._states[nbytes]
        return dataclasses.replace(launch, args=(words, *launch.args), views=(None, *launch.views)), words

    def execute(self, launch: Launch) -> None:
        __tracebackhide__ = True
        values = (
            self._address(value) + view.offset if isinstance(value, Memory) else value for value, view in launch.passed
        )
        grid = [threads // size for threads, size in zip(launch.threads, launch.group or (1,), strict=True)]
        nested = [_nested(kind, values) for _, kind in Specialisation.of(launch.source).signature]
        self.module(launch.source)((*grid, 1, 1)[:3], self._stream(), nested)

    def memory_of(self, storage: Any) -> Memory:
        """One of torch's. Its Python object lives exactly as long as it does."""
        return Memory(self._handle(storage), storage.nbytes(), vars(storage).setdefault(OWNER, Owner()))

    @abstractmethod
    def _compile(self, code: _compiling.Code) -> Any: ...

    @abstractmethod
    def _handle(self, storage: Any) -> object: ...

    @abstractmethod
    def _address(self, memory: Memory) -> int: ...

    @abstractmethod
    def _stream(self) -> int: ...


class Simulated(TritonDevice):
    spec = "cuda-sim"
    kind = "checker"
    target = GPUTarget("cuda", 80, 32)

    def __init__(self, *, screening: bool) -> None:
        """For `screening` it has every check on, and does without Triton's driver, which is then a GPU's."""
        from kernelbite.devices.virtual.checks import ALL_CHECKS
        from kernelbite.devices.virtual.device import simulator

        super().__init__()
        self._screening, self._simulator = screening, simulator(checks=ALL_CHECKS if screening else None)
        self.name, self.identity = self._simulator.name, f"{self._simulator.identity} | Triton {triton.__version__}"

    def _compile(self, code: _compiling.Code) -> Any:
        return code.lowered()

    def _build(self, source: Source) -> Callable[..., None]:
        from kernelbite.devices.virtual.triton.launcher import Launcher, Loaded, require_room

        code = self._code(source)
        lowered = self._compile(code)
        if not self._screening:
            with _compiling.refusals():
                require_room(lowered)
        run = Launcher(code, lowered, self._simulator.checks if self._screening else None)
        function = Loaded(lowered.name, lowered.ptx)
        return lambda grid, stream, values: run(*grid, stream, function, *[None] * 4, *values)

    def _handle(self, storage: Any) -> object:
        from kernelbite.devices.virtual.memory import Span
        from kernelbite.devices.virtual.standin.array import MemoryPointer, ndarray

        return ndarray(
            storage.nbytes(), np.uint8, MemoryPointer(Span(storage.data_ptr(), storage.nbytes(), storage), 0)
        )

    def _address(self, memory: Memory) -> int:
        return int(memory.handle.data.ptr)

    def _stream(self) -> int:
        return 0

    def free_memory(self) -> int:
        return self._simulator.free_memory()

    def allocate(self, nbytes: int) -> Memory:
        return self._simulator.allocate(nbytes)

    def view(self, memory: Memory, start: int, nbytes: int) -> Memory:
        return self._simulator.view(memory, start, nbytes)

    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        self._simulator.write(memory, array)

    def restore(self, memory: Memory, content: NDArray[np.uint8]) -> None:
        self._simulator.restore(memory, content)

    def never_written(self, memory: Memory) -> int:
        from kernelbite.devices.virtual.memory import never_written

        return never_written(self._address(memory))

    def read(self, memory: Memory, array: NDArray[Any]) -> None:
        self._simulator.read(memory, array)

    def finish(self) -> None:
        self._simulator.finish()


class Gpu(TritonDevice):
    """Through torch, so it needs no CuPy."""

    kind = "gpu"

    def __init__(self, index: int) -> None:
        import torch

        super().__init__()
        self._torch, self._index, self.spec = torch, index, f"cuda:{index}"
        with torch.cuda.device(index):
            self.target = triton.runtime.driver.active.get_current_target()
        self.name = torch.cuda.get_device_name(index)
        self.identity = f"{self.name} | {self.target} | torch {torch.__version__} | Triton {triton.__version__}"

    def _compile(self, code: _compiling.Code) -> Any:
        return code.compiled()

    def _build(self, source: Source) -> Callable[..., None]:
        kernel = self._compile(self._code(source))
        with _compiling.refusals():  # it may need more shared memory than there is
            run, function = kernel.run, kernel.function
        return lambda grid, stream, values: run(*grid, stream, function, kernel.packed_metadata, *[None] * 3, *values)

    def execute(self, launch: Launch) -> None:
        """It waits, so that a fault is laid at the door of its own launch."""
        try:
            super().execute(launch)
            self.finish()
        except RuntimeError as error:
            try:
                self.finish()
            except RuntimeError:  # such an error stays with the context, and every later call fails
                raise DeviceLost(f"{launch.kernel} lost the CUDA context: {str(error).splitlines()[0]}") from None
            raise

    def _handle(self, storage: Any) -> object:
        with self._torch.inference_mode(False):
            return self._torch.empty(0, dtype=self._torch.uint8, device=storage.device).set_(storage)

    def _address(self, memory: Memory) -> int:
        return int(memory.handle.data_ptr())

    def _stream(self) -> int:
        return int(triton.runtime.driver.active.get_current_stream(self._index))

    def free_memory(self) -> int:
        return int(self._torch.cuda.mem_get_info(self._index)[0])

    def allocate(self, nbytes: int) -> Memory:
        with self._torch.inference_mode(False):  # or it could not be written to outside that mode
            return Memory(self._torch.zeros(nbytes, dtype=self._torch.uint8, device=self.spec), nbytes)

    def view(self, memory: Memory, start: int, nbytes: int) -> Memory:
        return Memory(memory.handle[start : start + nbytes], nbytes, memory.owner)

    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        memory.handle[: array.nbytes].copy_(self._torch.from_numpy(array.reshape(-1).view(np.uint8)))

    def read(self, memory: Memory, array: NDArray[Any]) -> None:
        self._torch.from_numpy(array.reshape(-1).view(np.uint8)).copy_(memory.handle[: array.nbytes])

    def finish(self) -> None:
        self._torch.cuda.synchronize(self._index)


@functools.cache
def device_named(spec: str) -> TritonDevice:
    return Simulated(screening=False) if spec == Simulated.spec else Gpu(int(spec.partition(":")[2]))


def checker_for(source: Source) -> TritonDevice:
    functions = Specialisation.of(source).functions
    if found := _BY_ARCHITECTURE.search(repr([(function.text, function.names) for function in functions])):
        raise DeviceError(f"with {found[0]}, the kernel that {Simulated.spec} would check is not the GPU's")
    return _checker()


@functools.cache
def _checker() -> TritonDevice:
    return Simulated(screening=True)


def _nested(kind: Any, values: Iterator[object]) -> object:
    return next(values) if isinstance(kind, str) else tuple(_nested(inner, values) for inner in kind[0])
