"""Starting the workers of a run."""

import contextlib
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernelbite.conformance.plugin.gate import GATE_VARIABLE
from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.cudart import record
from kernelbite.devices.registry import VARIABLE, get_device, prepare_workers
from kernelbite.mutants.engine.messages import Setup
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.restart import is_second_attempt
from kernelbite.mutants.hosts.nvcc.host import ENVIRONMENT
from kernelbite.mutants.project.options import Means, Tests

_LEAST_SECONDS = 10.0
"""However short `--max-time` is, a test of the clean run may take this long."""
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}
"""The workers are the parallelism, and one with a second thread cannot be forked. pandas starts one through Arrow."""
_KEEP_PAGES = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(16 << 20)}
"""glibc would hand a test's arrays back to the system, and the next test would take a fault for each of their pages."""


@contextlib.contextmanager
def workers(
    tests: Tests,
    means: Means,
    operators: tuple[str, ...],
    listing: bool = False,
    quick: bool = False,
    kernels: tuple[str, ...] = (),
) -> Iterator[tuple[Pool, Path]]:
    """A pool, and the run's temporary folder."""
    needs = prepare_workers(get_device(tests.device), threads=is_second_attempt())
    with tempfile.TemporaryDirectory(prefix="kernelbite-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        runner, arguments = "pytest", (*tests.selection, *tests.series_arguments)
        if tests.commands:
            runner, arguments = "command", tests.commands
        seconds = max(means.max_time or math.inf, _LEAST_SECONDS)
        harmless = tests.project.harmless
        setup = Setup(
            runner,
            arguments,
            tests.scope,
            folder,
            means.schemata,
            operators,
            tests.skip_red,
            harmless,
            seconds,
            listing=listing,
            quick=quick,
            stressed=means.stressed or means.hunt is not None,
            kernels=kernels,
            cores=means.cores_of_a_worker,
        )
        usual = {name: value for name, value in (_ONE_THREAD | _KEEP_PAGES).items() if name not in os.environ}
        environment = {**usual, VARIABLE: tests.device, GATE_VARIABLE: "1", **needs.environment, **ENVIRONMENT}
        environment[record.UNTIL] = tests.until or ""
        with Pool(setup, means.workers, environment, needs.folders) as pool:
            pool.require_room()
            try:
                yield pool, folder
            except KernelbiteError:
                pool.require_room()
                raise
