"""What a mutant of a Triton kernel costs, beside editing the file and running `pytest -x`.

    cd Liger-Kernel
    python benchmarks/triton_mutants.py --device cuda --edits 30 test/transformers/test_rms_norm.py -k "not dtensor"

It runs `kernelbite mutate` with Triton's cache empty, and confirms `--edits` verdicts as `--confirm` draws them. Each
edit that the checker has let through to the device is then run once more, with nothing hooked and with what Triton
compiled for the unedited file in its cache, and that run is timed. It fails if a verdict is not confirmed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean

from kernelbite.mutants.confirm._runs import ProcessLimits, Way
from kernelbite.mutants.confirm._verdicts import KEPT_OFF, Agreement, oracle_for, sample
from kernelbite.mutants.model.verdict import DETECTED
from kernelbite.mutants.project.finding import find_project
from kernelbite.mutants.project.options import Tests
from kernelbite.mutants.reports.loading import read_report

MUTATE = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()", "mutate"]


def mutated(given, cache):
    words = [*given.paths, "--device", given.device, "--jobs", str(given.jobs), "--json", given.json, "-k", given.k]
    words += [word for kernel in given.kernel for word in ("--kernel", kernel)]
    began, before = time.monotonic(), sum(os.times()[2:4])
    subprocess.run([*MUTATE, *words, "--launched-only", "--no-cache"], env=os.environ | {"TRITON_CACHE_DIR": cache})
    seconds, cpu_seconds = time.monotonic() - began, sum(os.times()[2:4]) - before
    report = read_report(given.json)
    count, trials = len(report.outcomes), sum(outcome.milliseconds for outcome in report.outcomes) / 1000
    print(f"\n{count} mutants, {given.jobs} workers: {seconds:.0f} s in all, and {cpu_seconds:.0f} s of the processor")
    print(f"for each mutant: {seconds / count:.2f} s of the command, and {trials / count:.2f} s of a worker's trials")
    return report


def by_hand(report, given, cache):
    """The checks of the drawn mutants, and the seconds of each edit that may be timed, by its mutant's id."""
    tests = Tests(project=find_project(given.paths, ()), device=given.device, keyword=given.k)
    drawn = sample(report.outcomes, given.edits, seed=0)
    with oracle_for(report, tests, drawn, None) as oracle:
        oracle.runner.triton_cache = Path(cache)
        with ThreadPoolExecutor(given.jobs + given.beside) as pool:
            checks = dict(zip((outcome.mutant.id for outcome in drawn), pool.map(oracle.check, drawn), strict=True))
        safe = {
            id: check.edit
            for id, check in checks.items()
            if check.result is Agreement.AGREED and not check.by_hand.startswith((KEPT_OFF, "detected: it "))
        }
        # As many at a time as there were workers, so that both sides have the machine alike.
        with ThreadPoolExecutor(given.jobs) as pool:
            run = partial(oracle.runner.run, Way(given.device), limits=ProcessLimits(seconds=600))
            return checks, {id: ran.seconds for id, ran in zip(safe, pool.map(run, safe.values()), strict=True)}


def compare(report, edits):
    """Half of the draw is survivors, so for all mutants each kind of edit is weighted by its share of them."""
    ours = {outcome.mutant.id: outcome.milliseconds / 1000 for outcome in report.outcomes}
    detected = {outcome.mutant.id for outcome in report.outcomes if outcome.verdict in DETECTED}
    rows = {"the drawn": (len(edits), mean(ours[id] for id in edits), mean(edits.values()))}
    kinds = {"detected": detected, "missed": ours.keys() - detected}
    if all(ids & edits.keys() for ids in kinds.values()):
        for name, ids in kinds.items():
            rows[name] = len(ids), mean(map(ours.get, ids)), mean(map(edits.get, ids & edits.keys()))
        rows["all"] = len(ours), mean(ours.values()), sum(rows[name][0] * rows[name][2] for name in kinds) / len(ours)
    for name, (count, mutant, edit) in rows.items():
        print(f"{name}, {count}: {mutant:.2f} s as a mutant, {edit:.1f} s as an edit, a ratio of {mutant / edit:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("-k", default="")
    parser.add_argument("--kernel", action="append", default=[])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--edits", type=int, default=30)
    parser.add_argument("--beside", type=int, default=0, help="confirm so many more at a time than --jobs")
    parser.add_argument("--json", type=Path, default=Path("report.json"), help="where the report goes")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as cache:
        report = mutated(given, cache)
        checks, edits = by_hand(report, given, cache)
    for id, check in checks.items():
        print(f"{id}: {check.result.value}{f' in {edits[id]:.1f} s' if id in edits else ''}; {check.by_hand[:200]}")
    agreed = sum(check.result is Agreement.AGREED for check in checks.values())
    print(f"{agreed} of {len(checks)} verdicts confirmed")
    if edits:
        compare(report, edits)
    sys.exit(agreed < len(checks))


if __name__ == "__main__":
    main()
