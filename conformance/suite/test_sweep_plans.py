"""However a sweep is planned, it has the same bits; and its generated CUDA keeps to its registers."""

import dataclasses
import functools
import itertools
import operator
from typing import Any

import numpy as np
import pytest

from kernelbite import apps
from kernelbite.conformance.suite import _sweep as pinned
from kernelbite.conformance.suite._sweep import same_metrics, same_trace
from kernelbite.core.errors import DeviceError
from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.sweep import emitter, programs, run
from kernelbite.gpu_impl.sweep.placement import Policy, place
from kernelbite.reference.ordered import sweep as ordered
from kernelbite.strategy import Expr, col, param
from kernelbite.strategy.expr import node_of

_COMPILES_PER_EXAMPLE = 3
_EXAMPLES_PER_COMPILE = 8
"""Of the profile's examples, what one compile is worth."""


@pytest.mark.explores
def test_search_for_plans_that_disagree() -> None:
    import hypothesis

    from kernelbite.conformance.suite._sweep_search import Example, examples

    device, trades = get_device(), []

    @hypothesis.settings(
        max_examples=max(hypothesis.settings().max_examples // (_COMPILES_PER_EXAMPLE * _EXAMPLES_PER_COMPILE), 2),
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(examples())
    def agree(example: Example) -> None:
        job = pinned.make_job([example.target, *example.nodes.values()], example.tables, example.delay)
        job = dataclasses.replace(job, narrow=example.narrow)
        grid = {name: np.array(values) for name, values in example.grid.items()}
        combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        watched = list(map(node_of, example.nodes.values()))
        expected = ordered.trace(job, combinations, watched)
        same_trace(run.trace(device, job, combinations, watched, policy="thread"), expected, example.nodes)
        same_trace(run.trace(device, job, combinations, watched, policy="rows"), expected, example.nodes)
        same_metrics(run.sweep(device, job, grid)[0], expected.metrics)
        # Room for the rows of one combination, and no more.
        counts = tuple((name, len(values)) for name, values in grid.items())
        stored = [node for node in place((job.target,), counts, "auto", job.narrow).stored if node.op != "col"]
        rows = len(job.market.series) + sum(job.market.assets if node.per_asset else 1 for node in stored)
        sliced, probe = run.sweep(device, job, grid, guard=rows * job.market.bars * (4 if job.narrow else 8))
        same_metrics(sliced, expected.metrics)
        assert probe.row_bytes <= probe.guard
        trades.append(expected.metrics[:, 3].max())

    agree()
    assert max(trades) > 0, "no strategy that was drawn ever traded"


@pytest.mark.bites("silent-fallback")
@pytest.mark.parametrize("name", ["memory", "no-kernel", "no-float64"])
def test_fallback_is_named(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    bars, exo = pinned.hashrate_market()
    grid = {"smooth": 3, "zwin": 5, "enter": [0.6, 1.3], "leave": 0}
    sweep = functools.partial(apps.sweep, pinned.HASHRATE, bars, grid, exo=exo)
    expected = sweep(device="ordered").table
    # Two series, two averages and the spread make five rows of 100 bars.
    sweep = functools.partial(sweep, max_memory=5 * 800 - 1 if name == "memory" else None)
    if name == "no-kernel":
        monkeypatch.setattr(emitter, "KNOWN_OPS", emitter.KNOWN_OPS - {"ema"})
    if name == "no-float64":
        monkeypatch.setattr(get_device(), "has_float64", False, raising=False)
    with pytest.warns(RuntimeWarning, match=rf"fallback .*\({name}: "):
        result = sweep()
    assert (result.device, str(result.fallback).partition(":")[0]) == ("ordered", name)
    same_metrics(result.table.to_numpy()[:, 4:], expected.to_numpy()[:, 4:])
    with pytest.raises(DeviceError, match=rf"strict.*\({name}: "):
        sweep(strict=True)


_HOPPER = programs.Target("cuda", nvrtc.STRICT_OPTIONS, gpu=True, narrow=False, architecture="sm_90")
_GREEDY = functools.reduce(operator.add, [(col("close") * n).zscore(param("window")) for n in (2, 3, 4)])

# The strategy, its assets, where its folds go, and the registers that a thread of the simulation may have.
BUDGETS: dict[str, tuple[Expr, int, Policy, int]] = {
    "hoisted": (pinned.HASHRATE, 1, "auto", 96),
    "coasting": (pinned.HASHRATE, 1, "auto", 80),
    "in-thread": (pinned.HASHRATE, 1, "thread", 96),
    "two-assets": (pinned.PORTFOLIO, 2, "thread", 168),
    "too-many-folds": (_GREEDY, 4, "auto", 168),
}


@pytest.fixture
def compiler() -> None:
    try:
        nvrtc.version()
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.mark.bites("spilling-launch-bounds")
@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("case", BUDGETS, ids=str)
def test_register_budget(case: str) -> None:
    target, assets, policy, budget = BUDGETS[case]
    root = node_of(target)
    gpu = _HOPPER._replace(may_coast=case == "coasting")
    _, source = run.choose_plan(gpu, [root], dict.fromkeys(sorted(root.parameters), 9), assets, policy, False)
    used: dict[str, Any] = nvrtc.resources(source, "sm_90") | nvrtc.resources(programs.hoist_source(_HOPPER), "sm_90")
    assert {"simulate", "hoist_fill"} <= used.keys()
    for kernel, resources in used.items():
        assert resources.spilled == 0, f"{kernel} spills {resources.spilled} bytes"
        allowed = budget if kernel == "simulate" else 64
        assert resources.registers <= allowed, f"{kernel} takes {resources.registers} registers of {allowed}"
