"""The clean run: which test reaches which site, and whether our forms of a program compute what the original does."""

import math
import time
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from kernelbite.core.errors import CompileError, KernelbiteError
from kernelbite.devices.device import Device, Launch, Memory, Owner
from kernelbite.devices.faults import CannotRun, KernelFault, findings_heard, is_listening
from kernelbite.devices.guards import POISON
from kernelbite.devices.source import Source
from kernelbite.mutants.engine.messages import Observations, Usage
from kernelbite.mutants.hosts._contents import constant_inputs, same_bits
from kernelbite.mutants.hosts._given import given_to
from kernelbite.mutants.hosts._samples import keep_sample
from kernelbite.mutants.hosts._snapshots import Snapshots
from kernelbite.mutants.hosts.instrumented import UNLIMITED, Interrupted, Launcher
from kernelbite.mutants.hosts.programs import Programs
from kernelbite.mutants.hosts.recordings import Recordings
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.program import Program, Refused
from kernelbite.mutants.languages.state import Words

_SITES_IN_AN_ITERATION = 8
_CANARY = 0x7FFF_FFF0
"""A switch value that no mutant has. A kernel that echoes it has seen the switch."""
_ROUNDING = 1e-3
"""A compiler that contracts or reorders other operations changes an output by less than this."""
_FOR_EVER = Owner()


class Observer:
    def __init__(
        self, programs: Programs, launcher: Launcher, recordings: Recordings, schemata: bool, audits: bool = True
    ) -> None:
        self._programs = programs
        self._launcher = launcher
        self._schemata = schemata
        self._audits = audits
        self._sizes: dict[tuple[str, str], int] = {}
        self._recordings = recordings
        self.observations = Observations()
        self.usage = Usage()
        self.written: dict[str, weakref.WeakSet[Owner]] = defaultdict(weakref.WeakSet)
        """The allocations that kernels could write to, by the argument's name."""
        self.obstacle: KernelbiteError | None = None
        self.watching = True
        """Off, launches are only counted."""
        self.twice = True
        """Off, a launch runs once, instrumented: for kernels with effects that cannot be undone between two runs."""

    def built(self, device: Device, source: Source) -> None:
        if self.watching:
            self._program(device, source)

    def launch(self, device: Device, launch: Launch, plain: Callable[[], object]) -> None:
        self.usage.launches += 1
        self.usage.listens |= is_listening()
        if self.watching and (device.kind, device.language) == ("gpu", "triton"):
            self._recordings.note_steering(device, self._program(device, launch.source), launch)
        if not self.watching:
            plain()
        elif launch.source.is_compiled and self._is_refused(device, launch.source):
            self.usage.launches -= 1
            plain()
        elif self.twice and not launch.opaque:
            heard = findings_heard()
            self._observe(device, launch, plain)
            if findings_heard() != heard:  # the test may expect that, and no buffer shows it
                self._recordings.discard()
        else:
            if not launch.source.is_compiled:  # the compiler's own words on the kernel come before ours
                device.module(launch.source)
            self._distrust(launch, "its launch cannot be repeated on the same inputs")
            program = self._program(device, launch.source)
            self._count(launch, program, self._run(device, launch, program, switched=False))

    def _is_refused(self, device: Device, source: Source) -> bool:
        self._programs.try_compiling(device, source)
        return isinstance(self._program(device, source), Refused)

    def _observe(self, device: Device, launch: Launch, plain: Callable[[], object]) -> None:
        """The caller is left with what the original gave."""
        never_written = {memory: device.never_written(memory) for memory in launch.memories}
        try:
            shots = Snapshots(device, launch, plain)
        except CannotRun as refusal:
            self.observations.refused[launch.source.digest, launch.kernel] = str(refusal)
            raise
        except KernelFault:
            if device.language == "triton":
                self.usage.raises = True
                self._reach_all(launch, self._program(device, launch.source))
            raise
        program = self._program(device, launch.source)
        if program.replayable:
            self._recordings.add(device, launch, shots, never_written)
        words = None
        if self._schemata and launch.source.digest not in self.observations.singly:
            words = self._switched(device, launch, program, shots)
        if words is None:
            words, same = self._repeat(device, launch, program, shots, switched=False)
            if not same:
                self._explain(launch, program, shots, plain)
        shots.restore(shots.after)
        self._count(launch, program, words)
        if self._audits:
            keep_sample(self.observations.samples, program, launch, shots)
            for name, value in constant_inputs(program, launch, shots.before, shots.after):
                self.usage.inputs.setdefault((launch.kernel, name), set()).add(value)
            self.usage.add(Usage(given={launch.kernel: given_to(program, launch, shots)}))
        for parameter, argument in zip(program.parameters.get(launch.kernel, ()), launch.args, strict=False):
            if isinstance(argument, Memory) and parameter.read:
                self.usage.fed += zlib.crc32(shots.before[argument].data)
        for name, memory in launch.variables:
            if shots.has_changed(memory):
                self.written[f"the variable {name} of {launch.kernel}"].add(_FOR_EVER)

    def _switched(self, device: Device, launch: Launch, program: Program, shots: Snapshots) -> Words | None:
        try:
            words, same = self._repeat(device, launch, program, shots, switched=True)
        except CompileError as error:
            self._distrust(launch, str(error))
            return None
        if words[state.ECHO] != _CANARY + 1:
            self._distrust(launch, "the canary did not come back")
        elif not same and launch.source.digest not in self._launcher.inlined and program.inlined():
            # PoCL can lose a private variable whose address goes to a function that is not inlined.
            self.observations.inlined.add(launch.source.digest)
            self._launcher.inlined = self.observations.inlined
            return self._switched(device, launch, program, shots)
        elif not same:
            self._distrust(launch, "its output changes behind the switch")
        return None if launch.source.digest in self.observations.singly else words

    def _repeat(
        self, device: Device, launch: Launch, program: Program, shots: Snapshots, *, switched: bool
    ) -> tuple[Words, bool]:
        """The launch again, in one of our forms, and whether it gave the same."""

        def is_same() -> bool:
            return all(same_bits(program, launch, then, now) for then, now in shots.beside_now())

        shots.restore(shots.before)
        findings: list[str] = []
        with device.guarded(launch, findings, POISON) as copy:
            words = self._run(device, copy, program, switched=switched)
        self.observations.faults.update((launch.kernel, finding) for finding in findings)
        if findings:
            self._recordings.discard()
        if (same := is_same()) or copy is launch:
            return words, same
        # A kernel that reads past its buffers finds other values in the guard bands, as it would in a replay.
        shots.restore(shots.before)
        words = self._run(device, launch, program, switched=switched)
        if same := is_same():
            self._recordings.discard()
        return words, same

    def _run(self, device: Device, launch: Launch, program: Program, *, switched: bool) -> Words:
        variant = self._launcher.variant(program, switched=switched, record=True)
        began = time.perf_counter()
        try:
            words = self._launcher.run(device, launch, program, variant, _CANARY if switched else 0, UNLIMITED)
        except CompileError as error:
            if switched:
                raise
            self._give_up(KernelbiteError(f"cannot add loop budgets to {launch.kernel}: {error}"))
        self.observations.compile_seconds.setdefault(launch.source.digest, time.perf_counter() - began)
        return words

    def _explain(self, launch: Launch, program: Program, shots: Snapshots, plain: Callable[[], object]) -> None:
        """Even with no switch, our form of the kernel has given another output than the original."""
        observations, kernel = self.observations, launch.kernel
        change = shots.largest_change(program)
        shots.restore(shots.before)
        plain()
        if not all(same_bits(program, launch, then, now) for then, now in shots.beside_now()):
            observations.unsteady.add(launch.source.digest)
            observations.notes.add(f"{kernel} gives other bits from one launch to the next, with no mutant in it")
        elif change <= _ROUNDING:
            observations.notes.add(f"{kernel} rounds differently once it has loop budgets")
        elif launch.source.digest not in observations.unsteady:
            why = f"{kernel} gives another output once kernelbite has rewritten it, with no mutant in it"
            observations.unfaithful[launch.source.digest, kernel] = why

    def missed(self, device: Device, launch: Launch, why: str) -> None:
        """It is taken to reach every site."""
        if isinstance(program := self._program(device, launch.source), Refused):
            return
        self.usage.launches += 1
        self._reach_all(launch, program)

    def _reach_all(self, launch: Launch, program: Program) -> None:
        self._count(launch, program, (np.arange(program.words) >= state.PROBES).astype(np.uint32))

    def passes(self, key: str) -> bool:
        self.usage.passed.add(key)
        return False

    def _program(self, device: Device, source: Source) -> Program:
        try:
            program = self._programs.get(device, source)
        except KernelbiteError as error:
            self._give_up(error)
        if isinstance(program, Refused):
            self.observations.foreign.add(program.why)
            return program
        self.observations.devices[source.digest] = device.spec
        self.observations.names.add(str(device))
        self.observations.identities.add(device.identity)
        if self._programs.is_of_an_older_host(source):
            self.observations.older.add(source.digest)
        if device.kind == "cpu":
            self.observations.unchecked.add(source.digest)
        elif device.kind == "gpu":
            self.observations.unguarded.add(source.digest)
        return program

    def _give_up(self, error: KernelbiteError) -> NoReturn:
        self.obstacle = error
        raise Interrupted

    def _distrust(self, launch: Launch, reason: str) -> None:
        if self._schemata and launch.source.digest not in self.observations.singly:
            self.observations.singly.add(launch.source.digest)
            self.observations.notes.add(f"each mutant of {launch.kernel} is compiled singly: {reason}")

    def _count(self, launch: Launch, program: Program, words: Words) -> None:
        bits = np.flatnonzero(words[state.PEAK : state.PEAK + 33])
        peak = 1 << int(bits[-1]) if bits.size else 1
        probes = {(launch.source.digest, launch.kernel): set(np.flatnonzero(words[state.PROBES :]).tolist())}
        threads, key = math.prod(launch.threads), (launch.source.digest, launch.kernel)
        if key not in self._sizes:
            self._sizes[key] = sum(launch.kernel in site.kernels for site in program.sites.values())
        bulk = threads * self._sizes[key] // _SITES_IN_AN_ITERATION
        for parameter, argument in zip(program.parameters.get(launch.kernel, ()), launch.args, strict=False):
            if isinstance(argument, Memory) and argument.owner is not None and parameter.written:
                self.written[f"the buffer {parameter.name.removesuffix('__base')} of {launch.kernel}"].add(
                    argument.owner
                )
        self.usage.add(Usage(probes, work=threads * peak, bulk=bulk, peak=peak))
