"""The oracle itself, on reports written here: it can fail, it tests the copy, and it harms nothing."""

import dataclasses
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from generator.judges import MUTATE, by_hand

from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.sources import KERNELS
from kernelbite.mutants.confirm import _verdicts
from kernelbite.mutants.confirm._edits import edit_for
from kernelbite.mutants.confirm._runs import PytestRun
from kernelbite.mutants.confirm._verdicts import sample
from kernelbite.mutants.model.mutant import Mutant, Place
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import Outcome, Verdict

KERNEL = """__kernel void triple(__global const float *x, __global float *out, int n) {
    int i = get_global_id(0), spare = 1;
    if (i < n)
        out[i] = x[i] * 3.0f;
}
"""
HOST = """
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, Path(__file__).with_name("kernel.cl").read_text()).build([])


def run(x, name="triple"):
    x = np.array(x, np.float32)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x) for _ in range(2)]
    cl.Kernel(program, name)(queue, (8,), None, *buffers, np.int32(len(x)))
    cl.enqueue_copy(queue, x, buffers[1])
    return x.tolist()
"""
TEST = "from host import run\n\ndef test_it():\n    assert run([1, 2, 3]) == [3, 6, 9]\n"
KILLED, SURVIVED = Verdict.KILLED, Verdict.SURVIVED


class Project:
    def __init__(self, root):
        self.root, self.texts = root, {}
        self.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["."]\n[tool.kernelbite]\n')
        self.write("kernel.cl", KERNEL)
        self.write("host.py", HOST)
        self.write("test_it.py", TEST)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        self.texts[name] = text

    def claim(self, verdict, old, new, file="kernel.cl", **more):
        return claim(self.texts[file], verdict, old, new, file, **more)

    def confirm(self, *outcomes, device="oclgrind", **options):
        return by_hand(self.root, device, Report("", list(outcomes), [], self.texts), jobs=1, **options)

    def results(self, *outcomes, **options):
        return [check.result.value for check in self.confirm(*outcomes, **options).checks]


def claim(text, verdict, old, new, file="kernel.cl", operator="arithmetic", description="", kernels=("triple",)):
    """An outcome for the first `old` in `text`. With no operator it is a catalogued bug."""
    line, column = text[: text.index(old)].count("\n") + 1, len(text[: text.index(old)].split("\n")[-1]) + 1
    place = Place(file, line, column, line, column + len(old))
    return Outcome(Mutant(f"{old}{new}", operator or f"{old}{new}", place, new, description, ""), verdict, kernels)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_a_doctored_report_is_contradicted(project):
    true = project.claim(KILLED, "3.0f", "4.0f"), project.claim(SURVIVED, "spare = 1", "spare = 2")
    doctored = dataclasses.replace(true[0], verdict=SURVIVED), dataclasses.replace(true[1], verdict=KILLED)
    no_edit = project.claim(KILLED, "3.0f", "undeclared")  # the test fails, and not by its assertion
    confirmation = project.confirm(*true, *doctored, no_edit)
    assert [check.result.value for check in confirmation.checks] == ["agreed"] * 2 + ["disagreed"] * 3
    assert "does not compile" in confirmation.checks[-1].by_hand
    assert "contradict 3" in confirmation.doubt


def test_a_copy_that_fails_with_no_edit_confirms_no_kill(project):
    project.write("test_red.py", "def test_red():\n    assert 1 == 2\n")
    project.write("test_broken.py", "import no_such_module\n")
    with pytest.raises(KernelbiteError, match=r"with no edit, a copy of the project fails. test_broken\.py failed"):
        project.confirm(project.claim(KILLED, "spare = 1", "spare = 2"))
    assert project.results(project.claim(SURVIVED, "spare = 1", "spare = 2"), skip_red=True) == ["agreed"]


def test_what_cannot_be_edited_is_left_out_with_its_reason(project):
    project.texts["<source 1a2b3c4d>"] = project.texts["gone.cl"] = KERNEL
    project.texts["host.py"] += "# since changed\n"
    beyond = project.claim(KILLED, "3.0f", "4.0f")
    beyond.mutant = dataclasses.replace(beyond.mutant, place=Place("kernel.cl", 4, 90, 4, 91))
    outcomes = {
        "could not be traced": project.claim(KILLED, "3.0f", "4.0f", "<source 1a2b3c4d>"),
        "gone.cl is not there": project.claim(KILLED, "3.0f", "4.0f", "gone.cl"),
        "no longer has the report's text": project.claim(KILLED, "(8,)", "(9,)", "host.py"),
        "not run: too large": dataclasses.replace(project.claim(Verdict.NOT_RUN, "3.0f", "4.0f"), reason="too large"),
        "no known change of options": project.claim(KILLED, "triple", "triple", description="unrolled"),
        "lies outside kernel.cl": beyond,
    }
    confirmation = project.confirm(*outcomes.values())
    for reason, check in zip(outcomes, confirmation.checks, strict=True):
        assert check.result.value == "left out" and reason in check.by_hand
    assert confirmation.doubt == "no verdict could be confirmed"


def test_a_file_that_is_loaded_from_the_original_is_left_out(project):
    project.write("kernel.cl", '#include "body.h"\n')
    project.write("include/body.h", KERNEL)
    host = HOST.replace("Path(__file__)", f"Path('{project.root}/host.py')").replace(
        "[]", f"['-I{project.root}/include']"
    )
    project.write("host.py", host)
    read, included = project.confirm(
        project.claim(SURVIVED, "body", "other"),
        project.claim(SURVIVED, "3.0f", "4.0f", "include/body.h"),
        device="opencl",
    ).checks
    assert "read the original kernel.cl" in read.by_hand
    assert "pass with the copy of include/body.h broken" in included.by_hand


@pytest.mark.parametrize("installed", ["on the path", "by a finder"])
def test_the_copy_of_a_package_elsewhere_is_the_one_loaded(project, installed, tmp_path, monkeypatch):
    for name, text in (("__init__.py", HOST), ("kernel.cl", KERNEL)):
        project.write(f"../elsewhere/library/{name}", text)
    project.write("test_it.py", TEST.replace("host", "library"))
    package = tmp_path / "elsewhere" / "library"
    if installed == "by a finder":  # as an editable install does
        found = f"util.spec_from_file_location(name, '{package}/__init__.py') if name == 'library' else None"
        finder = f"class Finder:\n    find_spec = staticmethod(lambda name, *_: {found})\n"
        project.write("conftest.py", f"import sys\nfrom importlib import util\n{finder}sys.meta_path.append(Finder)\n")
    else:
        monkeypatch.setenv("PYTHONPATH", str(package.parent))
    project.texts["library/kernel.cl"] = KERNEL
    killed = project.claim(KILLED, "3.0f", "4.0f", "library/kernel.cl")
    assert project.results(killed, include=(str(package),)) == ["agreed"]
    assert (package / "kernel.cl").read_text() == KERNEL


def test_our_own_kernels_are_edited_in_a_copy(tmp_path):
    text = (KERNELS / "ema.h").read_text()
    killed = claim(text, KILLED, "average + ", "average - ", "gpu_impl/kernels/ema.h")
    report = Report("", [killed], [], {"gpu_impl/kernels/ema.h": text})
    (check,) = by_hand(tmp_path, "opencl", report, keyword="TestEma and test_error", jobs=1).checks
    assert check.result.value == "agreed" and "TestEma" in check.by_hand, check.by_hand


def test_no_run_touches_the_project_or_leaves_anything_for_the_next(project):
    writing = "    assert not Path('seen').exists() and Path('link').read_text() == 'as it was'\n"
    writing += "    Path('seen').touch()\n    Path('link').write_text('changed')\n"
    project.write("test_it.py", f"from pathlib import Path\n{TEST}{writing}")
    project.write("data", "as it was")
    (project.root / "link").symlink_to(project.root / "data")
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in project.root.iterdir()}
    harmless = project.claim(SURVIVED, "spare = 1", "spare = 2")
    assert project.results(project.claim(KILLED, "3.0f", "4.0f"), harmless, harmless) == ["agreed"] * 3
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in project.root.iterdir()} == before


def test_a_hang_and_a_hog_are_detected_and_ended_with_their_children(project, tmp_path, monkeypatch):
    child = f"open('{tmp_path}/child', 'w').write(str(subprocess.Popen(['sleep', '600']).pid))"
    project.write("test_it.py", f"import subprocess\nimport work\n\ndef test_it():\n    {child}\n    work.do()\n")
    project.write("work.py", "import time\n\ndef do():\n    pass\n")
    hog = "kept = b'x' * 1_900_000_000; time.sleep(20)"
    bugs = [project.claim(Verdict.TIMEOUT, "pass", new, "work.py", operator=None) for new in ("while 1: pass", hog)]
    (hung,) = project.confirm(bugs[0]).checks
    # Touching memory can take as long as a hang is allowed, so the hog is given time.
    limits = PytestRun.limits.fget
    monkeypatch.setattr(PytestRun, "limits", property(lambda run: limits(run).times(10)))
    monkeypatch.setattr("kernelbite.mutants.confirm._runs._SPARE_BYTES", 0)
    ours = b"x" * 500_000_000  # a child's limit must not grow with what its parent holds
    (grew,) = project.confirm(bugs[1]).checks
    del ours
    assert hung.by_hand == "detected: it hung" and "GiB of memory" in grew.by_hand
    status, deadline = Path("/proc", (tmp_path / "child").read_text(), "stat"), time.monotonic() + 30
    while status.exists() and ") Z" not in status.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_what_only_a_checker_saw_is_run_under_it(project):
    stray = project.claim(Verdict.CRASHED, "i < n", "i <= n")
    confirmation = project.confirm(dataclasses.replace(stray, by_tests=False), stray, device="opencl")
    assert [check.result.value for check in confirmation.checks] == ["agreed", "undefined"]
    assert "by the checker alone: Oclgrind: Invalid read" in confirmation.checks[0].by_hand


def test_an_option_reaches_its_own_kernel_alone_and_a_nudge_is_never_lost(project):
    project.write("kernel.cl", KERNEL + KERNEL.replace("triple", "other"))
    tests = "    assert run([1e-40])[0] > 0\n    assert len(run([1e-40], 'other')) == 1\n"
    project.write("test_it.py", TEST + tests)
    fast = {"operator": "fast-math", "description": "fast math on"}
    assert (
        project.results(
            project.claim(KILLED, "triple", "triple", **fast),
            project.claim(SURVIVED, "other", "other", **fast, kernels=("other",)),
            project.claim(KILLED, "x[i] * 3.0f", "x[i] * 3.0f + 1e-12", operator="epsilon"),
            device="opencl",
        )
        == ["agreed"] * 3
    )


def test_a_gpu_gets_only_edits_that_passed_a_checker(project, tmp_path, monkeypatch):
    """PoCL plays the GPU."""
    monkeypatch.setattr(_verdicts, "get_device", lambda spec: SimpleNamespace(kind="gpu"))
    noting = f"open('{tmp_path}/' + context.devices[0].platform.name, 'a').write(program.source)\n"
    project.write("host.py", HOST + noting)
    outcomes = [
        project.claim(Verdict.CRASHED, "i < n", "i <= n"),
        project.claim(SURVIVED, "i < n", "i < n + 1"),
        project.claim(Verdict.TIMEOUT, "spare = 1", "spare = 3"),
        project.claim(SURVIVED, "spare = 1", "spare = 2"),
    ]
    assert project.results(*outcomes, device="opencl") == ["agreed", "left out", "left out", "agreed"]
    on_gpu = (tmp_path / get_device("opencl").queue.device.platform.name).read_text()
    assert [outcome.mutant.replacement in on_gpu for outcome in outcomes] == [False, False, False, True]


def test_a_launch_that_host_code_sizes_by_the_device_meets_the_checker_as_the_gpu_would_get_it(project, monkeypatch):
    """PoCL plays the GPU, and there alone the launch has a thread that the edit lets stray."""
    monkeypatch.setattr(_verdicts, "get_device", lambda spec: SimpleNamespace(kind="gpu"))
    project.write("host.py", HOST.replace("(8,)", '(3 + ("Oclgrind" not in context.devices[0].name),)'))
    (check,) = project.confirm(project.claim(SURVIVED, "i < n", "i <= n"), device="opencl").checks
    assert check.result.value == "left out" and "not safe on a GPU" in check.by_hand and "Invalid" in check.by_hand


@pytest.mark.parametrize(
    ("start", "is_unseen"),
    [
        ("subprocess.run([sys.executable, '-c', ''])", True),
        ("os.system('python3 -c 0')", True),
        ("(child := multiprocessing.get_context('spawn').Process()).start(); child.join()", True),
        ("subprocess.run(['true', '-I/usr/include/python3.12', '-lpython3.12', '/lib/python3.12/x.c'])", False),
        ("import platform; platform.architecture()", False),  # as Triton does, which runs `file` on Python
    ],
)
def test_no_edit_reaches_a_gpu_through_a_process_that_is_not_screened(tmp_path, start, is_unseen):
    (script := tmp_path / "script.py").write_text(
        "import multiprocessing, os, pathlib, subprocess, sys\n"
        "if __name__ == '__main__':\n"
        "    from kernelbite.mutants.confirm._screening import Screening\n"
        f"    screening = Screening(pathlib.Path(), os.getcwd(), ())\n    {start}\n    print(screening.unscreened)"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ("a new Python process" in done.stdout) == is_unseen


def test_stored_runs_are_reused_until_a_file_changes(project, tmp_path):
    killed, store = project.claim(KILLED, "3.0f", "4.0f"), tmp_path / "store"
    store.mkdir()
    assert len(project.confirm(killed, store=store).cpu_seconds) == 2
    moved = Project(tmp_path / "moved")
    again = moved.confirm(killed, store=store)
    assert not again.cpu_seconds and not again.doubt
    moved.write("test_it.py", TEST.replace("== [3, 6, 9]", ""))
    assert moved.results(dataclasses.replace(killed, verdict=SURVIVED), store=store) == ["agreed"]


@pytest.mark.parametrize(
    ("text", "old", "new", "operator", "description", "values", "expected"),
    [
        ("a %% b + %d", "%", "/", "arithmetic", "", (4,), "a/b+4"),
        ("f(%d); g(%d);", "f(%d)", "", "statement", "", (4, 5), "/*4*/;g(5);"),
        ("a * %d + %d", "%d", "5", "constant", "4 made 5", (7, 2), "a*(7+1)+2"),
        ("a & %(mask)d", "%(mask)d", "254", "constant", "255 made 254", {"mask": 511}, "a&(511-1)"),
    ],
)
def test_an_edit_keeps_a_format_string_whole(text, old, new, operator, description, values, expected):
    edit = edit_for(claim(text, KILLED, old, new, operator=operator, description=description), text)
    assert (edit.text % values).replace(" ", "") == expected


def test_an_edit_does_not_join_two_operators():
    assert edit_for(claim("a+-b", KILLED, "+", "-"), "a+-b").text.split() == ["a", "-", "-b"]


def test_a_sample_mixes_detected_and_missed_and_follows_its_seed():
    kinds = [KILLED] * 40 + [SURVIVED] * 5 + [Verdict.NOT_RUN]
    outcomes = [claim(KERNEL, verdict, "3.0f", str(number)) for number, verdict in enumerate(kinds)]
    assert [one.verdict for one in sample(outcomes, 6, 0)] == [KILLED, SURVIVED] * 3
    assert sample(outcomes, 6, 0) == sample(outcomes[::-1], 6, 0) != sample(outcomes, 6, 1)
    assert len(sample(outcomes, 99, 0)) == len(outcomes)


def command(project, *arguments):
    done = subprocess.run(
        [*MUTATE, "--device", "oclgrind", *arguments], cwd=project.root, capture_output=True, text=True
    )
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def test_the_command_exits_3_on_a_disagreement_and_names_it(project):
    arguments = ("--operator", "arithmetic", "--confirm", "5", "--jobs", "1")
    status, output = command(project, *arguments)
    assert status == 0 and "1 agreed 0 disagreed" in output, output
    project.write("test_it.py", TEST.replace("9]", f"9] or __file__ != '{project.root}/test_it.py'"))
    status, output = command(project, *arguments)
    assert status == 3 and "0 agreed 1 disagreed" in output, output
    assert "kernel.cl:4 `*` made `/` reported: killed" in output and "by hand: missed" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["0"], "Invalid value for '--confirm'"), (["3", "--list"], "--confirm cannot be used with --list")],
)
def test_bad_usage(project, arguments, message):
    status, output = command(project, "--confirm", *arguments)
    assert status == 2 and message in output, output
