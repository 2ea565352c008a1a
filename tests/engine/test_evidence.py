"""A result is reused, and `--since` leaves a mutant out, only if nothing that it can depend on has changed."""

import os
import subprocess

import pytest

from kernelbite.mutants.project._at_import import at_import

# With a slack of 0 the test is strong, and with one of 9 it lets `3.0 made 4.0` through.
TEST = """
import os, pathlib, subprocess
import numpy as np
from host import build, run

def test_it():
    slack = {}
    assert abs(run(build(["-I", "."]).triple, np.ones(1))[0] - 3) <= slack
"""
CONSTANT = ("mutate", "--operator", "constant")


def commit(project, files="."):
    project.write(".gitignore", "__pycache__\n.*cache\nignored\n")
    past = {**os.environ, "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"}
    for words in (["init"], ["add", files], ["commit", "-m", "first"]):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        subprocess.run(command, cwd=project.root, check=True, capture_output=True, env=past)


def save_tensor(project, value):
    import numpy as np
    from safetensors.numpy import save_file

    save_file({"slack": np.array([value])}, project.root / "slack.safetensors")


def write_other(project, head):
    for slack in (0, 9):
        project.write(f"slack_of_{slack}.py", f"import numpy\nnumpy.slack = {slack}\n")
    project.write("test_other.py", f"{head}\ndef test_other(): pass\n")


WEAKENINGS = {
    "mapped": ("np.memmap('slack.bin', np.uint8)[0] - 48", lambda p, weak: p.write("slack.bin", str(9 * weak))),
    "native": (
        "1; from safetensors.numpy import load_file; slack = load_file('slack.safetensors')['slack'][0]",
        lambda p, weak: save_tensor(p, 9.0 * weak),
    ),
    "child": (
        "int(subprocess.check_output(['cat', 'slack.txt']))",
        lambda p, weak: p.write("slack.txt", str(9 * weak)),
    ),
    "listed": ("9 * (len(os.listdir('cases')) - 1)", lambda p, weak: p.write(f"cases/{weak}", "")),
    "probed": ("9 * pathlib.Path('lenient').exists()", lambda p, weak: weak and p.write("lenient", "")),
    "ignored": ("int(open('ignored/slack').read())", lambda p, weak: p.write("ignored/slack", str(9 * weak))),
    "by-path": (
        "int(__import__('pkgutil').get_data('host', 'slack.txt'))",
        lambda p, weak: p.write("slack.txt", str(9 * weak)),
    ),
    "sibling": (
        "0\n    from test_other import SLACK as slack",
        lambda p, weak: p.write("test_other.py", f"SLACK = {9 * weak}\ndef test_other(): pass\n"),
    ),
    "at-import": (
        "getattr(np, 'slack', 0)",
        lambda p, weak: write_other(p, "import numpy" + "; numpy.slack = 9" * weak),
    ),
    "no-longer-at-import": (
        "getattr(np, 'slack', 9)",
        lambda p, weak: write_other(p, "import numpy" + "; setattr(numpy, 'slack', 0)" * (not weak)),
    ),
    "import-gained": ("getattr(np, 'slack', 0)", lambda p, weak: write_other(p, "import slack_of_9" * weak)),
    "import-lost": ("getattr(np, 'slack', 9)", lambda p, weak: write_other(p, "import slack_of_0" * (not weak))),
    "conftest": (
        "getattr(np, 'slack', 0)",
        lambda p, weak: weak and p.write("conftest.py", "import numpy\nnumpy.slack = 9\n"),
    ),
}


@pytest.mark.parametrize("way", WEAKENINGS)
def test_a_test_that_is_weakened_from_outside_is_run_again(project, way):
    slack, prepare = WEAKENINGS[way]
    project.write("test_it.py", TEST.format(slack))
    prepare(project, False)
    commit(project)
    assert project.run(*CONSTANT).status == 0
    prepare(project, True)
    for path in project.root.glob("ignored/*"):
        os.utime(path, (0, 0))  # as a copy that keeps its date
    run = project.run(*CONSTANT, "--since", "HEAD")
    assert list(run.verdicts().values()) == ["survived"], run.output


@pytest.mark.parametrize(
    ("text", "acts"),
    [
        ("if __name__ == '__main__':\n    main()\nelse:\n    common.atol = 9", True),
        ("common and setattr(common, 'atol', 9)", True),
        ("TOLERANCES |= {'atol': 9}", True),
        ("class TestIt:\n    del os.environ['STRICT']", True),
        ("pytest_plugins = ['lenient']", True),
        ("if __name__ == '__main__':\n    main()", False),
        ("'Words.'\npytest.importorskip('torch')\nATOL = common.atol\ndef test_it():\n    common.atol = 9", False),
    ],
)
def test_what_counts_as_acting_at_import(tmp_path, text, acts):
    (tmp_path / "test_it.py").write_text(text)
    assert at_import(tmp_path / "test_it.py").acts == acts


def test_the_environment_counts_and_so_do_files_under_the_cache(project):
    project.environment |= {"KERNELBITE_CACHE": str(project.scratch), "SLACK": "0"}
    project.write("test_it.py", TEST.format("int(os.environ['SLACK'])"))
    assert project.run(*CONSTANT).status == 0
    project.environment["SLACK"] = "9"
    assert project.run(*CONSTANT).status == 1
    project.write("test_it.py", TEST.format("0 * int(os.environ['SLACK'])"))
    assert project.run(*CONSTANT).status == 0


def test_an_edit_during_the_run_keeps_its_results_from_the_next(project):
    project.write("slack.py", "SLACK = 0\n")
    edit = "__import__('slack').SLACK; subprocess.os.pwrite(EDITOR, b'9', 8)"
    # The file is opened in a library's name, as an editor's writing is none of the project's.
    editor = """import os
names = {"__name__": "pytools", "os": os}
EDITOR = eval("os.open('slack.py', os.O_WRONLY)", names)
"""
    project.write("test_it.py", editor + TEST.format(edit))
    project.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    first = project.run(*CONSTANT)
    assert first.status == 0 and "slack.py changed during the run" in first.output, first.output
    assert list(project.run(*CONSTANT).verdicts().values()) == ["survived"]


def test_since_follows_headers_deleted_cases_and_deleted_tests(project):
    kernel = (project.root / "kernel.cl").read_text()
    project.write(
        "kernel.cl", '#include "switch.h"\n' + kernel.replace("}", "#if CAP\nif (n > 50) out[i] = 7.0;\n#endif\n}")
    )
    project.write("switch.h", "#define CAP 0\ndouble unused(double v) { return v; }\n")
    project.write("other/other.cl", kernel)
    project.write("data/0", "")
    project.write("data/9", "")
    cases = 'import pytest\n@pytest.mark.parametrize("name", sorted(os.listdir("data")))\ndef test_it(name):'
    project.write("tests/test_it.py", TEST.format("int(name)").replace("def test_it():", cases))
    other = "__import__('host').cl.Program(__import__('host').context, open('other/other.cl').read()).build()"
    project.write("test_other.py", (project.root / "test_it.py").read_text().replace("build()", other))
    (project.root / "test_it.py").unlink()
    commit(project)
    assert project.run(*CONSTANT).status == 0

    def since():
        run = project.run(*CONSTANT, "--since", "HEAD")
        subprocess.run(["git", "checkout", "-q", "."], cwd=project.root, check=True)
        return run

    project.write("switch.h", (project.root / "switch.h").read_text().replace("0", "1"))
    run = since()
    assert run.status == 1 and {mutant["file"] for mutant in run.mutants} == {"kernel.cl"}, run.output
    (project.root / "data/0").unlink()
    assert "survived" in since().verdicts().values()
    (project.root / "test_other.py").unlink()
    assert "no test builds these kernel files, so they are no part of the score: other/other.cl" in since().output


def test_since_runs_no_test_that_the_change_cannot_touch_and_gives_a_whole_runs_verdicts(project):
    kernel = '#include "types.h"\n#include "shared.h"\n' + (project.root / "kernel.cl").read_text()
    project.write("types.h", "typedef double real;\n")
    project.write("shared.h", "real scaled(real v) { return v > 5.0 ? v * 4.0 : v * 3.0; }\n")
    test = """
        import numpy as np
        from host import cl, context, run

        def test_it():
            kernel = cl.Program(context, open("{}.cl").read()).build(["-I", "."]).triple
            assert run(kernel, np.array([{}]))[0] == {}
    """
    for name, call, x, y in (("near", "scaled", 1.0, 3), ("far", "scaled", 7.0, 28), ("apart", "3.0 * ", 1.0, 3)):
        text = kernel.replace("x[i] * 3.0;", f"{call}(x[i]) / 1.0;  // {name}")
        project.write(f"{name}.cl", text if name != "apart" else text.replace('#include "shared.h"\n', ""))
        project.write(f"test_{name}.py", test.format(name, x, y))
    for name in ("kernel.cl", "test_it.py"):
        (project.root / name).unlink()
    settings = (project.root / "pyproject.toml").read_text()
    project.write("pyproject.toml", settings.partition("operators =")[0] + 'operators = ["constant"]')
    commit(project)
    whole = project.run("mutate")
    shared = {m["id"]: m["verdict"] for m in whole.mutants if m["file"] == "shared.h"}
    assert sorted(shared.values()) == ["killed", "killed", "survived"], whole.output

    project.write("near.cl", (project.root / "near.cl").read_text().replace("i < n", "n > i"))
    run = project.run("mutate", "--since", "HEAD")
    assert run.verdicts().items() > shared.items() and "1 test that the change cannot affect" in run.output, run.output
    assert sorted(run.report["testFiles"]) == ["test_far.py", "test_near.py"]

    # A run with other options learns of the weakened test, and must not vouch for what was kept of the strong one.
    project.write("test_far.py", test.format("far", 1.0, 3))
    project.run("mutate", "--operator", "statement")
    commit(project, "test_far.py")
    run = project.run("mutate", "--since", "HEAD")
    assert sorted(run.verdicts().values()) == ["killed", "killed", "not reached", "survived"], run.output


def test_since_sees_a_test_that_a_shadowing_header_has_made_red_though_it_was_once_left_out(project):
    kernel = (project.root / "kernel.cl").read_text()
    project.write("kernel.cl", "#include <factor.h>\n" + kernel.replace("3.0;", "FACTOR / 1.0;"))
    project.write("second/factor.h", "#define FACTOR 3\n")
    project.write("other.cl", kernel)
    project.write("test_it.py", TEST.format(0).replace('"."', '"first", "-I", "second"'))
    other = "__import__('host').cl.Program(__import__('host').context, open('other.cl').read()).build()"
    project.write("test_other.py", TEST.format(0).replace('build(["-I", "."])', other))
    commit(project)
    assert project.run(*CONSTANT, "--list").status == 0
    project.write("other.cl", kernel.replace("i < n", "n > i"))
    project.write("first/factor.h", "#define FACTOR 4\n")
    since = (*CONSTANT, "--since", "HEAD")
    assert "test_it.py::test_it was left out" in project.run(*since, "--skip-red").output
    run = project.run(*since)
    assert run.status == 3 and "the baseline is red" in run.output, run.output


def test_since_runs_a_test_that_only_reads_the_changed_kernel(project):
    project.write("test_text.py", "def test_text():\n    assert 'i < n' in open('kernel.cl').read()\n")
    commit(project)
    assert project.run(*CONSTANT, "--list").status == 0
    project.write("kernel.cl", (project.root / "kernel.cl").read_text().replace("i < n", "n > i"))
    run = project.run(*CONSTANT, "--since", "HEAD")
    assert run.status == 3 and "test_text.py::test_text" in run.output, run.output
