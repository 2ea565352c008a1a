"""A batch of bars in which nothing happens is settled in one step. A GPU does so in large sweeps, and here always."""

import functools
from typing import Any
from unittest import mock

import numpy as np
import pytest

from kernelbite.conformance.suite import _sweep as pinned
from kernelbite.conformance.suite._sweep import NAN
from kernelbite.devices.guards import watching_memory
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.sweep import programs, quotes, run
from kernelbite.reference.ordered import sweep as ordered
from kernelbite.strategy import col
from kernelbite.strategy.job import Floats, Job, Rules

_FLAT, _HOLD = [8.0] * 8, [NAN] * 8


def _wants(bar: int, target: float) -> list[float]:
    return [*_HOLD[:bar], target, *_HOLD[bar + 1 :]]


# After a first day of three bars, in which 8 is the close and the first target is taken, come days of three batches.
# A case is that target, and for each batch its closes, its targets, and whether nothing happens in it.
CASES: dict[str, tuple[float, list[tuple[list[float], list[float], bool]]]] = {
    "long": (
        0.7,
        [
            ([7.1, 7.9, 6.3, NAN, 7.7, 6.9, 7.3, 7.2], _wants(2, 0.7), True),
            ([7.4, 7.6, 8.0, 7.0, 6.8, 6.7, 7.5, 7.8], _HOLD, True),
            ([7.3, 6.6, 7.9, 7.1, 7.2, 7.4, 7.0, 6.9], _HOLD, True),
        ],
    ),
    "short": (
        -0.6,
        [
            ([8.3, 8.1, 8.2, 8.9, 8.4, 8.5, 8.7, 8.6], _HOLD, True),
            ([8.4, 8.2, 7.3, 8.1, 8.3, 8.6, 8.5, 8.4], _HOLD, False),
            ([8.8, 9.7, 8.1, 7.4, 8.3, 8.2, 9.1, NAN], _HOLD, True),
        ],
    ),
    "peak": (1, [([7, 8, 9.5, 8, 7.5, 7, 8, 7], _HOLD, False), ([9, 8, 7, 6, 9.5, 8, 7, 8], _HOLD, True)]),
    "trades": (
        0,
        [
            (_FLAT, _HOLD, True),
            (_FLAT, _wants(7, 0.5), False),
            ([7.5, 7, 7.9, 7.2, 7.1, 7.4, 7.3, 7.6], _wants(0, -0.25), False),
            ([7.7, 7.8, 7.9, 7.8, 7.7, 7.6, 7.9, 7.8], _HOLD, True),
            ([7.7, 7.8, 7.9, 7.8, 7.7, 7.6, 7.9, 7.8], _wants(0, 0), False),
        ],
    ),
    "deferred": (0, [([*_FLAT[1:], NAN], _wants(7, 0.5), False), ([7, 6, 5, 6, 7, 6, 5, 6], _HOLD, False)]),
    "ruined": (-1, [([9, 12, 17, 9, 9, 9, 9, 9], _HOLD, False), ([9.0] * 8, _HOLD, False)]),
    "ruined-to-the-cent": (-1, [([9, 12, 16, 9, 9, 9, 9, 9], _HOLD, False)]),
}


@functools.cache
def _job(case: str) -> Job:
    first, batches = CASES[case]
    close = np.concatenate([_FLAT[:3], *(closes for closes, _, _ in batches)])
    wanted = np.concatenate([_wants(0, first)[:3], *(targets for _, targets, _ in batches)])
    job = pinned.make_job([col("wanted")], [{"time": pinned.times(len(close), 1), "close": close, "wanted": wanted}])
    return Job(job.target, job.market, Rules(0, 0.0, 0.0, 0.5, 365.0))


@functools.cache
def _expected(case: str) -> Floats:
    return ordered.trace(_job(case), [{}], []).metrics


def _check(case: str) -> None:
    """The quotes of the batches in which nothing happens are spoilt, so reading one shows, as a missed event does."""
    with_spans, target = quotes.with_spans, programs.target_of(get_device(), narrow=False)._replace(may_coast=True)

    def spoilt(*args: Any) -> Floats:
        numbers = with_spans(*args)
        for number, (_, _, quiet) in enumerate(CASES[case][1]):
            if quiet:
                numbers[3 + 8 * number :][:8] = 1e3
        return numbers

    with mock.patch.object(quotes, "with_spans", spoilt), mock.patch.object(programs, "target_of", lambda *_: target):
        found, _ = run.sweep(get_device(), _job(case), {})
    # Not through `same`, whose hashes are released.
    if not np.array_equal(found, _expected(case), equal_nan=True):
        pytest.fail(f"the metrics are {found.tolist()}, expected {_expected(case).tolist()}", pytrace=False)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_just_the_quiet_batches_are_coasted(case: str) -> None:
    _check(case)


def test_memory() -> None:
    with watching_memory() as findings:
        _check("trades")
    assert not findings, "\n".join(findings)
