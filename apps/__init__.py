"""What users run on their own data."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelbite.apps._sweep.api import SweepResult, sweep, trace

__all__ = ["SweepResult", "sweep", "trace"]

# Commands that only read a file import this package too, so an app waits until it is asked for.
if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}._sweep.api"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
