"""What the engine and its workers say to each other."""

import enum
import math
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.conformance._quarry import Quarry
from kernelbite.mutants._patches import Patch


@dataclass(frozen=True)
class Scope:
    """Whose kernels count. An entry of `include` or `exclude` is a file or folder."""

    root: Path
    include: tuple[Path, ...] = ()
    exclude: tuple[Path, ...] = ()

    def admits(self, file: Path) -> bool:
        # Source that could not be traced has no file to be included by.
        included = not (self.include and file.exists()) or any(map(file.is_relative_to, self.include))
        return included and not any(map(file.is_relative_to, self.exclude))


@dataclass(frozen=True)
class Setup:
    """What a worker is started with."""

    pytest_arguments: tuple[str, ...]
    scope: Scope
    folder: Path
    """The run's own temporary folder, where workers share their analyses."""
    schemata: bool
    operators: tuple[str, ...]
    skip_red: bool = False


@dataclass(frozen=True)
class Mark:
    operators: tuple[str, ...]
    kernel: str | None


@dataclass(frozen=True)
class Collected:
    """One pytest item."""

    id: str
    function: str
    marks: tuple[Mark, ...]
    explores: bool
    module: str
    """The resolved path of its file."""
    declared: bool
    """An `Op` made it."""

    @property
    def owner(self) -> str:
        """Its class, or else its module."""
        return self.function.rpartition("::")[0]


@dataclass
class Usage:
    """What the kernels did for one test in the clean run."""

    probes: dict[tuple[str, str], set[int]] = field(default_factory=dict)
    """The probes reached, by program digest and kernel."""
    launches: int = 0
    work: int = 0
    """Threads times loop iterations, over all launches: a measure of cost that repeats from run to run."""
    bulk: int = 0
    """Threads times the size of their kernel, in the same units: what a long kernel with no loop costs a checker."""
    peak: int = 0
    """No loop made more iterations than this."""
    listens: bool = False
    """The test asserts on what a checker says."""
    inputs: dict[tuple[str, str], set[str | None]] = field(default_factory=dict)
    """By kernel and parameter: each constant value that it had, and None if it was ever varied."""

    def add(self, other: "Usage") -> None:
        for key, values in other.inputs.items():
            self.inputs.setdefault(key, set()).update(values)
        for key, probes in other.probes.items():
            self.probes.setdefault(key, set()).update(probes)
        self.launches += other.launches
        self.listens |= other.listens
        self.work += other.work
        self.bulk += other.bulk
        self.peak = max(self.peak, other.peak)


@dataclass
class CleanRun:
    test: str
    usage: Usage
    seconds: float = 0.0
    failure: str = ""
    flaky: bool = False
    skipped: str = ""
    remembers: bool = False
    """It launched less the second time, so a result is kept somewhere that a mutant would not reach."""


@dataclass
class Sightings:
    """What a worker has learned beside the tests' results."""

    devices: dict[str, str] = field(default_factory=dict)
    """The device's spec for each program digest."""
    names: set[str] = field(default_factory=set)
    identities: set[str] = field(default_factory=set)
    on_cpu: set[str] = field(default_factory=set)
    """Programs on a CPU device, which hides races and reads out of bounds."""
    singly: set[str] = field(default_factory=set)
    """Programs whose switched form cannot be trusted."""
    notes: set[str] = field(default_factory=set)
    at_import: Usage = field(default_factory=Usage)
    fixtures_launch: bool = False
    """A fixture that outlives a test launches a kernel."""
    files: set[str] = field(default_factory=set)
    """Modules and data that the tests read."""
    foreign: set[str] = field(default_factory=set)
    """Kernels that cannot be hooked."""
    compile_seconds: dict[str, float] = field(default_factory=dict)
    """By program digest."""

    def add(self, other: "Sightings") -> None:
        self.devices.update(other.devices)
        self.names |= other.names
        self.identities |= other.identities
        self.on_cpu |= other.on_cpu
        self.singly |= other.singly
        self.notes |= other.notes
        self.at_import = other.at_import
        self.fixtures_launch |= other.fixtures_launch
        self.files |= other.files
        self.foreign |= other.foreign
        self.compile_seconds |= other.compile_seconds


@dataclass(frozen=True)
class Survey:
    """Run these tests clean. The answer is a list of `CleanRun`, and `Sightings`."""

    tests: tuple[str, ...]


@dataclass(frozen=True)
class Limits:
    """What a test is allowed under a mutant."""

    test: str
    seconds: float
    iterations: int
    work: int


class Until(enum.Enum):
    DETECTED = enum.auto()
    """Stop at the first test that fails, crashes or times out."""
    FAILED = enum.auto()
    """Stop only at a test that fails by its own assertion."""
    END = enum.auto()


@dataclass(frozen=True)
class Trial:
    """Run these tests under one mutant. A `Meeting` comes back for each that does not pass, and then `Done`."""

    mutant: str
    tests: tuple[Limits, ...]
    until: Until = Until.DETECTED
    patch: Patch | None = None
    checked: bool = False
    """Put each launch to the checker first, even on a CPU."""
    nudge: int = 0
    singly: frozenset[str] = frozenset()
    reset_fixtures: bool = False
    fresh: bool = False
    """It needs a new process, with the mutant in place before anything is imported."""
    measured: bool = False
    """Do each launch without the mutant too. Every meeting comes back, with the change to the output."""
    deadline: float = math.inf
    """On the monotonic clock. No test is begun after it, but for the first."""
    quarry: Quarry | None = None
    """The test is an op's search, and is to look for a case that this mutant fails."""


class Result(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    UNSAFE = "unsafe"
    INVALID = "invalid"


@dataclass(frozen=True)
class Meeting:
    """One test under one mutant."""

    test: str
    result: Result
    reason: str = ""
    change: float | None = None

    def ends(self, until: Until) -> bool:
        if self.result is Result.INVALID or self.change == math.inf:
            return True
        if until is Until.DETECTED:
            return self.result in (Result.FAILED, Result.CRASHED, Result.TIMEOUT)
        return until is Until.FAILED and self.result is Result.FAILED


@dataclass(frozen=True)
class Done:
    met: int
    """How many of the trial's tests were run."""
    spoiled: str = ""
    """Why the last result may be the fault of the process; if so, the process is not used again."""
    replaced: bool = False
    """The worker has seen to that itself."""


@dataclass(frozen=True)
class Died:
    """The worker's child has died, and a clean one has taken its place."""

    status: int


@dataclass(frozen=True)
class Comparison:
    """Does this mutant compile to the same code as the original? The answer is a bool."""

    mutant: str
    devices: tuple[tuple[str, str], ...]
    """Each program that holds the mutant, and its device's spec."""
