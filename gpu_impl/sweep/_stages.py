"""Launching the three stages."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbite.devices.device import Device, Launch, Memory
from kernelbite.devices.guards import input_memory, output_memory
from kernelbite.devices.source import Source
from kernelbite.gpu_impl.sweep import programs, quotes
from kernelbite.gpu_impl.sweep._layout import STRETCH, Layout, Rows, Threads
from kernelbite.gpu_impl.sweep.placement import HOISTABLE, SERIAL
from kernelbite.strategy.job import METRICS, Floats, Job

_CPU_GROUP = 4


@dataclass
class Stage:
    """Totals over all slices. The simulation's rows are those of the results."""

    name: str
    rows: int = 0
    bytes: int = 0
    seconds: float = 0.0


class Stages:
    def __init__(self, device: Device, job: Job, target: programs.Target, generated: Source, *, coasts: bool) -> None:
        self._device, self._job, self._target, self._generated = device, job, target, generated
        self._stored = np.dtype(np.float32 if job.narrow else np.float64)
        self._group = programs.GPU_GROUP if target.gpu else _CPU_GROUP
        self.totals = {name: Stage(name) for name in ("hoist_fill", "derived_fill", "simulate")}
        self.most_row_bytes = 0
        self._quotes, self._coasts = quotes.from_closes(job.market.close), coasts

    def fill(self, layout: Layout) -> Memory:
        """Stages 1 and 2, as often as the windows nest."""
        market, itemsize = self._job.market, self._stored.itemsize
        rows = output_memory(self._device, layout.rows * market.bars * itemsize, itemsize)
        with np.errstate(over="ignore"):
            self._device.write(rows, np.ascontiguousarray(market.series, self._stored))
        for some in layout.fills:
            self._fill(rows, some)
        self.most_row_bytes = max(self.most_row_bytes, rows.nbytes)
        return rows

    def _fill(self, rows: Memory, some: Rows) -> None:
        (count, width), bars, what = some.table.shape, self._job.market.bars, some.fill.what
        if isinstance(what, str):
            per_row = -(-bars // int(some.table[:, STRETCH].min()))
            source, last = programs.hoist_source(self._target), [HOISTABLE.index(what), per_row]
        else:
            source, per_row, last = self._generated, bars, [what]
        # A serial row is bound by latency, so few of them run fastest spread thinly over the device.
        group = 2 if self._target.gpu and what in SERIAL and count < 8192 else self._group
        table = input_memory(self._device, some.table)
        args = (rows, rows, np.int64(some.first), table, *map(np.int32, (width, count, bars, *last)))
        with self._timed(some.fill.kernel, source, count, count * bars * self._stored.itemsize):
            self._launch(source, some.fill.kernel, count * per_row, group, args)

    def simulate(
        self,
        rows: Memory,
        threads: Threads,
        delay: int,
        results: Floats,
        tapes: Floats | None = None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        """Stage 3, into the C-contiguous `results` and `tapes`."""
        device, market, rules = self._device, self._job.market, self._job.rules
        count, width = results.size // len(METRICS), len(threads.cycles)
        day_ends = np.maximum(market.day_ends - delay, 0).astype(np.int32)
        quoted = quotes.with_spans(self._quotes[delay:, 0], day_ends) if self._coasts else self._quotes[delay:]
        out = output_memory(device, results.nbytes, 8)
        tape = output_memory(device, 0 if tapes is None else tapes.nbytes, 8)
        buying, selling = (1 + rules.slippage) * (1 + rules.fee), (1 - rules.slippage) * (1 - rules.fee)
        args = (
            *(rows, input_memory(device, threads.values), input_memory(device, threads.cycles)),
            *(output_memory(device, 8 * count * width, 8), np.int32(width), np.int32(count)),
            *(input_memory(device, array) for array in (quoted, day_ends, 1 / np.arange(1, len(day_ends) + 1))),
            np.int32(len(day_ends)),
            *map(np.float64, (buying, selling, rules.capital, rules.days_per_year)),
            *(out, tape, np.int64(tape.nbytes // (8 * count))),
        )
        with self._timed("simulate", self._generated, count, out.nbytes):
            self._launch(self._generated, "simulate", count, self._group, args)
            results.fill(0)  # the pages are mapped while the kernel runs, not during the copy
            meanwhile()
        device.read(out, results)
        if tapes is not None:
            device.read(tape, tapes)

    def _launch(self, source: Source, kernel: str, threads: int, group: int, args: tuple[Any, ...]) -> None:
        self._device.launch(Launch(source, kernel, (-(-threads // group) * group,), (group,), args))

    @contextlib.contextmanager
    def _timed(self, name: str, source: Source, rows: int, nbytes: int) -> Iterator[None]:
        if Device.interceptor is None:  # which would launch some other program
            self._device.module(source)
        start = time.perf_counter()
        yield
        self._device.finish()
        stage = self.totals[name]
        stage.seconds += time.perf_counter() - start
        stage.rows += rows
        stage.bytes += nbytes
