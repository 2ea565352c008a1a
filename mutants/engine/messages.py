"""What the engine and its workers say to each other."""

import enum
import math
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

from kernelbite.mutants.model.given import Given
from kernelbite.mutants.model.patch import Patch

STOPPED = "stopped"
"""The file in a worker's folder where a test's child process leaves `Seen.stopped`."""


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

    runner: str
    arguments: tuple[str, ...]
    """The runner's."""
    scope: Scope
    listing: bool = field(default=False, kw_only=True)
    """No mutant will be run."""
    quick: bool = field(default=False, kw_only=True)
    """Few will be, and there is no audit."""
    stressed: bool = field(default=False, kw_only=True)
    """Tests will be run on harder inputs, so their random generators and their fresh memory are hooked."""
    kernels: tuple[str, ...] = field(default=(), kw_only=True)
    """If there are any, only their mutants will be."""
    cores: int = field(default=1, kw_only=True)
    """Its share of the machine's."""
    folder: Path
    """The run's own temporary folder, where workers share their analyses."""
    schemata: bool
    operators: tuple[str, ...]
    skip_red: bool = False
    harmless: tuple[str, ...] = ()
    """Patterns of the variables in which, as the project says, a test leaves nothing that matters to another."""
    seconds: float = math.inf
    """What one test may take with no mutant."""


@dataclass(frozen=True)
class Mark:
    operators: tuple[str, ...]
    kernel: str | None


@dataclass(frozen=True)
class Collected:
    """One test."""

    id: str
    function: str
    marks: tuple[Mark, ...]
    explores: bool
    module: str
    """The resolved path of its file, if it has one."""
    declared: bool
    """An `Op` made it."""

    @property
    def owner(self) -> str:
        """Its class, or else its module."""
        return self.function.rpartition("::")[0]


@dataclass(frozen=True)
class Greeting:
    """A worker's first message."""

    tests: list[Collected]
    forks: bool
    """It can give each request a copy of itself in which no test has run."""


@dataclass
class Usage:
    """What the kernels did for one test in the clean run."""

    probes: dict[tuple[str, str], set[int]] = field(default_factory=dict)
    """The probes reached, by program digest and kernel."""
    launches: int = 0
    borrowed: int = 0
    """Those of the launches that a fixture made for many tests at once."""
    work: int = 0
    """Threads times loop iterations, over all launches: a measure of cost that repeats from run to run."""
    bulk: int = 0
    """Threads times the size of their kernel, in the same units: what a long kernel with no loop costs a checker."""
    peak: int = 0
    """No loop made more iterations than this."""
    listens: bool = False
    """The test asserts on what a checker says."""
    raises: bool = False
    """A launch raised a fault, as a device assertion does. If the test passes, it expects that."""
    inputs: dict[tuple[str, str], set[str | None]] = field(default_factory=dict)
    """By kernel and parameter: each constant value that it had, and None if it was ever varied."""
    given: dict[str, Given] = field(default_factory=dict)
    """By kernel."""
    fed: int = 0
    """A checksum of all that the kernels were given to read."""
    passed: set[str] = field(default_factory=set)
    """The keys of the sites that were reached in compiled host code."""
    compared: list[object] = field(default_factory=list)
    """The records of the test's comparisons."""

    def add(self, other: "Usage") -> None:
        self.compared += other.compared
        for key, values in other.inputs.items():
            self.inputs.setdefault(key, set()).update(values)
        for kernel, given in other.given.items():
            self.given[kernel] = given.joined(self.given[kernel]) if kernel in self.given else given
        for key, probes in other.probes.items():
            self.probes.setdefault(key, set()).update(probes)
        self.launches += other.launches
        self.fed += other.fed
        self.passed |= other.passed
        self.listens |= other.listens
        self.raises |= other.raises
        self.work += other.work
        self.bulk += other.bulk
        self.peak = max(self.peak, other.peak)


@dataclass
class CleanTest:
    test: str
    usage: Usage
    seconds: float = 0.0
    failure: str = ""
    cause: str = ""
    """The failure in a line."""
    flaky: bool = False
    """It passed after it had failed."""
    skipped: str = ""
    leaves: dict[str, bool] = field(default_factory=dict)
    """What it leaves behind, by name, and whether tests of other modules can meet that too."""
    wrote: set[str] = field(default_factory=set)
    """The files that it changed."""
    read: set[str] = field(default_factory=set, kw_only=True)
    spent: bool = False
    """It passed the first time that its process ran it, and never again."""
    resets: set[str] = field(default_factory=set)
    """What it sets up anew before it uses it, so that it does not matter how another test has left it."""


@dataclass
class Reads:
    """What the tests asked of the world outside their process."""

    files: set[str] = field(default_factory=set)
    """Modules and data."""
    modules: set[str] = field(default_factory=set)
    """Those of the files that are the project's code, resolved."""
    probed: set[str] = field(default_factory=set)
    """Paths of which they asked only whether they exist, or how large they are."""
    listed: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    native: set[str] = field(default_factory=set)
    """Libraries with machine code of their own, which could read a file unseen."""
    unseen: set[str] = field(default_factory=set)
    """What is known to read files unseen."""

    def add(self, other: "Reads") -> None:
        for name, found in vars(other).items():
            vars(self)[name] |= found


@dataclass(frozen=True)
class Sample:
    """One launch, by which to tell what a kernel computes. A buffer is its type, its first bytes and its length."""

    inputs: tuple[tuple[str, bytes, int], ...]
    outputs: tuple[tuple[str, bytes, int], ...]
    scalars: tuple[float, ...]


@dataclass
class Observations:
    """What a worker has learned beside the tests' results."""

    devices: dict[str, str] = field(default_factory=dict)
    """The device's spec for each program digest."""
    names: set[str] = field(default_factory=set)
    identities: set[str] = field(default_factory=set)
    unchecked: set[str] = field(default_factory=set)
    """Programs on a device that hides races and reads out of bounds."""
    older: set[str] = field(default_factory=set)
    """Programs of hosts that are older than some operators, whose mutants are then scored only on request."""
    unguarded: set[str] = field(default_factory=set)
    """Programs on a device that a stray or hung kernel can take down."""
    singly: set[str] = field(default_factory=set)
    """Programs whose switched form cannot be trusted."""
    inlined: set[str] = field(default_factory=set)
    """Programs whose switched form can be trusted only with its functions inlined."""
    unfaithful: dict[tuple[str, str], str] = field(default_factory=dict)
    """Why no form of a kernel can be trusted, by program digest and kernel."""
    refused: dict[tuple[str, str], str] = field(default_factory=dict)
    """Why a simulator would not do some launch, by program digest and kernel."""
    settings: dict[str, dict[str, bool]] = field(default_factory=dict)
    """By kernel, the settings among which a tuner chooses, and whether each was ever chosen."""
    unsteady: set[str] = field(default_factory=set)
    """Programs that give other bits from one launch to the next."""
    faults: set[tuple[str, str]] = field(default_factory=set)
    """Each unmutated kernel that a guard band objects to, and the objection."""
    notes: set[str] = field(default_factory=set)
    wrapped: set[tuple[Path, int]] = field(default_factory=set)
    """The file and line of each call that handed a library snippets to wrap in a kernel."""
    at_import: Usage = field(default_factory=Usage)
    wrote_at_import: set[str] = field(default_factory=set)
    helpers: set[str] = field(default_factory=set)
    """The test modules that other modules import."""
    fixtures_launch: bool = False
    """A fixture that outlives a test launches a kernel."""
    reads: Reads = field(default_factory=Reads)
    foreign: set[str] = field(default_factory=set)
    """Kernels that cannot be hooked."""
    unhooked_code: dict[str, str] = field(default_factory=dict)
    """The names of the project's code that such a kernel was launched with, and that kernel's."""
    ways: str = ""
    """Those of launching a kernel that can be, in words."""
    compile_seconds: dict[str, float] = field(default_factory=dict)
    """By program digest."""
    samples: dict[tuple[str, int], Sample] = field(default_factory=dict)
    """Of each kernel's first launches."""

    def choose(self, kernel: str, settings: dict[str, bool]) -> None:
        known = self.settings.setdefault(kernel, {})
        known |= {setting: chosen or known.get(setting, False) for setting, chosen in settings.items()}

    def about(self, digests: set[str]) -> "Observations":
        """All that the verdicts in these programs rest on, and none of what is only told."""
        return Observations(
            devices={digest: spec for digest, spec in self.devices.items() if digest in digests},
            identities=self.identities,
            unchecked=self.unchecked & digests,
            older=self.older & digests,
            unguarded=self.unguarded & digests,
            singly=self.singly & digests,
            inlined=self.inlined & digests,
            unfaithful={key: why for key, why in self.unfaithful.items() if key[0] in digests},
            refused={key: why for key, why in self.refused.items() if key[0] in digests},
            unhooked_code=self.unhooked_code,
            unsteady=self.unsteady & digests,
            fixtures_launch=self.fixtures_launch,
            reads=self.reads,
        )

    def add(self, other: "Observations") -> None:
        self.samples |= other.samples
        self.devices.update(other.devices)
        self.names |= other.names
        self.identities |= other.identities
        self.unchecked |= other.unchecked
        self.older |= other.older
        self.unguarded |= other.unguarded
        self.singly |= other.singly
        self.inlined |= other.inlined
        self.unfaithful |= other.unfaithful
        self.refused |= other.refused
        for kernel, settings in other.settings.items():
            self.choose(kernel, settings)
        self.unsteady |= other.unsteady
        self.faults |= other.faults
        self.notes |= other.notes
        self.wrapped |= other.wrapped
        self.at_import = other.at_import
        self.wrote_at_import |= other.wrote_at_import
        self.helpers |= other.helpers
        self.fixtures_launch |= other.fixtures_launch
        self.reads.add(other.reads)
        self.foreign |= other.foreign
        self.unhooked_code |= other.unhooked_code
        self.ways = other.ways
        self.compile_seconds |= other.compile_seconds


@dataclass(frozen=True)
class Survey:
    """Run these tests clean: observed, and then plain. The answer is a list of `CleanTest`, and `Observations`."""

    tests: tuple[str, ...]


@dataclass(frozen=True)
class Rehearsal:
    """Run these tests clean, once and in their order, in a process that has run none. The answer is a survey's."""

    tests: tuple[str, ...]
    observed: bool
    unrepeatable: frozenset[str] = frozenset()
    """Tests whose launches the observer must not do twice."""


@dataclass(frozen=True)
class Limits:
    """What a test is allowed under a mutant."""

    test: str
    seconds: float
    iterations: int
    work: int
    prepares: bool = False
    """It is run only for what it leaves to later tests."""
    raises: bool = False
    """It expects a fault, so a fault is left for it to judge."""


class Until(enum.Enum):
    DETECTED = enum.auto()
    """Stop at the first test that fails, crashes or times out."""
    FAILED = enum.auto()
    """Stop only at a test that fails by its own assertion."""
    END = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Planting:
    """What becomes of each launch in a trial."""

    mutant: str
    patch: Patch | None = None
    key: str = ""
    """That of its site, if the mutant lies in compiled host code."""
    idle: bool = False
    """No kernel is run at all, to see whether a test can fail."""
    nudge: int = 0
    planted: bool = True
    """Off, it is a control: all is as it would be for the mutant, but for the bug itself."""
    checked: bool = False
    """Put each launch to the checker first, even where safety does not call for that."""
    measured: bool = False
    """Do each launch without the mutant too. Every run comes back, with the change to the output."""
    poisoned: bool = True
    """Off, guard bands hold zeros, as the memory around a buffer often does."""
    singly: frozenset[str] = frozenset()
    inlined: frozenset[str] = frozenset()
    faults: frozenset[str] = frozenset()
    """What guard bands say of the unmutated kernels, and so is no mutant's doing."""
    asked: object = None
    """What is to be done to the test's inputs. With it, what the test draws and compares is recorded."""
    hardened: bool = False
    """No kernel is known to be safe on these inputs, so every launch is treated as a risky mutant's."""

    @property
    def host_patch(self) -> Patch | None:
        """A bug that must be planted in the host's code before that is loaded."""
        return self.patch if self.planted and self.patch is not None and self.patch.host else None


@dataclass(frozen=True)
class Trial:
    """Run these tests under one mutant. Each `TestRun` that says more than "passed" comes back, and then `Done`."""

    planting: Planting
    tests: tuple[Limits, ...]
    _: KW_ONLY
    until: Until = Until.DETECTED
    reset_fixtures: bool = False
    fresh: bool = False
    """It needs a new process, with the mutant in place before anything is imported."""
    deadline: float = math.inf
    """On the monotonic clock. No test is begun after it, but for the first."""
    replays: bool = True
    """A test's recorded launches may stand in for it."""
    hunt: object = None
    """The test is an op's search, and this tells it to look for a case that the mutant fails."""

    def but(self, **changes: bool) -> "Trial":
        """With another planting."""
        return replace(self, planting=replace(self.planting, **changes))  # type: ignore[arg-type]


class Result(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    UNSAFE = "unsafe"
    INVALID = "invalid"


@dataclass(frozen=True)
class Fed:
    """The record of what a launch was given."""

    digest: int
    poisoned: bool
    """Some of it is memory that nothing had written."""


@dataclass
class Seen:
    """What the launches of one test have shown in a trial."""

    stopped: tuple[Result, str] | None = None
    """Why the test was interrupted."""
    objection: str = ""
    """What a checker or a guard band has found, of which the test has not been told or has not died."""
    fault: str = ""
    """What the checker has found in the kernel as it is."""
    change: float | None = 0.0
    """If measured, the most that the mutant changed a launch's output by; None if that cannot be told."""
    guarded: bool = False
    """A launch has run between guard bands."""
    lost: bool = False
    """The process has lost the use of its device."""
    records: list[object] = field(default_factory=list)
    """What `Planting.asked` has called for."""

    def add(self, other: "Seen") -> None:
        self.records += other.records
        self.stopped, self.objection = self.stopped or other.stopped, self.objection or other.objection
        self.fault, self.guarded = self.fault or other.fault, self.guarded or other.guarded
        self.change = None if self.change is None or other.change is None else max(self.change, other.change)


@dataclass(frozen=True)
class TestRun:
    """One test under one mutant."""

    test: str
    result: Result
    reason: str = ""
    change: float | None = None
    by_test: bool = True
    """Off, it took a checker, a guard band or a loop budget of ours to see the bug."""
    fault: str = ""
    """What a checker or a guard band says of the kernel with no mutant in it."""
    records: tuple[object, ...] = ()
    replayed_change: float | None = None
    """In a trial that does not measure, the `change` that one would find, if the test's recorded launches have told."""

    @property
    def detects(self) -> bool:
        return self.result in (Result.FAILED, Result.CRASHED, Result.TIMEOUT)

    def ends(self, until: Until) -> bool:
        if self.result is Result.INVALID or self.change == math.inf:
            return True
        if until is Until.DETECTED:
            return self.detects
        return until is Until.FAILED and self.result is Result.FAILED


@dataclass(frozen=True)
class Done:
    met: int
    """How many of the trial's tests were run."""
    guarded: bool = False
    """A launch ran between guard bands."""
    at_import: bool = False
    """The one result came about before any test began, and so holds for them all."""
    littered: bool = False
    """The worker should be renewed: it has lost its device, or the tests have left much in the temporary folder."""


@dataclass(frozen=True)
class Renewal:
    """Be rid of whatever mutants have left. The answer is False if that takes a new worker."""


@dataclass(frozen=True)
class Died:
    """The worker's child has died, and a clean one has taken its place."""

    status: int


@dataclass(frozen=True)
class Comparison:
    """Does this mutant compile to the same code as the original? The answer is a bool."""

    mutant: str
    program: str
    """The digest of one that holds the mutant."""
    device: str
