"""Handing the launch of a compiled kernel to the interceptor."""

import functools
import re
import traceback
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from kernelbite.core.environment import environment_with
from kernelbite.devices.compiled import compiler, symbols
from kernelbite.devices.compiled.device import CompiledDevice, Simulated, device_named
from kernelbite.devices.cudart import launches
from kernelbite.devices.cudart.launches import Call, Unit
from kernelbite.devices.nvcc.compiles import Compile
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts import foreign
from kernelbite.mutants.hosts.host import Connection
from kernelbite.mutants.hosts.nvcc._arguments import described
from kernelbite.mutants.hosts.nvcc._options import options_of
from kernelbite.mutants.hosts.nvcc.building import files_of
from kernelbite.mutants.languages.c.compiled.files import (
    is_inline,
    kernels_defined,
    text_of,
    through_macros,
    units_among,
)
from kernelbite.mutants.languages.c.compiled.launches import SWITCHED
from kernelbite.mutants.languages.language import built_files

_LIBRARY = re.compile(r"(cub|thrust|cuda|cutlass|at|c10)::")
_MOST_INSTANCES = 4
_ON_THIS_THREAD = {"LIBCLANG_NOTHREADS": "1"}
"""A unit may be loaded by `dlopen`, for whose lock a thread of the parser's would wait for ever."""
_IN_BETWEEN = ("kernelbite", "torch", "importlib", "ctypes", "_frozen_importlib", "_frozen_importlib_external")


def install(hooks: Connection) -> None:
    seen = _Launches(hooks)
    launches.on_load, launches.interceptor, launches.on_site = seen.load, seen.launch, seen.passes


def current_device(*, waiting: bool = True) -> CompiledDevice:
    if launches.simulated():
        return device_named(Simulated.spec)
    from kernelbite.devices.compiled.gpu import current_index

    if waiting:
        launches.synchronize()  # which also makes the program's context this thread's
    return device_named(f"cuda:{current_index()}")


class _Launches:
    def __init__(self, hooks: Connection) -> None:
        self._hooks = hooks
        self._texts: dict[Unit, str] = {}
        """Of the units that are the user's."""
        self._indirect: set[str] = set()
        self._noted: set[tuple[Unit, str]] = set()

    def load(self, unit: Unit) -> None:
        """A kernel counts even if no test launches it. So does a branch that only another instance would take."""
        if unit.compile is None or not (text := self._text(unit.compile)):
            return
        self._texts[unit] = text
        known = self._hooks.programs.units
        known += [files for files in _units_beside(unit.compile) if files not in known]
        own = [symbol for symbol in symbols.kernels_in(unit.ptx) if not _library_of(unit.compile, symbol)]
        for symbol in symbols.calling_by_address(unit.ptx).intersection(own):
            own.remove(symbol)
            self._indirect.add(symbol)
            foreign.report(f"{_family(symbol)}: it calls functions through pointers")
        # The program has yet to choose a GPU, and any will do for reading a source.
        device = device_named(Simulated.spec if launches.simulated() else "cuda:0")
        with self._hooks.lock, environment_with(_ON_THIS_THREAD):
            for symbol in _representatives(own):
                self._hooks.interceptor.built(device, _source(unit.compile, text, symbol))

    def _text(self, compile: Compile) -> str:
        """Nothing, if it is not the user's."""
        programs, path = self._hooks.programs, compile.source
        if not is_inline(path):
            package = str(path).rpartition("-packages/")[2].partition("/")[0]
            return f'#include "{path}"\n' if programs.owns(path, package) else ""
        frames = [(str(frame.f_globals.get("__name__")), frame) for frame, _ in traceback.walk_stack(None)]
        callers = [(name.partition(".")[0], Path(frame.f_code.co_filename).resolve()) for name, frame in frames]
        callers = [(package, file) for package, file in callers if package not in _IN_BETWEEN]
        if callers and not programs.owns(callers[0][1], callers[0][0]):
            return ""
        text = path.read_text(encoding="utf-8", errors="replace")
        programs.suggest(text, [file for _, file in callers])
        return text

    def passes(self, key: str) -> bool:
        with self._hooks.lock:
            return self._hooks.interceptor.passes(key)

    def launch(self, call: Call) -> None:
        __tracebackhide__ = True
        hooks, compile, library = self._hooks, call.unit.compile, _library_of(call.unit.compile, call.symbol)
        if compile is None:
            foreign.report(f"not built by kernelbite's nvcc: {_family(call.symbol)}")
        elif library and call.unit in self._texts:
            hooks.programs.notes.add(f"kernels of {library} were left alone, with the functors that they were given")
        if compile is None or library or call.unit not in self._texts or call.symbol in self._indirect:
            self._note_unhooked(call)
            call.run()
            return
        with hooks.lock:
            device = current_device(waiting=not call.capturing)
            source = _source(compile, self._texts[call.unit], call.symbol)
            if isinstance(device, Simulated):
                device.order = launches.sim_stream(call.stream)
            launch = described(device, source, call)
            if call.capturing or call.cooperative:
                how = "while a CUDA graph is captured" if call.capturing else "as a cooperative grid"
                hooks.interceptor.missed(device, launch, f"{launch.kernel} is launched {how}")
                call.run()
            else:
                hooks.interceptor.launch(device, launch, functools.partial(self._as_built, device, source, call))

    def _as_built(self, device: CompiledDevice, source: Source, call: Call) -> None:
        __tracebackhide__ = True
        if self._hooks.programs.is_refused(source):
            self._note_unhooked(call)
        call.run()
        device.finish()

    def _note_unhooked(self, call: Call) -> None:
        """An edit of a function or a constant that it shares with other kernels would change it too."""
        if call.unit.compile is None or call.unit not in self._texts or (call.unit, call.symbol) in self._noted:
            return
        self._noted.add((call.unit, call.symbol))
        compile, kernel = call.unit.compile, _family(call.symbol)
        texts = {path: text_of(path).split("\n") for path in files_of(compile, compile.source)}
        places = symbols.lines_of(call.unit.ptx, call.symbol)
        files = {file: texts.get((compile.folder / file).resolve(), []) for file in {file for file, _ in places}}
        lines = (text for file, line in places for text in files[file][line - 1 : line])
        names = re.findall(r"operator ?(?:\(\)|[^\w\s(]+)|\w+", "\n".join(lines))
        self._hooks.programs.unhooked_code |= dict.fromkeys(through_macros(names, list(texts)), kernel)


def _units_beside(compile: Compile) -> list[list[Path]]:
    """Those of `--build`, or of the extension that torch's `load` has built."""
    listed = re.findall(r"(?m)^build .*\.o: \w*compile (.*)", text_of(compile.folder / "build.ninja"))
    return _built_units() or [files_of(compile, compile.folder / re.sub(r"\$(.)", r"\1", name)) for name in listed]


@functools.cache
def _built_units() -> list[list[Path]]:
    return units_among(built_files())


@functools.cache
def _source(compile: Compile, text: str, symbol: str) -> Source:
    options = (*options_of(compile), f"{compiler.ARCHITECTURE}{compile.architecture}", *[SWITCHED] * compile.hooked)
    return Source("nvcc", text, options, (symbols.expression_for(symbol),))


@functools.cache
def _library_of(compile: Compile | None, symbol: str) -> str:
    """A project may put its own kernels in a namespace such as `cuda` or `at::native`."""
    expression = symbols.expression_for(symbol)
    if not (found := _LIBRARY.match(symbols.qualified_name(expression))):
        return ""
    is_own = compile is not None and symbols.launch_name(expression).partition("<")[0] in _kernels_of(compile)
    return "" if is_own else found[1]


@functools.cache
def _kernels_of(compile: Compile) -> set[str]:
    return kernels_defined(files_of(compile, compile.source))


def _representatives(kernels: list[str]) -> Iterator[str]:
    """Of a template's instances, a few in which each argument takes each of its values, as far as a few can."""
    families: dict[str, dict[str, set[tuple[int, str]]]] = defaultdict(dict)
    for symbol in kernels:
        arguments = symbols.qualified_name(symbols.expression_for(symbol)).partition("<")[2]
        families[_family(symbol)][symbol] = set(enumerate(re.split(r"\s*,\s*", arguments)))
    for instances in families.values():
        for _ in range(_MOST_INSTANCES):
            if values := instances[(best := max(instances, key=lambda symbol: len(instances[symbol])))]:
                yield best
                instances.update({symbol: others - values for symbol, others in instances.items()})


def _family(symbol: str) -> str:
    """A template's name, or all that names another kernel."""
    expression = symbols.expression_for(symbol)
    name, template, _ = symbols.qualified_name(expression).partition("<")
    return name if template else symbols.spelled(symbol)
