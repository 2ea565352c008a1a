"""The checks behind an op's tests. Each returns what it found wrong, or nothing."""

import os
import shlex
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from kernelbite.conformance._bound import errors, outside
from kernelbite.conformance._case import copies
from kernelbite.conformance._compare import assert_bit_identical, difference, is_vacuous
from kernelbite.conformance._hints import hint
from kernelbite.conformance._suite import SUITE
from kernelbite.conformance._trial import Trial
from kernelbite.gpu_impl._devices.choice import VARIABLE
from kernelbite.gpu_impl._devices.guards import watching_memory

__all__ = ["assert_bit_identical", "bar_by_bar", "error", "memory", "replay"]


def bar_by_bar(trial: Trial, *, runs: int = 2) -> str:
    """The bits of `ordered`, every time."""
    for run in range(runs):
        if finding := _compare(trial, trial.run(), rerun=run > 0):
            return finding
    return ""


def error(trial: Trial) -> str:
    """Within the bound of `exact`, with NaN in the same places."""
    actual = trial.run()
    if unfit := _unfit(trial, actual):
        return unfit
    table = trial.limits
    if trial.bars is not None:
        actual = actual[..., trial.bars]
    wrong = outside(table, actual)
    return _out_of_bounds(trial, actual, wrong) if wrong.any() else ""


def memory(trial: Trial) -> str:
    """No write outside the output, none to an input, and none left out."""
    inputs = copies(trial.inputs)
    with watching_memory() as findings:
        actual = trial.run(inputs)
    for number, (after, before) in enumerate(zip(inputs, trial.inputs, strict=True), 1):
        if after.tobytes() != before.tobytes():
            found = difference(after, before)
            findings.append(f"a write to the caller's input {number}" + (f", first at {found.index}" if found else ""))
    if findings:
        return "\n  ".join([f"{_title(trial)} misuses memory", *findings])
    # A read from a guard band leaves no trace but a wrong value.
    return _compare(trial, actual, rerun=False)


def replay(trial: Trial, item: pytest.Item) -> str:
    """The shell command that runs this test alone."""
    words = ["kernelbite", "check"]
    if item.path.parent != SUITE:
        here = item.config.invocation_params.dir
        words.append(str(item.path.relative_to(here) if item.path.is_relative_to(here) else item.path))
    if device := os.environ.get(VARIABLE):
        words += ["--device", device]
    words += ["-k", f"{trial.op.name} and {item.name.removeprefix('test_')}"]
    return shlex.join(words) + ("  # and the same --bars" if trial.from_series else "")


def _compare(trial: Trial, actual: NDArray[Any], *, rerun: bool) -> str:
    try:
        assert_bit_identical(actual, trial.expected, vacuous_ok=trial.case.vacuous, label=repr(trial))
    except AssertionError as failure:
        return _unfit(trial, actual) or _differs(trial, actual, rerun=rerun) or repr(failure)
    return ""


def _title(trial: Trial) -> str:
    return f"{trial} on {trial.op.device_name()}" if trial.op.device_name else repr(trial)


def _unfit(trial: Trial, actual: NDArray[Any]) -> str:
    """Why comparing values would mean nothing."""
    expected = trial.expected
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        got, want = (f"{array.dtype} of shape {array.shape}" for array in (actual, expected))
        return f"{_title(trial)} gives {got}, expected {want}"
    if not trial.case.vacuous and is_vacuous(expected) and is_vacuous(actual):
        what = "all NaN" if expected.size else "empty"
        return f"{trial} is {what} in case {trial.case.name}, which shows nothing; if that is meant, say vacuous=True"
    return ""


def _differs(trial: Trial, actual: NDArray[Any], *, rerun: bool) -> str:
    found = difference(actual, trial.expected)
    if found is None:
        return ""
    lines = found.describe("bars")
    clue = "the first run gave the right bits: is there a race, or state kept between calls?"
    clue = clue if rerun else hint(trial, actual, found)
    return "\n".join([f"{_title(trial)} differs from the reference {lines[0]}", *lines[1:], f"  {clue}"]).rstrip()


def _out_of_bounds(trial: Trial, actual: NDArray[Any], wrong: NDArray[np.bool_]) -> str:
    first = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    got, limit = float(actual[first]), trial.limits[first]
    index = first if trial.bars is None else (*first[:-1], int(trial.bars[first[-1]]))
    detail = f"got {got!r}, exact {float(limit['nearest'])!r}"
    if np.isfinite(got) and np.isfinite(limit["nearest"]):
        detail += f": off by {errors(limit, actual[first]):.3g}, and {limit['allowed']:.3g} is allowed"
    counted = f"{np.count_nonzero(wrong):,} of {wrong.size:,} {'bars' if trial.bars is None else 'sampled bars'}"
    lines = [
        f"{_title(trial)} breaks its error bound at {counted}",
        f"first at {f'bar {index[0]:,}' if len(index) == 1 else f'index {index}'}: {detail}",
    ]
    if got.hex() == float(trial.expected[index]).hex():
        lines.append("ordered gives the same value: do the two share a mistake?")
    return "\n  ".join(lines)
