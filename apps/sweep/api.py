"""`sweep`, `trace` and `trades`."""

import functools
import math
import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from kernelbite.apps.sweep import grids, notes
from kernelbite.apps.sweep._execution import REFERENCE, fall_back, sweep_here, sweep_on_cluster
from kernelbite.apps.sweep._fills import fills
from kernelbite.apps.sweep.market import Calendar, assemble, assets_of
from kernelbite.apps.sweep.periods import TEST, split
from kernelbite.apps.sweep.targets import Target, joined, readings, roots_of
from kernelbite.core.arguments import whole_number
from kernelbite.core.errors import InputError
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.sweep import run
from kernelbite.gpu_impl.sweep.slices import Unsupported
from kernelbite.reference.ordered import sweep as ordered
from kernelbite.strategy.expr import Expr, node_of
from kernelbite.strategy.job import METRICS, Job, Rules, Trace
from kernelbite.strategy.nodes import Node

Align = Literal["fill", "common", "union"]
Precision = Literal["fp64", "fp32"]


@dataclass(frozen=True, eq=False, kw_only=True)
class SweepResult:
    table: pd.DataFrame
    """A row for each combination, with the last parameter varying fastest: the parameters, and then the metrics."""
    device: str
    """Where it ran: a device, or `ordered`."""
    precision: str
    fallback: str | None
    """Why it could not run on the device: `memory`, `no-kernel` or `no-float64`, a colon, and the details."""
    _probe: run.Probe | None = field(repr=False)
    _calendar: Calendar = field(repr=False)
    _years: Sequence[tuple[slice, float]] = field(repr=False)

    @property
    def notes(self) -> list[str]:
        """What was read: each table's bars, dates, step, gaps and rows left out, and the days a year."""
        years = [f"{year:.4g} days a year" for _, year in self._years]
        if len(years) > 1:
            parts = zip(("ranked on", "tested on"), self._years, years, strict=True)
            years = [f"{use} {notes.extent(self._calendar.time[bars])}; {year}" for use, (bars, _), year in parts]
        return self._calendar.notes() + years


def sweep(
    target: Target,
    bars: Any,
    grid: Mapping[str, Any],
    *,
    where: str | Sequence[str] | None = None,
    exo: Mapping[str, Any] | None = None,
    test_from: object = None,
    align: Align = "fill",
    close: str | None = None,
    delay: int = 1,
    fee_bps: float = 5,
    slippage_bps: float = 3,
    capital: float = 10_000,
    days_per_year: float | None = None,
    precision: Precision = "fp64",
    strict: bool = False,
    device: str | None = None,
    max_memory: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    scheduler: str | None = None,
) -> SweepResult:
    """Backtest `target`, a fraction of equity, for every combination of the grid's values.

    `bars` is a data frame, a dict of arrays with a `time`, or a path; for several assets, a list or dict of those, and
    `target` may then be a list or dict too. `exo` holds outside series by name, and `close` names the price's column.
    `where` keeps the combinations that meet a condition such as `"fast < slow"`. With the date `test_from`, the metrics
    are those of the bars before it, and the `test_` metrics those of a new account on the bars from it on.
    `max_memory` is the most bytes that rows may take on the device, if that is less than half of what it has free.
    `progress(done, total)` is called at the start and after each slice.
    With `scheduler`, a Dask scheduler's address, its workers share the grid, each on its own device.
    """
    rules, narrow = _rules(delay, fee_bps, slippage_bps, capital, days_per_year), _is_narrow(precision)
    guard = None if max_memory is None else whole_number("max_memory", max_memory)
    axes = grids.make_grid(grid, roots_of(target), prefixes=[""] if test_from is None else ["", TEST])
    kept = grids.constrain(axes, roots_of(target), where)
    job, calendar = _job(target, [], bars, exo, align, close, rules, narrow)
    periods = split(job, calendar.time, test_from, None if days_per_year is None else rules.days_per_year)
    done, total = 0, len(periods) * (math.prod(map(len, axes.values())) if kept is None else int(kept.sum()))

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if progress is not None:
            progress(done, total)

    advance(0)
    columns: dict[str, Any] = {}
    parameters = functools.cache(functools.partial(grids.columns_of, axes, kept))
    for prefix, _, job in periods:
        if scheduler is None:
            swept = sweep_here(job, axes, kept, device, guard, strict, advance, meanwhile=parameters)
        else:
            swept = sweep_on_cluster(scheduler, job, axes, kept, device, guard, strict, advance)
        columns |= zip((prefix + name for name in METRICS), swept.metrics.T, strict=True)
        columns[f"{prefix}trades"] = columns[f"{prefix}trades"].astype(np.int64)
    table = pd.DataFrame(parameters() | columns, copy=False)
    # The last period has every bar, so it falls back whenever the first does.
    table.attrs = {"device": swept.device, "precision": precision, "fallback": swept.fallback}
    years = [(period.bars, period.job.rules.days_per_year) for period in periods]
    return SweepResult(table=table, **table.attrs, _probe=swept.probe, _calendar=calendar, _years=years)


def trace(
    target: Target,
    bars: Any,
    combinations: Sequence[Mapping[str, float]],
    *,
    nodes: Mapping[str, Expr] | None = None,
    exo: Mapping[str, Any] | None = None,
    test_from: object = None,
    align: Align = "fill",
    close: str | None = None,
    delay: int = 1,
    fee_bps: float = 5,
    slippage_bps: float = 3,
    capital: float = 10_000,
    precision: Precision = "fp64",
    strict: bool = False,
    device: str | None = None,
) -> list[pd.DataFrame]:
    """For each combination, a frame over the bars: each of `nodes`, the `position` in units, and the `equity`.

    With several assets, there is a column `NAME ASSET` for each. At `test_from`, a new account starts.
    """
    rules, narrow = _rules(delay, fee_bps, slippage_bps, capital, None), _is_narrow(precision)
    if not isinstance(nodes, Mapping | None) or {"position", "equity"} & set(nodes or ()):
        raise InputError("nodes must be a dict of expressions, under names other than position and equity")
    watched = [node_of(node) for node in (nodes or {}).values()]
    if not isinstance(combinations, Sequence) or not combinations:
        raise InputError("combinations must be a list of dicts, each with one value for every parameter")
    chosen = [grids.one_combination(combination, [*roots_of(target), *watched]) for combination in combinations]
    job, calendar = _job(target, watched, bars, exo, align, close, rules, narrow)
    parts = []
    for period in split(job, calendar.time, test_from, None):
        found = _trace(period.job, chosen, watched, device, strict)
        values = found.nodes.reshape(len(chosen), -1, period.job.market.bars)
        parts.append(np.concatenate([values, found.units, found.equity[:, None]], axis=1)[..., period.bars])
    index = pd.DatetimeIndex(calendar.time, tz="UTC", name="time")
    suffixes = [f" {asset}" for asset in calendar.assets] if job.market.assets > 1 else [""]
    names = [f"{name}{suffix}" for name in [*(nodes or ()), "position"] for suffix in suffixes] + ["equity"]
    return [pd.DataFrame(values.T, index=index, columns=names) for values in np.concatenate(parts, axis=2)]


def trades(
    target: Target,
    bars: Any,
    combination: Mapping[str, float],
    *,
    exo: Mapping[str, Any] | None = None,
    test_from: object = None,
    align: Align = "fill",
    close: str | None = None,
    delay: int = 1,
    fee_bps: float = 5,
    slippage_bps: float = 3,
    capital: float = 10_000,
    precision: Precision = "fp64",
    strict: bool = False,
    device: str | None = None,
) -> pd.DataFrame:
    """A row for each fill of one combination.

    It has the `time`, `asset`, `side`, `units`, `price` and `fee`, and the `target`, `position` and `equity` after it.
    With `test_from`, the column `period` is `train` or `test`.
    """
    rules, narrow = _rules(delay, fee_bps, slippage_bps, capital, None), _is_narrow(precision)
    chosen = grids.one_combination(combination, roots_of(target))
    job, calendar = _job(target, [], bars, exo, align, close, rules, narrow)
    parts = {}
    for period in split(job, calendar.time, test_from, None):
        found = _trace(period.job, [chosen], [job.target], device, strict)
        parts["test" if period.prefix else "train"] = fills(period.job, found, calendar)
    if test_from is None:
        return parts["train"]
    table = pd.concat(parts.values(), ignore_index=True)
    return table.assign(period=np.repeat(list(parts), list(map(len, parts.values()))))


def _job(
    target: Target,
    watched: Sequence[Node],
    bars: Any,
    exo: Mapping[str, Any] | None,
    align: str,
    close: str | None,
    rules: Rules,
    narrow: bool,
) -> tuple[Job, Calendar]:
    assets = assets_of(bars)
    root = joined(target, list(assets))
    market, calendar = assemble([root, *watched], assets, exo, align, close)
    for message in calendar.warnings(readings(target, list(assets), calendar.outside)):
        warnings.warn(message, UserWarning, stacklevel=3)
    return Job(root, market, rules, narrow), calendar


def _trace(
    job: Job, chosen: Sequence[Mapping[str, float]], watched: Sequence[Node], device: str | None, strict: bool
) -> Trace:
    if device != REFERENCE:
        try:
            return run.trace(get_device(device), job, chosen, watched)
        except Unsupported as obstacle:
            fall_back(str(obstacle), strict, depth=4)
    return ordered.trace(job, chosen, watched)


def _rules(delay: int, fee_bps: float, slippage_bps: float, capital: float, days_per_year: float | None) -> Rules:
    days_per_year = 365 if days_per_year is None else days_per_year  # until the bars are known
    for name, value in (("fee", fee_bps), ("slippage", slippage_bps)):
        if not (isinstance(value, numbers.Real) and 0 <= value < 10_000):
            raise InputError(f"the {name} must be from 0 to under 10,000 basis points, not {value!r}")
    for name, value in (("capital", capital), ("number of days per year", days_per_year)):
        if not (isinstance(value, numbers.Real) and 0 < value < math.inf):
            raise InputError(f"the {name} must be a finite number above 0, not {value!r}")
    costs = float(fee_bps) / 10_000, float(slippage_bps) / 10_000
    return Rules(whole_number("delay", delay, least=0), *costs, float(capital), float(days_per_year))


def _is_narrow(precision: str) -> bool:
    if precision not in ("fp64", "fp32"):
        raise InputError(f"the precision is fp64 or fp32, not {precision!r}")
    return precision == "fp32"
