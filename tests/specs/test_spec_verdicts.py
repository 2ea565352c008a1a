"""Right kernels pass, and planted bugs fail with their cause."""

import itertools
import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from kernelbite.conformance import specs
from kernelbite.conformance.specs._suite import finding
from kernelbite.reference import ordered

BUGS = runpy.run_path(str(Path(__file__).with_name("bugs.py")))["BUGS"]


@pytest.mark.parametrize(
    ("name", "dtype", "function", "old", "new", "words"), BUGS, ids=[f"{n}-{bug[0]}" for n, bug in enumerate(BUGS)]
)
def test_a_bug_is_caught_with_its_cause(kernels, findings, name, dtype, function, old, new, words):
    buggy = kernels("pairwise", function, old, new)
    options = {"dtypes": [dtype], "backward": buggy.get(f"{name}_backward")}
    first = next(findings(name, buggy[name], forward=not function.endswith("_backward"), **options), "nothing")
    assert re.search(words, first, re.S), first


def test_a_bug_that_shows_everywhere_has_its_cause_in_the_hard_cases_too():
    trials = specs.softmax.trials(lambda x: 0 * x)
    assert "never written" in finding(next(trial for trial in trials if trial.case.name == "large"))


def test_strides_that_are_cached_by_shape(findings):
    first = {}

    def subject(x):
        return np.tanh(x) if first.setdefault(x.shape, x.strides) == x.strides else x

    assert "a plan cached for this shape" in next(findings("tanh", subject))


def as_contiguous(x):
    return np.lib.stride_tricks.as_strided(x, strides=np.empty(x.shape, x.dtype).strides)


def rows_evenly_apart(x):
    return np.lib.stride_tricks.as_strided(x, strides=(x.shape[1] * x.strides[1], *x.strides[1:]))


ON_ONE_PATH = {
    "round-offset": ("var", lambda x: x.var(-1) if x.shape[-1] % 8 else (x * x).mean(-1) - x.mean(-1) ** 2),
    "round-large": ("max", lambda x: x.max(-1, initial=-np.inf if x.shape[-1] % 8 else -1e4)),
    "round-sweep": ("sigmoid", lambda x: 1 / (1 + np.exp(-x)) if x.shape[-1] % 8 else np.exp(x) / (1 + np.exp(x))),
    "long-negative": ("max", lambda x: x.max(-1, initial=0 if x.shape[-1] > 2048 else -np.inf)),
    "long-nan": ("max", lambda x: (np.fmax if x.shape[-1] > 2048 else np.maximum).reduce(x, -1)),
    "transposed-rest": ("matmul", lambda a, b: a @ (as_contiguous(b) if a.flags.c_contiguous else b)),
    "transposed-first": ("matmul", lambda a, b: (as_contiguous(a) if b.flags.c_contiguous else a) @ b),
    "misaligned-rest": ("matmul", lambda a, b: a @ np.roll(b, bool(b.ctypes.data % 16 and not a.ctypes.data % 16))),
    "sliced-three-axes": ("sum", lambda x: (rows_evenly_apart(x) if x.ndim == 3 else x).sum(-1)),
}


@pytest.mark.parametrize("case", ON_ONE_PATH)
def test_a_bug_on_one_path_of_a_kernel_is_caught(findings, case):
    assert f"in case {case}," in next(findings(*ON_ONE_PATH[case]))


def test_a_softmax_along_the_wrong_axis(findings):
    assert "down the columns" in next(findings("softmax", lambda x: np.exp(x) / np.exp(x).sum(0)))


def size(case):
    return math.prod(case.shape) + case.keys + case.columns


# tests/peers has every case, in every order and type.
PAIRS = {"float32": "tiles", "bfloat16": "forwards", "float16": "backwards", "float64": "pairwise"}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name, other in zip(specs.__all__, itertools.cycle(["bfloat16", "float16", "float64"]))
        for dtype in ("float32", "float64" if name == "fft" else other)
    ],
)
def test_a_right_kernel_passes(kernels, name, dtype):
    right = kernels(PAIRS[dtype])
    trials = getattr(specs, name).trials(right[name], dtypes=[dtype], backward=right.get(f"{name}_backward"))
    small = [trial for trial in trials if size(trial.case) < (4000 if dtype == "float32" else 1000)]
    assert len(small) > 20 and not [finding(trial) for trial in small if not trial.passes()]


@pytest.mark.parametrize(
    "name",
    ["fft", "rolling_sum", "rolling_mean", "rolling_std", "zscore", "rolling_min", "rolling_max", "ema", "rsi", "roc"],
)
def test_our_own_twins_pass(findings, name):
    assert not list(findings(name, getattr(ordered, name), dtypes=["float64"]))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_extremes_of_integers(findings, dtype):
    assert not list(findings("max", lambda x: x.max(-1), dtypes=[dtype]))
    assert "starts from 0" in next(findings("max", lambda x: x.max(-1, initial=0), dtypes=[dtype]))
    assert "case huge" in next(
        findings("max", lambda x: x.astype("f4").max(-1).astype(x.dtype), dtypes=[dtype], leave_out=["large"])
    )
