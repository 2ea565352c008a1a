"""`kernelbite init` on files as projects have them: host code, macros, templates and narrow floats."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from kernelbite.cli._init import init
from kernelbite.core.errors import InputError, KernelbiteError
from kernelbite.mutants.project.finding import find_project
from kernelbite.mutants.scaffold import device_code
from kernelbite.mutants.scaffold.settings import ask_for_all_operators

HEADER = """\
#pragma once
#include <cublas_v2.h>
#include <stdio.h>
#define CHECKED(name) void name(int status) { if (status) exit(1); }
CHECKED(check)
template <class T> __device__ T twice(T value) { return value + value; };
"""
PROGRAM = """\
#include <vector>
#include "common.h"
#include "common.h"
using namespace std;
cublasHandle_t handle;
__global__ void other(float *x) { x[0] = x[1] * 7; }
namespace demo {
template <class T>
__global__ void gather(T *out, float *total, const T *table, const int *ids, size_t n, bool doubled) {
    extern __shared__ float staged[];
    size_t i = blockIdx.x * BLOCK_SIZE + threadIdx.x;
    if (i >= n) return;
    staged[threadIdx.x] = table[ids[i]];
    out[i] = doubled ? twice(staged[threadIdx.x]) : FACTOR;
    total[i] += 1.0f;
}
}
int main() { vector<float> x(3); other<<<1, 1>>>(x.data()); check(0); }
"""


@pytest.fixture
def folder(bare, monkeypatch):
    bare.write("include/common.h", HEADER)
    bare.write("program.cu", PROGRAM)
    monkeypatch.chdir(bare.root)
    return bare


def recording(name):
    names = {"__file__": f"test_{name}.py"}
    text = Path(f"test_{name}.py").read_text()
    exec("import hashlib, numpy as np\nfrom ml_dtypes import bfloat16\nfrom kernelbite.conformance import *", names)
    exec(f"RECORDED = 'test_{name}.npz'\n" + text[text.index("# The launch") :], names)
    inputs = names["CASES"][0].inputs
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    return inputs, names["recorded"](*inputs)


def test_a_template_among_host_code_gets_a_test_whose_mutants_point_at_its_lines(folder, capsys):
    given = {"define": ["FACTOR=3.0f"], "include": [Path("include")], "values": ["n=300"], "fill": ["ids=0:20"]}
    init(Path("program.cu"), "gather<__nv_bfloat16>", device="cuda-sim", **given)
    said = capsys.readouterr().out
    assert "--grid 8 --block 64 --shared 256 --set n=300" in said and "Guessed macros: BLOCK_SIZE=64" in said
    assert "start as zeros, which the kernel only overwrites: out." in said
    (before, table, ids), (out, total) = recording("gather")
    assert (table.size, ids.size) == (20, 300) and before.all()
    assert np.array_equal(out, 2 * table[ids].astype(float)) and np.array_equal(total, before + 1)

    command = shlex.split(said.partition("next: kernelbite ")[2])
    assert command[2:4] == ["--kernel", "demo::gather<__nv_bfloat16>"]
    run = folder.run(*command, "--operator", "arithmetic", "--jobs", 1, "--list")
    places = set(re.findall(r"(\S+:\d+) +arithmetic", run.output))
    assert run.status == 0 and places == {"include/common.h:6", "program.cu:11", "program.cu:15"}, run.output


def test_nan_is_avoided_or_named_and_so_are_zeros(folder, capsys):
    folder.write(
        "roots.cu",
        """
        __constant__ float scale[2 * 2];
        __device__ int offset;
        __global__ void roots(float *root, float *clipped, const float *x, const float *none) {
            int i = threadIdx.x + offset;
            root[i] = i == 3 ? nanf("") : sqrtf(x[i]) * scale[i % 4] + none[i];
            clipped[i] = clipped[i] > 2.0f ? clipped[i] : 0.0f;
        }
        """,
    )
    init(Path("roots.cu"), device="cuda-sim", grid="1", block="16", length=["16"], fill=["none=0"])
    said = capsys.readouterr().out
    assert "1 of the 16 values recorded for root are NaN" in said and "Inputs that hold only zeros: none." in said
    assert "does not set offset, so the kernel finds zeros" in said
    (before, x, _, scale), (root, clipped) = recording("roots")
    assert before.all() and np.array_equal(clipped, np.where(before > 2, before, 0))
    assert np.array_equal(np.delete(root, 3), np.delete(np.sqrt(x) * np.tile(scale, 4), 3))


def test_the_cut_keeps_only_what_the_kernel_uses(folder):
    code = device_code("program.cu", "other", ["-Iinclude"])["code"]
    assert "x[0] = x[1] * 7" in code
    assert [word for word in ("gather", "twice", "main", "cublas", "<vector>", "CHECKED(check)") if word in code] == []


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"kernel": "nothing"}, "holds other, demo::gather; --kernel picks one"),
        ({"kernel": "gather", "include": [Path("include")]}, '(?s)"FACTOR" is undefined.*-D NAME=VALUE'),
        ({"kernel": "other"}, "(?s)common.h.*-I FOLDER"),
        ({"define": ["1x"]}, "-D takes NAME"),
        ({"include": [Path("missing")]}, "-I takes a folder that exists"),
        ({"values": ["n"]}, "--set takes NAME=NUMBER"),
        ({"length": ["x=0"]}, "--length takes"),
        ({"fill": ["x=1:2:3"]}, "--fill takes"),
        ({"grid": "4,"}, "--grid takes"),
        ({"spec": "sum", "block": "32"}, "--spec has its own inputs"),
        ({"include": [Path("include")], "fill": ["y=1"]}, "--fill cannot name 'y': for other it takes x"),
    ],
)
def test_a_refusal_names_the_option_and_leaves_nothing(folder, given, words):
    with pytest.raises(KernelbiteError, match=words):
        init(Path("program.cu"), device="cuda-sim", **given)
    assert sorted(path.name for path in Path().iterdir()) == ["include", "program.cu"]


def test_a_kernel_that_writes_only_nan_gets_no_test(folder):
    folder.write("bad.cu", "__global__ void bad(float *y, const float *x) { y[threadIdx.x] = logf(x[threadIdx.x]); }")
    with pytest.raises(InputError, match=r"(?s)all that it writes is NaN.*--fill"):
        init(Path("bad.cu"), device="cuda-sim", grid="1", block="4", length=["4"], fill=["x=-2:-1"])


def test_a_kernelbite_toml_gets_the_setting_and_no_new_file_hides_it(tmp_path, monkeypatch):
    (tmp_path / "kernelbite.toml").write_text('build = "make"')
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path / "tests")
    ask_for_all_operators(tmp_path / "tests/test_it.py")
    project = find_project(["."])
    assert (project.build, project.operators) == ("make", "all")
