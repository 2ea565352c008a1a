"""The simulation against vectorbt's `from_orders`, given the same signal."""

import os
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kernelbite.apps import sweep, trace
from kernelbite.strategy import HOLD, col, param, when

os.environ.setdefault("NUMBA_DISABLE_JIT", "1")  # compiling vectorbt takes far longer than these tests do without
vbt = pytest.importorskip("vectorbt")

EXAMPLE = Path(__file__).parents[2] / "examples" / "sweep"
BARS, RATE = runpy.run_path(str(EXAMPLE / "make_data.py"))["make_data"](3000)


def check(target, assets, grid, exo=None):
    table = sweep(target, assets, grid, exo=exo, strict=True).table
    traces = trace(target, assets, table[list(grid)].to_dict("records"), nodes={"signal": target}, exo=exo, strict=True)
    close = pd.concat([asset["close"] for asset in assets], axis=1, keys=range(len(assets)))
    for row, frame in zip(table.itertuples(), traces, strict=True):
        held = frame.filter(like="signal").ffill().shift(1).fillna(0)
        # vectorbt would rebalance at every bar that has a size, so it gets one only where the target changes.
        sizes = held.where(held != held.shift(1, fill_value=0)).to_numpy()
        theirs = vbt.Portfolio.from_orders(
            close,
            sizes,
            size_type="targetpercent",
            fees=5e-4,
            slippage=3e-4,
            init_cash=10_000.0,
            cash_sharing=True,
            group_by=True,
        )
        assert row.trades == theirs.orders.count() > 20
        assert row.total_return == pytest.approx(theirs.total_return(), rel=1e-9)
        assert row.max_drawdown == pytest.approx(-theirs.max_drawdown(), rel=1e-9)
        np.testing.assert_allclose(frame["equity"], theirs.value(), rtol=1e-11)


def test_hashrate_example():
    target = runpy.run_path(str(EXAMPLE / "hashrate.py"))["target"]
    check(target, [BARS], {"smooth": [24, 200], "zwin": [12, 96], "enter": [1, 2], "leave": [0]}, {"hashrate": RATE})


def test_two_assets_that_share_the_cash():
    z = col("close").zscore(param("n"))
    other = BARS.assign(close=BARS["close"].to_numpy()[::-1] / 13)
    check(when(z > 1, 0.4, when(z < -1, -0.3, HOLD)), [BARS, other], {"n": [10, 50]})
