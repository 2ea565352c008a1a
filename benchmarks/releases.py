"""This kernelbite against another release of it: the same mutants, each with cold caches.

    python benchmarks/releases.py OTHER_PYTHON [ARGUMENTS OF kernelbite mutate]

OTHER_PYTHON is that of an environment with the other release. It fails if a mutant is detected by one alone.
"""

import sys

from schemata import cold_run

from kernelbite.mutants.languages.operators import LATER, OPERATORS
from kernelbite.mutants.model.verdict import DETECTED


def main(other: str, *arguments: str) -> None:
    operators = [f"--operator={name}" for name in OPERATORS.names if name not in LATER]
    theirs, ours = (cold_run([*operators, *arguments], python) for python in (other, sys.executable))
    for name, run in (("the other", theirs), ("this one", ours)):
        print(f"{name}: {len(run.mutants)} mutants in {run.seconds:.1f} s, {run.clean_seconds:.1f} s before the first")
    print(f"{theirs.seconds / ours.seconds:.2f} times as fast, on {ours.device}")
    detected = {verdict.value for verdict in DETECTED}
    both = theirs.mutants.keys() & ours.mutants.keys()
    differing = [id for id in both if (theirs.verdict(id) in detected) != (ours.verdict(id) in detected)]
    for id in differing:
        print(f"{id}: {theirs.verdict(id)} there, {ours.verdict(id)} here")
    print(f"of the {len(both)} mutants that both have, {len(differing)} are detected by one alone")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main(*sys.argv[1:])
