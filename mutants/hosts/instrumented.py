"""Launching an instrumented program, with the state words that the caller's own launch knows nothing of."""

import dataclasses
import weakref
from collections.abc import Callable, Set
from typing import Protocol

import numpy as np

from kernelbite.devices.device import Device, Launch
from kernelbite.devices.source import Source
from kernelbite.mutants.engine.clock import Clock, Doing
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.program import Program
from kernelbite.mutants.languages.state import Words

UNLIMITED = 2**32 - 2


class Interceptor(Protocol):
    def built(self, device: Device, source: Source) -> None:
        """A program of the user's was built; it may never be launched."""

    def launch(self, device: Device, launch: Launch, plain: Callable[[], object]) -> None:
        """Stand in for `plain`, which does the launch as the caller meant it."""

    def missed(self, device: Device, launch: Launch, why: str) -> None:
        """A launch that nothing can stand in for goes to the device as it is, so its test can judge no mutant."""

    def passes(self, key: str) -> bool:
        """Compiled host code has come to the site with that key. Is its mutant to be taken?"""


class Interrupted(BaseException):
    """Ends the test at hand. It is no `Exception`, so that neither a test nor Hypothesis swallows it."""


class Launcher:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._variants: dict[tuple[str, bool, str | None, bool, bool], Source] = {}
        self._compiled: set[object] = set()
        self.inlined: Set[str] = frozenset()
        """The programs whose switched form is that of `Program.inlined`."""
        self.devices = weakref.WeakValueDictionary[int, Device]()
        """Those that have launched something, by their addresses."""

    def variant(self, program: Program, *, switched: bool, mutant: str | None = None, record: bool = False) -> Source:
        inlined = switched and program.source.digest in self.inlined
        key = (program.source.digest, switched, mutant, record, inlined)
        if key not in self._variants:
            program = (inlined and program.inlined()) or program
            self._variants[key] = program.switched(record=record) if switched else program.single(mutant, record=record)
        return self._variants[key]

    def sound(self, device: Device, program: Program, *, switched: bool) -> Source:
        """With no mutant in it. The clean run has compiled the recording form. The checker is spared its stores."""
        return self.variant(program, switched=switched, record=switched and device.kind != "checker")

    def run(
        self,
        device: Device,
        launch: Launch,
        program: Program,
        variant: Source,
        switch: int,
        budget: int,
        nudge: int = 0,
    ) -> Words:
        """Do `launch` with `variant` in place of its source, wait for it, and return the state that it leaves."""
        words = np.zeros(program.words, np.uint32)
        words[[state.SWITCH, state.BUDGET, state.OPEN_BUDGET, state.NUDGE]] = switch, budget, budget, nudge
        # PoCL compiles again at the first launch of each shape.
        shape = (device.identity, variant.digest, launch.kernel, launch.group or launch.threads)
        if shape in self._compiled:
            return self._run(device, launch, variant, words)
        with self._clock.aside(Doing.CHECKING if device.kind == "checker" else Doing.COMPILING):
            words = self._run(device, launch, variant, words)
        self._compiled.add(shape)
        self.devices[id(device)] = device
        return words

    def _run(self, device: Device, launch: Launch, variant: Source, words: Words) -> Words:
        launch, memory = device.with_state(dataclasses.replace(launch, source=variant), state.NAME, words.nbytes)
        device.write(memory, words)
        device.execute(launch)
        device.read(memory, words)
        return words
