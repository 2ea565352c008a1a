"""What harder inputs and the tests' own comparisons have shown."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suspicion:
    """Something that a test showed on a harder input, and that rounding cannot explain."""

    test: str
    kind: str
    """A word for programs: `non-finite`, `error`, `fault` and so on."""
    transformation: str
    """The mildest that shows it. Empty if the test shows it as it is."""
    change: str
    """That, and the inputs that it was applied to, in words."""
    evidence: str
    place: str
    """The line of the comparison, if there is one."""
    kernels: tuple[str, ...]
    replay: str
    also: tuple[str, ...] = ()
    """The other transformations that show it."""


@dataclass(frozen=True)
class Tolerance:
    """The comparisons that one line of a test made with one tolerance, in one type."""

    place: str
    call: str
    dtype: str
    rtol: float
    atol: float
    seen: float
    """The error of the comparison that came nearest to failing."""
    allowed: float
    """What the tolerance allows at that element."""
    safe: tuple[float, float] | None
    """A tighter `rtol` and `atol`, which still leave ten times the error seen. None if there is no such room."""
    passes_zeros: bool
    catches: tuple[str, ...] = ()
    """The ids of the survivors that would fail with `safe`."""


@dataclass(frozen=True)
class AddedInput:
    """A copy of a test with a harder input, which passes with no mutant."""

    test: str
    transformation: str
    change: str
    catches: tuple[str, ...]
    """The ids of the missed mutants that it catches, and that no added input before it does."""
    text: str
    """Python to paste."""


@dataclass
class StressReport:
    device: str
    bugs: list[Suspicion] = field(default_factory=list)
    doubts: list[Suspicion] = field(default_factory=list)
    """These are bugs or not by what the kernel promises, which the test does not say."""
    tolerances: list[Tolerance] = field(default_factory=list)
    stressed: list[str] = field(default_factory=list)
    """The tests that met a harder input."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Tests, by the reason why they did not, or met only some."""
    notes: list[str] = field(default_factory=list)
    undecided: str = ""
    """Why no likely bug is no good news."""
    runs: int = 0
    seconds: float = 0.0

    @property
    def exit_status(self) -> int:
        return 1 if self.bugs else 3 if self.undecided else 0
