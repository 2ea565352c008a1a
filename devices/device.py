"""What every back end offers, and the one place through which each of our launches passes."""

import contextlib
import dataclasses
import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from kernelbite.core.errors import CompileError, DeviceError
from kernelbite.devices.source import Language, Source

Kind = Literal["gpu", "cpu", "checker"]

OWNER = "_kernelbite_owner"
"""A pyopencl buffer takes no weak references, so it holds its `Owner` in this attribute."""
SOURCE = "_kernelbite_source"
"""The attribute in which a pyopencl kernel holds the source to mutate. The back end's own kernels hold None."""

_REGISTERS_OF_A_BLOCK = 65536
_LOG_LINES = 6


class Owner:
    """Stands for one allocation, with all its views, and lives exactly as long. It takes weak references."""


@dataclass(frozen=True, eq=False)
class Memory:
    """Bytes on a device: an OpenCL buffer, or a flat CuPy array of bytes."""

    handle: Any
    nbytes: int
    owner: Owner | None = None
    """None where the allocation's life cannot be followed, as with a program's variable or another library's memory."""


def owner_of(buffer: Any) -> Owner | None:
    """That of a pyopencl buffer. A sub-buffer has one only if it was given its parent's."""
    if not hasattr(buffer, "associated_memobject"):  # shared virtual memory
        return None
    owner: Owner | None = vars(buffer).setdefault(OWNER, Owner() if buffer.associated_memobject is None else None)
    return owner


def cupy_memory(flat: Any) -> Memory:
    """An array of bytes, CuPy's or its stand-in's. CuPy's own has an owner only while its allocator is hooked."""
    allocation = flat.data.mem
    return Memory(flat, flat.nbytes, allocation if isinstance(allocation, Owner) else None)


@dataclass(frozen=True)
class View:
    """How a CUDA kernel is given a buffer: as the address of one of its bytes, and then more fields."""

    offset: int = 0
    tail: bytes = b""
    """Such as an array's shape and strides. A parameter takes as many bytes as its type has."""
    dtype: str = dataclasses.field(default="", compare=False)
    """Of the caller's array, if it is known. It only describes the array, as `shape` and `strides` do."""
    shape: tuple[int, ...] = dataclasses.field(default=(), compare=False)
    strides: tuple[int, ...] = dataclasses.field(default=(), compare=False)
    """In bytes."""


@dataclass(frozen=True)
class Launch:
    """One call of a kernel. An argument is a `Memory`, or whatever the back end's library passes by value."""

    source: Source
    kernel: str
    threads: tuple[int, ...]
    """Threads in all along each axis, not groups."""
    group: tuple[int, ...] | None
    args: tuple[Any, ...]
    offset: tuple[int, ...] | None = None
    shared_bytes: int = 0
    variables: tuple[tuple[str, Memory], ...] = ()
    """The program's own global variables that the host reads or writes, by name."""
    opaque: bool = False
    """An argument, such as an image, cannot be copied."""
    views: tuple[View | None, ...] = ()
    """One for each argument, if a buffer is passed otherwise than by its first address."""

    @property
    def passed(self) -> list[tuple[Any, View]]:
        """Each argument with its view, which means nothing unless it is a `Memory`."""
        return [(argument, view or View()) for argument, view in itertools.zip_longest(self.args, self.views)]

    @property
    def memories(self) -> list[Memory]:
        """Each buffer that the launch can change, once."""
        found = [argument for argument in self.args if isinstance(argument, Memory)]
        return list(dict.fromkeys([*found, *(memory for _, memory in self.variables)]))

    def on_copies(self, copies: Mapping[Memory, Memory]) -> "Launch":
        """The same launch, with each buffer that has a copy replaced by it."""
        args = tuple(copies.get(value, value) if isinstance(value, Memory) else value for value in self.args)
        variables = tuple((name, copies.get(memory, memory)) for name, memory in self.variables)
        return dataclasses.replace(self, args=args, variables=variables)


class Device(ABC):
    """One back end on one piece of hardware. A `Family` in the registry opens it.

    The abstract methods compile, allocate and launch. Where it can, a device also gives `machine_code`, without which
    no mutant is proved equivalent, and `guarded` memory. One of kind "checker" calls `report_fault` with what it finds.
    """

    interceptor: ClassVar[Callable[["Device", Launch], None] | None] = None
    """The mutation engine's hook: when set, it gets every launch and chooses what to execute."""

    spec: str
    """What `--device` calls it."""
    name: str
    kind: Kind
    language: Language
    identity: str
    """Hardware, driver and compiler: what a compiled program or a verdict depends on."""
    strict_options: tuple[str, ...]
    """Compiler options that give IEEE arithmetic."""
    threads_are_optional = False
    """In a process that sets `driver_threads.WITHHELD`, this device can be had with no thread of a driver's."""

    def __init__(self) -> None:
        self._modules: dict[str, Any] = {}
        self._states: dict[int, Memory] = {}
        self.recording: list[Launch] | None = None
        """While it is a list, every launch is added to it."""

    def __str__(self) -> str:
        return f"{self.spec} ({self.name})"

    @property
    def like_gpu(self) -> bool:
        """It takes the launch shapes and tiles of a GPU, as the simulator of one does."""
        return self.kind == "gpu" or self.language == "cuda"

    def launch(self, launch: Launch) -> None:
        if self.recording is not None:
            self.recording.append(launch)
        if Device.interceptor is None:
            self.execute(launch)
        else:
            Device.interceptor(self, launch)

    def replayer(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """What executes `launches` again, in order, at the least cost to the host. The caller keeps them alive."""

        def replay() -> None:
            for launch in launches:
                self.execute(launch)

        return replay

    def module(self, source: Source) -> Any:
        """The compile step: `source`, built and loaded once in a process and once on a machine."""
        if source.digest not in self._modules:
            self._modules[source.digest] = self._build(source)
        return self._modules[source.digest]

    def compile_together(self, sources: Iterable[Source], cores: int) -> None:
        """These will soon be wanted from `module`, which reports any error. A device may compile them side by side."""
        return

    def cache_key(self, source: Source) -> str:
        return f"{self.identity}\n{source.digest}"

    def upload(self, array: NDArray[Any]) -> Memory:
        memory = self.allocate(array.nbytes)
        self.write(memory, array)
        return memory

    def for_output(self, nbytes: int, fill: int | None) -> Memory:
        """A buffer that a kernel is to write, full of the byte `fill` if there is one."""
        return self.allocate(nbytes) if fill is None else self.upload(np.full(nbytes, fill, np.uint8))

    def download(self, memory: Memory) -> NDArray[np.uint8]:
        content = np.empty(memory.nbytes, np.uint8)
        self.read(memory, content)
        return content

    def restore(self, memory: Memory, content: NDArray[np.uint8]) -> None:
        """Put back what `download` gave."""
        self.write(memory, content)

    def never_written(self, memory: Memory) -> int:
        """How many bytes of its allocation a checker would object to a read of."""
        return 0

    def variable(self, source: Source, name: str, nbytes: int) -> Memory:
        """A global variable of a loaded program."""
        raise DeviceError(f"programs on {self} have no global variables")

    def with_state(self, launch: Launch, name: str, nbytes: int) -> tuple[Launch, Memory]:
        """For an instrumented program: the launch that hands it its state words, and the memory that holds them.

        CUDA has them in the global variable `name`. OpenCL has no such variables, so they are the last argument.
        """
        if self.language == "cuda":
            launch = self._with_few_enough_registers(launch)
            return launch, self.variable(launch.source, name, nbytes)
        if nbytes not in self._states:
            self._states[nbytes] = self.allocate(nbytes)
        return dataclasses.replace(launch, args=(*launch.args, self._states[nbytes])), self._states[nbytes]

    def most_threads(self, source: Source, kernel: str) -> float:
        """In a block, given the registers that the kernel uses."""
        return math.inf

    def _with_few_enough_registers(self, launch: Launch) -> Launch:
        """An instrumented kernel uses more than the original, for whose block there may have been just enough."""
        threads = math.prod(launch.group or ())
        if threads <= self.most_threads(launch.source, launch.kernel):
            return launch
        registers = _REGISTERS_OF_A_BLOCK // (128 * math.ceil(threads / 128)) // 8 * 8
        options = (*(one for one in launch.source.options if "-maxrregcount" not in one), f"--maxrregcount={registers}")
        return dataclasses.replace(launch, source=dataclasses.replace(launch.source, options=options))

    def machine_code(self, source: Source, kernels: frozenset[str], *, by_library: bool) -> object:
        """A value that is equal for two sources only if `kernels` do the same in both, on every input.

        With `by_library`, the source is compiled as the user's library would do it. `CompileError` means "cannot tell".
        """
        raise CompileError(f"{self} shows no machine code")

    def intermediate_code(self, source: Source) -> object:
        """If `machine_code` is slow: a value that is equal for two sources only if that would be. Otherwise None."""
        return None

    def may_overlap(self, memories: list[Memory]) -> bool:
        """Two of them may share bytes, as their copies would not."""
        owners = [memory.owner for memory in memories if memory.owner is not None]
        return len(set(owners)) < len(owners)

    def guarded(self, launch: Launch, findings: list[str], fill: int) -> contextlib.AbstractContextManager[Launch]:
        """On a device that would hide a stray write, `launch` on buffers between bands of the byte `fill`.

        When the block ends, results are copied back and each breach is added to `findings`.
        Any other device gives `launch` itself.
        """
        return contextlib.nullcontext(launch)

    @abstractmethod
    def _build(self, source: Source) -> Any:
        """Compile and load, or raise `CompileError`. `module` keeps the result."""

    @abstractmethod
    def execute(self, launch: Launch) -> None:
        """Start the kernel as it is given, past the interceptor."""

    @abstractmethod
    def free_memory(self) -> int: ...

    def largest_allocation(self) -> int:
        return self.free_memory()

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory: ...

    @abstractmethod
    def view(self, memory: Memory, start: int, nbytes: int) -> Memory:
        """Part of an allocation. `start` is a multiple of 4,096."""

    @abstractmethod
    def write(self, memory: Memory, array: NDArray[Any]) -> None:
        """Copy a C-contiguous array to the start of `memory`."""

    @abstractmethod
    def read(self, memory: Memory, array: NDArray[Any]) -> None:
        """Fill a C-contiguous array from the device, once the kernels before have ended."""

    @abstractmethod
    def finish(self) -> None: ...


def compile_error(where: str, log: str) -> CompileError:
    """The compiler's first errors, without the rest of its log."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\berror\b", line)] or lines
    return CompileError(f"the kernel does not compile on {where}:\n  " + "\n  ".join(errors[:_LOG_LINES]))
