"""torch and Triton on `cuda-sim`. It takes over both, so each run has a process of its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

SUITES = Path(__file__).with_name("suites")

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("torch", "triton"))), reason="needs pip install torch triton"
)


def run(device, *arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *arguments]
    environment = {**os.environ, "KERNELBITE_DEVICE": device, **environment}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=SUITES)
    output = done.stdout + done.stderr
    assert done.returncode == 0 and "Exception ignored" not in output, output
    return output


def test_on_the_simulator():
    """Beside the real CuPy, if it is installed."""
    suites = "torch_behaviour.py", "triton_behaviour.py", "on_the_simulator.py", "replay.py"
    assert "skipped" not in run("cuda-sim", *suites, KERNELBITE_SIM_CUPY="")


def test_other_versions_are_named_and_keep_their_cpu():
    output = run("cuda-sim", "-p", "other_versions", "other_versions.py")
    assert "1 passed, 2 skipped" in output
    assert "test_cuda: cuda-sim lacks a CUDA device for torch 2.3.0: it runs" in output
    assert "test_a_launch: cuda-sim lacks a driver for Triton 3.1.0: it runs 3.6 to" in output
    assert "\ncuda-sim lacks a CUDA device for torch 2.3.0" in output


def test_a_suite_that_launches_none_of_its_kernels_is_not_green(tmp_path):
    (tmp_path / "test_idle.py").write_text("import triton\n@triton.jit\ndef idle(): pass\ndef test_it(): pass\n")
    command = [Path(sys.executable).with_name("kernelbite"), "check", "--device", "cuda-sim", "test_idle.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 3 and "1 passed" in done.stdout, done.stdout + done.stderr
    assert "no test launched a Triton kernel on cuda-sim, such as idle," in done.stderr
    assert "leaked" not in done.stderr


@pytest.mark.gpu
def test_a_gpu_vouches_for_what_is_expected():
    assert "skipped" not in run("cuda", "torch_behaviour.py", "triton_behaviour.py")
