"""What every registered host must do: show a launch, and let another program take its place."""

import importlib.util
import subprocess
import sys

import pytest

from kernelbite.core.errors import DeviceError
from kernelbite.devices.nvcc._finding import find_nvcc
from kernelbite.mutants.hosts.registry import HOSTS, ways_to_launch

HOOKED = """
import dataclasses
import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np

from kernelbite.mutants.hosts.hooks import Hooks

seen, owners = [], weakref.WeakSet()

def launch(device, launch, plain):
    seen.append((launch.kernel, launch.threads[0], launch.group[0], [memory.nbytes for memory in launch.memories]))
    owners.update(memory.owner for memory in launch.memories)
    mutant = dataclasses.replace(launch.source, text=launch.source.text.replace("= 3", "= 5"))
    device.execute(dataclasses.replace(launch, source=mutant)) if planted else plain()

programs = SimpleNamespace(
    claim=lambda text, older=False: "theirs" not in text, is_claimed=lambda source: "theirs" not in source.text,
    owns=lambda path, package: package != "theirs", suggest=lambda text, paths: None, mark=lambda snippet: snippet,
    notes=set(), settings={}, units=[], unhooked_code={}, is_refused=lambda source: False,
)
Hooks(programs, SimpleNamespace(built=lambda device, source: None, launch=launch)).install()
assert not {"pyopencl", "cupy", "triton"} & sys.modules.keys()
GROUP = 2
OPENCL = "kernel void k(global int *y) { y[get_global_id(0)] = 3; }"
CUDA = 'extern "C" __global__ void k(int *y) { y[blockIdx.x * 2 + threadIdx.x] = 3; }'
"""
# Each defines `ways`: functions that launch `k`, with a comment added to its text, on four threads in groups of two.
USES = {
    "kernelbite": """
from kernelbite.devices.device import Launch
from kernelbite.devices.registry import get_device
from kernelbite.devices.source import Source

def run(comment):
    y = (device := get_device("opencl")).allocate(16)
    device.launch(Launch(Source("opencl", OPENCL + comment), "k", (4,), (2,), (y,)))
    return device.download(y).view(np.int32)

ways = [run]
""",
    "pyopencl": """
import pyopencl as cl
from kernelbite.devices.registry import get_device

def run(comment):
    queue, out = get_device("opencl").queue, np.empty(4, np.int32)
    y = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 16)
    cl.Program(queue.context, OPENCL + comment).build().k(queue, (4,), (2,), y)
    cl.enqueue_copy(queue, out, y)
    return out

ways = [run]
""",
    "cupy": """
import cupy

def way(make):
    def run(comment):
        make(CUDA + comment)((2,), (2,), (y := cupy.zeros(4, np.int32),))
        return y.get()
    return run

ways = [
    way(lambda text: cupy.RawKernel(text, "k")),
    way(lambda text: cupy.RawKernel(text, "k").kernel),
    way(lambda text: cupy.RawModule(code=text).get_function("k")),
    way(lambda text: cupy.RawModule(code=text).get_function("k").kernel),
]
""",
    "triton": """
import linecache
from kernelbite.devices.virtual.activation import activate
activate()
import torch, triton, triton.language as tl

GROUP = 32  # two programs of one warp
TRITON = "def k(y):\\n    value = 3\\n    tl.store(y + tl.program_id(0) * 2 + tl.arange(0, 2), value)\\n"
linecache.cache["<k>"] = (0, None, TRITON.splitlines(keepends=True), "<k>")

def way(launch):
    def run(comment):
        exec(compile(TRITON, "<k>", "exec"), scope := {"__name__": comment[3:] or "ours", "tl": tl})
        launch(triton.jit(scope["k"]), y := torch.zeros(4, dtype=torch.int32, device="cuda"))
        return y.cpu()
    return run

tuned = triton.autotune([triton.Config({}, num_warps=1), triton.Config({}, num_warps=2)], key=[])
ways = [
    way(lambda k, y: k[2,](y, num_warps=1)),
    way(lambda k, y: tuned(triton.heuristics({})(k))[2,](y)),
    way(lambda k, y: k.warmup(y, grid=(2,), num_warps=1)[2, 1, 1](y)),  # as a library with its own cache does
]
""",
    "nvcc": """
import ctypes, os, pathlib, subprocess, tempfile
from kernelbite.devices.nvcc.toolkit import environment

HOST = '''
extern "C" void run(int *out) {
    int *y;
    cudaMalloc(&y, 16), k<<<2, 2>>>(y), cudaMemcpy(out, y, 16, cudaMemcpyDeviceToHost), cudaFree(y);
}'''
folder = pathlib.Path((scratch := tempfile.TemporaryDirectory()).name)
for name in ("cuda.cu", "main.cpp", "build.ninja"):  # as torch's load_inline leaves them
    (folder / name).write_text(CUDA + HOST)
build = "nvcc -shared -Xcompiler -fPIC cuda.cu -o ours.so && cp ours.so theirs.so"
subprocess.run(build, shell=True, cwd=folder, env=os.environ | environment("cuda-sim"), check=True)

def run(comment):
    name = comment[3:] or "ours"
    exec("library = load(path)", scope := {"__name__": name, "load": ctypes.CDLL, "path": folder / f"{name}.so"})
    scope["library"].run((out := np.empty(4, np.int32)).ctypes)
    return out

ways = [run]
""",
}
CONTRACT = """
for way in ways:
    for planted, comment, value, times in ((False, "", 3, 1), (True, "", 5, 1), (True, "// theirs", 3, 0)):
        seen.clear()
        assert way(comment).tolist() == [value] * 4
        assert seen == [("k", 2 * GROUP, GROUP, [16])] * times, seen
        gc.collect()
        assert not owners, 'the buffer would pass for one that the test has left behind'
"""
SIMULATED = "from kernelbite.devices.virtual.standin import modules; modules.activate()\n"
# The stand-in has no loaded module to give.
LOADED = "from kernelbite.devices.virtual.standin._kernels import RawModule; RawModule.module = property(id)\n"
NAMED = """
assert not programs.notes
cupy.RawModule(code=CUDA).module
assert "RawModule.module cannot be mutated" in programs.notes.pop()
"""


def python(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", HOSTS.names)
def test_a_launch_is_seen_once_and_can_be_stood_in_for(name):
    if name == "triton" and not all(map(importlib.util.find_spec, ("torch", "triton"))):
        pytest.skip("needs torch and Triton: tox -e tests")
    if name == "nvcc":
        try:
            find_nvcc()
        except DeviceError as error:
            pytest.skip(str(error))
    before, after = (SIMULATED + LOADED, NAMED) if name == "cupy" else ("", "")
    python(HOOKED + before + USES[name] + CONTRACT + after)


@pytest.mark.gpu
def test_with_cupy_itself():
    python(HOOKED + USES["cupy"] + CONTRACT + NAMED)


def test_a_triton_that_cannot_be_hooked_is_named_with_the_releases_that_can(tmp_path):
    (tmp_path / "triton" / "runtime").mkdir(parents=True)
    (tmp_path / "triton" / "__init__.py").write_text("__version__ = '3.2.0'")
    (tmp_path / "triton/runtime/jit.py").write_text("class JITFunction:\n __name__ = 'k'\n def run(self): pass")
    launched = f"""
from pathlib import Path
from kernelbite.mutants.hosts.foreign import Foreign
(foreign := Foreign(Path({str(tmp_path)!r}))).install()
sys.path.insert(0, {str(tmp_path)!r})
from triton.runtime.jit import JITFunction
JITFunction().run()
assert foreign.observations() == {{"Triton 3.2.0 (install one of 3.6 to 3.9): k"}}, foreign.observations()
"""
    python(HOOKED + launched)


def test_the_advice_names_each_way():
    libraries = "pyopencl.Program, cupy.RawKernel, cupy.RawModule, triton.jit"
    assert ways_to_launch() == f"{libraries}, torch's load_inline or a project built with --build"
