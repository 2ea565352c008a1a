"""Whole runs on Triton kernels, on cuda-sim and on a GPU that cuda-sim stands in for."""

import contextlib
import importlib.util
import os
import shutil
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest

from kernelbite.conformance.plugin.session import obstacle_in
from kernelbite.mutants.confirm._verdicts import confirm
from kernelbite.mutants.project import options
from kernelbite.mutants.project.finding import find_project
from kernelbite.mutants.reports.loading import read_report

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("torch", "triton"))), reason="needs torch and Triton: tox -e tests"
)

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = "import torch\nimport triton\nimport triton.language as tl\n"


@pytest.fixture
def bare(bare):
    bare.environment["KERNELBITE_DEVICE"] = "cuda-sim"
    bare.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["."]\n[tool.kernelbite]\n')
    return bare


def only(*operators):
    return [word for name in operators for word in ("--operator", name)]


def by_line(run):
    found = defaultdict(set)
    for mutant in run.mutants:
        found[mutant["line"]].add(mutant["verdict"])
    return found


@pytest.mark.gpu
def test_the_weak_example_lets_the_kernel_ignore_two_inputs_as_edits_by_hand_confirm(bare):
    """The manual runs it on cuda-sim."""
    shutil.copytree(EXAMPLES / "triton", bare.root, dirs_exist_ok=True)
    run = bare.run("mutate", "tests/test_weak.py", *only("input", "accumulator"), "--device", "cuda", "--confirm", 2)
    assert run.status == 1 and "weight_ptr of rms_norm_kernel is all 1 in" in run.output, run.output
    shown = [line.strip() for line in run.output.splitlines() if line.startswith(("  input: ", "  accumulator: "))]
    assert shown[:2] == ["input: eps ignored", "input: weight_ptr ignored: read as all 1"] and len(shown) == 3
    assert "2 agreed" in run.output and "singly" not in run.output and "cannot be hooked" not in run.output


@pytest.mark.skipif(not importlib.util.find_spec("liger_kernel"), reason="needs liger-kernel: tox -e tests")
def test_a_sample_of_an_installed_librarys_mutants_under_tests_of_our_own(bare):
    shutil.copytree(EXAMPLES / "liger", bare.root, dirs_exist_ok=True)
    operators = only("input", "mask", "arithmetic", "statement", "stride")
    run = bare.run(
        "mutate", "--include", "liger_kernel", "--launched-only", "--no-schemata", "--sample", 12, *operators
    )
    assert {mutant["file"] for mutant in run.mutants} == {"liger_kernel/ops/rms_norm.py"}, run.output
    assert run.status == 0 and len(run.mutants) == 12 and "killed" in run.verdicts().values(), run.output


EXPONENTIAL = """
@triton.jit
def grow(x):
    tl.store(x, tl.extra.libdevice.exp(tl.load(x) + 1))

def test_grow():
    grow[1,](x := torch.zeros(1, device="cuda"), extern_libs={"libdevice": os.environ["LIBRARY"]})
    assert x.item() == pytest.approx(math.e)
"""


def test_a_kernel_that_triton_cached_for_an_install_which_is_gone_is_mutated(bare, tmp_path_factory):
    """Triton's cache goes by a library's content, and keeps the path under which it first met it."""
    import triton

    folder = tmp_path_factory.mktemp("installs")
    (folder / "old").mkdir()
    shutil.copy(Path(triton.__file__).parent / "backends/nvidia/lib/libdevice.10.bc", folder / "old")
    bare.write("test_grow.py", f"import math\nimport os\nimport pytest\n{HEAD}{EXPONENTIAL}")
    bare.environment |= {"TRITON_CACHE_DIR": str(folder / "cache"), "LIBRARY": str(folder / "old/libdevice.10.bc")}
    assert bare.run("check").status == 0
    bare.environment["LIBRARY"] = str((folder / "old").rename(folder / "new") / "libdevice.10.bc")
    run = bare.run("mutate", *only("arithmetic"))
    assert run.status == 0 and set(run.verdicts().values()) == {"killed"}, run.output


WAYS = """
@triton.jit
def twice(v):
    return v + v

@triton.autotune([triton.Config({"BLOCK": size}) for size in (1 << 30, 4, 8)], key=["n"])
@triton.heuristics({"ODD": lambda args: args["n"] % 2 == 1})
@triton.jit
def double(x, y, n, BLOCK: tl.constexpr, ODD: tl.constexpr):
    tl.static_assert(BLOCK < 99)
    at = tl.arange(0, BLOCK)
    v = twice(tl.load(x + at))
    if ODD:
        v = v - n
    tl.store(y + at, v)

@triton.jit
def backward(pair):
    tl.store(pair[1], tl.load(pair[0]) * 2)

@triton.jit
def forgotten(x):
    tl.store(x, tl.program_id(0) - 1)

@triton.jit
def clear(x, zero):
    tl.store(x, zero + zero)

@triton.jit
def endless(x, n):
    for _ in range(n):
        tl.atomic_add(x, 1.0 + n)

@triton.jit
def loose(x):
    tl.store(x, tl.load(x) + 1)

@torch.library.custom_op("ours::double", mutates_args=())
def op(x: torch.Tensor) -> torch.Tensor:
    double[1,](x, y := torch.empty_like(x), 4)
    return y

class Double(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: op(x))

    @staticmethod
    def backward(ctx, g):
        g = g.contiguous()
        backward[1,]((g[1:], g[1:]))
        return g
"""
WAYS_TEST = """
import os

import torch
from ways import Double, clear, endless, loose

torch.manual_seed(1)

def test_too_large():
    endless[100_000,](torch.zeros(100_000, device="cuda"), 100_000)

def test_zero():
    torch.manual_seed(0), torch.rand(1)  # whatever state it finds, and so whatever it leaves
    with open(os.environ["TEST_LOG"], "a") as log:
        print("ran", file=log)
    clear[1,](x := torch.empty(1, device="cuda"), 0.0)
    assert x.item() == 0

def test_loosely():
    for value in (9.0, 4.0):
        loose[1,](x := torch.full((1,), value, device="cuda"))
        assert x.item() > 0

def test_more_loosely():
    loose[1,](torch.full((1,), 7.0, device="cuda"))

def test_both_ways():
    x = torch.tensor([1.0, 2, 3, 4], device="cuda", requires_grad=True)
    (y := Double.apply(x)).backward(torch.tensor([1.0, 3, 5, 7], device="cuda"))
    assert y.tolist() == [2, 4, 6, 8] and x.grad.tolist() == [1, 6, 5, 7]
"""


def test_kernels_are_mutated_however_they_are_launched_and_nothing_untried_goes_unnamed(bare):
    bare.write("ways.py", HEAD + WAYS)
    bare.write("test_ways.py", WAYS_TEST)
    bare.write("untested.py", HEAD + "@triton.jit\ndef lonely(x):\n    tl.store(x, tl.program_id(0))\n")
    bare.environment["TEST_LOG"] = str(log := bare.scratch / "test.log")
    run = bare.run("mutate", *only("arithmetic"))
    assert by_line(run) == {
        "return v + v": {"killed"},
        "v = twice(tl.load(x + at))": {"crashed"},
        "v = v - n": {"not reached"},  # and not equivalent, though no launch has compiled it
        "tl.store(y + at, v)": {"crashed"},
        "tl.store(pair[1], tl.load(pair[0]) * 2)": {"killed"},
        "tl.store(x, tl.program_id(0) - 1)": {"not reached"},
        "tl.store(x, zero + zero)": {"survived"},
        "tl.atomic_add(x, 1.0 + n)": {"not run"},
        "tl.store(x, tl.load(x) + 1)": {"survived"},
    }, run.output
    # 3 in place of 5, in a launch that no replay comes to, since the one before it differs.
    changes = [outcome.change for outcome in read_report(bare.scratch / "report.json").outcomes]
    assert [change for change in changes if change is not None] == [0, 2 / 5]
    # That survivor gives the recorded bits, so the test has run only twice, with no mutant.
    assert log.read_text().split() == ["ran"] * 2
    said = " ".join(run.output.split())
    assert "double is pinned to BLOCK=4, num_warps=4, num_stages=3; 2 other settings never tried" in said
    assert "in double, " in str(run.mutants) and "`x`" in str(run.mutants) and "ways.py:15" in str(run.mutants)
    assert "a launch that may reach it was skipped: cuda-sim lacks the time" in said
    assert "no part of the score: untested.py" in said
    assert "leave something behind" not in said


BEYOND = """
@triton.jit
def table(places, like):
    tl.store(tl.load(places).to(like.dtype), tl.load(like) * 3)

@triton.jit
def prints(x):
    v = tl.load(x) * 5
    tl.device_print("got", v)

@triton.jit(debug=True)
def asserts(n):
    last = n + 1
    tl.device_assert(last < 4, "too long")

@triton.jit
def one_program(x):
    tl.store(x, 1)

class Layer:
    @staticmethod
    @triton.jit
    def asserts(x):
        tl.store(x, tl.program_id(0))
"""
BEYOND_TEST = """
import pytest
import torch
from beyond import asserts, prints, table

torch.cuda.manual_seed(7)

def test_table():
    assert torch.cuda.initial_seed() == 7 != torch.initial_seed()
    x, y = torch.full((1,), 2.0, device="cuda"), torch.zeros(1, device="cuda")
    table[1,](torch.tensor([y.data_ptr()], device="cuda"), x)
    assert y.item() == 6

def test_prints(capfd):
    prints[1,](torch.full((1,), 2.0, device="cuda"), num_warps=1)
    assert "got: 10.0" in capfd.readouterr().out

def test_asserts():
    asserts[1,](2)
    with pytest.raises(Exception, match="too long"):
        asserts[1,](3)
"""


def test_a_test_may_see_more_than_a_kernels_tensors_and_no_function_of_its_file_goes_unnamed(bare):
    bare.write("beyond.py", HEAD + BEYOND)
    bare.write("test_beyond.py", BEYOND_TEST)
    run = bare.run("mutate", *only("arithmetic"))
    assert [mutant["verdict"] for mutant in run.mutants] == ["killed"] * 3, run.output
    assert "not scored: asserts (beyond.py:26), one_program (beyond.py:20)" in " ".join(run.output.split())


def test_tests_that_draw_on_the_gpu_from_one_seed_are_tied(bare):
    text = "@triton.jit\ndef k(x):\n    tl.store(x, 1)\ntorch.random.manual_seed(0)\n"
    bare.write("test_it.py", HEAD + text + "def test_it():\n    k[1,](torch.rand(1, device='cuda'))\n")
    run = bare.run("mutate", "--list")
    assert "Running the tests again, in their order" in run.output, run.output


AS_A_GPU = """
import ctypes
import os

import torch
import triton

from kernelbite.devices.faults import listening
from kernelbite.devices.triton.device import device_named
from kernelbite.mutants.hosts.triton import _launches

driver, lost = triton.runtime.driver.active, []

class Launcher(driver.launcher_cls):
    '''As on a GPU, a fault shows only later, and then for ever. This one also fails on the result 7 / 3.'''
    def __call__(self, *args):
        with listening() as findings:
            super().__call__(*args)
        last = args[-1].data_ptr() if torch.is_tensor(args[-1]) else args[-1]
        broke = args[4].name == "pick" and 2 < ctypes.c_float.from_address(last).value < 3
        with open(os.environ["GPU_LOG"], "a") as log:
            print(args[4].name, "late" if lost else "fault" if findings else "broke" if broke else "fine", file=log)
        lost.extend([*findings, *["broken"] * broke])

def synchronize(device=None):
    if lost:
        with open(os.environ["GPU_LOG"], "a") as log:
            print("asked", os.getpid(), file=log)
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

driver.launcher_cls, torch.cuda.synchronize = Launcher, synchronize
_launches.current_device = lambda: device_named("cuda:0")
"""
CHAIN = """
@triton.jit
def places(at, n):
    i = n
    while i > 0:
        i -= 1
    tl.store(at + 1, i + 1)

@triton.jit
def pick(x, at, y):
    tl.store(y, tl.load(x + tl.load(at + 1)) * 3)
"""
CHAIN_TEST = """
import torch
from chain import pick, places

def test_chain():
    x, at = torch.tensor([5.0, 7.0], device="cuda"), torch.zeros(2, dtype=torch.int32, device="cuda")
    places[1,](at, 3)
    pick[1,](x, at, y := torch.empty(1, device="cuda"))
    assert y.item() == 21
"""


def test_a_gpu_gets_no_risky_mutant_that_the_checker_objects_to_and_a_worker_that_loses_it_is_replaced(bare):
    bare.write("conftest.py", AS_A_GPU)
    bare.write("chain.py", HEAD + CHAIN)
    bare.write("test_chain.py", CHAIN_TEST)
    bare.environment["GPU_LOG"] = str(log := bare.scratch / "gpu.log")
    run = bare.run("mutate", *only("arithmetic"))
    assert [(mutant["verdict"], mutant["location"]["start"]["line"]) for mutant in run.mutants] == [
        ("timeout", 9),
        ("crashed", 10),
        ("crashed", 10),  # a sound value for `places` to store, and a stray address for `pick`
        ("crashed", 14),
        ("crashed", 14),
        ("crashed", 14),
    ], run.output
    assert "in pick, " in str(run.mutants[2])
    assert ["lost the CUDA context" in str(mutant) for mutant in run.mutants] == [*[False] * 5, True]
    lines = log.read_text().splitlines()
    assert {line for line in lines if line.endswith(("fault", "late", "broke"))} == {"pick broke"}
    # The mutant meets the test twice, and each of those workers is asked nothing after the launch's own two checks.
    asked = [line for line in lines if line.startswith("asked")]
    assert lines.count("pick broke") == len(set(asked)) == 2 and len(asked) == 4

    # By hand too, the edit of one kernel is stopped at the other's launch.
    log.unlink()
    report = read_report(bare.scratch / "report.json")
    with contextlib.chdir(bare.root), mock.patch.dict(os.environ, bare.environment):
        tests = options.Tests(project=find_project((), ()), device="cuda-sim")
        (check,) = confirm(report, tests, report.outcomes[2:3], workers=1).checks
    assert check.result.value == "agreed" and "before the GPU: cuda-sim: in pick, " in check.by_hand
    assert log.read_text().splitlines() == ["places fine", "pick fine"] * 2 + ["places fine"]


def test_a_test_that_finds_no_gpu_is_told_of_the_simulator():
    def as_torch_does():
        raise AssertionError("Torch not compiled with CUDA enabled")

    assert "--device cuda-sim" in str(obstacle_in(pytest.CallInfo.from_call(as_torch_does, "call")))


def test_a_suite_whose_kernels_cannot_be_hooked_is_not_green(bare):
    bare.environment["TRITON_INTERPRET"], words = "1", "Triton's interpreter (unset TRITON_INTERPRET): k"
    bare.write(
        "test_it.py", HEAD + "@triton.jit\ndef k(x):\n    tl.store(x, 1)\ndef test_it():\n    k[1,](torch.zeros(1))\n"
    )
    run = bare.run("mutate")
    assert run.status == 3 and "no kernel was seen" in run.output and words in run.output, run.output
