"""A heat map of two parameters, and an equity curve."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kernelbite.apps._sweep.output import direction, writing
from kernelbite.core.errors import InputError

_FORMATS = (".png", ".svg", ".pdf")
_TICKS = 12
_SIGNED = ("total_return", "sharpe", "sortino", "cagr", "calmar")


def check_plot(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"cannot draw {path}: a plot's name ends in {', '.join(_FORMATS)}")
    if find_spec("matplotlib") is None:
        raise InputError(f'cannot draw {path} without matplotlib: pip install "kernelbite[plots]"')


def best_by_cell(table: pd.DataFrame, across: str, up: str, metric: str) -> pd.DataFrame:
    """For each pair of values, the best that any values of the other parameters reach."""
    return table.groupby([up, across])[metric].agg("max" if direction(metric) > 0 else "min").unstack()


def draw_heat_map(path: Path, table: pd.DataFrame, names: Sequence[str], metric: str, others: Sequence[str]) -> None:
    cells = best_by_cell(table, names[0], names[1], metric)
    figure, axes = _canvas()
    reach = float(np.nanmax(np.abs(cells.to_numpy()), initial=0)) or 1.0
    colours = {"cmap": "RdBu", "vmin": -reach, "vmax": reach} if metric in _SIGNED else {"cmap": "viridis"}
    axes.set_facecolor("0.6")  # shows through where the metric is undefined
    figure.colorbar(axes.imshow(cells, origin="lower", aspect="auto", interpolation="nearest", **colours), label=metric)
    for axis, values, name in ((axes.xaxis, cells.columns, names[0]), (axes.yaxis, cells.index, names[1])):
        places = range(0, len(values), -(-len(values) // _TICKS))
        axis.set_ticks(places, [f"{values[place]:g}" for place in places])
        axis.set_label_text(name, parse_math=False)
    axes.set_title(f"Best {metric} over {', '.join(others)}" if others else metric, parse_math=False)
    _save(figure, path)


def draw_equity(path: Path, equity: pd.Series, title: str) -> None:
    figure, axes = _canvas()
    axes.plot(equity.index.tz_convert(None), equity.to_numpy(), linewidth=1)
    axes.set(xlabel="time (UTC)", ylabel="equity")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    figure.autofmt_xdate()
    _save(figure, path)


def _canvas() -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    return figure, figure.add_subplot()


def _save(figure: Any, path: Path) -> None:
    with writing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=120)
