"""The pytest plugin. It loads in every test run of whoever installs us, so it imports nothing heavy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from kernelbite.conformance.plugin.gate import GATE_VARIABLE, use_gate_profile
from kernelbite.core.imports import when_imported

REPLAY_PATHS = "kernelbite_replay_paths"

SERIES = pytest.StashKey[Mapping[str, Any]]()
"""The named series of `--kernelbite-series`."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kernelbite").addoption(
        "--kernelbite-series",
        metavar="FILE.npz",
        help="named float64 series, from which op declarations make further cases",
    )
    parser.addini(REPLAY_PATHS, "whether an op's replay command names its test file", type="bool", default=True)


# Before any conftest.py, which may import CuPy.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if os.environ.get("KERNELBITE_DEVICE") == "cuda-sim":
        from kernelbite.conformance.plugin._simulated import Simulated

        early_config.pluginmanager.register(Simulated())


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "bites(*operators, kernel=None): this test must fail on every mutant of these operators in that kernel",
    )
    config.addinivalue_line("markers", "explores: a random search, which `kernelbite mutate` leaves out")
    if path := config.getoption("--kernelbite-series"):
        config.stash[SERIES] = _read_series(path)
    if os.environ.get(GATE_VARIABLE) == "1":
        when_imported("hypothesis", use_gate_profile)


# First, so that -k and -m cannot hide a malformed mark.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        for mark in item.iter_markers("bites"):
            if fault := mark_fault(mark.args, mark.kwargs):
                example = 'bites("epsilon", "fmad", kernel="scale")'
                raise pytest.UsageError(f"{item.nodeid}: the bites mark {fault}; write it as {example}")


def mark_fault(operators: tuple[object, ...], keywords: Mapping[str, object]) -> str:
    """What is wrong with the form of a `bites` mark, or nothing. The mutation engine judges the names."""
    if unknown := sorted(keywords.keys() - {"kernel"}):
        return f"takes no {unknown[0]}="
    if not operators:
        return "names no operator"
    for operator in operators:
        if not isinstance(operator, str) or not operator.strip():
            return f"takes each operator as a string, not {operator!r}"
    kernel = keywords.get("kernel")
    if kernel is not None and not (isinstance(kernel, str) and kernel.strip()):
        return f"takes one kernel's name as kernel=, not {kernel!r}"
    return ""


def _read_series(path: str) -> dict[str, Any]:
    import zipfile

    import numpy as np

    def refuse(why: object) -> pytest.UsageError:
        return pytest.UsageError(f"--kernelbite-series {path}: {why}")

    try:
        with Path(path).open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise refuse("not an .npz file")
            file.seek(0)
            series = dict(np.load(file, allow_pickle=False))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise refuse(getattr(error, "strerror", None) or error) from None
    if not series:
        raise refuse("it holds no series")
    for name, values in series.items():
        if not isinstance(values, np.ndarray) or values.dtype != np.float64 or values.ndim != 1:
            raise refuse(f"{name} is not a one-dimensional float64 array")
        if not np.isfinite(values).any():
            raise refuse(f"{name} holds no finite value")
    return series
