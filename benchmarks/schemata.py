"""Schemata against a compile for each mutant: the same run twice, each with cold caches.

    python benchmarks/schemata.py [ARGUMENTS OF kernelbite mutate]

It fails if any mutant's verdict differs between the two.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MUTATE = ["-P", "-c", "from kernelbite.cli._main import main; main()", "mutate", "--min-score", "0"]
CACHES = ("KERNELBITE_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR")
NEVER_SWITCHED = ("fmad", "fast-math", "barrier")


@dataclass
class Run:
    device: str
    mutants: dict[str, Any]
    seconds: float
    clean_seconds: float
    """Until the first mutant is tried. With schemata, this is when the switched programs are compiled."""

    def verdict(self, id: str) -> str | None:
        return self.mutants[id]["kernelbite"]["verdict"] if id in self.mutants else None

    def trying(self, ids: list[str]) -> list[float]:
        return [self.mutants[id].get("duration", 0) / 1000 for id in ids]


def cold_run(arguments: list[str], python: str = sys.executable) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        environment = os.environ | {name: f"{folder}/{name}" for name in CACHES}
        command = [python, *MUTATE, "--json", str(report), *arguments]
        began, clean, log = time.perf_counter(), 0.0, []
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            for line in process.stderr or ():
                log.append(line.decode())
                if not clean and line.startswith((b"Proving", b"Trying")):
                    clean = time.perf_counter() - began
        seconds = time.perf_counter() - began
        if not report.exists():
            sys.exit("".join(log))
        content = json.loads(report.read_text())
    mutants = {mutant["id"]: mutant for file in content["files"].values() for mutant in file["mutants"]}
    return Run(content["kernelbite"]["device"], mutants, seconds, clean)


def main() -> None:
    jobs = int(sys.argv[sys.argv.index("--jobs") + 1]) if "--jobs" in sys.argv else min(os.cpu_count() or 1, 8)
    arguments = ["--jobs", str(jobs), *sys.argv[1:]]
    switched, single = cold_run(arguments), cold_run(["--no-schemata", *arguments])
    every = [id for id in switched.mutants if id in single.mutants]
    # A catalogued bug's name is both its id and its operator.
    some = [id for id in every if switched.mutants[id]["mutatorName"] not in (*NEVER_SWITCHED, id)]
    compiling = max(switched.clean_seconds - single.clean_seconds, 0)

    def row(name: str, fast: float, slow: float, count: int) -> None:
        rates = f"{count / fast:7.1f} and {count / slow:.1f} mutants/s"
        print(f"{name:<38} {fast:8.3f} s {slow:8.3f} s {slow / fast:7.1f}x {rates}")

    print(f"{switched.device}, {jobs} workers: {dict(Counter(map(switched.verdict, every)))}")
    print(f"{'':<38} {'schemata':>10} {'singly':>10}")
    row(f"the whole command, {len(every)} mutants", switched.seconds, single.seconds, len(every))
    for name, ids in (("trying all of them", every), (f"trying the {len(some)} that can be switched", some)):
        row(name, sum(switched.trying(ids)) / jobs + compiling, sum(single.trying(ids)) / jobs, len(ids))
    row("the median mutant", *(max(statistics.median(run.trying(every)), 1e-3) for run in (switched, single)), 1)

    differing = [id for id in switched.mutants | single.mutants if switched.verdict(id) != single.verdict(id)]
    for id in differing:
        print(f"{id}: {switched.verdict(id)} with schemata, {single.verdict(id)} without")
    print(f"{len(differing)} verdicts differ")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
