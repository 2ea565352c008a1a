"""The CPU time of each report writer, on a made-up run with a line of source for every five mutants.

python benchmarks/reports.py [MUTANTS ...]
"""

import io
import sys
import time
from collections.abc import Callable

from rich.console import Console

from kernelbite.mutants.languages.operators import OPERATORS
from kernelbite.mutants.model.mutant import Mutant, Place
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import Outcome, Proof, Verdict
from kernelbite.mutants.reports import github, junit, page, sarif, stryker, terminal

WRITERS: dict[str, Callable[[Report], object]] = {
    "JUnit": junit.to_junit,
    "JSON": stryker.to_json,
    "SARIF": sarif.to_sarif,
    "HTML": page.to_html,
    "Markdown": github.to_markdown,
    "annotations": github.annotations,
    "terminal": lambda report: terminal.print_report(report, Console(file=io.StringIO())),
}


def made_up(mutants: int) -> Report:
    """Half of them survive, and each is reached by five of forty tests."""
    tests = [f"test_it.py::test_{number}" for number in range(40)]
    outcomes = []
    for number in range(mutants):
        line, reaching = number // 5 + 1, tuple(tests[number % 8 :: 8])
        place = Place("kernel.cl", line, 10, line, 11)
        mutant = Mutant(
            f"{number:08x}", OPERATORS.names[number % len(OPERATORS.names)], place, "-", "+ made -", "kernel"
        )
        verdict, killers = (Verdict.KILLED, reaching[:1]) if number % 2 else (Verdict.SURVIVED, ())
        passed, replay = reaching[len(killers) :], f"kernelbite mutate --only {mutant.id}"
        outcomes.append(Outcome(mutant, verdict, ("kernel",), "", reaching, killers, passed, replay))
    files = {"kernel.cl": "y[i] = a + b * x[i];\n" * (mutants // 5 + 1)}
    return Report("opencl:0", outcomes, [Proof(test, (test,)) for test in tests], files)


def seconds(write: Callable[[Report], object], report: Report) -> float:
    began = time.process_time()
    write(report)
    return time.process_time() - began


if __name__ == "__main__":
    print(f"{'mutants':>8}", *(f"{name:>12}" for name in WRITERS))
    for size in map(int, sys.argv[1:] or (2_000, 20_000)):
        report = made_up(size)
        print(f"{size:>8,}", *(f"{seconds(write, report):>10.2f} s" for write in WRITERS.values()))
