"""Nothing leaves the score without a word: skipped tests, child processes, what time did not allow."""

TOOTHLESS = "\ndef test_nothing():\n    run(kernel, np.ones(1))\n"


def append(project, text):
    project.write("test_it.py", (project.root / "test_it.py").read_text() + text)


def test_a_bug_whose_only_test_is_skipped_is_not_run_and_one_with_a_typo_is_invalid(project):
    project.bugs(
        ("unnoticed", "host.py", "np.zeros_like(x)", "np.ones_like(x)"),
        ("bracket", "host.py", "np.int32(len(x))", "np.int32((len(x))"),
        ("misspelt", "host.py", "queue = cl.", "queue = lc."),
    )
    append(
        project,
        "import pytest\n@pytest.mark.bites('unnoticed')\n@pytest.mark.skip(reason='no compiler')\ndef test_it(): ...",
    )
    run = project.run("gate", "--quick")
    assert run.verdicts() == {"unnoticed": "not run", "bracket": "invalid", "misspelt": "invalid"}, run.output
    assert run.status == 1 and "the catalogued bug bracket does not compile" in run.output
    alone = project.run("gate", "--quick", "--operator", "unnoticed")
    assert alone.status == 3 and "its only tests were skipped: no compiler" in alone.output
    assert "the bites mark of test_it.py::test_it is not proved" in alone.output


def test_mutate_names_toothless_tests_and_child_processes(project):
    append(project, TOOTHLESS + "    import subprocess\n    subprocess.run(['true'])\n")
    run = project.run("mutate", "--min-score", 0)
    assert run.status == 0 and "Toothless tests" in run.output
    assert [proof["test"] for proof in run.report["kernelbite"]["proofs"] if proof["toothless"]] == [
        "test_it.py::test_nothing"
    ]
    assert "no part of the score: any in a child process of test_it.py::test_nothing" in run.output


def test_a_test_too_large_for_the_checker_can_still_be_toothless(project):
    project.write(
        "conftest.py", "from kernelbite.devices.registry import FAMILIES\nFAMILIES['oclgrind'].work_limit = 0\n"
    )
    project.write("test_it.py", (project.root / "test_it.py").read_text().partition("def test_")[0] + TOOTHLESS)
    run = project.run("gate", "--min-score", 0)
    assert "not run" in run.verdicts().values()
    assert run.status == 1 and "test_nothing is toothless" in run.output


# The engine's clock, and no other, jumps past the limit once it has come to the phase.
LATE = """
import sys, time
if "kernelbite.mutants.runners.worker" not in sys.orig_argv:
    from kernelbite.mutants.reports.progress import Progress
    phase, now = Progress.phase, time.monotonic

    def late(self, name, *rest):
        if name.startswith({!r}):
            import kernelbite.mutants.engine.judge as judge
            judge.time = type("", (), dict(monotonic=lambda: now() + 1e6, perf_counter=time.perf_counter))
        phase(self, name, *rest)

    Progress.phase = late
"""


def run_late(project, phase, *arguments):
    project.write("site/sitecustomize.py", LATE.format(phase))
    project.environment["PYTHONPATH"] = str(project.root / "site")
    return project.run(*arguments, "--max-time", 1000)


def test_time_that_runs_out_excuses_no_toothless_test(project):
    append(project, TOOTHLESS)
    run = run_late(project, "Proving that each test", "gate", "--min-score", 0)
    assert run.status == 3 and "test_it.py::test_nothing may be toothless" in run.output, run.output


def test_survivors_that_time_left_unranked_are_counted(project):
    project.forbid_replays()
    run = run_late(project, "Measuring", "mutate", "--operator", "fast-math")
    assert "1 survivor could not be measured in the time" in run.output, run.output


def test_a_test_of_the_clean_run_is_held_to_the_time_limit(project):
    project.write("site/sitecustomize.py", "from kernelbite.mutants import _workers\n_workers._LEAST_SECONDS = 0\n")
    project.environment["PYTHONPATH"] = str(project.root / "site")
    project.write("test_it.py", "import time\ndef test_slow():\n    time.sleep(600)\n")
    run = project.run("mutate", "--max-time", 1)
    assert run.status == 3 and "test_it.py::test_slow was stopped: it took over 1 s" in run.output, run.output
