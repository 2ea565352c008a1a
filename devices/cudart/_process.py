"""What becomes of an exception in a CUDA call, which cannot pass through the program's own code.

An executable ends there. In a Python process the call fails, and the exception is raised once Python runs again.
"""

import atexit
import ctypes
import os
import sys
import threading
import traceback
from types import FrameType
from typing import Any, NoReturn

from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.cudart import record
from kernelbite.devices.faults import KernelFault

in_python = True
pending: dict[int, BaseException] = {}
"""By thread."""

_noted_for = ""
_output = record.Output.of_this_process()


def fail(error: BaseException, caller: FrameType | None) -> None:
    """`caller` is the frame that called the compiled code, if Python did."""
    leave_if_passed()
    if isinstance(error, Exception):
        if not isinstance(error, KernelbiteError):
            traceback.print_exception(error)
            error = KernelbiteError(f"the stand-in libcudart failed: {error!r}")
        record.note("finding" if isinstance(error, KernelFault) else "refusal", str(error))
    if not in_python:
        if isinstance(error, Exception):
            print(error, file=sys.stderr)
        leave(getattr(error, "exit_status", KernelbiteError.exit_status))
    if caller is None:  # a thread of the extension's own
        print(error, file=sys.stderr)
        return
    pending[threading.get_ident()] = error

    def raise_it(frame: FrameType, event: str, argument: Any) -> None:
        __tracebackhide__ = True
        del pending[threading.get_ident()]
        record.note("raised", str(error))
        raise error

    caller.f_trace, caller.f_trace_opcodes = raise_it, True
    sys.settrace(lambda *_: None)


def leave_if_passed() -> None:
    """Once the line of `--until` is printed, nothing more counts, however soon the runner reads it."""
    if _output is not None:
        _output.new_lines()
        if _output.has_ended:
            leave(0)


def note_launch() -> None:
    """Once for each who asks."""
    global _noted_for
    if _noted_for != (asking := os.environ.get(record.VARIABLE, "")):
        _noted_for = asking
        record.note("launch")


def finish() -> None:
    """As Python would at its end. It is not finalised, since other threads may still be in a call."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()


def leave(status: int) -> NoReturn:
    ctypes.CDLL(None).fflush(None)
    finish()
    os._exit(status)
