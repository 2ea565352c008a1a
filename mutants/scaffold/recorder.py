"""`python -m kernelbite.mutants.scaffold.recorder TEST OUT`: run a new test's cases, and save what they give."""

import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance.compare.arrays import to_numpy
from kernelbite.conformance.declare.case import Case, Inputs, inputs_of
from kernelbite.conformance.plugin.session import DeviceSession
from kernelbite.devices.registry import VARIABLE


def open_device() -> None:
    DeviceSession()
    if os.environ[VARIABLE] == "cuda-sim":
        from kernelbite.devices.virtual.activation import activate

        activate()


def run_case(subject: Callable[..., Any], case: Case) -> tuple[Inputs, list[NDArray[Any]]]:
    """Its inputs and outputs. What a checker finds is raised."""
    inputs = inputs_of(case)
    given = subject(*inputs, **case.arguments)
    outputs = [to_numpy(output) for output in (given if isinstance(given, tuple) else [given])]
    if os.environ[VARIABLE] == "oclgrind":
        from kernelbite.devices.opencl.oclgrind import report_news

        report_news()
    return inputs, outputs


def _record(test: str, out: str) -> None:
    open_device()
    module = runpy.run_path(test)
    arrays: dict[str, Any] = {}
    for case in module["CASES"]:
        inputs, outputs = run_case(module["subject"], case)
        arrays |= {f"{module['key'](inputs)} {number}": output for number, output in enumerate(outputs)}
    np.savez_compressed(out, **arrays)


if __name__ == "__main__":
    try:
        _record(*sys.argv[1:])
    except Exception as error:  # whatever the user's kernel and its library make of a guess
        print(error)
        sys.exit(1)
