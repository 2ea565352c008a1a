"""The parts of pyopencl that we use and that it does not promise to keep. One that has gone is named in an error."""

import functools
from typing import Any

import pyopencl as cl

from kernelbite.core.errors import DeviceError


def _gone(name: str) -> DeviceError:
    return DeviceError(
        f"kernelbite needs pyopencl.{name}, which pyopencl {cl.VERSION_TEXT} lacks; install another release"
    )


def _find(name: str) -> Any:
    try:
        return functools.reduce(getattr, name.split("."), cl)
    except AttributeError:
        raise _gone(name) from None


BINDINGS = _find("_cl")
"""The compiled module. pyopencl's own Python code calls it, so a hook must be set there too."""
DriverProgram = _find("_cl._Program")
"""A program as the driver has it, without pyopencl's cache and default options."""
build_driver_program = _find("_cl._Program._build")
compile_driver_program = _find("_cl._Program.compile")
set_number = _find("Kernel._set_arg_buf")
"""`set_arg` first tries every other kind of argument, and so takes eighty times as long."""
all_platforms = _find("_cl.get_platforms")
"""A test run replaces `pyopencl.get_platforms`, to hide some."""

_DRIVER_PROGRAM, _TEXT, _CONTEXT = "_prg", "_source", "_context"

# Besides `set_arg`. Each release has only some, and an argument set in a way that is not here is reported as unseen.
SETS_ONE = ("_set_arg_buf", "_set_arg_svm")
SETS_NULL = "_set_arg_null"
SETS_PAIRS = ("_set_arg_multi", "_set_arg_buf_multi")
SETS_PACKED = "_set_arg_buf_pack_multi"


def pooled_buffer_class() -> Any:
    return _find("_cl.PooledBuffer")


def full_options(context: Any, options: Any) -> str:
    """What `Program.build` hands to the driver."""
    return str(_find("Program._process_build_options")(context, options)[0].decode())


def driver_program(program: Any) -> Any:
    """That of a `Program`; None if it was made from source and is yet to be built."""
    return _field(program, _DRIVER_PROGRAM)


def set_driver_program(program: Any, replacement: Any) -> None:
    vars(program)[_DRIVER_PROGRAM] = replacement


def is_from_text(program: Any) -> bool:
    return _TEXT in vars(program)


def given_text(program: Any) -> str:
    text = _field(program, _TEXT)
    return text.decode() if isinstance(text, bytes) else str(text)


def context_of(program: Any) -> Any:
    return _field(program, _CONTEXT)


def _field(program: Any, name: str) -> Any:
    """Not by `getattr`, which takes an unknown name for a kernel's."""
    if name not in vars(program):
        raise _gone(f"Program.{name}")
    return vars(program)[name]
