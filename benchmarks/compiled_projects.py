"""Runs a command of ours on public CUDA projects, unchanged, and prints a row for each.

    python benchmarks/compiled_projects.py FOLDER [--only PATTERN] [--jobs N] -- check --device cuda-sim

FOLDER holds checkouts of llm.c, cuda-samples, extension-cpp and causal-conv1d. Each run's output is kept in --logs.
"""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
LLM_C = """
    adamw permute global_norm residual_forward gelu_forward gelu_backward encoder_forward encoder_backward
    layernorm_forward fused_residual_forward
"""
SAMPLES = """
    0_Introduction/vectorAdd 0_Introduction/simpleAtomicIntrinsics 0_Introduction/simpleVoteIntrinsics
    2_Concepts_and_Techniques/scalarProd 0_Introduction/simpleTexture
"""
PR_SET_CHILD_SUBREAPER = 36
IN_PLACE = f"{sys.executable} setup.py build_ext --inplace"
CONVOLUTIONS = "tests/test_causal_conv1d.py::test_causal_conv1d"


def rows(top):
    """Each name, with the folder to run in and the arguments."""
    small = "[64-151-4-True-True-itype{}-{}]"
    cases = [small.format(kind, rest) for kind in range(3) for rest in ("False-False-False", "True-True-True")]
    convolutions = [*(CONVOLUTIONS + case for case in cases), f"{CONVOLUTIONS}_update[2048-4-1-False-True-True-itype0]"]
    yield "causal-conv1d", top / "causal-conv1d", [*convolutions, "--build", IN_PLACE]
    # These launch one instance of each of its five kernels. A further one is compiled by itself.
    few = [convolutions[0], convolutions[3], convolutions[-1]]
    yield "causal-conv1d-few", top / "causal-conv1d", [*few, "--build", IN_PLACE]
    varlen = f"{CONVOLUTIONS}_varlen[64-151-4-True-True-itype0]"
    yield "causal-conv1d-varlen", top / "causal-conv1d", [varlen, "--build", IN_PLACE]
    yield "extension-cpp", top / "extension-cpp", ["test", "--build", IN_PLACE]
    yield "load_inline", HERE / "compiled", ["test_load_inline.py"]
    for name in LLM_C.split():
        options = ["--build", f"make {name}", "--run", f"./{name}", "--until", "All results match"]
        yield f"llm.c/{name}", top / "llm.c/dev/cuda", options
    for path in SAMPLES.split():
        name, build = Path(path).name, "cmake -S . -B build && cmake --build build"
        if name != "vectorAdd":
            build = f"mkdir -p build && nvcc -I../../../Common $(ls *.cu *.cpp) -o build/{name}"
        yield f"samples/{name}", top / "cuda-samples/Samples" / path, ["--build", build, "--run", f"build/{name}"]


def run(name, folder, arguments):
    """In a process of its own. It adopts what the command's workers leave, or their time would not be counted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command, *rest = given.command
    log = given.logs / f"{name.replace('/', '-')}.log"
    with log.open("w") as output:
        words = ["kernelbite", command, *arguments, *rest]
        process = subprocess.Popen(words, cwd=folder, stdout=output, stderr=output)
        timer = threading.Timer(given.seconds, process.send_signal, [signal.SIGINT])
        timer.start()
        status = process.wait()
        timer.cancel()
    with contextlib.suppress(ChildProcessError):
        while os.wait():
            pass
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = usage.ru_utime + usage.ru_stime
    lines = log.read_text(errors="replace").splitlines()
    said = [line for line in lines if line.startswith(("FAILED", "REFUSED"))][:1] or lines[-1:]
    print(f"| {name} | {status} | {seconds:.0f} | {''.join(said)[:200]} |", flush=True)


parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("--only", default="")
parser.add_argument("--jobs", type=int, default=1)
parser.add_argument("--seconds", type=float, default=1800)
parser.add_argument("--logs", type=Path, default=Path("build/compiled-projects"))
cut = sys.argv.index("--")
given = parser.parse_args(sys.argv[1:cut], argparse.Namespace(command=sys.argv[cut + 1 :]))
given.logs.mkdir(parents=True, exist_ok=True)
print("| Project | Exit status | CPU seconds | Result |\n|---|---|---|---|", flush=True)
with multiprocessing.get_context("fork").Pool(given.jobs, maxtasksperchild=1) as pool:
    pool.starmap(run, [row for row in rows(given.folder) if re.search(given.only, row[0])], chunksize=1)
