"""Mutants in the kernels that the real CuPy writes, on `cuda-sim` and by the path that a GPU takes."""

import subprocess
import sys
from importlib import metadata

import pytest

from kernelbite.mutants.languages.c.parse.tracing import Tracer
from kernelbite.mutants.languages.snippets import Frame, framed, mark

SNIPPETS = """
import cupy

shift = cupy.ElementwiseKernel(
    "raw T x, T s", "T y", "y = half_of(x[i + 1]) * s", "shift",
    preamble="__device__ double half_of(double v) { return v / 2; }",
)
dot = cupy.ReductionKernel("T x, T w", "T y", "x * w", "a + b", "y = a", 0, "dot")

def test_shift():
    backwards = cupy.asarray([8.0, 0, 6, 0, 2])[::-2]
    assert shift(backwards, 3, cupy.empty(2)).tolist() == [9, 12] and shift.operation.startswith("y = ")

def test_dot():
    assert dot(cupy.asarray([[1.0, 2], [5, 3]]).T, cupy.asarray([1.0, 1]), axis=1).tolist() == [6, 5]

def test_what_cupys_compiled_code_makes_is_not_ours():
    assert (cupy.ones((2, 2), "i") @ cupy.ones((2, 2), "i")).tolist() == [[2, 2]] * 2

idle = cupy.ElementwiseKernel("T x", "T y", "y = x + 1", "idle")
"""
# The ids are those that c27b4d2 gave.
EXPECTED = {
    "killed": "bfe36e84 417b5e40 1352a6b5 efdea9ab 12e411bd 20312791 3a096aaf 8fc82e55 06655390",
    "survived": "1fa44c9d 7af98f86 08ffeca9 c3d15ec6",
    "crashed": "f934664e 28e9aff9",
}
# With its checks off the simulator is as blind as a GPU, and CuPy drives it as it would one.
PRETEND = """
import functools
import cupy
from kernelbite.mutants.hosts.cupy import _device, _launches

_launches.device_at = functools.cache(_device._CupyDevice)
"""


@pytest.fixture
def real(bare):
    if not any(any(metadata.distributions(name=f"cupy-cuda{release}x")) for release in (12, 13)):
        pytest.skip('needs pip install "kernelbite[cupy]"')
    bare.environment |= {"KERNELBITE_DEVICE": "cuda-sim", "KERNELBITE_SIM_CUPY": "real"}
    return bare


@pytest.mark.parametrize("gpu", ["none", "pretended", pytest.param("real", marks=pytest.mark.gpu)])
def test_snippets_keep_their_ids_and_stray_mutants_meet_the_checker(real, gpu):
    real.write("test_it.py", SNIPPETS)
    if gpu == "pretended":
        real.write("conftest.py", PRETEND)
        real.environment["KERNELBITE_SIM_SKIP"] = "all"
    run = real.run("mutate", "test_it.py", *(["--device", "cuda"] if gpu == "real" else []))
    scored = [mutant for mutant in run.mutants if mutant["kernelbite"].get("scored", True)]
    assert {one["id"]: one["verdict"] for one in scored} == {
        id: verdict for verdict, ids in EXPECTED.items() for id in ids.split()
    }, run.output
    stray = [mutant["id"] for mutant in scored if "read out of bounds" in mutant.get("statusReason", "")]
    assert stray == EXPECTED["crashed"].split()
    assert ("on cuda:0" in run.output) == (gpu != "none") and "singly" not in run.output, run.output
    (idle,) = (note for note in run.report["kernelbite"]["notes"] if "no test launches" in note)
    assert idle.endswith(f"no part of the score: test_it.py:{SNIPPETS.count(chr(10)) - 1}")


def test_a_snippet_is_traced_through_cupys_renaming_and_repeating(tmp_path):
    """For a reduction by cub, CuPy replaces a parameter's name wherever its letters stand, and repeats the identity."""
    (path := tmp_path / "mine.py").write_text('total = ReductionKernel("T m", "T y", "m * m", "a + b", "y = a", 0)')
    mapped, identity = (mark(framed(Frame("void total() { ", text, "; }")), path, 1) for text in ("m * m", "0"))
    text = f"s = {identity}; t = {identity}; s = {mapped.replace('m', 'in0')};"
    places = {}
    for lexeme, span in zip(*Tracer(tmp_path).trace(text, []), strict=True):
        places.setdefault(lexeme.text, set()).add((span.file.label, span.file.text[span.start : span.end], span.start))
    assert places["in0"] == {("mine.py", "m", 39), ("mine.py", "m", 43)} and len(places["0"]) == 1


@pytest.mark.gpu
def test_both_passes_of_a_reduction_by_cub_are_the_users_kernel(real):
    real.write(
        "test_it.py",
        """
        import cupy
        total = cupy.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a) / 2", 0, "total")
        def test_total():
            assert total(cupy.full(400, 3.0)) == 30
        """,
    )
    run = real.run("mutate", "test_it.py", "--device", "cuda", "--kernel", "total", "--operator", "arithmetic")
    assert run.verdicts() == dict.fromkeys(["8d3e14c3", "20312791", "c318c2d1"], "killed"), run.output


def test_a_ufunc_of_cupyx_is_mutated_if_it_is_included(real):
    real.write(
        "test_it.py",
        """
        import cupy, cupyx.jit

        @cupyx.jit.rawkernel()
        def squared(x):
            x[0] = 1 / cupyx.rsqrt(x[0] * 8)

        def test_it():
            squared((1,), (1,), (x := cupy.asarray([2.0]),))
            assert abs(cupyx.rsqrt(x).item() - 0.5) < 1e-9
        """,
    )
    run = real.run("mutate", "test_it.py", "--include", "cupyx", "--operator", "call")
    assert [(one["file"], one["verdict"]) for one in run.mutants] == [("cupyx/_rsqrt.py", "killed")], run.output


UNWRITTEN = """
import threading
from types import SimpleNamespace

import pytest

from kernelbite.devices.faults import KernelFault
from kernelbite.devices.virtual.activation import activate
from kernelbite.mutants.hosts._snapshots import Snapshots
from kernelbite.mutants.hosts.cupy.host import HOST

sizes = []

def observe(device, launch, plain):
    sizes.append([memory.nbytes for memory in launch.memories])
    shots = Snapshots(device, launch, plain)
    shots.restore(shots.after)

activate()
programs = SimpleNamespace(is_claimed=lambda source: True, mark=str)
HOST.watch(SimpleNamespace(programs=programs, interceptor=SimpleNamespace(launch=observe), lock=threading.RLock()))
import cupy

cupy.cuda.set_allocator(cupy.cuda.MemoryPool().malloc)
move = cupy.RawKernel('extern "C" __global__ void move(int *x, int *y) { *y = x[1]; }', "move")
x = cupy.empty(2, "i")
move((1,), (1,), (cupy.zeros(2, "i"), x))
with pytest.raises(KernelFault, match="never written"):
    move((1,), (1,), (x, x))
with pytest.raises(KernelFault, match="`y` takes a pointer to int32, and was given an array of float32"):
    move((1,), (1,), (cupy.zeros(2, "i"), x.view("f")))

# A checker is given copies, so views that overlap must be one buffer.
x = cupy.zeros(8, "i")
move((1,), (1,), (x[2:6], x[:3]))
move((1,), (1,), (x[3::-1], x[4:]))
assert sizes[-2:] == [[24], [16, 16]], sizes
"""


@pytest.mark.parametrize("cupy", ["real", "imitation"])
def test_our_hooks_hide_no_finding(real, cupy):
    environment = real.environment | {"KERNELBITE_SIM_CUPY": cupy}
    done = subprocess.run([sys.executable, "-c", UNWRITTEN], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
