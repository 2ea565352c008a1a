"""A random sample of CuPy's own tests on `cuda-sim`, with the CuPy that is installed.

python benchmarks/cupy_sample.py CHECKOUT [--tests 500] [--seed 1402] [--misses FILE] [-- PYTEST_ARGUMENTS]

CHECKOUT is CuPy's repository at the tag of that release; only its tests are used. Each test function of
tests/cupy_tests and tests/cupyx_tests is as likely to be drawn as any other, but for those marked `slow` or
`multi_gpu`. Of a function with parameters, one case is drawn; a class that CuPy copies for each parameter counts as
many. A test that needs RAPIDS, which is no part of CuPy, is counted apart, and another is drawn in its place.
"""

import argparse
import collections
import hashlib
import os
import re
import sys
import time
from pathlib import Path

import pytest

COLLECTED = 0.25
"""The share of the functions whose cases are listed at all. To list every case takes minutes."""
PASSED = "passed, or failed as it says it should"


def needs_rapids(item: pytest.Item) -> bool:
    reasons = [mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")]
    reasons.append(getattr(getattr(item, "cls", None), "__unittest_skip_why__", ""))
    return any(re.search("pylibraft|pylibcugraph|cuvs", reason) for reason in reasons)


class Sample:
    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed
        self.outcomes: dict[str, str] = {}
        self.passed_over = 0

    def rank(self, name: str) -> float:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {name}".encode()).digest()[:8]) / 2**64

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str) -> list[pytest.Item] | None:
        return [] if name.startswith("test") and self.rank(f"{collector.nodeid}::{name}") > COLLECTED else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        cases = collections.defaultdict(list)
        for item in items:
            if not item.get_closest_marker("slow") and not item.get_closest_marker("multi_gpu"):
                cases[item.nodeid.partition("[")[0]].append(item)
        drawn = sorted((name for name in cases if not needs_rapids(cases[name][0])), key=self.rank)[: self.size]
        if len(drawn) < self.size or self.rank(drawn[-1]) > COLLECTED:
            raise pytest.UsageError(f"too few test functions were collected for a sample of {self.size}")
        self.passed_over = sum(self.rank(name) <= self.rank(drawn[-1]) for name in cases) - self.size
        chosen = {min(cases[function], key=lambda item: self.rank(item.nodeid)) for function in drawn}
        items[:] = [item for item in items if item in chosen]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            print(f"not collected, and so not drawn from: {report.nodeid}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.outcomes[report.nodeid] = "failed"
        elif report.skipped and not hasattr(report, "wasxfail"):
            self.outcomes[report.nodeid] = "refused" if "cuda-sim lacks" in str(report.longrepr) else "skipped itself"
        else:
            self.outcomes.setdefault(report.nodeid, PASSED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--tests", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1402)
    parser.add_argument("--misses", type=Path, help="list the tests that did not pass, for `pytest @FILE` on a GPU")
    ours = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:ours])
    os.environ.update(KERNELBITE_DEVICE="cuda-sim", KERNELBITE_SIM_CUPY="real")
    misses = options.misses and options.misses.resolve()
    os.chdir(options.checkout / "tests")  # so that `import cupy` does not find the checkout's, which is not built
    sample = Sample(options.tests, options.seed)
    arguments = ["-q", "-rfEs", "--tb=short", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
    pytest.main([*arguments, "cupy_tests", "cupyx_tests", *sys.argv[ours + 1 :]], [sample])
    for outcome, count in collections.Counter(sample.outcomes.values()).most_common():
        print(f"{count:5} {outcome}")
    print(f"{sample.passed_over:5} more were drawn, and need RAPIDS")
    if misses:
        missed = (test.removeprefix("tests/") for test, outcome in sample.outcomes.items() if outcome != PASSED)
        misses.write_text("".join(f"{test}\n" for test in missed))
    print(f"{time.process_time():.0f} s of the processor")


if __name__ == "__main__":
    main()
