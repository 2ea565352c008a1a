"""Which mutants small sources have. The lists are written from docs/mutation/operators.md."""

import pytest


def kernel(body, helpers=""):
    return (
        f"{helpers}\nkernel void k(global double *x, global double *y, global int *m, int n, double a) {{\n{body}\n}}"
    )


@pytest.fixture
def planted(program_of, listed):
    def planted(body, operator, helpers="", **settings):
        found = listed(program_of(kernel(body, helpers), operators=[operator], **settings))
        return [line.removeprefix(f"{operator}: ") for line, _ in found]

    return planted


def test_a_whole_kernel(program_of, listed):
    text = """
    kernel void k(global const double *x, global double *out, int n) {
        int i = get_global_id(0);
        if (i >= n) return;
        out[i] = isnan(x[i]) ? 0.0 : sqrt(x[i]) * 3.0;
        return;
    }"""
    assert sorted(line for line, _ in listed(program_of(text))) == [
        "arithmetic: * -> /",
        "bounds: >= -> >",
        *["bounds: i -> i + 1"] * 3,
        "bounds: return ->",
        "call: sqrt(x[i]) -> x[i]",
        "constant: 0.0 -> 1.0",
        "constant: 3.0 -> 4.0",
        "epsilon: isnan(x[i]) ? 0.0 : sqrt(x[i]) * 3.0 -> (isnan(x[i]) ? 0.0 : sqrt(x[i]) * 3.0) + 1e-12",
        "fast-math: k -> k",
        "first-element: i]) ? 0.0 : sqrt(x[i -> 0]) ? 0.0 : sqrt(x[0",
        "fmad: k -> k",
        "input: x[i]) ? 0.0 : sqrt(x[i] -> 0.0) ? 0.0 : sqrt(0.0",
        "nan-count: isnan(x[i]) -> 0",
        "output: out[i] = isnan(x[i]) ? 0.0 : sqrt(x[i]) * 3.0 -> (void)0",
        "precision: sqrt(x[i]) * 3.0 -> (float)(sqrt(x[i]) * 3.0)",
        "statement: out[i] = isnan(x[i]) ? 0.0 : sqrt(x[i]) * 3.0 ->",
    ]


@pytest.mark.parametrize(
    ("operator", "body", "expected"),
    [
        ("epsilon", "global double *p = y + n; *p = a;", ["a -> a + 1e-12"]),
        ("epsilon", "y[0] += a;", ["y[0] += a -> y[0] = y[0] + a + 1e-12"]),
        ("epsilon", "vstore2((double2)a, 0, y);", ["(double2)a -> (double2)a + 1e-12"]),
        ("epsilon", "local double s[2]; double p[2]; s[0] = a; p[0] = a; m[0] = n;", []),
        ("epsilon", "const double none = 0.0 / 0.0; y[0] = NAN; y[1] = none; y[2] = -INFINITY;", []),
        ("epsilon", "if (isnan(a)) y[0] = a; else y[0] = (a);", ["a -> a + 1e-12"]),
        ("nan-count", "m[0] = isfinite(a) + (a != a);", ["isfinite(a) -> 1", "a != a -> 0"]),
        ("nan-count", "m[0] = fabs(a) < INFINITY;", ["fabs(a) < INFINITY -> 1"]),
        ("nan-count", "int c = 0; c += isinf(a); n++; m[0] = c;", ["c += isinf(a) ->", "isinf(a) -> 0"]),
        ("nan-count", "bool bad = isnan(a); if (bad) n--; if (a > 0) n++;", ["isnan(a) -> 0", "n-- ->"]),
        ("precision", "for (int i = 0; i < n; i++) a += x[i];", ["a += x[i] -> a = (float)(a + x[i])"]),
        ("precision", "long r = m[0]; y[r * n] = x[r * n];", ["r * n -> (int)(r * n)"]),
        ("precision", "long r = m[0]; int i = r * n; y[i] = a;", []),
        ("barrier", "barrier(CLK_LOCAL_MEM_FENCE);", ["barrier(CLK_LOCAL_MEM_FENCE) ->"]),
        ("atomic", "atomic_inc(m);", ["atomic_inc -> plain_inc"]),
        ("bounds", "if (m[0] < n) *y = a;", ["m[0] < n -> 1", "0 -> 0 + 1", "< -> <="]),
        ("comparison", "m[0] = m[1] < n ? m[1] : n;", ["< -> >"]),
        ("comparison", "m[0] = a > 0.0 && a * a != 2;",
         ["a > 0.0 && a * a != 2 -> a > 0.0 || a * a != 2", "> -> >=", "!= -> =="]),
        ("arithmetic", "m[0] = 7 - n * n;", ["- -> +", "n * n -> (n + n)"]),
        ("arithmetic", "y[0] = a * 1.0; y[1] = a + 0; m[0] = 8 / (n - 1);", ["/ -> *"]),
        ("constant", "barrier(1); m[get_global_id(0)] = n & 0xffffffff;", ["0xffffffff -> 0xfffffffe"]),
        ("call", "y[0] = fmin(a, clamp(x[0], 0.0, 1.0));", ["fmin -> fmax", "clamp(x[0], 0.0, 1.0) -> x[0]"]),
        ("statement", "double v; v = a; v = x[0]; v += a;", ["v = x[0] ->", "+= -> ="]),
        ("statement", "while (n--) { if (m[n]) break; continue; }", ["break ->"]),
        ("fmad", "y[0] = a + x[0]; m[0] = n * n;", []),
    ],
)  # fmt: skip
def test_operator(planted, operator, body, expected):
    assert planted(body, operator) == expected


def test_a_call_that_initialises_is_never_dropped(planted):
    helpers = "typedef struct { double v; } S; void reset(S *s) { s->v = 0; } void add(S *s) { s->v = s->v + 1; }"
    assert planted("S s; reset(&s); add(&s);", "statement", helpers) == ["s->v = s->v + 1 ->", "add(&s) ->"]


def test_a_function_that_no_kernel_calls_has_no_mutants(planted):
    helpers = "double used(double v) { return v + v; } double unused(double v) { return v - v; }"
    assert planted("y[0] = used(a);", "arithmetic", helpers) == ["+ -> -"]


def test_a_macro_body_is_one_place(planted):
    assert planted("y[0] = LESS(a, x[0]); y[1] = LESS(x[1], a);", "arithmetic", "#define LESS(p, q) ((p) - (q))") == [
        "- -> +"
    ]


def test_a_named_constant_is_mutated_where_it_is_used(planted):
    assert planted("y[0] = GAIN; y[1] = GAIN;", "constant", "#define GAIN (2.5)") == ["GAIN -> 3.5"] * 2


@pytest.mark.parametrize(
    ("language", "text", "options", "description"),
    [
        ("opencl", "", (), "contraction off"),
        ("opencl", "#pragma OPENCL FP_CONTRACT OFF\n", (), "contraction on"),
        ("cuda", "", (), "contraction off"),
        ("cuda", "", ("--fmad=false",), "contraction on"),
    ],
)
def test_fmad_plants_the_opposite(program_of, language, text, options, description):
    head = "kernel void k(global double *x)" if language == "opencl" else "__global__ void k(double *x)"
    program = program_of(text + head + "{ x[0] = x[1] * x[2] + x[3]; }", language, options, operators=["fmad"])
    assert [site.mutant.description for site in program.sites.values()] == [description]


def test_what_cannot_be_mutated_is_counted(program_of):
    text = kernel("y[0] = a * GAIN;\nvstore_half(a, 0, (global half *)y);")
    reasons = {one.place.line: one.reason for one in program_of(text, options=("-D", "GAIN=2.5")).unmutated}
    assert reasons == {3: "it is defined by a -D option", 4: "what vstore_half stores cannot be nudged"}


def test_a_site_knows_its_kernels(program_of, listed):
    text = """
    int half_of(int v) { return v >> 1; }
    kernel void one(global int *m) { *m = half_of(*m); }
    kernel void two(global int *m) { *m = half_of(-*m); }
    kernel void three(global int *m) {}"""
    assert {line: site.kernels for line, site in listed(program_of(text, operators=["arithmetic"]))} == {
        "arithmetic: >> -> <<": {"one", "two"},
        "arithmetic: -*m -> *m": {"two"},
    }
