"""A pytest plugin that draws a seeded sample of a public project's small tests on a GPU, or runs it on cuda-sim.

    export PYTHONPATH=/path/to/benchmarks
    kernelbite check tests --device cuda -- -p triton_projects --results=gpu --draw 40
    kernelbite check tests --device cuda-sim -- -p triton_projects --results=sim --sample=triton_projects.txt

`--draw` takes a case of each test function in turn, in a seeded order, until that many were small, passed or not.
A test is small if it launches a Triton kernel and keeps to the limits below. Each result is a file in `--results`,
so a run can be resumed, and several processes can share one.
"""

import collections
import gc
import hashlib
import json
import math
import sys
import time
from pathlib import Path

import pytest

SEED = 15
MOST_BYTES = 64 << 20
MOST_PROGRAMS = 50_000
MOST_CASES = 200
"""Of one function. attorch has too many to collect."""


def pytest_addoption(parser):
    parser.addoption("--results", type=Path)
    parser.addoption("--draw", type=int, default=0)
    parser.addoption("--sample", type=Path)


def pytest_configure(config):
    config.pluginmanager.register(Sampler(config.option))


def lot(name):
    return hashlib.sha256(f"{SEED} {name}".encode()).hexdigest()[:16]


class Sampler:
    def __init__(self, option):
        self.folder, self.wanted = option.results, option.draw
        self.sample = set(option.sample.read_text().splitlines()) if option.sample else None
        self.folder.mkdir(parents=True, exist_ok=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_generate_tests(self, metafunc):
        yield
        function = metafunc.definition.nodeid
        metafunc._calls = sorted(metafunc._calls, key=lambda call: lot(f"{function}[{call.id}]"))[:MOST_CASES]

    def pytest_runtestloop(self, session):
        import torch

        self.cuda = torch.cuda
        self.watch_launches()
        if self.wanted:
            self.cap_memory(torch)
        gc.freeze()
        turns, order, small = collections.Counter(), {}, 0
        for item in sorted(session.items, key=lambda item: lot(item.nodeid)):
            function = item.nodeid.partition("[")[0]
            order[item] = turns[function], lot(function)
            turns[function] += 1
        for place, item in enumerate(sorted(order, key=order.get)):
            if self.sample is None or item.nodeid in self.sample:
                small += self.result_of(item, place).get("small", False)
            if self.wanted and small == self.wanted:
                break
        gc.unfreeze()
        return True

    def cap_memory(self, torch):
        """So that a large test ends early. cuBLAS takes its workspaces first, since they are no test's."""
        if torch.cuda.get_device_name() != "cuda-sim":
            x = torch.ones(64, 64, device="cuda", requires_grad=True)
            torch.nn.functional.linear(x @ x, x, x[0]).sum().backward()
            torch.cuda.set_per_process_memory_fraction(8 * MOST_BYTES / torch.cuda.mem_get_info()[1])

    def watch_launches(self):
        from triton.runtime import JITFunction

        from kernelbite.devices.triton import tuning

        tuning.pin()  # on a GPU, compiling all settings would take most of the time
        run = JITFunction.run

        def watched(kernel, *args, grid, **options):
            def counted(arguments):
                sizes = grid(arguments) if callable(grid) else grid
                self.programs += int(math.prod(sizes))
                self.stop_if_large()
                return sizes

            self.stop_if_large()
            return run(kernel, *args, grid=counted, **options)

        JITFunction.run = watched

    def is_large(self):
        return self.cuda.max_memory_allocated() - self.held > MOST_BYTES or self.programs > MOST_PROGRAMS

    def stop_if_large(self):
        if self.wanted and self.is_large():
            pytest.skip("too large")

    def result_of(self, item, place):
        """An empty file is a test that another process has taken, or one that ended its process."""
        file = self.folder / f"{lot(item.nodeid)}.json"
        try:
            file.touch(exist_ok=False)
        except FileExistsError:
            return json.loads(file.read_text() or "{}")
        sys.last_value = sys.last_traceback = sys.last_exc = None  # they hold the tensors of a test that failed
        gc.collect()
        self.cuda.reset_peak_memory_stats()
        self.held, self.programs, self.outcome, self.said = self.cuda.memory_allocated(), 0, "passed", ""
        start = time.process_time()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        large = self.is_large() or any(words in self.said for words in ("out of memory", "lacks the memory"))
        result = {
            "test": item.nodeid,
            "place": place,
            "small": bool(self.programs) and not large,
            "large": large,
            "bytes": self.cuda.max_memory_allocated() - self.held,
            "programs": self.programs,
            "seconds": round(time.process_time() - start, 2),
            "outcome": self.outcome,
            "said": self.said[-1500:],
        }
        file.write_text(json.dumps(result))
        self.cuda.synchronize()  # a lost context must not fail the tests that follow
        return result

    def pytest_runtest_logreport(self, report):
        if not report.passed and self.outcome == "passed":
            self.said = str(report.longrepr)
            if report.failed:
                self.outcome = "finding" if "KernelFault" in self.said else "failed"
            else:
                self.outcome = "refused" if "cuda-sim lacks" in self.said else "skipped"

    def pytest_terminal_summary(self, terminalreporter):
        results = [json.loads(file.read_text() or '{"outcome": "unfinished"}') for file in self.folder.glob("*.json")]
        counted = [result for result in results if not self.wanted or result.get("small", True)]
        terminalreporter.line(f"sample: {dict(collections.Counter(result['outcome'] for result in counted))}")
