"""What a worker's forks have had to load and build, which the worker then does itself, for the forks to come."""

import contextlib
from pathlib import Path

from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts.instrumented import Launcher
from kernelbite.mutants.hosts.programs import Programs


class Needs:
    """Each is the name of an empty file, which is whole however a fork has ended."""

    def __init__(self, home: Path, programs: Programs, launcher: Launcher) -> None:
        self._home, self._programs, self._launcher = home, programs, launcher
        self._met: set[str] = set()

    def note(self, device: Device, source: Source, *, switched: bool) -> None:
        """A device has the same address in a fork."""
        name = f"{id(device)}-{source.digest}-{switched:d}-{source.digest in self._launcher.inlined:d}.need"
        if name not in self._met:
            self._met.add(name)
            (self._home / name).touch()

    def meet(self) -> None:
        """Nothing is launched. A device that this process has not used stays shut, since it may start threads."""
        for path in self._home.glob("*.need"):
            address, digest, switched, inlined = path.stem.split("-")
            if path.name not in self._met and (device := self._launcher.devices.get(int(address))):
                self._launcher.inlined = {digest} if int(inlined) else set()
                with contextlib.suppress(KernelbiteError):  # the fork that needs it meets the same, and says so
                    self._build(device, digest, switched=bool(int(switched)))
            self._met.add(path.name)

    def _build(self, device: Device, digest: str, *, switched: bool) -> None:
        program = self._programs.stored(digest)
        device.module(self._launcher.sound(device, program, switched=switched))
        if program.source.portable:  # any other is built by its own library
            device.module(program.source)
