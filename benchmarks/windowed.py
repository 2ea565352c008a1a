"""Time the windowed ops: beside a device copy on a GPU, and beside pandas, polars and bottleneck on a CPU.

    python benchmarks/windowed.py [--device cuda] [--rows 1000] [--bars 44000] [--cpu-time]

The data is on the device before the clock starts. A call checks its arguments, allocates its result and launches the
kernel. On a GPU the kernel is also timed alone, writing to memory that exists already, as the copy does.
The last row of every result is first checked against `ordered`.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernelbite.conformance import assert_bit_identical
from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.device import Device, Launch
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl import ops
from kernelbite.reference import ordered

WINDOWS = (24, 2400)
NAMES = ("rolling_sum", "rolling_mean", "rolling_std", "zscore", "rolling_min", "rolling_max", "ema", "rsi", "roc")

Rivals = dict[str, Callable[[int], Any]]


def seconds(work: Callable[[], Any], finish: Callable[[], None], calls: int, clock: Callable[[], float]) -> float:
    """The median of five batches of `calls`, per call, after one call to warm up."""

    def batch(count: int) -> float:
        start = clock()
        for _ in range(count):
            work()
        finish()
        return (clock() - start) / count

    batch(1)
    return statistics.median(batch(calls) for _ in range(5))


def kernel_of(call: Callable[[], Any]) -> Callable[[], None]:
    """What repeats the one launch that `call` makes."""
    seen: list[tuple[Device, Launch]] = []
    Device.interceptor = lambda device, launch: seen.append((device, launch))
    try:
        call()
    finally:
        Device.interceptor = None
    ((device, launch),) = seen
    return partial(device.execute, launch)


def on_device(device: Any, prices: Any) -> tuple[Any, Callable[[], Any]]:
    """The prices as a device array, and a copy of them into another that already exists."""
    if device.language == "cuda":
        import cupy

        device.gpu.use()
        x = cupy.asarray(prices)
        return x, partial(cupy.copyto, cupy.empty_like(x), x)
    import pyopencl.array

    x = pyopencl.array.to_device(device.queue, prices)
    return x, partial(pyopencl.enqueue_copy, device.queue, pyopencl.array.empty_like(x).data, x.data)


def with_pandas(prices: Any) -> Rivals:
    import pandas as pd

    frame = pd.DataFrame(prices.T)

    def rsi(period: int) -> Any:
        """Seeded by the first change, not by a mean: the same work for slightly different numbers."""
        change = frame.diff()
        gain, both = (part.ewm(alpha=1 / period, adjust=False).mean() for part in (change.clip(lower=0), change.abs()))
        return 100 * gain / both

    return {
        "rolling_sum": lambda window: frame.rolling(window).sum(),
        "rolling_mean": lambda window: frame.rolling(window).mean(),
        "rolling_std": lambda window: frame.rolling(window).std(ddof=0),
        "zscore": lambda window: (frame - frame.rolling(window).mean()) / frame.rolling(window).std(ddof=0),
        "rolling_min": lambda window: frame.rolling(window).min(),
        "rolling_max": lambda window: frame.rolling(window).max(),
        "ema": lambda span: frame.ewm(span=span, adjust=False).mean(),
        "rsi": rsi,
        "roc": frame.pct_change,
    }


def with_polars(prices: Any) -> Rivals:
    try:
        import polars as pl
    except ImportError:
        print("polars is left out: pip install polars\n")
        return {}
    frame, each = pl.DataFrame(prices.T), pl.all()
    columns: dict[str, Callable[[int], Any]] = {
        "rolling_sum": each.rolling_sum,
        "rolling_mean": each.rolling_mean,
        "rolling_std": partial(each.rolling_std, ddof=0),
        "zscore": lambda window: (each - each.rolling_mean(window)) / each.rolling_std(window, ddof=0),
        "rolling_min": each.rolling_min,
        "rolling_max": each.rolling_max,
        "ema": lambda span: each.ewm_mean(span=span, adjust=False),
        "roc": each.pct_change,
    }
    return {name: lambda window, column=column: frame.select(column(window)) for name, column in columns.items()}


def with_bottleneck(prices: Any) -> Rivals:
    try:
        import bottleneck as bn
    except ImportError:
        print("bottleneck is left out: pip install bottleneck\n")
        return {}
    moves = {f"rolling_{kind}": getattr(bn, f"move_{kind}") for kind in ("sum", "mean", "std", "min", "max")}
    rivals: Rivals = {name: partial(move, prices) for name, move in moves.items()}
    return rivals | {"zscore": lambda window: (prices - bn.move_mean(prices, window)) / bn.move_std(prices, window)}


def report(spec: str | None, rows: int | None, bars: int, clock: Callable[[], float]) -> None:
    device = get_device(spec)
    on_gpu = device.kind == "gpu"
    rows = rows or (1000 if on_gpu else 50)
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.005, (rows, bars)).cumsum(axis=1))
    x, copy = on_device(device, prices)
    timed = partial(seconds, finish=device.finish, calls=20 if on_gpu else 1, clock=clock)
    copying = timed(copy)
    print(f"{device}: {rows:,} rows of {bars:,} bars; each pair is for windows {WINDOWS[0]} and {WINDOWS[1]:,}")
    print(f"A copy takes {copying * 1e3:.3f} ms, at {2 * prices.nbytes / copying / 1e9:,.0f} GB/s read and written\n")

    peers = {} if on_gpu else {"pandas": with_pandas, "polars": with_polars, "bottleneck": with_bottleneck}
    libraries = {name: rivals for name, with_peer in peers.items() if (rivals := with_peer(prices))}
    columns = ["Op", "Call, ms"]
    columns += ["Kernel, ms", "Share of copy bandwidth"] if on_gpu else [f"Speed / {name}" for name in libraries]
    columns.append("Long / short")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name in NAMES:
        op = getattr(ops, name)
        for window in WINDOWS:
            expected = getattr(ordered, name)(prices[-1], window)
            assert_bit_identical(op(x, window).get()[-1], expected, label=f"{name}({window})")
        ours = {window: timed(partial(op, x, window)) for window in WINDOWS}
        short, long = ours.values()
        cells = [f"`{name}`", f"{short * 1e3:.2f}, {long * 1e3:.2f}"]
        if on_gpu:
            short, long = (timed(kernel_of(partial(op, x, window))) for window in WINDOWS)
            cells += [f"{short * 1e3:.2f}, {long * 1e3:.2f}", f"{copying / short:.0%}, {copying / long:.0%}"]
        for rivals in libraries.values():
            ratios = [timed(partial(rivals[name], window)) / ours[window] for window in WINDOWS if name in rivals]
            cells.append(", ".join(f"{ratio:.2f}" for ratio in ratios))
        print("| " + " | ".join(cells) + f" | {long / short:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", help="auto, cuda[:N] or opencl[:N]")
    parser.add_argument("--rows", type=int, help="1,000 on a GPU and 50 on a CPU, unless given")
    parser.add_argument("--bars", type=int, default=44_000)
    parser.add_argument("--cpu-time", action="store_true", help="count the time of all threads, not that on the clock")
    arguments = parser.parse_args()
    if arguments.bars <= max(WINDOWS) or (arguments.rows is not None and arguments.rows < 1):
        parser.error(f"at least one row of more than {max(WINDOWS):,} bars is needed")
    try:
        clock = time.process_time if arguments.cpu_time else time.perf_counter
        report(arguments.device, arguments.rows, arguments.bars, clock)
    except KernelbiteError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
