"""What every registered language and operator must do. A new one needs its sample here."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest

from kernelbite.core.errors import DeviceError, KernelbiteError
from kernelbite.devices.compiled.device import device_named
from kernelbite.devices.device import Launch
from kernelbite.devices.nvcc._finding import find_nvcc
from kernelbite.devices.registry import checkers_for, get_device
from kernelbite.devices.source import Source
from kernelbite.devices.triton.specialisation import Function, Specialisation
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.c.compiled.launches import SWITCHED, HostFile
from kernelbite.mutants.languages.language import LANGUAGES, Origin
from kernelbite.mutants.languages.operators import OPERATORS
from kernelbite.mutants.model.patch import Patch

HEADS = {
    "opencl": "__kernel void k(__global double *x, __global int *n)",
    "cuda": 'extern "C" __global__ void k(double *x, int *n)',
    "triton": "def k(x, n",
    "nvcc": 'extern "C" __global__ void k(double *x, int *n)',
}
DEVICES = {"opencl": "opencl", "cuda": "cuda-sim"}
FILES = {"opencl": "kernel.cl", "cuda": "kernel.cu", "triton": "kernel.py", "nvcc": "kernel.cu"}
TRIPLE = dict.fromkeys(HEADS, " {\n    for (int i = 0; i < n[0]; i++) x[i] = x[i] * 3.0;\n}\n") | {
    "triton": "):\n    for i in range(tl.load(n)):\n        tl.store(x + i, tl.load(x + i) * 3.0)\n"
}
"""Triples the first `n[0]` of `x`, in a loop."""
_EVERYTHING = """ {
    double sum = 0.5;
    for (int i = 0; i < n[0]; i++)
        if (!isnan(x[i])) sum += x[i] * sqrt((float)x[i]);
    %s;
    %s(n, 1);
    if (sum > 2.0) x[0] = sum;
}
%s float *y, long size, int i, int j) {
    float top = -1.0f / 0.0f;
    while (i--) top += j ? fmax(y[j] * 1.25f, 0.0f) - 1.0f : 0.0f;
    y[size] = %s(top);
}
"""
EVERYTHING = {
    "opencl": _EVERYTHING % ("barrier(CLK_GLOBAL_MEM_FENCE)", "atomic_add", "kernel void f(global", "convert_int_rte"),
    "cuda": _EVERYTHING % ("__syncthreads()", "atomicAdd", "__global__ void f(", "__float2int_rn"),
    "nvcc": " {}\nvoid start(double *x, int n) { k<<<dim3((n + 31) / 32, 2), 32, 128>>>(x, nullptr); }\n",
    "triton": """, x_stride, y_stride, height, width):
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, 2)
    v = tl.load(x + at[:, None] * x_stride + row + at[None, :], mask=at[None, :] < tl.load(n), other=0.5)
    total = tl.sum(tl.where(v != v, 0.0, v), 0).to(tl.float32) + tl.sqrt_rn(tl.sum(at * 0.5, 0))
    tl.debug_barrier()
    tl.atomic_add(n, 1)
    if tl.max(total) > 2.0:
        tl.store(x + at, total)
    step = tl.load(n)
    floored = tl.maximum(tl.load(x + step) * 1.25, -float("inf"))
    tl.store(x, tl.where(floored > 0, 0.0, tl.extra.cuda.libdevice.mul_rn(floored, floored)) * height / width)
""",
}
"""Has a site for each operator."""
ELSEWHERE = dict.fromkeys(HEADS, "// A new first line.\ntypedef int unused;\n\n") | {
    "triton": "# A new first line.\n\n"
}


def source_of(folder, language, text):
    if language == "nvcc":
        return Source(language, text, (str(find_nvcc()), "-arch=compute_80", SWITCHED), ("k",))
    if language != "triton":
        return Source(language, text)
    kernel = Function(
        "k", text[text.index("def") :], str(folder / FILES[language]), names=(("tl", ("module", "triton.language")),)
    )
    signature = (
        ("x", "*fp64"),
        ("n", "*i32"),
        *((name, "i32") for name in ("x_stride", "y_stride", "height", "width") if "stride" in text),
    )
    return Specialisation((kernel,), signature, options=(("num_warps", 1),)).source


def device_for(language):
    if language == "triton":
        pytest.importorskip("triton", reason="needs Triton: tox -e tests")
        return checkers_for(empty := Specialisation(()).source)[0].checker(empty)[0]
    try:
        return find_nvcc() and device_named("cuda-sim") if language == "nvcc" else get_device(DEVICES[language])
    except DeviceError as error:
        pytest.skip(str(error))


def analysed(folder, language, text, operators):
    (folder / FILES[language]).write_text(text)
    return LANGUAGES[language].analyse(
        source_of(folder, language, text), device_for(language), Origin(folder), operators=operators
    )


@pytest.mark.parametrize("language", LANGUAGES.names)
def test_a_language_plants_switches_probes_and_budgets(language, tmp_path):
    device, text = device_for(language), HEADS[language] + TRIPLE[language]
    program = pickle.loads(pickle.dumps(analysed(tmp_path, language, text, ["arithmetic"])))
    (site,) = (site for site in program.sites.values() if not site.risky)  # in Triton, an address is a sum too
    assert (site.mutant.description, site.kernels, site.risky) == ("* made /", {"k"}, False)
    assert program.files == {site.mutant.place.file: text}
    assert program.paths == {site.mutant.place.file: tmp_path / FILES[language]}
    assert [(one.name, one.dtype) for one in program.parameters["k"]] == [("x", "f8"), ("n", "i4")]
    assert program.reads_alike_on(device)

    def run(source, *, count=2, switch=0, budget=100, instrumented=True):
        x, words = device.upload(np.array([3.0, 6.0])), np.zeros(program.words, np.uint32)
        launch = Launch(source, "k", (1,), (1,), (x, device.upload(np.int32([count]))))
        if instrumented:
            words[[state.SWITCH, state.BUDGET, state.OPEN_BUDGET]] = switch, budget, budget
            launch, memory = device.with_state(launch, state.NAME, words.nbytes)
            device.write(memory, words)
        device.execute(launch)
        if instrumented:
            device.read(memory, words)
        return device.download(x).view(float).tolist(), words

    def is_reached(words):
        return not site.probes or any(words[state.PROBES + probe] for probe in site.probes)

    sound = program.switched(record=True)
    values, words = run(sound)
    assert (values, words[state.ECHO], words[state.SPENT], is_reached(words)) == ([9, 18], 1, 0, True)
    assert is_reached(run(sound, count=0)[1]) == (not site.probes)
    if site.number is not None:
        values, words = run(sound, switch=site.number)
        assert (values, words[state.ECHO]) == ([1, 2], site.number + 1)
    single = program.single(site.mutant.id)
    assert run(single)[0] == run(program.bare(site.mutant.id), instrumented=False)[0] == [1, 2]
    for source, expected in ((sound, [9, 6]), (single, [1, 6])):
        values, words = run(source, budget=1)
        assert (values, words[state.SPENT]) == (expected, 1)
    assert "* 4.0" in program.patched(Patch(tmp_path / FILES[language], "* 3.0", "* 4.0", host=False)).text
    assert program.patched(Patch(tmp_path / "other", "absent", "present", host=False)) is None
    with pytest.raises(KernelbiteError, match=FILES[language]):
        analysed(tmp_path, language, text + "(", ["arithmetic"])


@pytest.mark.parametrize(
    ("operator", "language"), [(name, language) for name in OPERATORS.names for language in OPERATORS[name].finders]
)
def test_an_operator_makes_a_mutant_that_compiles_and_keeps_its_id(operator, language, tmp_path):
    text = HEADS[language] + EVERYTHING[language]
    program = analysed(tmp_path, language, text, [operator])
    assert {site.mutant.operator for site in program.sites.values()} == {operator}
    if language == "nvcc":  # its own operators change host code
        host = HostFile(text)
        assert all(site.key in host.switched(host.sites()) for site in program.sites.values())
        device_for(language).module(dataclasses.replace(program.source, text=host.switched(host.sites())))
    else:
        assert all(program.bare(mutant) != program.bare(None) for mutant in program.sites)
        device_for(language).module(program.single(next(iter(program.sites))))
    moved = analysed(tmp_path, language, ELSEWHERE[language] + text, [operator])
    assert list(moved.sites) == list(program.sites)
    assert all(moved.sites[mutant].mutant.place != site.mutant.place for mutant, site in program.sites.items())


def test_the_engine_knows_the_operators_without_loading_a_language():
    code = """
import sys, kernelbite.mutants.run
from kernelbite.mutants.languages.operators import OPERATORS
print(OPERATORS.names[0], [name for name in sys.modules if name == "clang" or ".languages.c" in name])"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "epsilon []\n"
