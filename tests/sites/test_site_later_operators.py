"""The operators for what real bugs leave out. The lists are written from docs/mutation/operators.md."""

from importlib.resources import files

import numpy as np
import pytest

from kernelbite.devices.device import Launch
from kernelbite.devices.faults import listening
from kernelbite.devices.registry import get_device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.c.dialects import DIALECTS
from kernelbite.mutants.languages.operators import LATER, OPERATORS

HEADS = {
    "opencl": "kernel void k(global const float *x, global const float *w, global float *y, int n, long m, float eps)",
    "cuda": "__global__ void k(const float *x, const float *w, float *y, int n, long long m, float eps)",
}
VARIED = """
#define TWICE(v) ((v) + (v))
kernel void k(global const float *x, global const float *w, global float *y, int width, int pad, long step, float eps) {
    const int row = get_global_id(0);
    long start = row * step + pad;
    float top = -INFINITY, sum = 0.0f;
    for (int j = 0; j < width && j < 4; j++) {
        top = fmax(top, x[start + j - pad]);
        sum += x[start + j] * w[j];
    }
    y[2 * row] = row < 3 ? TWICE(w[row]) / fmax(sum, 0.25f) : 0.0f;
    if (sum != 7.0f)
        y[2 * row + 1] = top * 0.044715f + sum / (sum * sum + eps) + convert_int_rte(sum);
}
"""


@pytest.mark.parametrize(
    ("operator", "body", "expected"),
    [
        ("input", "y[n] = x[n] + w[0] * 2;", ["y[n] = 0.0f + w[0] * 2;", "y[n] = x[n] + 1.0f * 2;"]),
        ("input", "float g = w[n]; *y = g * (g + eps);", ["float g = 1.0f; *y = g * (g + eps);",
                                                          "float g = w[n]; *y = g * (g + 0.0f);"]),
        ("input", "y[m + n] = 1; if (m < 2) y[m * 3] = 2;", ["y[m + 0] = 1; if (m < 2) y[m * 3] = 2;"]),
        ("first-element", "y[n] = x[n] - x[n + 1] * w[2];", ["y[n] = x[0] - x[0] * w[2];"]),
        ("output", "if (n) y[0] = 1; else y[1] += 2;", ["if (n) (void)0; else (void)0;"]),
        ("output", "float own[2]; own[n] = 1;", []),
        ("swap", "y[n] = x[n] * w[n];", []),
        ("term", "*y = eps * 2 + *x * 3 - 1e-5f;", ["*y = eps * 2 + *x * 3;", "*y = (eps * 2) - 1e-5f;",
                                                    "*y = (*x * 3) - 1e-5f;"]),
        ("floor", "*y = 1 / fmax(*x * 2, eps) + fmin(*x, *w);", ["*y = 1 / (*x * 2) + fmin(*x, *w);"]),
        ("floor", "float max_x = 0; max_x = fmax(max_x, *x);", []),
        ("guard", "*y = *x > 0 ? 1 / *x : 0;", ["*y = 1 / *x;"]),
        ("guard", "*y = n ? m / n : 0; *y = isnan(*x) ? 0 : *x; *y = n ? *x : *w;", []),
        ("guard", "if (n > 0 && m > 0) *y = 1;", ["if (n > 0) *y = 1;", "if (m > 0) *y = 1;"]),
        ("infinity", "*y = *x == -INFINITY ? (-INFINITY) : 0;", ["*y = *x == -INFINITY ? (-1e4f) : 0;"]),
        ("infinity", "int best = INT_MIN; *y = FLT_MAX;", ["int best = 0; *y = FLT_MAX;",
                                                           "int best = INT_MIN; *y = 1e4f;"]),
        ("int32", "long at = m + n, low = n; y[at] = 1;", ["long at = (int)m + n, low = n; y[at] = 1;",
                                                           "long at = (int)(m + n), low = n; y[at] = 1;"]),
        ("accumulator", "while (n--) eps += *x;", ["while (n--) eps = half_rounded(eps + *x);"]),
        ("half", "*y = *x * *w + 1; y[1] = *x * 2;", ["*y = half_rounded(*x * *w + 1); y[1] = *x * 2;"]),
        ("digit", "*y = *x > 0.707f ? 0.5f * -0.044715f : 125e3;",
         ["*y = *x > 0.707f ? 0.5f * -0.044725f : 125e3;", "*y = *x > 0.707f ? 0.5f * -0.044715f : 1.251e+5;"]),
    ],
)  # fmt: skip
@pytest.mark.parametrize("language", HEADS)
def test_operator(program_of, by_hand, language, operator, body, expected):
    program = program_of(f"{HEADS[language]} {{\n{body}\n}}", language, operators=[operator])
    assert sorted(by_hand(program, site.mutant).split("\n")[1] for site in program.sites.values()) == sorted(expected)


def test_a_rounding_is_let_go_outside_the_switch(program_of, listed):
    program = program_of(HEADS["cuda"] + "{ *y = __fmul_rn(*x, n) + fmaf(*x, *w, 1); }", "cuda", operators=["rounding"])
    assert [(line, site.number) for line, site in listed(program)] == [
        ("rounding: __fmul_rn(*x, n) -> (*x * (float)n)", None)
    ]


def test_a_swap_holds_where_a_name_is_declared_again(program_of, by_hand, run, oclgrind):
    text = "kernel void k(global int *a, global int *b) { *a = 1; { int b = 5; a[1] = b; } *b = 2; }"
    program = program_of(text, operators=["swap"])
    ((name, site),) = program.sites.items()
    assert site.risky and "k(global int *b, global int *a)" in by_hand(program, site.mutant)
    a, b, _ = run(oclgrind, program.single(name), np.zeros(2, np.int32), np.zeros(2, np.int32), program=program)
    assert (a.tolist(), b.tolist()) == ([2, 0], [1, 5])


@pytest.mark.parametrize(
    "head", ["FIRST, global int *b", "global int *a, SECOND", "AS_IS(global int *a), global int *b"]
)
def test_a_parameter_that_a_macro_spells_stops_no_search(program_of, head):
    macros = "#define FIRST global int *a\n#define SECOND global int *b\n#define AS_IS(x) x\n"
    program = program_of(f"{macros}kernel void k({head}) {{ *a = 1; *b = 2; }}", operators=["swap", "output"])
    assert [site.mutant.operator for site in program.sites.values()].count("output") == 2


def test_each_is_what_its_diff_says_and_strays_only_if_it_is_risky(program_of, by_hand, oclgrind):
    program, rng = program_of(VARIED, operators=LATER), np.random.default_rng(1)
    arrays = rng.normal(size=21).astype("f"), rng.normal(size=4).astype("f"), np.zeros(10, "f")
    arrays[0][:5] -= 3e4

    def run(source, switch=None):
        words = np.zeros(program.words, np.uint32)
        words[[state.SWITCH, state.BUDGET, state.OPEN_BUDGET]] = switch or 0, 99, 99
        args = (*map(oclgrind.upload, arrays), np.int32(3), np.int32(1), np.int64(4), np.float32(0.5))
        args += () if switch is None else (oclgrind.upload(words),)
        with listening() as faults:
            oclgrind.execute(Launch(source, "k", (5,), (5,), args))
            return oclgrind.download(args[2]).tobytes(), faults

    half, clean, same = files("kernelbite.mutants.confirm").joinpath("half.cl").read_text(), run(program.source), set()
    assert not clean[1]
    for site in program.sites.values():
        switched, faults = run(program.switched(record=False), site.number)
        if faults:
            assert site.guards_memory, site.mutant
            continue
        assert switched == run(Source("opencl", half + by_hand(program, site.mutant)))[0], site.mutant
        same |= {site.mutant.description} if switched == clean[0] else set()
    operators = {site.mutant.operator for site in program.sites.values()}
    assert operators == {name for name in LATER if "opencl" in OPERATORS[name].finders}
    assert same == {"start held in 32 bits", "step held in 32 bits", "the last condition dropped"}


@pytest.mark.parametrize(
    ("spec", "head"),
    [("opencl", "kernel void k(global float *x)"), ("cuda-sim", 'extern "C" __global__ void k(float *x)')],
)
def test_both_roundings_to_half_are_numpys(spec, head):
    device = get_device(spec)
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype("f")[::7]
    middles = (halves + np.spacing(halves.astype(np.float16)).astype("f") / 2)[:-1]
    x = np.concatenate(
        [middles, np.nextafter(middles, np.float32(0)), np.float32([65519.99, 65520, 1e30, np.inf, np.nan])]
    )
    x = np.concatenate([x, -x])
    ours = DIALECTS[device.language].half(())[1][0]
    by_hand = files("kernelbite.mutants.confirm").joinpath("half.cl" if spec == "opencl" else "half.cu").read_text()
    body = f"for (int i = 0; i < {x.size}; i++) {{ x[i + {x.size}] = kb_half(x[i]); x[i] = half_rounded(x[i]); }}"
    memory = device.upload(np.tile(x, 2))
    device.execute(Launch(Source(device.language, f"{ours}\n{by_hand}{head} {{ {body} }}"), "k", (1,), (1,), (memory,)))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(device.download(memory).view("f"), np.tile(x.astype(np.float16), 2))


def test_an_id_outlasts_a_change_between_the_edits(program_of):
    edited = VARIED.replace("if (sum != 7.0f)", "if (sum != 8.0f)")
    assert list(program_of(VARIED, operators=["output"]).sites) == list(program_of(edited, operators=["output"]).sites)


def test_an_input_of_a_template_is_replaced_in_a_half_that_has_no_operators(program_of, by_hand):
    text = """#include <cuda_fp16.h>
    template <class T> __global__ void k(const T *x, float *y) { y[0] += float(x[0]); }"""
    given = ("-D__CUDA_NO_HALF_OPERATORS__",), ("k<__half>",)
    program = program_of(text, "cuda", *given, operators=["input"])
    (site,) = program.sites.values()
    assert site.number is not None
    get_device("cuda-sim").module(Source("cuda", by_hand(program, site.mutant), *given))
