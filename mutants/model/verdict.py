"""What became of a mutant, and what a test was shown to catch."""

import enum
from dataclasses import dataclass

from kernelbite.mutants.model.mutant import Mutant


class Verdict(enum.Enum):
    KILLED = "killed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    SURVIVED = "survived"
    NOT_REACHED = "not reached"
    NOT_RUN = "not run"
    EQUIVALENT = "equivalent"
    WAIVED = "waived"
    TOLERATED = "within tolerance"
    INVALID = "invalid"


DETECTED = (Verdict.KILLED, Verdict.CRASHED, Verdict.TIMEOUT)
MISSED = (Verdict.SURVIVED, Verdict.NOT_REACHED)
OUT_OF_TIME = "the time of --max-time ran out"
LAST_BITS = 1e-6
"""A change to an output that is no more than this is rounding."""
GARBAGE = 0.1
"""One that is this or more ruins it."""
RUINED = "passed with a ruined output"
"""Said of a test."""
UNVARIED = "never varied"
"""Said of parameters."""
OF_ROUNDING = ("epsilon", "fmad", "fast-math", "precision", "rounding", "accumulator", "half", "digit")
"""The operators whose mutants are meant to change only the last digits."""


@dataclass
class Outcome:
    """What became of one mutant. Tests are pytest node ids."""

    mutant: Mutant
    verdict: Verdict
    kernels: tuple[str, ...]
    reason: str = ""
    """The killer's failure in a line, what the checker saw, the waiver's reason, and so on."""
    reached_by: tuple[str, ...] = ()
    killed_by: tuple[str, ...] = ()
    passed: tuple[str, ...] = ()
    """Tests that met the mutant and noticed nothing. One that is in neither list never met it to the end."""
    replay: str = ""
    """The shell command that runs this mutant alone."""
    milliseconds: int = 0
    """What this run spent on trying it, compiling included."""
    change: float | None = None
    """For a survivor, the largest relative change that it made to a kernel's output; None if not measured."""
    known: bool = False
    """The project's baseline lists it."""
    by_tests: bool = True
    """Off for one that only our checker, guard bands or loop budgets detected, and that plain pytest may pass."""
    launched: bool = True
    """Off if no test launches any of its kernels."""
    scored: bool = True
    """Off, its operator is newer than its host and the project has not asked for it: it is only shown."""
    cure: str = ""
    """For one that was missed, what would catch it. Those with the same cure are shown together."""
    saw: tuple[str, ...] = ()
    """For a survivor, the values of the parameters that feed its site. The first explains its cure, if any does."""

    def add_reason(self, words: str) -> None:
        self.reason = f"{self.reason}; {words}" if self.reason else words


@dataclass
class Bite:
    """One operator or catalogued bug in a `bites` mark, and whether the test made good on it."""

    operator: str
    kernel: str | None
    caught: tuple[str, ...]
    """Mutant ids, as are `missed` and `not_run`."""
    missed: tuple[str, ...]
    not_run: tuple[str, ...] = ()

    @property
    def lost(self) -> bool:
        """The test let one through, or there was none to catch."""
        return bool(self.missed) or not (self.caught or self.not_run)


@dataclass
class Proof:
    """What one test function, its parametrised cases together, was shown to catch."""

    test: str
    """The node id without parameters."""
    cases: tuple[str, ...]
    bites: tuple[Bite, ...] = ()
    toothless: bool = False
    """It launches a kernel, met every mutant that it reaches and that can be run, and failed on none."""
    smallest_error: int | None = None
    """With `--matrix`: the least power of two of ulps, added to what is stored, that it notices. 0: none does."""
    known: bool = False
    """It has caught nothing, and the project's baseline lists it as toothless."""
    unproven: bool = False
    """It has caught nothing, but time ran out, or none of its mutants could be run."""
