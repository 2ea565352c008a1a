"""A verdict is the one that an edit by hand would get, whatever the tests leave behind or depend on."""

import pytest

HEAD = """
import functools, os, pathlib, tempfile, time
import numpy as np, pyopencl as cl, pytest
from host import build, context, queue, run

kernel, X = build().triple, np.arange(1.0, 5.0)
"""
VALUES = ("--operator", "arithmetic", "--operator", "constant", "--operator", "statement")


def write(project, text, name="test_it.py"):
    project.write(name, HEAD + text)


def by_line(run):
    lines = {}
    for mutant in run.mutants:
        lines.setdefault(mutant["line"], set()).add(mutant["verdict"])
    return lines


def notes(run):
    return "\n".join(run.report["kernelbite"]["notes"])


def findings(run):
    return run.report["kernelbite"]["findings"]


def test_a_test_that_needs_an_earlier_one_kills_nothing_by_that(project):
    """Through a fixture, a helper module, and the environment; and one that can pass only once in a process."""
    project.write("store.py", "given = {}\n")
    write(
        project, "import store\ndef test_set():\n    store.given['x'] = X\n    os.environ['SIZE'] = '4'\n", "test_a.py"
    )
    write(
        project,
        """
import store
once = iter([X])

@pytest.fixture(scope="module")
def shelf():
    return []

def test_put(shelf):
    shelf.append(X)

def test_shape(shelf):
    assert len(run(kernel, shelf[0] + store.given["x"] + next(once))) == int(os.environ["SIZE"])
""",
    )
    run = project.run("gate", "--operator", "constant", "--operator", "statement")
    assert (run.status, set(run.verdicts().values())) == (1, {"survived"}), run.output
    assert "$SIZE, store.given, test_it.once, the fixture shelf" in notes(run)


def test_a_dependence_that_cannot_be_seen_is_found_by_the_control(project):
    write(
        project,
        """
@pytest.fixture(scope="module")
def hidden():
    import threading
    return threading.local()

def test_put(hidden):
    hidden.x = X

def test_shape(hidden):
    assert len(run(kernel, hidden.x)) == 4
""",
    )
    arguments = ("mutate", "--operator", "constant", "--confirm", 1, "--no-cache")
    run = project.run(*arguments)
    assert set(run.verdicts().values()) == {"survived"} and "1 agreed" in run.output, run.output

    # With the control taken out of the engine, the edit made by hand contradicts it.
    project.write(
        "site/sitecustomize.py",
        """
        from kernelbite.mutants.engine._referee import Referee
        Referee._upheld = lambda self, trial, form, detection, *_: detection
        """,
    )
    project.environment["PYTHONPATH"] = str(project.root / "site")
    run = project.run(*arguments)
    assert (run.status, set(run.verdicts().values())) == (3, {"killed"}) and "1 disagreed" in run.output, run.output


SHARED = {
    "cache": """
result = functools.cache(lambda: run(kernel, X))
def test_shape(): assert len(result()) == 4
def test_values(): assert (result() == 3 * X).all()
""",
    "list": """
results = []
def test_launch(): results.append(run(kernel, X))
def test_values(): assert (results[-1] == 3 * X).all()
""",
    "file": """
def result():
    if not os.path.exists("result.npy"):
        np.save("result.npy", run(kernel, X))
    return np.load("result.npy")
def test_shape(): assert len(result()) == 4
def test_values(): assert (result() == 3 * X).all()
""",
    "teardown": """
@pytest.fixture(scope="module")
def results():
    yield (found := [])
    assert (found[0] == 3 * X).all()
def test_launch(results): results.append(run(kernel, X))
def test_last(results): assert results
""",
}


@pytest.mark.parametrize("through", SHARED)
def test_an_output_that_only_a_later_test_checks_is_checked(project, through):
    write(project, SHARED[through])
    run = project.run("mutate", "--operator", "constant")
    (mutant,) = run.mutants
    assert mutant["verdict"] == "killed" and run.killers(mutant)[0].endswith(("test_values", "test_last")), run.output
    assert not (project.root / "result.npy").exists()


LATER = {
    "setup_module": "def setup_module(): config.SLACK = 0\ndef test_it(): run(kernel, X)\n",
    "session": """
@pytest.fixture(scope="session")
def strict():
    config.SLACK = 0
    yield
    config.SLACK = 9
def test_it(strict): run(kernel, X)
""",
}


@pytest.mark.parametrize("through", LATER)
def test_what_a_later_test_sets_up_makes_no_earlier_one_strict(project, through):
    project.write("config.py", "SLACK = 9\n")
    write(
        project, "import config\ndef test_loose(): assert abs(run(kernel, X[:1])[0] - 3) <= config.SLACK", "test_a.py"
    )
    write(project, "import config\n" + LATER[through])
    assert list(project.run("mutate", "--operator", "constant").verdicts().values()) == ["survived"]


def test_files_that_tests_move_link_and_make_are_put_back(project):
    project.write("golden.txt", "3")
    project.write("old/inner/kept.txt", "kept")
    (project.root / "link").symlink_to("golden.txt")
    write(
        project,
        """
import shutil

def test_it():
    os.makedirs("passing/by")
    os.removedirs(os.path.abspath("passing/by"))  # it tries the project's own folder too
    os.rename("old", "moved")
    os.rename("moved", "old")
    os.mkdir("data")
    os.rename("golden.txt", "data/golden.txt")
    os.remove("link")
    os.symlink("kernel.cl", "link")
    shutil.rmtree("old")
    assert run(kernel, X)[0] == int(open("data/golden.txt").read())
""",
    )

    def tree():
        paths = (path for path in project.root.rglob("*") if "__pycache__" not in path.parts)
        return {path: (path.is_symlink(), path.is_file() and path.read_bytes()) for path in paths}

    before, inode = tree(), project.root.stat().st_ino
    run = project.run("mutate", "--operator", "constant")
    assert (list(run.verdicts().values()), tree()) == (["killed"], before), run.output
    assert project.root.stat().st_ino == inode


def test_a_file_that_a_failing_test_does_not_move_back_is_not_lost(project):
    project.write("tuning.json", "{}")
    write(
        project,
        """
def test_it(tmp_path):
    os.rename("tuning.json", tmp_path / "aside")
    assert run(kernel, X)[0] == 3
    os.rename(tmp_path / "aside", "tuning.json")
""",
    )
    run = project.run("mutate", "--operator", "constant")
    assert (list(run.verdicts().values()), (project.root / "tuning.json").read_text()) == (["killed"], "{}")


def test_a_teardown_that_fails_is_red_and_a_red_test_that_is_left_out_leaves_nothing(project):
    write(
        project,
        """
first = functools.cache(lambda: run(kernel, X))

@pytest.fixture(scope="class")
def broken():
    yield
    raise OSError("cannot close")

class TestRed:
    def test_fills(self): assert not first().any()

def test_with_itself(): assert (first() == run(kernel, X)).all()

class TestClosing:
    def test_it(self, broken): pass
""",
    )
    run = project.run("mutate", "--operator", "constant", "--skip-red")
    assert list(run.verdicts().values()) == ["survived"], run.output
    assert "TestClosing::test_it was left out: OSError: cannot close" in notes(run)


def test_a_test_counts_though_it_is_skipped_at_the_end_asks_for_its_fixture_late_or_stays_in_tmp_path(project):
    write(
        project,
        """
@pytest.fixture(scope="module")
def result():
    return run(kernel, X)

def test_first(result, tmp_path):
    os.chdir(tmp_path)

def test_late(request):
    assert (request.getfixturevalue("result") == 3 * X).all()
    pytest.skip("the rest needs a GPU")
""",
    )
    run = project.run("mutate", "--operator", "constant")
    assert [run.killers(mutant) for mutant in run.mutants] == [["test_it.py::test_late"]], run.output


def test_what_a_mutant_leaves_in_a_buffer_kills_no_other(project):
    project.write(
        "kernel.cl",
        """
        __kernel void triple(__global const double *x, __global double *out, __global double *work,
                             __global int *idle) {
            work[0] += x[0];
            out[0] = work[0];
            work[0] = 0.0;
            idle[0] = idle[1] * 5 + 2;
        }
        """,
    )
    write(
        project,
        """
def buffer(values):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)

work = buffer(np.zeros(1))

def test_it():
    out = buffer(found := np.zeros(1))
    kernel(queue, (1,), None, buffer(X), out, work, buffer(np.ones(4, np.int32)))
    cl.enqueue_copy(queue, found, out)
    assert found[0] == 1
""",
    )
    run = project.run("mutate", *VALUES)
    lines = by_line(run)
    assert lines["work[0] = 0.0;"] == lines["idle[0] = idle[1] * 5 + 2;"] == {"survived"}, run.output
    assert "killed" in lines["out[0] = work[0];"] and "the buffer work of triple" in notes(run)


def test_a_generator_that_the_project_seeds_gives_what_it_gives_by_hand(project):
    write(
        project,
        """
np.random.seed(7)
STREAM = np.random.RandomState(7).rand(2)

def test_first():
    assert np.random.rand() == STREAM[0]

def test_second():
    assert run(kernel, np.random.rand(1))[0] == 3 * STREAM[1]
""",
    )
    run = project.run("mutate", "--operator", "constant")
    assert (run.status, set(run.verdicts().values())) == (0, {"killed"}), run.output


def test_common_habits_leave_nothing_and_cost_nothing(project):
    """A doctest, a class's instance, tmp_path, cached kernels and references, and state that is declared harmless."""
    project.write("pyproject.toml", (project.root / "pyproject.toml").read_text() + 'harmless = ["*.visits"]\n')
    write(
        project,
        '''
import pyopencl.array as cla
kernels, visits = {}, []
expected = functools.lru_cache(maxsize=4)(lambda size: 3 * X[:size])

def tripled(x):
    """
    >>> tripled(X).tolist()
    [3.0, 6.0, 9.0, 12.0]
    """
    return run(kernels.setdefault("triple", kernel), x)

class TestIt:
    def test_it(self, tmp_path):
        assert not vars(self) and not list(tmp_path.parent.glob("*/saved.npy"))
        self.ran = True
        visits.append(1)
        out = cla.empty(queue, 4, float).fill(0)  # by a kernel that pyopencl keeps
        kernel(queue, (4,), None, cla.to_device(queue, X).data, out.data, np.int32(4))
        np.save(tmp_path / "saved.npy", tripled(X))
        assert (np.load(tmp_path / "saved.npy") == expected(4)).all()
''',
    )
    run = project.run("mutate", *VALUES, "--", "--doctest-modules", "test_it.py")
    assert (run.status, set(run.verdicts().values()), notes(run)) == (0, {"killed"}, ""), run.output


def test_temporary_files_do_not_pile_up(project):
    project.forbid_replays()
    write(
        project,
        """
def test_it():
    folder = pathlib.Path(tempfile.gettempdir())
    with open("../piles", "a") as log:
        print(len(list(folder.glob("*.big"))), file=log)
    with tempfile.NamedTemporaryFile(suffix=".big", delete=False) as file:
        file.truncate(40 << 20)
    run(kernel, X)
""",
    )
    run = project.run("mutate", *VALUES)
    piles = list(map(int, (project.scratch / "piles").read_text().split()))
    assert set(run.verdicts().values()) == {"survived"} and len(piles) > 6 and max(piles) == 2, (piles, run.output)


def test_a_test_that_fails_with_no_mutant_too_judges_nothing_and_nothing_is_kept(project):
    write(
        project,
        """
def test_it():
    with open("../runs", "a") as log:
        print(file=log)
        assert log.tell() < 3 or os.fstat(log.fileno()).st_mode & 1, "the licence has run out"
    run(kernel, X)
""",
    )
    run = project.run("mutate", "--operator", "constant")
    (mutant,) = run.mutants
    assert (run.status, mutant["verdict"]) == (3, "not run") and "the licence has run out" in mutant["statusReason"]
    (project.scratch / "runs").chmod(0o777)
    assert list(project.run("mutate", "--operator", "constant").verdicts().values()) == ["survived"]


def test_a_test_that_minds_the_checkers_pace_kills_nothing(project):
    write(
        project,
        """
def test_it():
    # Stands in for a test of speed, which only the checker is slow enough to fail.
    from kernelbite.mutants.safety.screen import Screen
    calls, log = [], Screen.log
    Screen.log = lambda *args: calls.append(1) or log(*args)
    try:
        run(kernel, np.ones(8), threads=4)
    finally:
        Screen.log = log
    assert not calls
""",
    )
    run = project.run("mutate", "--operator", "bounds")
    assert set(run.verdicts().values()) == {"survived"}, run.output


def test_a_stray_write_of_the_kernel_is_its_own_and_comes_first(project):
    project.write("kernel.cl", (project.root / "kernel.cl").read_text().replace("i < n", "i <= n"))
    write(project, "def test_it():\n    run(kernel, X[:3], threads=4)\n")
    run = project.run("mutate", "--min-score", 0, "--operator", "constant", "--operator", "comparison")
    assert findings(run) == [
        "triple has a fault with no mutant in it: guard band: triple wrote past the end of argument 2"
    ]
    assert run.status == 1 and not {"killed", "crashed"} & set(run.verdicts().values())
    assert run.output.index("wrote past the end") < run.output.index("Trying the mutants")


def test_the_report_tells_the_tests_work_from_ours(project):
    project.bugs(
        ("wrong", "kernel.cl", "3.0", "4.0"),
        ("stray", "kernel.cl", "if (i < n)", "if (i <= n)"),
        ("poisoned", "kernel.cl", "x[i] * 3.0", "x[i] * 3.0 + x[n]"),
        ("both", "kernel.cl", "out[i] =", "out[i + 1] ="),
    )
    run = project.run(
        "mutate", *(word for bug in ("wrong", "stray", "poisoned", "both") for word in ("--operator", bug))
    )
    found = {mutant["id"]: (mutant["verdict"], mutant["kernelbite"].get("byTests")) for mutant in run.mutants}
    assert found == {
        "wrong": ("killed", None),
        "both": ("killed", None),
        "poisoned": ("killed", False),
        "stray": ("crashed", None),
    }
    assert "Score 100%" in run.output and "The tests caught 50% by themselves; 2 more took" in run.output


def test_a_kernel_that_our_rewriting_changes_is_not_judged(project):
    """The plugin stands in for any mistake of ours."""
    project.write(
        "conftest.py",
        """
        import dataclasses
        from kernelbite.mutants.languages.c.program import CProgram

        source = CProgram._source

        def wrong(*args):
            return dataclasses.replace(right := source(*args), text=right.text.replace("3.0", "30.0"))

        CProgram._source = wrong
        """,
    )
    write(project, "def test_it():\n    assert run(kernel, X)[0] < 10\n")
    run = project.run("gate")
    assert (run.status, set(run.verdicts().values())) == (3, {"not run"}), run.output
    assert "triple gives another output once kernelbite has rewritten it" in run.output


def test_a_bug_in_a_reference_does_not_hide_behind_the_cache(project):
    """It changes what the function does, and none of its code."""
    project.environment["KERNELBITE_CACHE"] = str(project.scratch / "cache")
    twin = 'import numpy as np\nnp.seterr(over="ignore")\ndef tripled(x):\n    return 3 * x\n'
    project.write("twin.py", twin)
    write(
        project,
        """
from kernelbite.conformance import Bound, Case, Op
from twin import tripled

versions = {"subject": lambda x: run(kernel, x), "ordered": tripled, "exact": tripled}
TestIt = Op(name="it", **versions, bound=Bound(ulps=1), cases=[Case(name="huge", inputs=X * 4e307)]).tests()
""",
    )
    project.bugs(("overflow-raises", "twin.py", '"ignore"', '"raise"'))
    run = project.run("mutate", "--operator", "overflow-raises", "-k", "bar_by_bar")
    assert any((project.scratch / "cache" / "references").iterdir())
    assert run.verdicts() == {"overflow-raises": "killed"}, run.output
