"""Where each launch of a compiled program can be seen, and something else run in its place.

It is imported in the program's process, as the stand-in is loaded.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from kernelbite.devices.nvcc.compiles import Compile, compile_of

if TYPE_CHECKING:
    from kernelbite.devices.virtual import streams

Size = tuple[int, int, int]

interceptor: "Callable[[Call], None] | None" = None
"""When set, it gets each launch that a GPU would take, and chooses what to run."""
on_load: "Callable[[Unit], None] | None" = None
"""It gets each unit as that is loaded."""
on_site: Callable[[str], bool] | None = None
"""It answers `kernelbite_site`, which host code can call to learn whether a mutant is active."""

gpu = cast("Gpu", None)
"""Set before any of those is called."""


class Unit:
    """One source's device code."""

    def __init__(self, ptx: str) -> None:
        self.ptx = ptx
        """Empty if another nvcc has left none that can be read."""
        self.registered: dict[str, tuple[int, int]] = {}
        """Each variable that the host can name: the address that it does that by, and the size."""

    @functools.cached_property
    def compile(self) -> Compile | None:
        """None if another nvcc built it."""
        return compile_of(self.ptx)

    def variables(self) -> dict[str, tuple[int, int]]:
        """The address on the device and the size of each, by its mangled name."""
        return {name: (gpu.address_of(self, name), size) for name, (_, size) in self.registered.items()}


@dataclass(frozen=True)
class Call:
    unit: Unit
    symbol: str
    """Mangled."""
    grid: Size
    block: Size
    shared_bytes: int
    arguments: tuple[bytes, ...]
    """One for each parameter."""
    stream: int
    cooperative: bool
    capturing: bool
    """A graph is being captured on its stream."""
    start: Callable[["Call"], None] = field(repr=False)

    def run(self) -> None:
        """As it is described. If a GPU rejects that, the program gets the error."""
        __tracebackhide__ = True
        self.start(self)


class Gpu(ABC):
    """The simulator, or a real one."""

    simulated: bool

    @abstractmethod
    def address_of(self, unit: Unit, variable: str) -> int: ...

    @abstractmethod
    def allocation_at(self, address: int) -> tuple[int, int] | None: ...

    @abstractmethod
    def unfit(self, call: Call) -> str: ...

    @abstractmethod
    def synchronize(self) -> None: ...


def simulated() -> bool:
    return gpu.simulated


def allocation_at(address: int) -> tuple[int, int] | None:
    """The start and the size of the device's allocation that holds it."""
    return gpu.allocation_at(address)


def unfit(call: Call) -> str:
    """Why a GPU would not start it, or nothing."""
    return gpu.unfit(call)


def synchronize() -> None:
    """Wait for a real GPU. On the simulator all work has ended, and waiting would hide a race between streams."""
    gpu.synchronize()


def sim_stream(handle: int) -> "streams.Stream":
    from kernelbite.devices.virtual.api import queues

    return queues.stream_of(handle)
