"""What a run is asked to do, in four parts, so that a module is handed only those that it uses."""

import functools
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from kernelbite.mutants.engine.messages import Scope
from kernelbite.mutants.languages.operators import OPERATORS
from kernelbite.mutants.project._places import locate
from kernelbite.mutants.project.changes import Changes
from kernelbite.mutants.project.settings import Project


@dataclass(frozen=True)
class Build:
    command: str
    folder: Path
    """Where it is run, in the user's tree."""


@dataclass(frozen=True, kw_only=True)
class Tests:
    """Which tests are run, how, and for whose kernels."""

    project: Project
    device: str
    """A spec. For a cluster it may be empty, and each worker then takes its own."""
    series: Path | None = None
    keyword: str | None = None
    extra: tuple[str, ...] = ()
    """Arguments for pytest."""
    commands: tuple[str, ...] = ()
    """In place of pytest: each is a test that fails by its exit status. A shell runs it in the current folder."""
    until: str | None = None
    """A command has passed, and is ended, when a line of its output matches this."""
    folder: Path | None = None
    """Where the run must go first, if the commands are those of a settings file elsewhere."""
    build: Build | None = None
    prefix: str = ""
    """Once the project is built, what stands before the user's paths in those of the copy."""
    skip_red: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    replay_options: tuple[str, ...] = ()
    """What a command needs besides, to see the same tests."""

    @property
    def selection(self) -> tuple[str, ...]:
        """pytest's arguments for the tests of this run."""
        project, keyword = self.project, ("-k", self.keyword) if self.keyword else ()
        return (*project.pytest_arguments, *(project.given or project.paths), *keyword, *self.extra)

    @property
    def series_arguments(self) -> tuple[str, ...]:
        return (f"--kernelbite-series={self.series}",) if self.series else ()

    @property
    def are_all(self) -> bool:
        """They are known to be all that the project has."""
        return self.project.whole and not (self.keyword or self.extra) and self.commands == self.project.commands

    @functools.cached_property
    def scope(self) -> Scope:
        return Scope(self.project.root, locate(self.include), locate(self.exclude))

    @property
    def key(self) -> tuple[object, ...]:
        """What is saved of one run holds for another only if this is the same."""
        return Path.cwd(), self.selection, self.commands, self.until, self.scope

    @property
    def choice(self) -> list[str]:
        """The options with which `check` or `mutate` builds and runs these tests."""
        words = ["--build", self.build.command] if self.build and self.build.command != self.project.build else []
        if self.commands != self.project.commands:
            words += [word for command in self.commands for word in ("--run", command)]
        words += ["--until", self.until] if self.until and self.until != self.project.until else []
        return words + (["-k", self.keyword] if self.keyword else [])

    def replay(self, mutant: str) -> str:
        return self.command("mutate", ["--only", mutant])

    def command(self, name: str, own: list[str]) -> str:
        """That command of ours, on the same tests."""
        words = ["kernelbite", name, *self.project.given, *own, *self.replay_options, *self.choice]
        words += [word for name in self.include for word in ("--include", name)]
        words += ["--skip-red"] if self.skip_red else []
        return shlex.join(words + (["--", *self.extra] if self.extra else []))


@dataclass(frozen=True, kw_only=True)
class Mutants:
    """Which of the mutants are tried."""

    operators: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    launched_only: bool = False
    """Those that no launched kernel can call are left out."""
    only: str | None = None
    sample: int | None = None
    changes: Changes | None = None
    shard: tuple[int, int] | None = None
    """K and N."""


@dataclass(frozen=True, kw_only=True)
class PassRules:
    """What the tests are held to. None leaves a figure to the project's settings."""

    gate: bool = False
    quick: bool = False
    matrix: bool = False
    min_score: float | None = None
    tolerance: float | None = None
    update_baseline: bool = False


@dataclass(frozen=True, kw_only=True)
class Means:
    """What the run may use."""

    jobs: int | None = None
    schemata: bool = True
    cache: bool = True
    max_time: float | None = None
    hunt: float | None = None
    """The seconds of search for each survivor."""
    stressed: bool = False

    @property
    def workers(self) -> int:
        return self.jobs or min(_cores(), 8)

    @property
    def cores_of_a_worker(self) -> int:
        return max(_cores() // self.workers, 1)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class RunOptions:
    """All four, for a whole run, and what follows from several of them."""

    tests: Tests
    mutants: Mutants
    rules: PassRules
    means: Means

    @property
    def planted(self) -> tuple[str, ...]:
        """The operators whose mutants are made."""
        listed = self.tests.project.operators
        asked = self.mutants.operators or (() if listed == "all" else listed)
        return tuple(name for name in OPERATORS.names if name in asked or not asked)

    @property
    def judges_tests(self) -> bool:
        """Whether the run looks for toothless tests."""
        sampled = self.mutants.sample and not self.rules.gate
        return not (self.rules.quick or self.mutants.operators or self.mutants.only or sampled)

    @property
    def has_baseline(self) -> bool:
        project = self.tests.project
        in_force = project.baseline.exists() and (self.mutants.changes is not None or project.baseline_in_whole_runs)
        return not (self.rules.quick or self.mutants.only) and (self.rules.update_baseline or in_force)

    @property
    def required_score(self) -> float | None:
        """With a baseline, a score is required only if one is asked for, and the project's is for whole runs."""
        usual = None if self.has_baseline and self.mutants.changes else self.tests.project.min_score
        asked = usual if self.rules.min_score is None else self.rules.min_score
        return None if self.rules.quick else 100.0 if asked is None and not self.has_baseline else asked
