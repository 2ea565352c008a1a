"""One sample of mutants judged on two devices, and the verdicts compared. It fails if under 98% of them agree.

    cd project && python benchmarks/two_devices.py --sample 300 --store reports -- tests/ --include cupyx

What follows `--` goes to `kernelbite mutate`. The sample is that of its `--sample`: the mutants whose ids have the
least SHA-256, so it is fixed before any is run. A report that `--store` holds already is not made again, which lets
each device be on a machine of its own: give `--devices` one name there. Several stores, each with both its reports, are
compared as one sample.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

from kernelbite.mutants.model.verdict import DETECTED, Verdict
from kernelbite.mutants.reports.loading import read_report

MUTATE = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()", "mutate"]
WANTED = 0.98
BY_TESTS, BY_CHECKER, MISSED, INVALID, UNJUDGED = "caught by a test", "caught by us", "missed", "invalid", "not judged"


def judged(device, store, given):
    path = store / f"{device.replace(':', '-')}.json"
    if not path.exists():
        command = [*MUTATE, "--device", device, "--json", path, "--sample", str(given.sample), *given.mutate]
        done = subprocess.run(command, capture_output=True, text=True)
        if not path.exists():
            sys.exit(f"nothing was judged on {device}:\n{done.stdout}{done.stderr}")
    return {outcome.mutant.id: outcome for outcome in read_report(path).outcomes if outcome.scored}


def result(outcome):
    if outcome is None or outcome.verdict is Verdict.NOT_RUN:
        return UNJUDGED
    if outcome.verdict in DETECTED:
        return BY_TESTS if outcome.by_tests else BY_CHECKER
    return INVALID if outcome.verdict is Verdict.INVALID else MISSED


def agree(one, other):
    """About what the tests catch. A mutant that either device did not judge counts against them."""
    return UNJUDGED not in (one, other) and (one == other or {one, other} == {BY_CHECKER, MISSED})


def compare(reports):
    """Prints each difference, and returns the share of the mutants on which the two agree."""
    mutants = {id: outcome.mutant for report in reports.values() for id, outcome in report.items()}
    pairs = {id: tuple(result(report.get(id)) for report in reports.values()) for id in mutants}
    for id, mutant in mutants.items():
        if len(set(pairs[id])) > 1 or not agree(*pairs[id]):
            print(f"{id} {mutant.place}: {mutant.description}{'' if agree(*pairs[id]) else '  DISAGREE'}")
            for device, report in reports.items():
                said = f"{report[id].verdict.value}. {report[id].reason}" if id in report else "not in its sample"
                print(f"    {device}: {said}")
    print(f"\n{'':6}", *(f"{device:18}" for device in reports))
    for pair, count in Counter(pairs.values()).most_common():
        print(f"{count:6}", *(f"{name:18}" for name in pair))
    agreed = sum(agree(*pair) for pair in pairs.values())
    screened = sum(pair == (BY_CHECKER, BY_CHECKER) for pair in pairs.values())
    print(f"\n{agreed} of {len(pairs)} agree. Of those, {screened} were stopped by a checker or a loop budget on both.")
    return agreed / len(pairs) if pairs else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--devices", nargs="+", default=["cuda-sim", "cuda"])
    parser.add_argument("--sample", type=int, default=300)
    parser.add_argument("--store", type=Path, nargs="+", required=True, help="the folder for each device's JSON report")
    parser.add_argument("mutate", nargs="*", help="arguments of `kernelbite mutate`")
    given = parser.parse_args()
    if len(given.devices) > 2:
        parser.error("--devices takes one or two")
    reports = {device: {} for device in given.devices}
    for store in given.store:
        store.mkdir(parents=True, exist_ok=True)
        for device, report in reports.items():
            report.update(judged(device, store, given))
    if len(reports) == 2 and compare(reports) < WANTED:
        sys.exit(1)


if __name__ == "__main__":
    main()
