"""The programs that tests build: whose they are, and their mutants, analysed once in a run."""

import pickle
import site
import sys
import sysconfig
from pathlib import Path
from types import FrameType

from kernelbite.core._files import write_whole
from kernelbite.gpu_impl._devices.device import Device
from kernelbite.gpu_impl._devices.source import PRELUDE, Source
from kernelbite.mutants._clock import Clock, Doing
from kernelbite.mutants._messages import Scope, Setup
from kernelbite.mutants._patches import Patch
from kernelbite.mutants._sites.program import Program

_HOOKS = Path(__file__).resolve().parent
_HOOKED = ("pyopencl", "cupy", "cupyx")
_INSTALLED = tuple(
    Path(folder).resolve()
    for folder in (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
)


def is_installed(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _INSTALLED)


def load_program(folder: Path, digest: str) -> Program:
    program: Program = pickle.loads((folder / f"{digest}.program").read_bytes())
    return program


class Programs:
    def __init__(self, setup: Setup, clock: Clock) -> None:
        self._setup = setup
        self._clock = clock
        self._known: dict[str, Program] = {}
        self._hints: dict[str, list[Path]] = {}
        self.notes: set[str] = set()

    def claim(self, text: str) -> bool:
        """Called where a library is asked to build `text`. Is it the user's, and so to be mutated?"""
        stack = _callers()
        package, builder = stack[0]
        if package in _HOOKED:
            return False
        if not _counts(builder, is_installed(builder), self._setup.scope):
            self.notes.add(f"kernels built by {package} were left alone; --include {package} mutates them")
            return False
        self._hints[text] = [path for _, path in stack if path == builder or not is_installed(path)]
        return True

    def is_claimed(self, source: Source) -> bool:
        if source.portable:
            return _counts(PRELUDE, not PRELUDE.is_relative_to(self._setup.scope.root), self._setup.scope)
        return source.text in self._hints

    def get(self, device: Device, source: Source, patch: Patch | None = None) -> Program:
        """`patch` is given for a patched source, which needs loop budgets and no mutants."""
        if source.digest not in self._known:
            if (self._setup.folder / f"{source.digest}.program").exists():
                self._known[source.digest] = load_program(self._setup.folder, source.digest)
            else:
                with self._clock.aside(Doing.COMPILING):
                    self._known[source.digest] = self._analyse(device, source, patch)
        return self._known[source.digest]

    def _analyse(self, device: Device, source: Source, patch: Patch | None) -> Program:
        from kernelbite.mutants._sites.analysis import analyse
        from kernelbite.mutants._sites.tracing import Tracer

        libraries = [Path(sys.modules[name].__path__[0]) for name in _HOOKED if name in sys.modules]
        program = analyse(
            source,
            Tracer(self._setup.scope.root, libraries=[PRELUDE, *libraries], patch=patch),
            operators=() if patch else self._setup.operators,
            predefined=device.macros(),
            hints=self._hints.get(source.text, ()),
        )
        write_whole(self._setup.folder / f"{source.digest}.program", pickle.dumps(program))
        return program


def _counts(path: Path, installed: bool, scope: Scope) -> bool:
    return not installed or any(
        path.is_relative_to(entry) or entry.is_relative_to(path.parent) for entry in scope.include
    )


def _callers() -> list[tuple[str, Path]]:
    """The package and file of each frame below the hooks, the nearest first."""
    stack = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        path = Path(frame.f_code.co_filename).resolve()
        if path.parent != _HOOKS:
            stack.append((str(frame.f_globals.get("__name__")).partition(".")[0], path))
        frame = frame.f_back
    return stack
