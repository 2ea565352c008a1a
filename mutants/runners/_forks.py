"""Replacing a worker in milliseconds, where the process can be forked."""

import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from kernelbite.mutants.engine.messages import Died

_STEPPED_DOWN = 86
_OUR_THREADS = 2  # the main one, and the one that watches the engine


def can_fork() -> bool:
    """A fork keeps only the calling thread. A GPU's driver has threads of its own, and so may the tests."""
    return sys.platform == "linux" and len(list(Path("/proc/self/task").iterdir())) <= _OUR_THREADS


def fork_children(engine: Connection, between: Callable[[], None]) -> bool:
    """Returns in a child, and says if it is the first. This process only forks another whenever one has ended."""
    first = True
    while child := os.fork():
        first = False
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        between()
        if status != _STEPPED_DOWN:
            engine.send(Died(status))
    return first


def step_down() -> NoReturn:
    os._exit(_STEPPED_DOWN)
