"""The programs that tests build: whose they are, and their mutants, analysed once in a run."""

import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from kernelbite.core.errors import CompileError, KernelbiteError
from kernelbite.devices.compiled.symbols import launch_name
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.engine.clock import Clock, Doing
from kernelbite.mutants.engine.installed import is_installed
from kernelbite.mutants.engine.messages import Scope, Setup
from kernelbite.mutants.hosts._files_read import FilesRead
from kernelbite.mutants.hosts.registry import all_hosts
from kernelbite.mutants.languages import snippets
from kernelbite.mutants.languages.language import LANGUAGES, Origin
from kernelbite.mutants.languages.operators import LATER
from kernelbite.mutants.languages.program import Program, Refused, is_stored, load_program, store_program
from kernelbite.mutants.model.patch import Patch

_ENGINE = Path(__file__).resolve().parents[1]


class _Caller(NamedTuple):
    package: str
    path: Path
    line: int


class Programs:
    def __init__(self, setup: Setup, clock: Clock) -> None:
        self._setup = setup
        self._clock = clock
        self._hosts = {package: host for host in all_hosts() for package in host.packages}
        self._known: dict[str, Program] = {}
        self._compiling: set[str] = set()
        self._agreed: set[tuple[str, str]] = set()
        self._hints: dict[str, list[Path]] = {}
        self._older: set[str] = set()
        self._reads = FilesRead()
        self._loaded: dict[str, list[Path]] = {}
        self.notes: set[str] = set()
        self.wrapped: set[tuple[Path, int]] = set()
        self.units: list[list[Path]] = []
        self.unhooked_code: dict[str, str] = {}
        self.settings: dict[str, dict[str, bool]] = {}

    def claim(self, text: str, *, older: bool = False) -> bool:
        """Called where a library is asked to build `text`. Is it the user's, and so to be mutated?"""
        if not (snippets.has_snippets(text) or self._is_users(next(_callers()))):
            return False
        self._older.update([text] if older else [])
        stack = _callers()
        paths = (caller.path for caller in stack if caller.package not in self._hosts or self._includes(caller.package))
        self.suggest(text, paths)
        return True

    def owns(self, path: Path, package: str) -> bool:
        return self._is_users(_Caller(package, path, 0))

    def suggest(self, text: str, paths: Iterable[Path]) -> None:
        self._hints[text] = [path for path in dict.fromkeys(paths) if self._counts(path)]
        self._loaded.setdefault(text, self._reads.news())

    def mark(self, snippet: str) -> str:
        """Called where a library is handed code to wrap in a kernel. If it is the user's, it alone will be mutated."""
        caller = next(_callers())
        if not (snippet and self._is_users(caller)):
            return snippet
        self.wrapped.add((caller.path, caller.line))
        return snippets.mark(snippet, caller.path, caller.line)

    def _is_users(self, caller: _Caller) -> bool:
        if caller.package in self._hosts:
            included = self._includes(caller.package)
            if included and (note := self._hosts[caller.package].out_of_sight(caller.package)):
                self.notes.add(note)
            return included
        if not (counts := self._counts(caller.path)):
            self.notes.add(
                f"kernels built by {caller.package} were left alone; --include {caller.package} mutates them"
            )
        return counts

    def _includes(self, library: str) -> bool:
        """A hooked library's own kernels count only if it, or a part of it, is named."""
        return any(entry.is_relative_to(_folder(library)) for entry in self._setup.scope.include)

    def _likely_files(self, text: str, hints: list[Path]) -> list[Path]:
        """The files that `text` may have come from. First come those read just before it was built."""
        fresh, near = set(self._loaded.get(text, ())), {hint.parent for hint in hints}
        paths = [path for path in self._reads.all() if path.suffix != ".py" or self._counts(path)]
        return sorted(
            paths, key=lambda path: (path not in fresh, path.parent not in near, path.parent.parts, path.name)
        )

    def _counts(self, path: Path) -> bool:
        return _counts(path, is_installed(path), self._setup.scope)

    def is_claimed(self, source: Source) -> bool:
        if prelude := source.prelude:
            return _counts(prelude, not prelude.is_relative_to(self._setup.scope.root), self._setup.scope)
        return source.text in self._hints

    def is_of_an_older_host(self, source: Source) -> bool:
        return source.portable or source.text in self._older

    def get(self, device: Device, source: Source, patch: Patch | None = None) -> Program:
        """`patch` is given for a patched source, which needs loop budgets and no mutants."""
        if not (source.digest in self._known or is_stored(self._setup.folder, source.digest)):
            with self._clock.aside(Doing.COMPILING):
                self._known[source.digest] = self._analyse(device, source, patch)
        program = self.stored(source.digest)
        # A checker is given the program as the real device has read it.
        if device.kind != "checker" and (device.identity, source.digest) not in self._agreed:
            with self._clock.aside(Doing.COMPILING):
                if program.device != device.identity and not program.reads_alike_on(device):
                    kernels = ", ".join(program.parameters)
                    raise KernelbiteError(
                        f"the program of {kernels} reads otherwise on {device} than on another device"
                    )
            self._agreed.add((device.identity, source.digest))
        return program

    def stored(self, digest: str) -> Program:
        """One that any worker has analysed."""
        if digest not in self._known:
            self._known[digest] = load_program(self._setup.folder, digest)
        return self._known[digest]

    def is_refused(self, source: Source) -> bool:
        return isinstance(self._known.get(source.digest), Refused)

    def try_compiling(self, device: Device, source: Source) -> None:
        """A kernel that was cut out of its file is refused from now on, if the compiler takes no form of it."""
        program = self.get(device, source)
        if isinstance(program, Refused) or source.digest in self._compiling:
            return
        with self._clock.aside(Doing.COMPILING):
            try:
                try:
                    device.module(program.switched(record=True))
                except CompileError:
                    device.module(program.single(None, record=True))
                self._compiling.add(source.digest)
            except CompileError as error:
                self._known[source.digest] = _refused(device, source, error)
                store_program(self._setup.folder, self._known[source.digest])

    def _analyse(self, device: Device, source: Source, patch: Patch | None) -> Program:
        language = LANGUAGES[source.language]
        hooked = [name for name in self._hosts if name in sys.modules]
        libraries = [_folder(name) for name in hooked if not self._includes(name)]
        hints = self._hints.get(source.text, [])
        with self._reads.unnoticed():
            origin = Origin(
                self._setup.scope.root,
                hints,
                libraries=[source.prelude, *libraries] if source.prelude else libraries,
                patch=patch,
                rare=LATER if self._setup.quick and self.is_of_an_older_host(source) else (),
                kernels=self._setup.kernels,
                units=self.units,
                loaded=None
                if source.portable or patch or source.language == "triton"
                else self._likely_files(source.text, hints),
                wrapping=any(self._hosts[name].traces_wrappers(source) for name in hooked if self._includes(name)),
            )
            operators = () if patch else self._setup.operators
            try:
                program = language.analyse(source, device, origin, operators=operators, listing=self._setup.listing)
            except KernelbiteError as error:
                if patch or not source.is_compiled:
                    raise
                program = _refused(device, source, error)
        store_program(self._setup.folder, program)
        return program


def _refused(device: Device, source: Source, error: KernelbiteError) -> Refused:
    why = f"{launch_name(source.templates[0])}: {' '.join(str(error).split())}"
    return Refused(source, {}, (), {}, {}, frozenset(), {}, device.identity, why)


@functools.cache
def _counts(path: Path, installed: bool, scope: Scope) -> bool:
    """Whether kernels built from `path` are looked at. An included kernel file is built from its package."""
    return not installed or any(
        path.is_relative_to(entry) or entry.is_relative_to(_package_of(path.parent)) for entry in scope.include
    )


@functools.cache
def _package_of(inner: Path) -> Path:
    return next((folder for folder in (*reversed(inner.parents), inner) if (folder / "__init__.py").is_file()), inner)


def _folder(library: str) -> Path:
    return _resolved(next(iter(sys.modules[library].__path__), library))


def _callers() -> Iterator[_Caller]:
    """Each frame below the hooks, the nearest first."""
    hooks = {type(host).__module__ for host in all_hosts()}
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        path = _resolved(frame.f_code.co_filename)
        if not (path.is_relative_to(_ENGINE) or frame.f_globals.get("__name__") in hooks):
            yield _Caller(str(frame.f_globals.get("__name__")).partition(".")[0], path, frame.f_lineno)
        frame = frame.f_back


@functools.cache
def _resolved(filename: str) -> Path:
    return Path(filename).resolve()
