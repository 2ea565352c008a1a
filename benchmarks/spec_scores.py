"""How many mutants of four kernels their spec catches, as their only test.

    python benchmarks/spec_scores.py [--language cuda|triton] [--device cuda-sim] [--jobs N] [--reports DIR] [NAME ...]

A mutant counts if it is known to break the bound: the spec catches it, or 40 random inputs of other shapes do.
One that could not be run counts as a miss.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kernelbite.mutants.model.verdict import DETECTED, Verdict
from kernelbite.mutants.reports.loading import read_report

NAMES = ("softmax", "layer_norm", "matmul", "attention")


def outcomes(folder, tests, name, options):
    report = (options.reports or folder).resolve() / f"{options.language}-{name}-{tests}.json"
    command = ["kernelbite", "mutate", f"test_{tests}.py", "--json", report]
    command += ["--min-score", "0", "--device", options.device, "--jobs", options.jobs, "--kernel"]
    command += [name + "_kernel" * (options.language == "triton"), "--", "-k", name]
    environment = os.environ | {"KERNELS": options.language}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if not report.exists():
        sys.exit(done.stdout + done.stderr)
    return read_report(report).outcomes


def waive(folder, caught):
    """So that the other inputs meet only the mutants that are left."""
    files = [(one.mutant.id, json.dumps(one.mutant.place.file)) for one in caught]
    waivers = (f'[[waiver]]\nid = "{id}"\nfile = {file}\nreason = "caught"\n' for id, file in files)
    (folder / "kernelbite-waivers.toml").write_text("version = 1\n" + "".join(waivers))


def score(name, options):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(Path(__file__).with_name("specs"), Path(scratch, "specs")))
        spec = [one for one in outcomes(folder, "specs", name, options) if one.verdict is not Verdict.INVALID]
        caught = [one for one in spec if one.verdict in DETECTED]
        waive(folder, caught)
        other = outcomes(folder, "other_inputs", name, options)
    missed = {one.mutant.id for one in other if one.verdict in DETECTED}
    missed |= {one.mutant.id for one in (*spec, *other) if one.verdict is Verdict.NOT_RUN}
    print(
        f"{name}: {len(spec)} mutants; the spec catches {len(caught)} of {len(caught) + len(missed)},"
        f" {sum(not one.by_tests for one in caught)} of them with the checker or a loop's budget"
    )
    for one in spec:
        if one.verdict not in DETECTED:
            mutant, fate = one.mutant, "MISSED" if one.mutant.id in missed else one.verdict.value
            print(f"  {fate}: {mutant.place.file}:{mutant.place.line} {mutant.operator}: {mutant.description}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--language", choices=["cuda", "triton"], default="cuda")
    parser.add_argument("--device", default="cuda-sim")
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--reports", type=Path, help="a folder in which to keep the JSON reports")
    options = parser.parse_args()
    for name in options.names:
        score(name, options)


if __name__ == "__main__":
    main()
