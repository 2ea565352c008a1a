"""Running one test on harder inputs, from the engine's side."""

import dataclasses
import functools
import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kernelbite.conformance.compare.narrow import dtype_named
from kernelbite.core.words import some
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.messages import Fed, Result, TestRun, Trial
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.stress._measuring import limits_of
from kernelbite.mutants.stress.hardenings import BY_NAME, Hardening
from kernelbite.mutants.stress.records import Asked, Compared, Draw, Key, Line, Warned

_CHANGED_SINGLY = 4
"""So many of a test's inputs, the largest, are also changed one at a time."""


@dataclass(frozen=True)
class Seen:
    """One run of a test."""

    run: TestRun

    @property
    def passed(self) -> bool:
        return self.run.result is Result.PASSED and not self.run.fault

    @functools.cached_property
    def draws(self) -> list[Draw]:
        return [record for record in self.run.records if isinstance(record, Draw)]

    @functools.cached_property
    def comparisons(self) -> dict[Key, Compared]:
        return {record.key: record for record in self.run.records if isinstance(record, Compared)}

    @functools.cached_property
    def fed(self) -> list[Fed]:
        return [record for record in self.run.records if isinstance(record, Fed)]

    @property
    def warnings(self) -> list[str]:
        return [record.words for record in self.run.records if isinstance(record, Warned)]

    def has(self, kind: type) -> bool:
        return any(isinstance(record, kind) for record in self.run.records)


@dataclass(frozen=True, eq=False)
class Subject:
    """A test, and what it does as it is, under the conditions that its harder forms will meet."""

    test: str
    plain: Seen
    kernels: tuple[str, ...]
    read_types: frozenset[str]
    """The float types that its kernels read and its generators give."""
    written_types: frozenset[str]
    largest_integer: float
    """Of the signed types that its kernels read. 0 if they read only unsigned ones, and 2**23 if only floats."""
    pristine: bool = False
    after: tuple[str, ...] = ()
    """The tests that must come before it."""
    checked: bool = False
    at_import: bool = False
    """Its inputs are those that were drawn as the tests were imported, and not its own."""

    @functools.cached_property
    def inputs(self) -> dict[int, Draw]:
        return {draw.input: draw for draw in reversed(self.plain.draws) if draw.at_import == self.at_import}

    @property
    def eps(self) -> float:
        return max((limits_of(dtype)[0] for dtype in self.read_types), default=0.0)

    def choices(self, hardening: Hardening) -> Iterator[frozenset[int]]:
        """The sets of inputs to apply it to, the smallest first."""
        if not hardening.statement:
            yield from () if self.at_import else [frozenset()]
            return
        if hardening.outside and 10**hardening.orders > self.largest_integer:
            return  # the kernel would get other integers than the reference
        fitting = [draw for draw in self.inputs.values() if draw.is_float == (hardening.of == "floats")]
        fitting = [draw for draw in fitting if len(draw.shape) >= hardening.axes and self.eps <= hardening.eps]
        largest = sorted(fitting, key=lambda draw: (-math.prod(draw.shape), draw.input))[:_CHANGED_SINGLY]
        if fitting[1:] and not self.at_import:
            yield from (frozenset([draw.input]) for draw in largest)
        if fitting:
            yield frozenset(draw.input for draw in fitting)

    def is_reached(self, seen: Seen) -> bool:
        """That run gave a launch something else than the plain one did, or nothing is known of that."""
        return seen.fed != self.plain.fed or not seen.fed

    def describe(self, hardening: Hardening, inputs: frozenset[int]) -> str:
        if not inputs:
            return hardening.words
        if len(inputs) > 1:
            kind = "" if len(inputs) == len(self.inputs) else f"{hardening.of[:-1]} "
            return f"every {kind}input{' that is drawn at import' * self.at_import} is {hardening.words}"
        (draw,) = (self.inputs[number] for number in inputs)
        name = "its input" if len(self.inputs) == 1 else f"input {draw.input}"
        shape = " x ".join(map(str, draw.shape))
        return f"{name} ({draw.call.rpartition('.')[2]}, {shape}, at {place_of(draw.line)}) is {hardening.words}"


class Bench:
    """Call it from the pool's threads."""

    def __init__(self, clean: CleanRun, pool: Pool, deadline: float = math.inf) -> None:
        self.clean, self.pool, self._deadline = clean, pool, deadline
        self.runs: Counter[str] = Counter()

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def refusal(self) -> str:
        """Why no input may be changed."""
        if self.clean.observations.unguarded and (foreign := self.clean.observations.foreign):
            return f"the GPU would run kernels on inputs that no checker has passed them on: {some(foreign, 3)}"
        return ""

    def allows(self, hardening: Hardening) -> bool:
        if hardening.of == "streams":
            return "cuda-sim" in self.clean.observations.devices.values()
        return not self.danger_of(hardening)

    def danger_of(self, hardening: Hardening) -> str:
        """Why the checker's word would not be enough for a GPU."""
        on_gpu = {self.clean.programs[digest].source.language for digest in self.clean.observations.unguarded}
        if on_gpu and hardening.outside:
            return "a library's kernels meet no checker, and may take these integers for indices"
        if "opencl" in on_gpu and hardening.unfit_for_integers:
            return "Oclgrind and a GPU make different integers of such floats, and so different addresses"
        return ""

    def subject(self, test: str, *, checked: bool = False) -> Subject:
        """In the cheapest process in which it passes and is seen to draw."""
        clean, probes = self.clean, self.clean.runs[test].usage.probes
        buffers = [one for digest, kernel in probes for one in clean.programs[digest].parameters.get(kernel, ())]
        buffers = [one for one in buffers if one.space != "value"]
        read = _floats(one.dtype for one in buffers if one.read)
        written = _floats(one.dtype for one in buffers if one.written)
        integers = {dtype_named(one.dtype) for one in buffers if one.read and not limits_of(one.dtype)[0]}
        most = max((limits_of(one.name)[2] * (one.kind == "i") for one in integers), default=2**23)
        kernels = tuple(sorted({kernel for _, kernel in probes}))
        subject = Subject(test, Seen(TestRun(test, Result.UNSAFE)), kernels, read, written, most, checked=checked)
        for pristine, after in dict.fromkeys([(False, ()), (True, ()), (True, tuple(clean.ties.before([test])))]):
            subject = dataclasses.replace(subject, pristine=pristine, after=after)
            plain = self.run(subject, Asked())
            if plain.run.result is Result.UNSAFE or (plain.passed and (pristine or self._repeats(subject, plain))):
                break
        drawn = _floats(draw.dtype for draw in plain.draws)
        return dataclasses.replace(subject, plain=plain, read_types=read | drawn)

    def uses_imports(self, subject: Subject) -> bool:
        """A launch gets something that was drawn at import. Each change of that will take a new process."""
        early = [draw for draw in subject.plain.draws if draw.at_import]
        if subject.inputs:  # it hardly needs those of another file of tests too
            others = {one.module for one in self.clean.tests.values()} - {self.clean.tests[subject.test].module}
            early = [draw for draw in early if os.path.realpath(draw.line.file) not in others]
        for name, is_float in (("times-10", True), ("all-least", False)):
            drawn = frozenset(draw.input for draw in early if draw.is_float == is_float)
            if drawn and subject.is_reached(self.run(subject, Asked(BY_NAME[name], drawn, lenient=True))):
                return True
        return False

    def _repeats(self, subject: Subject, plain: Seen) -> bool:
        """With no draw, a cache may hold what the clean run drew. And a generator may go on from where it was."""
        if not self.clean.ties.binds(subject.test):
            return bool(plain.draws)
        return bool(plain.draws) and (again := self.run(subject, Asked())).passed and again.draws == plain.draws

    def run(self, subject: Subject, asked: Asked, *, mutant: Target | None = None, **changes: bool) -> Seen:
        """`changes` are to the planting."""
        clean = self.clean
        planting = dataclasses.replace(clean.planting(mutant), checked=subject.checked, asked=asked, hardened=True)
        before = (dataclasses.replace(clean.limits(test), prepares=True) for test in subject.after)
        early = any(draw.at_import and draw.input in asked.inputs for draw in subject.plain.draws)
        fresh = early or bool(mutant and mutant.fresh)
        trial = Trial(planting, (*before, clean.limits(subject.test)), reset_fixtures=True, fresh=fresh)
        test_runs, _ = self.pool.attempt(trial.but(**changes), pristine=subject.pristine)
        self.runs[subject.test] += 1
        return Seen(test_runs[-1])


def fits(subject: Subject, seen: Seen) -> bool:
    """The changed inputs are still normal numbers of the narrowest type that they may be cast to."""
    limits = [limits_of(dtype) for dtype in subject.read_types]
    changed = (draw for draw in seen.draws if draw.changed and draw.is_float)
    return not any(draw.largest > most or 0 < draw.typical < least / 4 for draw in changed for _, least, most in limits)


def place_of(line: Line) -> str:
    inside = Path(line.file).resolve().is_relative_to(Path.cwd())
    return f"{os.path.relpath(Path(line.file).resolve()) if inside else line.file}:{line.number}"


def _floats(dtypes: Iterator[str]) -> frozenset[str]:
    """Those of 8 bits aside, which hold what has been scaled to fit."""
    return frozenset(dtype for dtype in dtypes if 0 < limits_of(dtype)[0] < 0.01)
