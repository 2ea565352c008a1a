"""The checks of `cuda-sim`, and which of them the user wants."""

import enum
import os
from collections.abc import Callable
from contextvars import ContextVar

from kernelbite.core.errors import InputError

SKIP = "KERNELBITE_SIM_SKIP"


class Check(enum.IntFlag):
    """Mirrored in runtime/state.h."""

    RACES = 1
    UNWRITTEN = 2
    BOUNDS = 4
    BARRIERS = 8
    STREAMS = 16
    TYPES = 32


ALL_CHECKS = ~Check(0)
LIBRARY_CHECKS = Check.STREAMS
"""For a kernel that is not being judged. Some of CuPy's go past the ends of their arrays, into its pool's padding."""
JUDGED = ContextVar("judged", default=False)


def judged(launch: Callable[[], object]) -> None:
    """Do a launch with all the chosen checks, even if its kernel is a library's."""
    __tracebackhide__ = True
    token = JUDGED.set(True)
    try:
        launch()
    finally:
        JUDGED.reset(token)


def chosen_checks() -> Check:
    checks = ALL_CHECKS
    for word in os.environ.get(SKIP, "").replace(",", " ").split():
        if word.upper() not in (*Check.__members__, "ALL"):
            raise InputError(f"{SKIP} takes {', '.join(Check.__members__).lower()} or all, and not {word!r}")
        checks &= ~Check.__members__.get(word.upper(), ALL_CHECKS)
    return checks
