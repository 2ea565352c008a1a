"""A source as its language has read it: its sites, and its text with a mutant, a switch, probes or budgets."""

import abc
import pickle
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from kernelbite.core.errors import KernelbiteError
from kernelbite.core.files import write_whole
from kernelbite.devices.device import Device
from kernelbite.devices.source import HARNESS, Source
from kernelbite.mutants.model.mutant import Mutant, Unmutated
from kernelbite.mutants.model.patch import Patch


@dataclass(frozen=True)
class Site:
    mutant: Mutant
    kernels: frozenset[str]
    """The launch names from which it is statically reachable."""
    probes: tuple[int, ...]
    """It was reached if any of these was. With none, it is reached whenever one of `kernels` is launched."""
    number: int | None
    """Its value of `state.SWITCH`; None if it must be compiled singly."""
    risky: bool
    """It can move an address, change a loop's trip count, or part threads before a barrier."""
    guards_memory: bool
    """It steers, and more narrowly can touch memory differently or race."""
    former_id: str = ""
    """The id that earlier releases gave it, which users may have stored; empty if it has always had this one."""
    key: str = ""
    """If it lies in compiled host code, what the switch there calls it. No form of the program holds it then."""


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str
    """NumPy's name for its elements; bytes where they are of no one type."""
    read: bool
    """The kernel does more than store to it or add to it."""
    space: Literal["value", "global", "constant", "local"]
    """A buffer that the kernel cannot write to counts as constant."""
    lanes: int
    """Of a vector; 1 for a number, and 0 for anything else."""
    written: bool = False
    """The kernel may store to the buffer: it is not constant, and is used otherwise than to take an element's value."""


@dataclass(frozen=True, eq=False)
class Program(abc.ABC):
    """It goes between processes by pickle, so it holds plain data and loads no parser.

    The forms of `switched` and `single` talk to the host through the words that `state` describes.
    """

    specialised: ClassVar[bool] = False
    """It is compiled for one launch's constants, without the branches that they rule out."""

    source: Source
    sites: dict[str, Site] = field(repr=False)
    """By mutant id, in source order."""
    unmutated: tuple[Unmutated, ...] = field(repr=False)
    files: dict[str, str] = field(repr=False)
    """The text of each file that a place names."""
    paths: dict[str, Path] = field(repr=False)
    """Where each file that a place names lies."""
    included: frozenset[Path]
    """The other files that were read in, such as headers."""
    parameters: dict[str, tuple[Parameter, ...]] = field(repr=False)
    """By launch name."""
    device: str
    """The identity of the device for which it was read."""
    missed: frozenset[Path] = field(default=frozenset(), kw_only=True, repr=False)
    """Where a header was looked for in vain."""
    untyped: str = field(default="u1", kw_only=True)
    """What a buffer is taken to hold if it is passed inside a structure, or by a pointer to `void`."""

    @property
    def has_harness(self) -> bool:
        """A test of ours has added kernels, which `parameters` leaves out."""
        return self.source.portable and HARNESS in self.source.text

    @property
    def replayable(self) -> bool:
        """Its launches are plain data that any worker can do again, and all that they do is in their buffers."""
        return False

    def inlined(self) -> "Program | None":
        """If its switched form saves compiling by calling what the original inlines, a program that does not."""
        return None

    def definitions(self) -> tuple[tuple[Path, int], ...]:
        """If it is made of single functions of Python files, the resolved file and the line of each `def`."""
        return ()

    def constants(self) -> dict[str, float]:
        """If it is specialised, the parameters that were compiled in as numbers."""
        return {}

    def steering(self) -> frozenset[int] | None:
        """The places of the arguments whose contents can reach an address, a loop or a branch; None if not known."""
        return None

    @property
    @abc.abstractmethod
    def words(self) -> int:
        """The length of the state array."""

    @abc.abstractmethod
    def switched(self, *, record: bool) -> Source:
        """All numbered mutants behind the run-time switch, with budgets and the echo; if `record`, probes too."""

    @abc.abstractmethod
    def single(self, mutant_id: str | None, *, record: bool = False) -> Source:
        """One mutant, or none, compiled in, with budgets and the echo; if `record`, probes too."""

    @abc.abstractmethod
    def bare(self, mutant_id: str | None, kernels: Collection[str] | None = None) -> Source:
        """One mutant, or none, with no instrumentation: for comparing compiled code, and not safe to run.

        If `kernels` are given, others may be left out, which saves compiling them.
        """

    @abc.abstractmethod
    def patched(self, patch: Patch) -> Source | None:
        """The source with a hand-written bug in it, or None if the bug is in no part of it."""

    @abc.abstractmethod
    def reads_alike_on(self, device: Device) -> bool:
        """Whether another device's compiler sees the same program in the source."""


@dataclass(frozen=True, eq=False)
class Refused(Program):
    """A kernel that cannot be mutated, and so runs as it was built. It keeps no other from being judged."""

    why: str

    @property
    def words(self) -> int:
        return 0

    def switched(self, *, record: bool) -> Source:
        raise KernelbiteError(self.why)

    def single(self, mutant_id: str | None, *, record: bool = False) -> Source:
        raise KernelbiteError(self.why)

    def bare(self, mutant_id: str | None, kernels: Collection[str] | None = None) -> Source:
        return self.source

    def patched(self, patch: Patch) -> Source | None:
        return None

    def reads_alike_on(self, device: Device) -> bool:
        return True


def store_program(folder: Path, program: Program) -> None:
    write_whole(_path(folder, program.source.digest), pickle.dumps(program))


def is_stored(folder: Path, digest: str) -> bool:
    return _path(folder, digest).exists()


def load_program(folder: Path, digest: str) -> Program:
    """`digest` is that of its source."""
    program: Program = pickle.loads(_path(folder, digest).read_bytes())
    return program


def _path(folder: Path, digest: str) -> Path:
    return folder / f"{digest}.program"
