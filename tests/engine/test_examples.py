import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
THREE = ("epsilon", "fmad", "nan-count")
ONLY_THREE = [word for name in THREE for word in ("--operator", name)]


@pytest.fixture(params=["opencl", pytest.param("cuda", marks=pytest.mark.gpu)])
def example(request, bare):
    shutil.copytree(EXAMPLES / request.param, bare.root, dirs_exist_ok=True)
    bare.environment["KERNELBITE_DEVICE"] = request.param
    return bare


def test_the_weak_test_lets_all_three_bugs_through(example):
    run = example.run("mutate", "tests/test_weak.py", *ONLY_THREE, "--operator", "guard")
    assert run.status == 1, run.output
    for operator in THREE:
        verdicts = set(run.verdicts(operator).values())
        assert "survived" in verdicts and verdicts <= {"survived", "not reached"}, run.output
    assert {mutant["file"] for mutant in run.mutants} <= {"smooth.cl", "spread.cu"}
    guards = [m for m in run.mutants if m["mutatorName"] == "guard" and "gaps > most_gaps ? NAN" in m["line"]]
    assert guards or example.environment["KERNELBITE_DEVICE"] == "cuda"
    assert all(guard["kernelbite"]["cure"].startswith("Add an input with a NaN") for guard in guards)


def test_the_strong_test_catches_them(example):
    run = example.run("gate", *ONLY_THREE)
    assert run.status == 0, run.output
    for operator in THREE:
        assert set(run.verdicts(operator).values()) == {"killed"}
    assert all("test_same_bits_with_gaps" in run.killers(mutant)[0] for mutant in run.mutants)
