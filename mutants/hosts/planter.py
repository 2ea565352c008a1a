"""A trial: each launch that can reach the mutant runs with it, under loop budgets and whatever else keeps it safe."""

import contextlib
import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NoReturn

from kernelbite.core.errors import CompileError, KernelbiteError
from kernelbite.devices.device import Device, Launch
from kernelbite.devices.faults import DeviceLost, KernelFault, is_listening, listening, report_fault
from kernelbite.devices.guards import POISON
from kernelbite.devices.source import Source
from kernelbite.mutants.engine.clock import Clock, Doing
from kernelbite.mutants.engine.messages import Limits, Planting, Result, Seen
from kernelbite.mutants.hosts._contents import Contents, has_untyped_buffers
from kernelbite.mutants.hosts._snapshots import Snapshots
from kernelbite.mutants.hosts.conditions import CONDITIONS
from kernelbite.mutants.hosts.instrumented import Interrupted, Launcher
from kernelbite.mutants.hosts.needs import Needs
from kernelbite.mutants.hosts.programs import Programs
from kernelbite.mutants.hosts.recordings import Recorded, Recordings, differences
from kernelbite.mutants.hosts.registry import all_hosts
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.program import Program, Refused
from kernelbite.mutants.languages.state import Words
from kernelbite.mutants.safety.screen import Log, NoChecker, Screen, checker_for

_WHOLE_KERNEL = ("fmad", "fast-math")
_OF_A_REPLAY = ("mutant", "nudge", "measured", "poisoned", "singly", "inlined", "faults")


@dataclass(frozen=True)
class _Plan:
    """What to launch in place of the caller's program."""

    program: Program
    variant: Source
    switch: int = 0
    live: bool = False
    """The launched kernel can reach the bug, or in a control, could."""
    risky: bool = False


@dataclass
class _Replayed:
    """A recorded launch that has been done with the mutant."""

    recorded: Recorded
    stands_in: bool
    change: float | None
    unmeasured: Contents
    """The buffers that it has changed, until that is asked. Most often the test then fails, and it never is."""


def is_fault(error: BaseException | None) -> bool:
    """The device gave up, which says nothing of a test's own assertions."""
    modules = tuple(module for host in all_hosts() for module in host.fault_modules)
    return type(error).__module__.startswith(modules) or isinstance(error, KernelFault)


class Planter:
    def __init__(
        self, programs: Programs, launcher: Launcher, recordings: Recordings, needs: Needs, clock: Clock, schemata: bool
    ) -> None:
        self._programs = programs
        self._launcher = launcher
        self._recordings = recordings
        self._needs = needs
        self._clock = clock
        self._schemata = schemata
        self._screen = Screen()
        self._spoiler: tuple[str, bool] | None = None
        """The trial in which a launch has run whose output may steer another, in a later test too."""
        self._replayed: tuple[Planting | None, dict[object, _Replayed]] = None, {}
        self.begin(Planting(mutant=""), Limits("", 0, 0, 0))

    def begin(self, planting: Planting, limits: Limits) -> None:
        """Get ready for one test."""
        self._planting = dataclasses.replace(planting, checked=False, measured=False) if limits.prepares else planting
        self._limits, self._launcher.inlined = limits, planting.inlined
        self.seen = Seen()
        self._reaching: list[Recorded] | None = None

    def built(self, device: Device, source: Source) -> None:
        """Only a launch matters in a trial."""

    def launch(self, device: Device, launch: Launch, plain: Callable[[], object]) -> None:
        __tracebackhide__ = True
        if self.seen.stopped:
            raise Interrupted
        try:
            with self._recordings.recalling(device, launch, self._clock.charge):
                findings, ran = self._launch(device, launch, plain)
        except CompileError as error:
            self._stop(Result.INVALID, str(error))
        except NoChecker as error:
            self._stop(Result.UNSAFE, str(error))
        except Exception as error:  # left to reach the test, it would pass for a kill
            if self._limits.raises and type(error) is KernelFault:
                self.seen.change = None
                raise
            self.seen.lost = isinstance(error, DeviceLost)
            result = Result.CRASHED if is_fault(error) else Result.UNSAFE
            self._stop(result, f"the launch failed: {type(error).__name__}: {error}")
        if findings and self._limits.raises:
            report_fault(findings[0])
        for finding in findings:
            self.seen.objection = finding
            if is_listening():
                report_fault(finding)
            elif not ran:
                self._stop(Result.CRASHED, finding)

    def replay(self, test: str) -> bool:
        """Do the test's recorded launches in its place. Returns whether `seen` then says all that the test would."""
        planting = self._planting
        # Anything more that is asked, as of a control, takes the test itself.
        plain = Planting(**{name: vars(planting)[name] for name in _OF_A_REPLAY})
        launches = self._recordings.of(test) if planting.mutant and planting == plain else []
        if self._replayed[0] is not planting:
            self._replayed = planting, {}
        if not launches:
            return False
        self._reaching = list(filter(self._reaches, launches))
        stands_in = True
        with contextlib.suppress(Interrupted):
            stands_in = all(map(self._stands_in, self._reaching))
        if self.seen.objection and any(one.heard for one in launches):  # the test is to judge that
            self.begin(planting, self._limits)
            self._replayed, stands_in = (planting, {}), False
        return stands_in

    def compile_ahead(self, tests: Iterable[str], cores: int) -> None:
        """The forms that these tests will need, by their recordings. Only Triton has one for nearly every test."""
        forms: dict[Device, dict[Source, None]] = defaultdict(dict)
        recorded = (one for test in tests for one in self._recordings.of(test))
        for one in (one for one in recorded if one.source.language == "triton" and self._reaches(one)):
            plan = self._plan(one.device, one.source, one.kernel, self._planting.planted)
            forms[one.device][plan.variant] = None
            if plan.risky and one.device.kind == "gpu":
                with contextlib.suppress(NoChecker):  # the launch will say so
                    checker, source = checker_for(one.launch, self._limits.work)
                    forms[checker][self._plan(checker, source, one.kernel, self._planting.planted).variant] = None
        for device, sources in forms.items():
            with self._clock.aside(Doing.COMPILING, times=len(sources)):
                device.compile_together(sources, cores)

    def replayed_change(self) -> float | None:
        """What a measured trial of this test would find, if its replay has shown that already."""
        if self._reaching is None or self._planting.measured:
            return None
        changes = [0.0]
        for one in self._reaching:
            if (done := self._replayed[1].get(self._key(one))) is None:
                return None
            # Only the switched form is known to round as the original does.
            if done.unmeasured and self._schemata and one.source.digest not in self._planting.singly:
                program = self._programs.get(one.device, one.source)
                done.change = self._recordings.change(done.recorded, program, done.unmeasured)
            done.unmeasured = {}
            if done.change is None:
                return None
            changes.append(done.change)
        return max(changes)

    def _reaches(self, one: Recorded) -> bool:
        site = self._programs.get(one.device, one.source).sites.get(self._planting.mutant)
        return site is not None and one.kernel in site.kernels

    def _key(self, one: Recorded) -> object:
        return one, self._limits.iterations

    def _stands_in(self, one: Recorded) -> bool:
        """Tests share launches, and each is done once in a trial."""
        done, key, measured = self._replayed[1], self._key(one), self._planting.measured
        if key not in done:
            before, self.seen.change = self.seen.change, 0.0
            self.launch(one.device, launch := self._recordings.remade(one), lambda: None)
            others = {} if measured else differences(one, launch)
            done[key] = _Replayed(one, not others, None if others else self.seen.change, others)
            self.seen.change = before
        self.seen.add(Seen(change=done[key].change))
        return done[key].stands_in

    def missed(self, device: Device, launch: Launch, why: str) -> None:
        self._stop(Result.UNSAFE, f"{why}, where no mutant can be planted")

    def passes(self, key: str) -> bool:
        return self._planting.planted and key == self._planting.key

    def _launch(self, device: Device, launch: Launch, plain: Callable[[], object]) -> tuple[list[str], bool]:
        """The findings, and whether the output is whole despite them, so that the test can go on to judge it."""
        if launch.source.is_compiled and isinstance(program := self._programs.get(device, launch.source), Refused):
            if (self._planting.key or self._planting.hardened) and device.kind == "gpu":
                raise NoChecker(f"it must meet the checker, which cannot be given {program.why}")
            plain()
            return [], True
        if self._planting.idle:
            return [], True
        plan = self._plan(device, launch.source, launch.kernel, self._planting.planted)
        reached = plan.live
        if self._planting.hardened:
            plan = dataclasses.replace(plan, live=True, risky=True)
            self.seen.records += CONDITIONS.fed(device, launch)
        # On a GPU even a sound kernel keeps its loop budgets, since a mutant may have made its input.
        if not plan.live and device.kind != "gpu":
            plain()
            return [], True
        if findings := self._objections(device, launch, plan, reached):
            return findings, False
        shots = self._sound_run(device, launch) if self._planting.measured and plan.live else None
        findings = self._run_watched(device, launch, plan, shots)
        return [finding for finding in findings if finding not in self._planting.faults], device.kind == "cpu"

    def _objections(self, device: Device, launch: Launch, plan: _Plan, reached: bool) -> list[str]:
        """The checker's, if the launch must meet it first: for a GPU's safety, or because that was asked."""
        trial = self._planting.mutant, self._planting.planted
        spoiled = device.kind == "gpu" and self._spoiler == trial
        spoiled = spoiled and not self._recordings.knows_steering(device, plan.program, launch)
        screened = plan.risky or spoiled if device.kind == "gpu" else self._planting.checked
        if screened and device.kind != "checker" and (findings := self._screened(device, launch, reached, spoiled)):
            return findings
        if plan.risky or (plan.live and plan.program.steering() is not None):
            self._spoiler = trial
        return []

    def _run_watched(self, device: Device, launch: Launch, plan: _Plan, sound: Snapshots | None) -> list[str]:
        """Between guard bands if it is risky, and measured against `sound`. Returns what the device has found."""
        with listening() as findings:
            if plan.risky:
                with device.guarded(launch, findings, POISON if self._planting.poisoned else 0) as copy:
                    self.seen.guarded |= copy is not launch
                    words = self._run(device, copy, plan)
            else:
                words = self._run(device, launch, plan)
        if sound is not None and self.seen.change is not None:
            change = sound.largest_change(plan.program)
            unknown = change == math.inf and has_untyped_buffers(plan.program, launch)
            self.seen.change = None if unknown else max(self.seen.change, change)
        if words[state.SPENT]:
            self._out_of_budget()
        if not findings and words[state.ECHO] != plan.switch + 1:
            self._stop(Result.CRASHED, f"{launch.kernel} did not run to plan: its state was overwritten")
        return findings

    def _plan(self, device: Device, source: Source, kernel: str, planted: bool) -> _Plan:
        """Unless `planted`, it is the same form of the program, launched in the same way, with no bug in it."""
        planting, patch, variant = self._planting, self._planting.patch, self._launcher.variant
        program = self._programs.get(device, source)
        if patch is not None and not patch.host and (patched := program.patched(patch)):
            try:
                program = self._programs.get(device, patched, patch) if planted else program
            except KernelbiteError:
                device.module(patched)  # if the compiler rejects it too, the bug is invalid
                raise
            return _Plan(program, variant(program, switched=False), live=True, risky=True)
        switched = self._schemata and source.digest not in planting.singly
        sound = self._launcher.sound(device, program, switched=switched)
        self._needs.note(device, source, switched=switched)
        site = program.sites.get(planting.mutant)
        if site is None or site.key:
            host_bug = bool(planting.key) or (patch is not None and patch.host)
            return _Plan(program, sound, live=host_bug, risky=host_bug)
        live = kernel in site.kernels
        if switched and site.number is not None:
            return _Plan(program, sound, site.number if planted else 0, live, live and site.risky)
        if not live and site.mutant.operator in _WHOLE_KERNEL:
            return _Plan(program, sound)
        single = variant(program, switched=False, mutant=planting.mutant if planted else None)
        return _Plan(program, single, 0, live, live and site.risky)

    def _run(self, device: Device, launch: Launch, plan: _Plan) -> Words:
        budget, nudge = self._limits.iterations, self._planting.nudge
        return self._launcher.run(device, launch, plan.program, plan.variant, plan.switch, budget, nudge)

    def _sound_run(self, device: Device, launch: Launch) -> Snapshots | None:
        """What the launch gives with no mutant. The buffers are left as they were."""
        if launch.opaque:
            self.seen.change = None
        if self.seen.change is None:
            return None
        sound = self._plan(device, launch.source, launch.kernel, planted=False)
        shots = Snapshots(device, launch, lambda: self._run(device, launch, sound))
        shots.restore(shots.before)
        return shots

    def _screened(self, device: Device, launch: Launch, live: bool, spoiled: bool) -> list[str]:
        checker, source = checker_for(launch, self._limits.work)

        def log(planted: bool) -> Log:
            plan = self._plan(checker, source, launch.kernel, planted)
            if live and not plan.live:
                raise NoChecker("it must meet the checker, whose compiler does not see it")
            name = (plan.variant.digest, plan.switch, self._limits.iterations)
            with self._clock.aside(Doing.CHECKING):
                return self._screen.log(checker, device, launch, name, lambda copy: self._run(checker, copy, plan))

        try:
            mutated = log(self._planting.planted)
            # On inputs that the bug has made, only the control can tell whether the kernel is at fault.
            bad_inputs = self._planting.host_patch or (self._planting.planted and (spoiled or self._planting.key))
            blamed = self._planting.mutant and not bad_inputs
            if mutated.findings and blamed and (sound := log(planted=False)).findings:
                self.seen.fault = f"{launch.kernel}: {sound.findings[0]}"
                if device.kind == "gpu":
                    raise NoChecker("it must meet the checker, which objects to the kernel as it is")
                return []
        except CompileError as error:
            raise NoChecker(f"it must meet the checker, and {error}") from None
        if mutated.spent:
            self._out_of_budget()
        return list(mutated.findings)

    def _out_of_budget(self) -> NoReturn:
        self._stop(Result.TIMEOUT, f"a loop used up its budget of {self._limits.iterations:,} iterations")

    def _stop(self, result: Result, reason: str) -> NoReturn:
        self.seen.stopped = (result, reason)
        raise Interrupted
