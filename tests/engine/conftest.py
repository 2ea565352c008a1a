"""Small projects of a user's, and the real command run on them."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-P", "-c", "from kernelbite.cli._main import main; main()"]

SETTINGS = """
[tool.pytest.ini_options]
pythonpath = ["."]
[tool.kernelbite]
# Most tests are of the engine, for which these are mutants enough.
operators = [
    "epsilon", "nan-count", "fmad", "fast-math", "precision", "barrier", "atomic", "bounds",
    "arithmetic", "comparison", "constant", "call", "statement",
]
"""

HOST = """
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)


def build(options=()):
    return cl.Program(context, Path(__file__).with_name("kernel.cl").read_text()).build(list(options))


def run(kernel, x, threads=None, group=None):
    out = np.zeros_like(x)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in (x, out)]
    kernel(queue, (threads or len(x),), group and (group,), *buffers, np.int32(len(x)))
    cl.enqueue_copy(queue, out, buffers[1])
    return out
"""

TRIPLE = """
__kernel void triple(__global const double *x, __global double *out, int n) {
    int i = get_global_id(0);
    if (i < n)
        out[i] = x[i] * 3.0;
}
"""

EXACT_TEST = """
import numpy as np
from host import build, run

kernel = build().triple

def test_exact():
    assert run(kernel, np.arange(1.0, 6.0), threads=8).tolist() == [3, 6, 9, 12, 15]
"""


@dataclass
class Run:
    status: int
    output: str
    report: dict | None

    @property
    def mutants(self):
        """Each mutant of the JSON report, with its file, its line's text and our own verdict."""
        assert self.report is not None, self.output
        return [
            {
                **mutant,
                "file": name,
                "line": file["source"].splitlines()[mutant["location"]["start"]["line"] - 1].strip(),
                "verdict": mutant["kernelbite"]["verdict"],
            }
            for name, file in self.report["files"].items()
            for mutant in file["mutants"]
        ]

    def verdicts(self, operator=None):
        return {m["id"]: m["verdict"] for m in self.mutants if operator in (None, m["mutatorName"])}

    def killers(self, mutant):
        names = {test["id"]: test["name"] for file in self.report["testFiles"].values() for test in file["tests"]}
        return [names[id] for id in mutant.get("killedBy", [])]


class Project:
    def __init__(self, root: Path, scratch: Path):
        self.root, self.scratch = root, scratch
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")},
            "KERNELBITE_DEVICE": "opencl",
            "COLUMNS": "200",
        }

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def forbid_replays(self):
        """A program that can print always meets the test itself."""
        self.write("kernel.cl", (self.root / "kernel.cl").read_text() + 'void say(void) { printf("."); }\n')

    def bugs(self, *bugs):
        entries = [
            f"[[bug]]\nname = {json.dumps(name)}\nfile = {json.dumps(file)}\ndescription = 'planted'\n"
            f"old = {json.dumps(old)}\nnew = {json.dumps(new)}\n"
            for name, file, old, new in bugs
        ]
        self.write("kernelbite-bugs.toml", "version = 1\n" + "".join(entries))

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.root, env=self.environment, **pipes)

    def run(self, command, *arguments):
        report = self.scratch / "report.json"
        report.unlink(missing_ok=True)
        if command in ("mutate", "gate"):
            # One worker, so that each mutant runs in the process that the one before has left.
            arguments = ("--json", report, "--jobs", 1, *arguments)
        process = self.start(command, *arguments)
        output, _ = process.communicate()
        assert "Traceback (most recent call last)" not in output, output
        return Run(process.returncode, output, json.loads(report.read_text()) if report.exists() else None)


@pytest.fixture
def bare(tmp_path):
    """An empty folder to run in."""
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project", tmp_path)


@pytest.fixture
def project(bare):
    """A kernel that triples its input, and one exact test of it."""
    bare.write("pyproject.toml", SETTINGS)
    bare.write("host.py", HOST)
    bare.write("kernel.cl", TRIPLE)
    bare.write("test_it.py", EXACT_TEST)
    return bare
