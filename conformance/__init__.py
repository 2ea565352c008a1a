"""Checks for numerical kernels: one declaration per op yields its pytest tests."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelbite.conformance._assert_gradient import assert_gradient
    from kernelbite.conformance._bound import Bound
    from kernelbite.conformance._case import Case
    from kernelbite.conformance._compare import assert_bit_identical, assert_within_ulps
    from kernelbite.conformance._gradient import Gradient
    from kernelbite.conformance._op import Op

__all__ = ["Bound", "Case", "Gradient", "Op", "assert_bit_identical", "assert_gradient", "assert_within_ulps"]

# The pytest plugin imports this package into every test run, so NumPy waits until a name is asked for.
_HOMES = {
    "Bound": "_bound",
    "Case": "_case",
    "Gradient": "_gradient",
    "Op": "_op",
    "assert_bit_identical": "_compare",
    "assert_gradient": "_assert_gradient",
    "assert_within_ulps": "_compare",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
