"""Seeing what pyopencl builds. The user's program is built as it is."""

import functools
import inspect
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyopencl as cl

from kernelbite.core.imports import when_imported
from kernelbite.core.memory import zero_new_memory
from kernelbite.devices.device import SOURCE
from kernelbite.devices.opencl import private_api
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts import foreign
from kernelbite.mutants.hosts.host import Connection

if TYPE_CHECKING:
    from kernelbite.devices.opencl.device import OpenCLDevice

_HELPERS = {
    "pyopencl.elementwise": ("ElementwiseKernel", "ElementwiseTemplate"),
    "pyopencl.reduction": ("ReductionKernel", "ReductionTemplate"),
    "pyopencl.scan": ("GenericScanKernel", "InclusiveScanKernel", "ExclusiveScanKernel", "ScanTemplate"),
}
_SNIPPET = re.compile(r"operation|preamble|neutral|output_statement|\w+_expr")
_OPTION = re.compile(r"""(?:"[^"]*"|'(?:\\.|[^'\\])'|\S)+""")
"""Quotes stay as they are: what they mean is for the driver to say."""
_BUILDS_KEPT = 64


class _Built(NamedTuple):
    text: str
    source: Source | None
    """None unless it is to be mutated."""


_built: dict[int, _Built] = {}
"""By the address of the program, which a later one may get."""


def install(hooks: Connection) -> None:
    _hook_build(hooks)
    for module, classes in _HELPERS.items():
        when_imported(module, functools.partial(_hook_helpers, hooks, module, classes))


def _hook_helpers(hooks: Connection, module: str, classes: Sequence[str]) -> None:
    def marked(name: str, value: Any) -> Any:
        return hooks.programs.mark(value) if _SNIPPET.fullmatch(name) and isinstance(value, str) else value

    def hook(helper: Any) -> None:
        construct = helper.__init__
        names = list(inspect.signature(construct).parameters)

        @functools.wraps(construct)
        def hooked(*args: Any, **kwargs: Any) -> None:
            positional = (*map(marked, names, args), *args[len(names) :])
            construct(*positional, **{name: marked(name, value) for name, value in kwargs.items()})

        helper.__init__ = hooked

    for name in classes:
        hook(getattr(sys.modules[module], name))


def _hook_build(hooks: Connection) -> None:
    build = cl.Program.build
    builds: dict[tuple[int, Source], Any] = {}

    @functools.wraps(build)
    def hooked_build(self: Any, options: Any = None, devices: Any = None, cache_dir: Any = None) -> Any:
        made = private_api.driver_program(self)
        text = private_api.given_text(self) if made is None else _text_of(made)
        if not (text and hooks.programs.claim(text, older=True)):
            build(self, options, devices, cache_dir)
            if text:
                _built[self.int_ptr] = _Built(_text_of(private_api.driver_program(self)), None)
            else:
                _built.pop(self.int_ptr, None)
            return self
        # A new buffer on a CPU often holds the last run's right answer, which would hide a mutant that drops a store.
        zero_new_memory()
        context = private_api.context_of(self)
        given = private_api.full_options(context, options)
        source = Source("opencl", text, tuple(_OPTION.findall(given)))
        key, ours = (context.int_ptr, source), private_api.is_from_text(self)  # else it wraps another library's program
        reusable = ours and devices is None and not re.search(r"#\s*include", text)
        if reusable and (earlier := builds.get(key)) is not None:
            private_api.set_driver_program(self, earlier)
            return self
        # One from pyopencl's binary cache would not know its source, and one that was built before may be shared.
        if ours:
            private_api.set_driver_program(self, private_api.DriverProgram(context, text))
        build(self, options, devices, cache_dir)
        _built[self.int_ptr] = _Built(_text_of(private_api.driver_program(self)), source)
        with hooks.lock:
            if reusable:
                builds[key] = private_api.driver_program(self)
            if len(builds) > _BUILDS_KEPT:
                del builds[next(iter(builds))]
            hooks.interceptor.built(device_of(context, (devices or context.devices)[0]), source)
        return self

    cl.Program.build = hooked_build


def source_of(kernel: Any) -> Source | None:
    """None unless it is to be mutated. A kernel whose program was not seen to be built from source is named."""
    notes = vars(kernel)
    if SOURCE not in notes:
        program = kernel.get_info(cl.kernel_info.PROGRAM)
        built = _built.get(program.int_ptr)
        if built is None or built.text != _text_of(program):
            foreign.report(f"OpenCL, not built from source: {kernel.function_name}")
            built = None
        notes[SOURCE] = built and built.source
    source: Source | None = notes[SOURCE]
    return source


def device_of(context: Any, hardware: Any) -> "OpenCLDevice":
    # The hooks are installed while pyopencl is imported, and it may be the device's own module that imports it.
    from kernelbite.devices.opencl.queues import device_with_own_queue

    return device_with_own_queue(context, hardware)


def _text_of(program: Any) -> str:
    try:
        return str(program.get_info(cl.program_info.SOURCE))
    except cl.Error:  # how some drivers say that there is none
        return ""
