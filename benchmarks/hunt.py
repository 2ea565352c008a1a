"""How far `--hunt` alone brings the windowed kernels, from one benign case for each op.

    python benchmarks/hunt.py [ARGUMENTS OF kernelbite mutate]

It fails if the score stays under 95%.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

MUTATE = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()", "mutate"]
TESTS = """
import dataclasses

import numpy as np

from kernelbite.conformance import Case
from kernelbite.conformance.suite._windowed import OPS

WALK = 100 + np.cumsum(np.random.RandomState(0).normal(size=40))

for name, op in OPS.items():
    benign = Case(name="benign", inputs=WALK, arguments=op.cases[0].arguments)
    globals()[f"Test_{name}"] = dataclasses.replace(op, cases=[benign], bites=(), kernel=None).tests()
"""


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="kernelbite-hunt-") as folder:
        Path(folder, "test_benign.py").write_text(TESTS)
        report = Path(folder, "report.json")
        for hunting in ([], ["--hunt"]):
            command = [*MUTATE, ".", "--include", "kernelbite", "--min-score", "95", "--json", report.name]
            report.unlink(missing_ok=True)
            done = subprocess.run([*command, *hunting, *sys.argv[1:]], cwd=folder, capture_output=True, text=True)
            if not report.exists():
                sys.exit(done.stderr)
            run = json.loads(report.read_text())["kernelbite"]
            cases = len(list(Path(folder).glob("kernelbite-cases/*/*.json")))
            print(f"{run['score']:.1f}% with {cases} saved cases, in {run['seconds']:.0f} s on {run['device']}")
    sys.exit(done.returncode)


if __name__ == "__main__":
    main()
