"""Python's end of the stand-in, in the program's process: it fills the library's slots."""

import atexit
import ctypes
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelbite.core import startup
from kernelbite.devices.cudart import _process, launches
from kernelbite.devices.cudart._kernels import Kernels
from kernelbite.devices.cudart.declarations import Declarations
from kernelbite.devices.faults import KernelFault

_LAUNCH_FAILURE = 719
_kept: list[object] = []
_thread = threading.local()
_pid = os.getpid()


def starter(home: str) -> Callable[[int, int, int], None]:
    return functools.partial(_start, Path(home))


def end() -> None:
    """Called last of all by an executable that exits."""
    if os.getpid() != _pid:  # a fork of it
        return
    if isinstance(gpu := launches.gpu, Kernels) and gpu.unheeded:
        _process.fail(KernelFault(f"cuda-sim: {gpu.unheeded}, and the program never asked for the last error"), None)
    _process.finish()


def _start(home: Path, slots: int, unloading: int, in_python: int) -> None:
    _process.in_python = bool(in_python)
    if not in_python and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    startup.catch_up()
    declared = Declarations(home)
    kernels = launches.gpu = _kernels(declared)
    function_of, table = kernels.functions(), (ctypes.c_uint64 * len(declared.names)).from_address(slots)
    ours = []
    for index, name in enumerate(declared.names):
        if not isinstance(function := function_of(name), int):
            _kept.append(callback := declared.prototype(name)(_guarded(name, function)))
            function = ctypes.c_uint64.from_buffer(callback).value
            ours.append(index)
        table[index] = function
    if in_python:
        atexit.register(lambda: [table.__setitem__(index, unloading) for index in ours])


def _kernels(declared: Declarations) -> Kernels:
    if declared.simulated:
        from kernelbite.devices.cudart._simulated import Simulated

        return Simulated(declared)
    from kernelbite.devices.cudart._forwarded import Forwarded

    return Forwarded(declared)


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., int]:
    # After a failure no more work is done. But what is half registered, or pushed and not popped, would crash.
    works = not name.startswith(("__cuda", "kernelbite")) or "Launch" in name

    def call(*arguments: Any) -> int:
        __tracebackhide__ = True
        if not hasattr(_thread, "is_known"):
            # Or else Python would forget a thread of the program's after each call, and with it its last error.
            _thread.is_known = ctypes.pythonapi.PyGILState_Ensure()
        if works and _process.pending and threading.get_ident() in _process.pending:
            return _LAUNCH_FAILURE
        try:
            return int(function(*arguments) or 0)
        except BaseException as error:
            _process.fail(error, sys._getframe().f_back)
            return _LAUNCH_FAILURE * works

    return call
