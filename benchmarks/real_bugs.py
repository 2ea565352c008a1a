"""What kernelbite says of real bugs, given only the weak test that let each of them through.

    python benchmarks/real_bugs.py CASES [NAME ...]

Each folder in CASES is a CuPy project with `test_before_the_fix.py`, which passes on the buggy kernel, and
`test_weak.py`, the same test on the fixed one. It is copied, so nothing is written beside it.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from kernelbite.mutants.model.verdict import Verdict
from kernelbite.mutants.reports.loading import read_report
from kernelbite.mutants.reports.tallies import missed

KERNELBITE = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()"]
BUGGY, FIXED = "test_before_the_fix.py", "test_weak.py"
EXPECTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
FIRST = 5


def run(case, options, command, *arguments):
    """The command's JSON report, or its last line if it wrote none."""
    report = case / "report.json"
    report.unlink(missing_ok=True)
    words = [*KERNELBITE, command, *arguments, "--device", options.device, "--jobs", "1", "--json", report]
    done = subprocess.run(words, cwd=case, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if options.verbose:
        print(done.stdout, file=sys.stderr)
    return json.loads(report.read_text()) if report.exists() else done.stdout.strip().splitlines()[-1]


def stress(case, options, test):
    report = run(case, options, "stress", test)
    if isinstance(report, str) or report["exitStatus"] == 3:
        return f"not judged: {report if isinstance(report, str) else report['undecided']}"
    bugs = [f"**{one['kind']}** with {one['transformation'] or 'its own inputs'}" for one in report["bugs"]]
    return (
        "; ".join(
            bugs
            + [f"doubt: {one['kind']} with {one['transformation'] or 'its own inputs'}" for one in report["doubts"]]
        )
        or "-"
    )


def audit(case, options):
    """The first of the audit's first five lines that names the input which the bug needs."""
    if not (wanted := EXPECTED.get(case.name, {}).get("input")):
        return "no input is missing"
    report = run(case, options, "mutate", BUGGY, "--sample", "1")
    if isinstance(report, str):
        return f"not judged: {report}"
    lines = enumerate(report["kernelbite"]["audit"][:FIRST], 1)
    return next((f"**{at}: {line.partition(':')[0]}**" for at, line in lines if re.search(wanted, line)), "-")


def survivor(case, options):
    """The place in the report of the first survivor that is like the bug."""
    if not (wanted := EXPECTED.get(case.name, {}).get("mutant")):
        return "in host code"
    if isinstance(said := run(case, options, "mutate", FIXED), str):
        return f"not judged: {said}"
    report = read_report(case / "report.json")
    for at, mutant in enumerate((one.mutant for one in missed(report) if one.verdict is Verdict.SURVIVED), 1):
        line = report.files[mutant.place.file].split("\n")[mutant.place.line - 1]
        if re.search(wanted, f"{mutant.operator}: {mutant.description} | {line}"):
            return f"**{at}: {mutant.description}**" if at <= FIRST else f"{at}: {mutant.description}"
    return "-"


COLUMNS = {
    "stress-buggy": lambda case, options: stress(case, options, BUGGY),
    "stress-fixed": lambda case, options: stress(case, options, FIXED),
    "audit-buggy": audit,
    "survivor-fixed": survivor,
}
"""Each takes the copy of a case's folder, and gives a cell. One in bold counts as a hit."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("names", nargs="*", help="only these cases")
    parser.add_argument("--column", action="append", choices=COLUMNS, help="only this column; repeatable")
    parser.add_argument("--device", default="cuda-sim")
    parser.add_argument("--verbose", action="store_true", help="show what each command prints")
    options = parser.parse_intermixed_args()
    cases = [path.parent for path in sorted(options.cases.glob(f"*/{BUGGY}"))]
    cases = [case for case in cases if case.name in options.names or not options.names]
    if not cases:
        parser.error(f"no such case has a {BUGGY} in {options.cases}")
    columns, rows = options.column or list(COLUMNS), []
    print(f"| Case | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(case, Path(folder) / case.name, copy_function=shutil.copyfile)
            copy.chmod(0o755)
            rows.append([COLUMNS[column](copy, options) for column in columns])
        print(f"| {case.name} | {' | '.join(rows[-1])} |", flush=True)
    hits = (sum("**" in cell for cell in column) for column in zip(*rows, strict=True))
    print(f"| of {len(cases)} | {' | '.join(map(str, hits))} |")


if __name__ == "__main__":
    main()
