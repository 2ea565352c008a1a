"""All that a process under test is watched by: the hooks on its kernels, and on its files."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from kernelbite.devices.nvcc import torch_extensions
from kernelbite.devices.registry import VARIABLE
from kernelbite.mutants.engine.clock import Clock, log_in
from kernelbite.mutants.engine.messages import Limits, Observations, Planting, Setup, Usage
from kernelbite.mutants.engine.originals import Originals
from kernelbite.mutants.hosts.foreign import Foreign
from kernelbite.mutants.hosts.hooks import Hooks
from kernelbite.mutants.hosts.instrumented import Launcher
from kernelbite.mutants.hosts.needs import Needs
from kernelbite.mutants.hosts.observer import Observer
from kernelbite.mutants.hosts.planter import Planter
from kernelbite.mutants.hosts.programs import Programs
from kernelbite.mutants.hosts.recordings import Recordings
from kernelbite.mutants.hosts.registry import ways_to_launch
from kernelbite.mutants.runners import _seeds
from kernelbite.mutants.runners._outside import Outside
from kernelbite.mutants.runners._ownership import Ownership
from kernelbite.mutants.stress.records import Asked
from kernelbite.mutants.stress.witness import Witness


class Watch:
    def __init__(self, setup: Setup, home: Path) -> None:
        """`home` is the worker's folder."""
        self.setup, self.home = setup, home
        self.clock = clock = Clock(home / "clock")
        self.programs = Programs(setup, clock)
        launcher = Launcher(clock)
        self.recordings = Recordings(setup.folder)
        self.observer = Observer(self.programs, launcher, self.recordings, setup.schemata, audits=not setup.quick)
        self.needs = Needs(home, self.programs, launcher)
        self.planter = Planter(self.programs, launcher, self.recordings, self.needs, clock, setup.schemata)
        self.hooks = Hooks(self.programs, self.observer)
        self.ownership = Ownership(setup.scope)
        self.outside = Outside(self.ownership, Originals(setup.folder), Path(os.environ.get("TMPDIR", "/tmp")))
        self.witness = Witness(self.ownership, stressed=setup.stressed)
        self.take_children: Callable[[], None] = lambda: None
        """Counts what child processes have launched so far as this one's."""
        self._foreign = Foreign(setup.scope.root)

    def install(self, *, seeded: bool) -> None:
        if re.fullmatch(r"cuda(:\d+)?", device := os.environ.get(VARIABLE, "")):  # cuda-sim sees to that itself
            torch_extensions.watch(device)
        self.hooks.install()
        self._foreign.install()
        self.outside.install()
        if seeded:
            _seeds.install(functools.partial(self.ownership.is_behind, directly=True))
        if self.setup.stressed or not (self.setup.quick or self.setup.listing):
            self.witness.install()

    def observe(self, *, observed: bool, twice: bool) -> None:
        """Get ready for one test of the clean run."""
        self.observer.usage, self.observer.watching, self.observer.twice = Usage(), observed, twice
        self.witness.begin(Asked() if observed else None, lambda: self.observer.usage.compared)

    def plant(self, planting: Planting, limits: Limits) -> None:
        """Get ready for one test of a trial."""
        self.planter.begin(planting, limits)
        asked = None if limits.prepares else planting.asked
        self.witness.begin(asked, lambda: self.planter.seen.records, hardened=planting.hardened and bool(asked))

    def log(self) -> str:
        """The end of what the worker has printed."""
        return log_in(self.home)

    def observations(self) -> Observations:
        """All that has been seen so far."""
        found = self.observer.observations
        found.notes |= self.programs.notes
        found.unhooked_code |= self.programs.unhooked_code
        found.wrapped |= self.programs.wrapped
        for kernel, settings in self.programs.settings.items():
            found.choose(kernel, settings)
        found.foreign |= self._foreign.observations()
        found.ways = ways_to_launch()
        found.reads.add(self.outside.reads())
        return found
