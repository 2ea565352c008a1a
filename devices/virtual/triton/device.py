"""Making the simulator Triton's only GPU."""

import re
import sys
from typing import Any

import triton

from kernelbite.core.imports import when_imported
from kernelbite.devices.virtual.refusal import refusal
from kernelbite.devices.virtual.triton import census

_OLDEST, _NEWEST = (3, 6), (3, 9)
_INTERPRETER = "triton.runtime.interpreter"


def install() -> None:
    census.count(triton.runtime.JITFunction)
    when_imported(_INTERPRETER, _count_interpreted)
    if _OLDEST <= tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) <= _NEWEST:
        from kernelbite.devices.virtual.triton import _driver

        _driver.install()
    else:
        triton.runtime.JITFunction.run = _refuse


def _count_interpreted() -> None:
    census.count(sys.modules[_INTERPRETER].InterpretedFunction, " (which TRITON_INTERPRET keeps from the simulator)")


def _refuse(*_: Any, **__: Any) -> None:
    __tracebackhide__ = True
    known = " to ".join(".".join(map(str, version)) for version in (_OLDEST, _NEWEST))
    raise refusal(f'a driver for Triton {triton.__version__}: it runs {known}, from pip install "kernelbite[triton]"')
