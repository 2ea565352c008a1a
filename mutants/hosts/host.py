"""The interface to a library that builds and launches kernels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from kernelbite.core.imports import when_imported
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts.instrumented import Interceptor


class Claims(Protocol):
    """Tells a host which programs are to be mutated."""

    notes: set[str]
    """For the report. A host names here each kernel that it sees and cannot mutate."""
    settings: dict[str, dict[str, bool]]
    """For the report too. By kernel, the settings among which an autotuner chooses, and whether each was chosen."""
    units: list[list[Path]]
    """If programs are cut out of a build, the host adds each source of that, with its headers."""
    unhooked_code: dict[str, str]
    """The names in the code of a kernel that is launched and cannot be mutated, each with that kernel's."""

    def claim(self, text: str, *, older: bool = False) -> bool:
        """Call it where the library is asked to build `text`. Is it the user's, and so to be mutated?

        A host is `older` if projects were judged through it before there were the operators in `LATER`.
        """

    def owns(self, path: Path, package: str) -> bool:
        """The same, for a kernel that is known to lie in the file `path` of `package`."""

    def suggest(self, text: str, paths: Iterable[Path]) -> None:
        """For a text that is the user's by `owns`: the files that may spell it, the likeliest first."""

    def mark(self, snippet: str) -> str:
        """Call it where the library is handed code to wrap in a kernel, and hand on the result."""

    def is_claimed(self, source: Source) -> bool: ...

    def is_refused(self, source: Source) -> bool:
        """It has been launched, and no mutant can be planted in it."""


class Connection(Protocol):
    """What a host's hooks report to."""

    @property
    def programs(self) -> Claims: ...

    @property
    def interceptor(self) -> Interceptor:
        """It changes between the clean run and a trial, so read it at each use."""

    @property
    def lock(self) -> AbstractContextManager[object]:
        """Hold it around each call of the interceptor."""


class Host(ABC):
    """Sees one library's builds and launches, and lets a mutant take the place of a kernel.

    The user's program is built as it is. A mutant is made active at a launch: the host describes the launch to
    `interceptor.launch`, which runs whichever form of the program it wants on the same buffers. A launch that cannot
    be stood in for goes to `interceptor.missed`.

    Another package registers an instance by an entry point in the group `kernelbite.hosts`. Every run loads every
    host, so a host's module imports its library only in `install`. It calls `claim` and `mark` from that same module,
    whose frames are passed over in finding who asked for a program.
    """

    module: str
    """`install` is called as soon as this module has been imported, and never in a run that does not import it."""
    packages: tuple[str, ...] = ()
    """The library's own packages. Kernels that they build for themselves are mutated only with `--include`."""
    advice: tuple[str, ...] = ()
    """What a test must launch a kernel through, for the message that no kernel was seen."""
    fault_modules: tuple[str, ...] = ()
    """An exception from a module that starts so means that the device gave up, not that a test objected."""

    def watch(self, hooks: Connection) -> None:
        """Called once in a process, as a rule before the library is imported."""
        when_imported(self.module, lambda: self.install(hooks))

    @abstractmethod
    def install(self, hooks: Connection) -> None:
        """Hook the library, once in a process."""

    def tidy(self) -> None:  # noqa: B027
        """Called between tests: let go of the buffers that have been freed, and of what launches left in them."""

    def out_of_sight(self, package: str) -> str:
        """A note on the kernels of one of `packages` that stay unmutated even with `--include`, if there are any."""
        return ""

    def traces_wrappers(self, source: Source) -> bool:
        """With `--include`, is the library's code around the user's snippets in `source` mutated too?"""
        return False
