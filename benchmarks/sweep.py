"""Time the sweep beside a parallel numba loop that computes each distinct indicator once, as it does. It needs numba.

    python benchmarks/sweep.py [--device cuda] [--cores 4]

A call goes from data frames on the host to the table of results there, with the kernels compiled already. Its stages
are timed as `--probe` times them. A row of each result is checked against `ordered`, except on the long series, and
numba's results against ours.
"""

import argparse
import os
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from sweep_in_numba import sweep_averages, sweep_hashrate

from kernelbite.apps import sweep
from kernelbite.conformance import assert_bit_identical
from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.registry import get_device
from kernelbite.strategy import Expr, col, param, when
from kernelbite.strategy.job import METRICS

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "sweep"
make_data = runpy.run_path(str(EXAMPLE / "make_data.py"))["make_data"]


class Strategy(NamedTuple):
    name: str
    target: Expr
    spans: dict[str, tuple[float, float]]
    """The least and greatest value of each parameter. The first two are windows."""
    in_numba: Callable

    def grid(self, counts):
        values = [np.linspace(*span, count) for span, count in zip(self.spans.values(), counts, strict=True)]
        return dict(zip(self.spans, [values[0].round(), values[1].round(), *values[2:]], strict=True))


HASHRATE = Strategy(
    "hashrate",
    runpy.run_path(str(EXAMPLE / "hashrate.py"))["target"],
    {"smooth": (24, 960), "zwin": (24, 600), "enter": (1, 2.95), "leave": (-0.96, 0.96)},
    sweep_hashrate,
)
AVERAGES = Strategy(
    "two moving averages",
    when(col("close").rolling_mean(param("fast")) > col("close").rolling_mean(param("slow")), 1.0, 0.0),
    {"fast": (5, 201), "slow": (210, 1200)},
    sweep_averages,
)

BARS = 44_000
# The strategy, the number of values of each parameter, the bars, the precision, and whether numba runs it too.
GPU_CASES = [
    (HASHRATE, (10, 10, 20, 15), BARS, "fp64", True),
    (HASHRATE, (40, 25, 6, 5), BARS, "fp64", True),
    (HASHRATE, (40, 25, 40, 25), BARS, "fp64", False),
    (HASHRATE, (40, 25, 40, 25), 10 * BARS, "fp64", False),
    (HASHRATE, (40, 25, 400, 25), BARS, "fp64", False),
    (HASHRATE, (40, 25, 40, 25), BARS, "fp32", False),
    (HASHRATE, (900, 550, 2, 1), BARS, "fp64", False),  # too few share a z-score, so it stays in the thread
    (AVERAGES, (50, 100), BARS, "fp64", True),
]
CPU_CASES = [
    (HASHRATE, (10, 10, 10, 10), BARS, "fp64", True),
    (HASHRATE, (20, 10, 6, 5), BARS, "fp64", True),
    (AVERAGES, (50, 100), BARS, "fp64", True),
]


def timed(work):
    """What `work` returns, and its seconds on the clock and of CPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, [time.perf_counter() - clock, time.process_time() - cpu]


def medians(timings):
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def time_numba(strategy, grid, bars, hashrate, table, repeats):
    """The medians of its seconds and CPU seconds. It is handed arrays that are aligned already."""
    rate = hashrate["hashrate"].reindex(bars.index, method="ffill").to_numpy()
    day_ends = bars.groupby(bars.index.date).size().cumsum().to_numpy()
    inputs = bars["close"].to_numpy(), rate, day_ends
    strategy.in_numba(*inputs, *(values[:1] for values in grid.values()))
    runs = [timed(lambda: strategy.in_numba(*inputs, *grid.values())) for _ in range(repeats)]
    results = np.where(np.isinf(runs[0][0]), np.nan, runs[0][0])
    # Its indicators have other last bits, so once in a while a threshold falls the other way.
    if np.isclose(results, table[list(METRICS)], rtol=1e-6, equal_nan=True).all(axis=1).mean() < 0.99:
        sys.exit("the numba loop and the sweep disagree")
    return medians(seconds for _, seconds in runs)


def time_sweep(device, strategy, grid, bars, hashrate, precision, repeats):
    """The last result, and the medians of the call's seconds, its CPU seconds, and each stage's seconds."""
    options = {"exo": {"hashrate": hashrate} if strategy is HASHRATE else None, "precision": precision}
    few = {name: values if place < 2 else values[:2] for place, (name, values) in enumerate(grid.items())}
    sweep(strategy.target, bars[:100], few, device=device, **options)
    timings = []
    for _ in range(repeats):
        result, seconds = timed(lambda: sweep(strategy.target, bars, grid, strict=True, device=device, **options))
        timings.append([*seconds, *(stage.seconds for stage in result._probe.stages)])
    if len(bars) == BARS:
        row = result.table.iloc[[len(result.table) * 5 // 7]]
        expected = sweep(strategy.target, bars, {name: row[name] for name in grid}, device="ordered", **options)
        assert_bit_identical(row.to_numpy(), expected.table.to_numpy())
    return result, medians(timings)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cores", type=int, default=4, help="for numba, beside a GPU; beside a CPU it gets them all")
    arguments = parser.parse_args()
    device = get_device(arguments.device)
    on_gpu = device.kind == "gpu"
    numba.set_num_threads(min(arguments.cores if on_gpu else os.cpu_count(), numba.config.NUMBA_NUM_THREADS))
    print(f"{device}, beside numba {numba.__version__} on {numba.get_num_threads()} cores\n")
    columns = ["Strategy", "Combinations", "Bars", "Type", "Stages, ms", "Call, ms", "A second: stages", "call"]
    columns += ["Rows, MB", "Slices", "numba, ms", "Speed / numba", *([] if on_gpu else ["by CPU time"])]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for strategy, counts, length, precision, rivalled in GPU_CASES if on_gpu else CPU_CASES:
        (bars, hashrate), grid = make_data(length), strategy.grid(counts)
        repeats = 5 if np.prod(counts) * length < 1e11 else 3
        result, (call, cpu, *stages) = time_sweep(device.spec, strategy, grid, bars, hashrate, precision, repeats)
        count, probe = len(result.table), result._probe
        cells = [strategy.name, f"{count:,} ({'×'.join(map(str, counts))})", f"{length:,}", precision]
        cells += [" + ".join(f"{seconds * 1e3:,.1f}" for seconds in stages), f"{call * 1e3:,.1f}"]
        cells += [f"{count / sum(stages):,.0f}", f"{count / call:,.0f}"]
        cells += [f"{probe.row_bytes / 1e6:,.0f} of {probe.guard / 1e6:,.0f}", str(probe.slices)]
        if rivalled:
            rival, rival_cpu = time_numba(strategy, grid, bars, hashrate, result.table, repeats)
            cells += [f"{rival * 1e3:,.1f}", f"{rival / call:,.2f}", *([] if on_gpu else [f"{rival_cpu / cpu:.2f}"])]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KernelbiteError as error:
        sys.exit(str(error))
