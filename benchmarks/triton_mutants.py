"""What a mutant of a Triton kernel costs, beside editing the file and running `pytest -x`.

    cd Liger-Kernel
    python benchmarks/triton_mutants.py --device cuda --edits 30 test/transformers/test_rms_norm.py -k "not dtensor"

It runs `kernelbite mutate` with Triton's cache empty, and confirms `--edits` verdicts as `--confirm` draws them. Each
edit that the checker has let through to the device is then run once more, with nothing hooked and with what Triton
compiled for the unedited file in its cache, and that run is timed. It fails if a verdict is not confirmed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelbite.mutants.confirm._runs import ProcessLimits, Way
from kernelbite.mutants.confirm._verdicts import KEPT_OFF, Agreement, oracle_for, sample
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


def by_hand(report, given, cache, cores):
    """For each edit: its mutant's id, whether it bore the verdict out, and its seconds if it was timed."""
    tests = Tests(project=find_project(given.paths, ()), device=given.device, keyword=given.k)
    drawn = sample(report.outcomes, given.edits, seed=0)

    def one(outcome):
        with cores:
            check, seconds = oracle.check(outcome), None
            agreed = check.result is Agreement.AGREED
            if agreed and outcome in drawn[: given.timed] and not check.by_hand.startswith((KEPT_OFF, "detected: it ")):
                seconds = oracle.runner.run(Way(given.device), check.edit, ProcessLimits(seconds=600)).seconds
        said = f"{check.result.value}{f' in {seconds:.1f} s' if seconds else ''}; {check.by_hand[:200]}"
        sys.stdout.write(f"{outcome.mutant.id} {outcome.verdict.value}: {said}\n")
        return outcome.mutant.id, agreed, seconds

    with oracle_for(report, tests, drawn, None) as oracle, ThreadPoolExecutor(given.jobs + given.beside) as pool:
        if cache:
            oracle.runner.triton_cache = Path(cache)
        return list(pool.map(one, drawn))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("-k", default="")
    parser.add_argument("--kernel", action="append", default=[])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--edits", type=int, default=30)
    parser.add_argument("--timed", type=int, help="time only among the first so many edits")
    parser.add_argument("--earlier", type=Path, help="draw from this report of the same command, and start at once")
    parser.add_argument("--beside", type=int, default=0, help="more edits at a time than --jobs")
    parser.add_argument("--json", type=Path, default=Path("report.json"), help="where the report goes")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    cores = threading.Semaphore(given.beside)
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(1) as aside:
        run = aside.submit(mutated, given, cache)
        run.add_done_callback(lambda _: cores.release(given.jobs))
        drawn_from = read_report(given.earlier) if given.earlier else run.result()
        edits = by_hand(drawn_from, given, None if given.earlier else cache, cores)
        ours = {outcome.mutant.id: outcome.milliseconds / 1000 for outcome in run.result().outcomes}
    agreed, times = (
        sum(edit[1] for edit in edits),
        [(ours[id], seconds) for id, _, seconds in edits if seconds and id in ours],
    )
    print(f"{agreed} of {len(edits)} verdicts confirmed")
    if times:
        mutant, edit = map(statistics.mean, zip(*times, strict=True))
        print(
            f"mean of {len(times)}: {mutant:.2f} s as a mutant, {edit:.1f} s as an edit, a ratio of {mutant / edit:.3f}"
        )
    sys.exit(agreed < len(edits))


if __name__ == "__main__":
    main()
