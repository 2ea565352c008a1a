"""What all the mutants of a `load_inline` kernel cost, in plain builds of it. It fails at three or more.

    python benchmarks/inline_cost.py [--devices cuda cuda-sim] [TEST_FILE]

The plain build is torch's own, so this needs a GPU. Each run starts with empty caches and has one worker. Its time
includes its build, and is by the clock, since a run ends its workers without waiting for their processor time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelbite.mutants.reports.loading import read_report

MUTATE = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()", "mutate"]
MOST_BUILDS = 3


def timed(command, test, cache):
    environment = os.environ | {"KERNELBITE_CACHE": str(cache), "TORCH_EXTENSIONS_DIR": str(cache)}
    began = time.monotonic()
    done = subprocess.run(command, cwd=test.parent, env=environment, capture_output=True, text=True)
    return time.monotonic() - began, done


def plain_build(test, cache):
    """Less the time to import torch and load the extension, which a second run shows."""
    (first, done), (second, _) = (timed([sys.executable, test.name], test, cache) for _ in range(2))
    if done.returncode:
        sys.exit(f"the plain build failed:\n{done.stdout}{done.stderr}")
    return first - second


def all_mutants(test, device, cache):
    report = cache.with_suffix(".json")
    seconds, done = timed([*MUTATE, test.name, "--device", device, "--jobs", "1", "--json", report], test, cache)
    if not report.exists():
        sys.exit(f"nothing was judged on {device}:\n{done.stdout}{done.stderr}")
    counts = read_report(report).counts
    verdicts = ", ".join(f"{count} {verdict.value}" for verdict, count in counts.most_common())
    print(f"{device}: {counts.total()} mutants in {seconds:.0f} s ({verdicts})", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", nargs="?", type=Path, default=Path(__file__).parent / "compiled/test_load_inline.py")
    parser.add_argument("--devices", nargs="+", default=["cuda", "cuda-sim"])
    given = parser.parse_args()
    test = given.test.resolve()
    with tempfile.TemporaryDirectory() as folder:
        plain = plain_build(test, Path(folder, "plain"))
        print(f"one plain build: {plain:.0f} s", flush=True)
        builds = {device: all_mutants(test, device, Path(folder, device)) / plain for device in given.devices}
    print(", ".join(f"{device}: {ratio:.1f} plain builds" for device, ratio in builds.items()))
    sys.exit(max(builds.values()) >= MOST_BUILDS)


if __name__ == "__main__":
    main()
