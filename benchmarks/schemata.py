"""Schemata against a compile for each mutant: the same run twice, each with cold caches.

    python benchmarks/schemata.py [ARGUMENTS OF kernelbite mutate]

It fails if any mutant's verdict differs between the two.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

MUTATE = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()", "mutate", "--min-score", "0"]


def cold_run(arguments: list[str]) -> tuple[float, dict[str, str], str]:
    """Seconds from start to exit, the verdicts, and the device."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        caches = {
            name: f"{folder}/{name}"
            for name in ("KERNELBITE_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR")
        }
        began = time.perf_counter()
        subprocess.run([*MUTATE, "--json", str(report), *arguments], env=os.environ | caches, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - began
        if not report.exists():
            sys.exit("the run wrote no report")
        content = json.loads(report.read_text())
    mutants = (mutant for file in content["files"].values() for mutant in file["mutants"])
    return seconds, {m["id"]: m["kernelbite"]["verdict"] for m in mutants}, content["kernelbite"]["device"]


def main() -> None:
    fast, switched, device = cold_run(sys.argv[1:])
    slow, single, _ = cold_run(["--no-schemata", *sys.argv[1:]])
    print(f"{len(switched):,} mutants on {device}: {dict(Counter(switched.values()))}")
    for name, seconds in (("schemata", fast), ("compiled singly", slow)):
        print(f"{name:<16} {seconds:8.1f} s {len(switched) / seconds:8.2f} mutants/s")
    print(f"schemata are {slow / fast:.1f} times as fast")
    differing = [id for id in switched.keys() | single.keys() if switched.get(id) != single.get(id)]
    for id in sorted(differing):
        print(f"{id}: {switched.get(id)} with schemata, {single.get(id)} without")
    sys.exit(f"{len(differing)} verdicts differ" if differing else 0)


if __name__ == "__main__":
    main()
