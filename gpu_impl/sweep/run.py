"""A whole sweep, or a trace, on a device."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.gpu_impl.sweep import emitter, programs
from kernelbite.gpu_impl.sweep._layout import Layout
from kernelbite.gpu_impl.sweep._plan import Plan, make_plan
from kernelbite.gpu_impl.sweep._stages import Stage, Stages
from kernelbite.gpu_impl.sweep.placement import Policy, place
from kernelbite.gpu_impl.sweep.slices import Slicer, Unsupported
from kernelbite.strategy.job import METRICS, Floats, Grid, Job, Kept, Trace
from kernelbite.strategy.nodes import Node, walk

# A launch simulates so many bars, so that progress shows, but not with fewer threads than keep the device busy.
_GPU_LAUNCH = (2**36, 2**20)
_CPU_LAUNCH = (2**29, 2**10)
_MOST_THREAD_BYTES = 2**30


@dataclass(frozen=True)
class Probe:
    stages: tuple[Stage, ...]
    slices: int
    row_bytes: int
    """In the largest slice."""
    guard: int


def sweep(
    device: Device,
    job: Job,
    grid: Grid,
    advance: Callable[[int], None] = lambda _: None,
    *,
    policy: Policy = "auto",
    guard: int | None = None,
    kept: Kept = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> tuple[Floats, Probe]:
    """[combination, metric]. `guard` can lower the bytes that rows may take.

    `meanwhile` is called while each slice is simulated. Raises `Unsupported` before anything has run.
    """
    counts = {name: len(values) for name, values in grid.items()}
    slicer, stages = _prepare(device, job, [job.target], counts, policy, guard, traced=False)
    names = _thread_order(slicer.plan, list(grid))
    results = np.empty((*counts.values(), len(METRICS)))
    order = list(map(list(grid).index, names))
    in_thread_order = results.transpose(*order, -1)
    wanted = np.broadcast_to(True if kept is None else kept, results.shape[:-1]).transpose(order)
    slices = 0
    for box in slicer.cut({name: range(counts[name]) for name in names}):
        places = tuple(slice(axis.start, axis.stop) for axis in box.values())
        part, chosen = in_thread_order[places], wanted[places]
        if not (count := math.prod(part.shape[:-1]) if kept is None else int(chosen.sum())):
            continue
        axes = np.ix_(*(grid[name][axis] for name, axis in zip(names, places, strict=True)), np.zeros(1))
        layout = Layout(slicer.plan, job.market, dict(zip(names, axes, strict=False)))
        rows = stages.fill(layout)
        if count < chosen.size:
            landing = np.empty((count, len(METRICS)))
            stages.simulate(rows, layout.threads(chosen.shape, chosen), _delay(job), landing, meanwhile=meanwhile)
            part[chosen] = landing
        else:
            landing = part if part.flags.c_contiguous else np.empty(part.shape)
            stages.simulate(rows, layout.threads(chosen.shape), _delay(job), landing, meanwhile=meanwhile)
            if landing is not part:
                part[...] = landing
        del rows  # before the next slice's are allocated
        slices += 1
        advance(count)
    probe = Probe(tuple(stages.totals.values()), slices, stages.most_row_bytes, slicer.guard)
    return results.reshape(-1, len(METRICS)) if kept is None else results[kept], probe


def trace(
    device: Device,
    job: Job,
    combinations: Sequence[Mapping[str, float]],
    watched: Sequence[Node],
    *,
    policy: Policy = "auto",
) -> Trace:
    """All the combinations run in one slice."""
    count, (assets, bars), delay = len(combinations), job.market.close.shape, _delay(job)
    values = {name: np.array([[each[name]] for each in combinations], np.float64) for name in combinations[0]}
    slicer, stages = _prepare(device, job, [job.target, *watched], dict.fromkeys(values, 1), policy, None, traced=True)
    layout, width = Layout(slicer.plan, job.market, values), assets * len(watched) + assets + 1
    _check_room(8 * bars * (layout.rows + count * width), slicer.guard, "the trace")
    rows, threads = stages.fill(layout), layout.threads((count,))
    metrics, tapes = np.empty((count, len(METRICS))), np.empty((count, bars - delay, width))
    stages.simulate(rows, threads, delay, metrics, tapes)
    account = np.zeros((count, assets + 1, bars))
    account[:, assets] = job.rules.capital
    account[:, :, delay:] = tapes[:, :, -assets - 1 :].transpose(0, 2, 1)
    if delay:  # a delayed backtest never looks at the last bars' signals
        tapes = np.empty((count, bars, width))
        stages.simulate(rows, threads, 0, np.empty_like(metrics), tapes)
    nodes = tapes[:, :, : -assets - 1].reshape(count, bars, assets, len(watched)).transpose(0, 3, 2, 1)
    return Trace(nodes, account[:, :assets], account[:, assets], metrics)


def choose_plan(
    target: programs.Target, roots: Sequence[Node], counts: Mapping[str, int], assets: int, policy: Policy, traced: bool
) -> tuple[Plan, Source]:
    """If the threads would spill registers, more of their work moves into rows."""
    policies: tuple[Policy, ...] = ("auto", "hoisted", "rows") if policy == "auto" else (policy,)
    for each in policies:
        plan = make_plan(place(tuple(roots), tuple(counts.items()), each, target.narrow))
        source = programs.generated_source(target, plan, assets, traced)
        if not programs.spills(target, source):
            break
    return plan, source


def _prepare(
    device: Device,
    job: Job,
    roots: Sequence[Node],
    counts: Mapping[str, int],
    policy: Policy,
    guard: int | None,
    *,
    traced: bool,
) -> tuple[Slicer, Stages]:
    if not getattr(device, "has_float64", True):
        raise Unsupported("no-float64", f"{device} has no float64")
    if unknown := sorted({node.op for node in walk(roots)} - emitter.KNOWN_OPS):
        raise Unsupported("no-kernel", f"there is no kernel for {unknown[0]}")
    target = programs.target_of(device, job.narrow, math.prod(counts.values()))
    plan, source = choose_plan(target, roots, counts, job.market.assets, policy, traced)
    spare = min(device.free_memory() // 2, device.largest_allocation())
    guard = spare if guard is None else min(guard, spare)
    work, threads = _GPU_LAUNCH if device.kind == "gpu" else _CPU_LAUNCH
    # The threads' own numbers and results may take half of what is left.
    numbers = 3 * len(plan.slots) * job.market.assets + len(METRICS)
    room = min(spare // 2, _MOST_THREAD_BYTES) // (8 * numbers)
    slicer = Slicer(job, plan, guard, min(max(work // job.market.close.size, threads), room))
    _check_room(slicer.row_bytes(dict.fromkeys(counts, range(1))), guard, "a slice of one combination")
    return slicer, Stages(device, job, target, source, coasts=programs.coasts(target, plan, job.market.assets, traced))


def _check_room(needed: int, guard: int, what: str) -> None:
    if needed > guard:
        raise Unsupported("memory", f"{what} needs {needed:,} bytes, and rows may take {guard:,}")


def _delay(job: Job) -> int:
    return min(job.rules.delay, job.market.bars)


def _thread_order(plan: Plan, names: list[str]) -> list[str]:
    """Neighbouring threads should start their folds afresh together, and failing that, read the same rows."""
    windows = {name for kind, node in plan.slots if kind == "window" for one in node.sizes for name in one.parameters}
    rows = {name for kind, node in plan.slots if kind == "row" for name in node.parameters}
    return sorted(names, key=lambda name: (name not in windows, name not in rows))
