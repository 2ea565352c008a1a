"""A short message that names the cause, and the right exit status."""

import pytest

FLAKY = """
runs = []

def test_flaky():
    runs.append(1)
    assert len(runs) % 2 == {}
"""


def add(project, text):
    project.write("test_it.py", (project.root / "test_it.py").read_text() + text)


@pytest.mark.parametrize(("command", "status"), [("check", 1), ("gate", 1), ("mutate", 3)])
def test_a_red_baseline(project, command, status):
    add(project, "def test_red():\n    assert 1 + 1 == 3\n")
    run = project.run(command)
    assert run.status == status and "test_red" in run.output
    assert command == "check" or "the baseline is red" in run.output


@pytest.mark.parametrize("passes_on", [0, 1])
def test_a_flaky_baseline(project, passes_on):
    add(project, FLAKY.format(passes_on))
    run = project.run("mutate")
    assert run.status == 3 and "the baseline is flaky" in run.output and "test_flaky" in run.output


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ("def test_it():\n    assert 2 > 1\n", "no kernel was seen"),
        ("", "no test was collected"),
        ("import no_such_module\n", "no_such_module"),
        ("import os\ndef test_it():\n    os.abort()\n", "died of SIGABRT in test_it.py::test_it"),
    ],
)
def test_nothing_to_judge(project, tests, words):
    project.write("test_it.py", tests)
    run = project.run("mutate")
    assert run.status == 3 and words in run.output


@pytest.mark.parametrize("tests", ["", "import pytest\ndef test_it():\n    pytest.skip('not today')\n"])
def test_a_check_of_nothing_is_not_green(project, tests):
    project.write("test_it.py", tests)
    run = project.run("check")
    assert run.status == 3 and "nothing was checked" in run.output


@pytest.mark.parametrize("command", ["check", "mutate"])
@pytest.mark.parametrize("when", ["", "def test_it():\n    "], ids=["at import", "in a test"])
def test_a_kernel_that_does_not_compile(project, command, when):
    project.write("kernel.cl", "__kernel void triple(__global double *x) {\n    x[0] = undeclared;\n}\n")
    project.write("test_it.py", f"from host import build\n{when}build()\n")
    run = project.run(command)
    assert run.status == 2, run.output
    assert "does not compile" in run.output and "undeclared" in run.output
    assert len(run.output.splitlines()) < 20


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["check", "--device", "opencl:9"], 3, "there is no opencl:9"),
        (["gate", "--device", "tpu"], 2, "unknown device 'tpu'"),
        (["check", "no_such_folder"], 2, "no_such_folder"),
        (["gate", "--bars", "no_such.csv"], 2, "no_such.csv"),
        (["mutate", "--operator", "epsylon"], 2, "there is no operator 'epsylon'"),
        (["mutate", "--kernel", "double"], 2, "they are in triple"),
        (["mutate", "--only", "00000000"], 2, "there is no mutant 00000000"),
        (["mutate", "--html", "no_such_folder/page.html"], 2, "cannot write the report"),
        (["mutate", "--min-score", "101"], 2, "--min-score"),
        (["mutate", "--", "--no-such-option"], 2, "--no-such-option"),
    ],
)
def test_a_bad_option(project, arguments, status, words):
    run = project.run(*arguments)
    assert run.status == status and words in run.output, run.output


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("kernelbite-waivers.toml", 'version = 1\n[[waiver]]\nid = "1"\nfile = "f"\nreason = " "\n', "needs a reason"),
        ("kernelbite-waivers.toml", "version = 2\n", "is of version 2"),
        ("kernelbite-bugs.toml", "version = \n", "cannot read"),
        ("pyproject.toml", "[tool.kernelbite]\nmin_score = 5\n", "no setting 'min_score'"),
        ("test_more.py", "import pytest\n@pytest.mark.bites('epsylon')\ndef test_it(): assert 1\n", "names 'epsylon'"),
    ],
)
def test_a_bad_file(project, name, text, words):
    project.write(name, text)
    run = project.run("gate")
    assert run.status == 2 and words in run.output, run.output


def test_check_under_oclgrind_fails_a_read_out_of_bounds(project):
    project.write("kernel.cl", (project.root / "kernel.cl").read_text().replace("3.0;", "3.0 + (x[n] > 1e300);"))
    run = project.run("check", "--device", "oclgrind")
    assert run.status == 1 and "Invalid read" in run.output
