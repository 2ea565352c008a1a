"""Commands as tests: each fails by its exit status."""

import contextlib
import os
import pickle
import signal
from collections.abc import Callable

from kernelbite.core.errors import InputError
from kernelbite.core.files import write_whole
from kernelbite.mutants.engine.messages import Collected
from kernelbite.mutants.runners import commands
from kernelbite.mutants.runners._children import SEEDED
from kernelbite.mutants.runners._writes import Writes
from kernelbite.mutants.runners.runner import Ran, Runner


class CommandRunner(Runner):
    """Its arguments are the commands."""

    def load(self, serve: Callable[[], None]) -> None:
        listed = self.watch.setup.folder / "commands"  # to list a program's cases, it must be started
        if not listed.exists():
            write_whole(listed, pickle.dumps(commands.tests_of(self.arguments)))
        self._tests: dict[str, commands.Command] = {test.id: test for test in pickle.loads(listed.read_bytes())}
        self._writes = Writes(self.watch.setup.folder, self.watch.home)
        serve()

    def tests(self) -> list[Collected]:
        return [Collected(test, test, (), False, "", False) for test in self._tests]

    def run(self, test: str, *, observed: bool = False, brief: bool = False) -> Ran:
        command, outside = self._tests[test], self.watch.outside
        environment = {**os.environ, SEEDED: test, **(self._writes.environment if outside.watching else {})}
        try:
            outcome = commands.run(command, environment, started=lambda pid: outside.started(pid, list(command.words)))
        except InputError as refusal:
            return Ran(str(refusal), obstacle=refusal)
        if outside.watching and self._writes.were_none():
            outside.wrote_nothing()
        status, findings, refusals = outcome.status, outcome.notes["finding"], outcome.notes["refusal"]
        ran = Ran(seconds=outcome.seconds, crashed=status < 0 or bool(findings or refusals))
        if findings or refusals:
            seen = self.watch.planter.seen
            ran.failure = (findings or refusals)[0]
            seen.objection = seen.objection or ran.failure  # it is ours, and not the test's
            ran.cause = ran.failure.partition("\n")[0][:300]
        elif status:
            ending = "ctest failed it" if command.is_ctest else f"it exited with {status}"
            with contextlib.suppress(ValueError):
                ending = f"it died of {signal.Signals(-status).name}"
            of_googletest = [line for line in outcome.lines if line.endswith(": Failure")]
            ran.cause = ": ".join([ending, *(of_googletest[:1] or outcome.lines[-1:])])[:300]
            ran.failure = ran.cause if brief else "\n".join([*outcome.lines, ending])
        elif outcome.skipped:
            ran.skipped = "it skipped itself, or is disabled"
        return ran
