"""Where a sweep runs: on a device, on the reference, or in pieces on a Dask cluster."""

import math
import threading
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelbite.core.cluster import on_cluster
from kernelbite.core.errors import DeviceError
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.sweep import run
from kernelbite.gpu_impl.sweep.slices import Unsupported
from kernelbite.reference.ordered import sweep as ordered
from kernelbite.strategy.job import Floats, Grid, Job, Kept

REFERENCE = "ordered"

_PIECES_PER_WORKER = 4
"""More would balance uneven devices better, and hoist the same rows more often."""
_DEVICE = threading.Lock()
"""A worker has several threads, and one device."""

Advance = Callable[[int], None]


class Swept(NamedTuple):
    metrics: Floats
    device: str
    fallback: str | None
    probe: run.Probe | None


def sweep_here(
    job: Job,
    grid: Grid,
    kept: Kept,
    device: str | None,
    guard: int | None,
    strict: bool,
    advance: Advance,
    meanwhile: Callable[[], object] = lambda: None,
) -> Swept:
    fallback = None
    if device != REFERENCE:
        chosen = get_device(device)
        try:
            metrics, probe = run.sweep(chosen, job, grid, advance, guard=guard, kept=kept, meanwhile=meanwhile)
            return Swept(metrics, str(chosen), None, probe)
        except Unsupported as obstacle:
            fallback = str(obstacle)
            fall_back(fallback, strict, depth=4)
    return Swept(ordered.sweep(job, grid, advance, kept), REFERENCE, fallback, None)


def sweep_on_cluster(
    address: str,
    job: Job,
    grid: Grid,
    kept: Kept,
    device: str | None,
    guard: int | None,
    strict: bool,
    advance: Advance,
) -> Swept:
    def plan(workers: int) -> list[tuple[object, ...]]:
        pieces = _pieces(grid, kept, _PIECES_PER_WORKER * workers)
        return [(job, piece, chosen, device, guard, strict) for piece, chosen in pieces]

    done: dict[int, Swept] = {}
    for index, part in on_cluster(address, _sweep_piece, plan):
        done[index] = part
        advance(len(part.metrics))
    parts = [done[index] for index in sorted(done)]
    if fallback := next((part.fallback for part in parts if part.fallback), None):
        fall_back(fallback, strict, depth=4)
    devices = ", ".join(sorted({part.device for part in parts}))
    return Swept(np.concatenate([part.metrics for part in parts]), f"{devices}, through {address}", fallback, None)


def fall_back(reason: str, strict: bool, *, depth: int) -> None:
    """`depth` frames up is the user's call."""
    if strict:
        raise DeviceError(f"strict, and the sweep cannot run on the device ({reason})") from None
    warnings.warn(f"fallback to the ordered reference, which is slow ({reason})", RuntimeWarning, stacklevel=depth)


def _sweep_piece(job: Job, grid: Grid, kept: Kept, device: str | None, guard: int | None, strict: bool) -> Swept:
    with _DEVICE:
        return sweep_here(job, grid, kept, device, guard, strict, lambda _: None)._replace(probe=None)


def _pieces(grid: Grid, kept: Kept, count: int) -> list[tuple[Grid, Kept]]:
    """About `count` grids whose kept rows, one after the other, are those of `grid` in order."""
    name = next((name for name, values in grid.items() if len(values) > 1), None)
    if name is None or count <= 1:
        return [(grid, kept)] if kept is None or kept.any() else []
    pieces, parts = [], min(count, len(grid[name]))
    for places in np.array_split(np.arange(len(grid[name])), parts):
        chosen = None if kept is None else kept.take(places, axis=list(grid).index(name))
        pieces += _pieces({**grid, name: grid[name][places]}, chosen, math.ceil(count / parts))
    return pieces
