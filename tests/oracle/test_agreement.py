"""The engine's verdicts are those of edits made by hand. benchmarks/oracle.py tries many more."""

import subprocess
import sys
from pathlib import Path

import pytest
from generator import kernels
from generator.habits import HABITS
from generator.judges import by_hand, mutate
from generator.projects import generate

from kernelbite.mutants.confirm._verdicts import Agreement, sample
from kernelbite.mutants.languages.operators import LATER, OPERATORS
from kernelbite.mutants.model.verdict import DETECTED

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_agreed(confirmation, allowed=(Agreement.AGREED,)):
    others = [check for check in confirmation.checks if check.result not in allowed]
    assert not others, "\n".join(
        f"{check.result.value}: {check.edit} at {check.outcome.mutant.place} is {check.outcome.verdict.value} "
        f"({check.outcome.reason}); by hand, {check.by_hand}"
        for check in others
    )
    assert confirmation.having(Agreement.AGREED)


@pytest.mark.parametrize(("name", "device"), [("opencl", "opencl"), ("cuda", "cuda-sim")])
def test_every_mutant_of_an_example(name, device):
    """Those of the later operators are held to edits by hand in tests/sites, which costs far less."""
    operators = [f"--operator={name}" for name in OPERATORS.names if name not in LATER]
    report = mutate(EXAMPLES / name, device, "--jobs", "1", *operators)
    confirmation = by_hand(EXAMPLES / name, device, report, jobs=1)
    assert len(confirmation.checks) == len(report.outcomes) > 20
    assert_agreed(confirmation)


@pytest.mark.parametrize(
    ("device", "form", "kernel", "habits"),
    [
        ("opencl", "format", kernels.window, {"class_state": "weak", "module_fixture": "toothless"}),
        ("oclgrind", "percent", kernels.histogram, {"earlier_test": "toothless", "lru_cache": "weak"}),
        ("oclgrind", "mako", kernels.curve, {"earlier_setup": "toothless", "session_fixture": "weak"}),
        ("cuda-sim", "escaped", kernels.digits, {"reused_buffer": "weak", "threads": "toothless"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_generated_project(device, form, kernel, habits, tmp_path):
    folder = generate(0, 0, device=device, form=form, kernels=[kernel], habits=habits).write(tmp_path / "project")
    report = mutate(folder, device, "--jobs", "1", "--sample", "10")
    assert_agreed(
        by_hand(folder, device, report, sample(report.outcomes, 6, 0), jobs=1), (Agreement.AGREED, Agreement.VARIES)
    )
    assert {outcome.verdict in DETECTED for outcome in report.outcomes} == {True, False}


@pytest.mark.parametrize(("device", "form"), [("oclgrind", "percent"), ("cuda-sim", "jinja2")])
def test_every_kernel_and_habit_is_sound_under_a_checker(device, form, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBITE_DEVICE", device)
    project = generate(0, 0, device=device, form=form, kernels=kernels.KERNELS, habits=dict.fromkeys(HABITS, "strong"))
    command = [sys.executable, "-m", "pytest", "-p", "kernelbite.conformance.plugin.session"]
    done = subprocess.run(command, cwd=project.write(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


def test_a_seed_and_a_number_give_one_project():
    assert generate(1, 2) == generate(1, 2)
    assert len({str(generate(seed, number).files) for seed in range(5) for number in range(20)}) == 100
