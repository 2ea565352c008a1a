"""The Triton kernels that a run defines, so that one which launches none of them can be told from one that has none."""

import functools
from typing import Any

first = ""
"""The name of one. Those of Triton and torch do not count."""


def count(kind: Any, note: str = "") -> None:
    """`kind` is a class that `triton.jit` makes of a function."""
    initialise = kind.__init__

    @functools.wraps(initialise)
    def counting(kernel: Any, fn: Any, *args: Any, **options: Any) -> None:
        global first
        __tracebackhide__ = True
        initialise(kernel, fn, *args, **options)
        if str(fn.__module__).partition(".")[0] not in ("triton", "torch"):
            first = first or fn.__name__ + note

    kind.__init__ = counting
