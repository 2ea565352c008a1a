"""On a GPU, each launch of the user's kernels is first done by a checker, on copies of its buffers.

Host code may size a launch by what the device is, so a run of the tests on a simulator does not show these launches.
"""

import dataclasses
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from kernelbite.core.errors import CompileError
from kernelbite.core.imports import when_imported
from kernelbite.devices.device import Device, Launch
from kernelbite.devices.faults import KernelFault
from kernelbite.devices.source import Source
from kernelbite.mutants.engine.clock import Clock
from kernelbite.mutants.engine.messages import Scope, Setup
from kernelbite.mutants.hosts import events, foreign
from kernelbite.mutants.hosts.hooks import Hooks
from kernelbite.mutants.hosts.programs import Programs
from kernelbite.mutants.safety.screen import NoChecker, Screen, checker_for

_UNHOOKED = "cannot be mutated"
_CHILD = "those of a new Python process"
_COMMANDS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")
_LAUNCH_NOTHING = ("importlib", "platform", "triton.", "cuda.", "cupy.", "torch._inductor", "kernelbite.devices")
"""A library that is being imported asks about the machine, and so do these, or they compile."""
_PYTHON = re.compile(r"""(?<![\w-])(?<!include/)(?<!lib/)(python[\d.]*|pytest|torchrun)['" ]""")


class Screening:
    """An interceptor that changes no launch: it lets it through, or fails the test."""

    def __init__(self, folder: Path, root: str, include: Sequence[str]) -> None:
        scope = Scope(Path(root), tuple(map(Path, include)))
        setup, self._copied = Setup("pytest", (), scope, folder, False, ()), (scope.root, *scope.include)
        self._programs = Programs(setup, Clock(folder / "clock"))
        self._screen, self._refusal = Screen(), ""
        self.finding = ""
        """The first, which a test may have swallowed."""
        Hooks(self._programs, self).install()
        events.listen(_COMMANDS, self._note_a_command)
        when_imported("multiprocessing.spawn", self._note_spawns)

    def _note_a_command(self, caller: FrameType | None, event: str, arguments: tuple[object, ...]) -> None:
        """A fork keeps the hooks, and a new Python has none."""
        if not _PYTHON.search(str(arguments[:2])):
            return
        for frame, _ in traceback.walk_stack(caller):
            if str(frame.f_globals.get("__name__")).startswith(_LAUNCH_NOTHING):
                return
            if any(map(Path(frame.f_code.co_filename).is_relative_to, self._copied)):
                foreign.report(_CHILD)
                return

    def _note_spawns(self) -> None:
        spawn: Any = sys.modules["multiprocessing.spawn"]
        prepare = spawn.get_preparation_data

        def noted(name: str) -> object:
            foreign.report(_CHILD)
            return prepare(name)

        spawn.get_preparation_data = noted

    @property
    def unscreened(self) -> str:
        """Why some launch could not be put to a checker, or nothing."""
        unhooked = [*foreign.reported(), *(note for note in self._programs.notes if _UNHOOKED in note)]
        return self._refusal or (
            f"its launches must meet a checker, and some are not seen: {min(unhooked)}" if unhooked else ""
        )

    def built(self, device: Device, source: Source) -> None:
        pass

    def launch(self, device: Device, launch: Launch, plain: Callable[[], object]) -> None:
        __tracebackhide__ = True
        try:
            checker, source = checker_for(launch, 0)

            def run(copy: Launch) -> None:
                checker.execute(dataclasses.replace(copy, source=source))
                checker.finish()

            findings = self._screen.log(checker, device, launch, source.digest, run).findings
        except NoChecker as error:
            self._refuse(str(error))
        except CompileError as error:
            self._refuse(f"it must meet the checker, and {error}")
        if findings:
            self.finding = self.finding or findings[0]
            raise KernelFault(findings[0])
        plain()

    def missed(self, device: Device, launch: Launch, why: str) -> None:
        self._refuse(f"it must meet a checker, and {why}")

    def passes(self, key: str) -> bool:
        return False

    def _refuse(self, why: str) -> NoReturn:
        self._refusal = self._refusal or why
        raise NoChecker(why)
