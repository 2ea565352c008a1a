"""Where mutants are said to be, what they are called, and what is said of source that cannot be read."""

import textwrap

import numpy as np
import pytest

from kernelbite.devices.faults import listening
from kernelbite.devices.registry import get_device
from kernelbite.devices.source import HARNESS, Source
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.c.analysis import ParseError, analyse
from kernelbite.mutants.languages.c.parse.tracing import Tracer
from kernelbite.mutants.languages.operators import OPERATORS

KERNEL = """\
kernel void k(global float *x, int n) {
    int i = get_global_id(0);
    x[i] = x[i] - 2;
    x[i] = x[i] - 2;
}
"""


def minus_signs(source, root, hints=()):
    program = analyse(
        Source("opencl", source),
        Tracer(root, loaded=sorted(root.rglob("*.*"))),
        get_device("opencl"),
        operators=["arithmetic"],
        hints=hints,
    )
    places = [site.mutant.place for site in program.sites.values()]
    return [(place.file, place.line, place.column) for place in places]


@pytest.mark.parametrize(
    ("python", "line", "column"),
    [
        ('S = """kernel void k(global int *x) { *x = x[1] - x[2];\n}"""', 1, 49),
        ('import textwrap\nS = textwrap.dedent("""\n    kernel void k(global int *x){\n      *x = x[1] - 3;\n    }""")',
         4, 17),
        ('S = ("kernel void k(global int *x) {\\n"  # don\'t\n     "*x = x[1]"\n     " - 3; }")', 3, 8),
        ('B = """\nkernel void k(global T *x) {\n *x = x[1] - 3; }"""\nS = "#define T int\\n" + B', 3, 12),
        ('t = "int"\nS = f"""kernel void k(global {t} *x) {{\n *x = ({t})x[1] - {3 + 4} ; x[3] = 0; }}"""', 3, 17),
        ('S = """kernel void k(global double *x) {\n double v = x[1] - 3; *x = v; }""".replace("double", "int")',
         2, 18),
    ],
)  # fmt: skip
def test_a_python_string_is_traced(tmp_path, python, line, column):
    (tmp_path / "decoy.py").write_text('S = """kernel void k(global int *x) { *x = 0; }"""')
    (tmp_path / "mine.py").write_text(python)
    names = {}
    exec(python, names)
    assert python.splitlines()[line - 1][column - 1] == "-"
    assert minus_signs(names["S"], tmp_path) == [("mine.py", line, column)]


def test_concatenated_files_are_traced(tmp_path):
    helper = "// Comment\nfloat less(float a, float b) { return a - b; }\n"
    (tmp_path / "cl").mkdir()
    (tmp_path / "cl/helper.h").write_text(helper)
    (tmp_path / "cl/main.cl").write_text('#include "gone.h"\n' + KERNEL.replace("- 2", "- less(n, 2)", 1))
    text = "#define A 1\n" + helper + KERNEL.replace("- 2", "- less(n, 2)", 1)
    assert minus_signs(text, tmp_path) == [("cl/helper.h", 2, 41), ("cl/main.cl", 4, 17), ("cl/main.cl", 5, 17)]


def test_of_two_copies_the_hinted_one_is_taken(tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text(f'S = """{KERNEL}"""')
    assert minus_signs(KERNEL, tmp_path, [tmp_path / "b.py"])[0] == ("b.py", 3, 17)


def test_a_stock_phrase_does_not_tie_source_to_a_file(tmp_path):
    other = "kernel void other(global int *m) { int j = 5; while (j) m[j--] = 9; " * 3
    (tmp_path / "other.cl").write_text(other + "x[i] = x[i] - 2; }}}")
    (file, line, column), _ = minus_signs(KERNEL, tmp_path)
    assert file.startswith("<source ")
    assert (line, column) == (3, 17)


def test_messages_name_the_users_line(program_of, run, oclgrind):
    program = program_of("#define A 1\n\n/*\n\n\n\n\n*/\nkernel void k(global int *m) {\n  *m = A;\n  m[\n9] = 2; }")
    with listening() as faults:
        run(oclgrind, program.switched(record=True), np.zeros(1, np.int32), program=program)
    assert faults[0].endswith(("kernel.cl:11", "kernel.cl:12"))


def test_ids_survive_edits_elsewhere(program_of):
    before = program_of(KERNEL)
    edited = "// New\nfloat one(void) { return 1; }\n" + KERNEL.replace("(0);", "(0);\n\n  x[n] = one();").replace(
        " - ", "-"
    )
    assert len(before.sites) > 10
    assert set(before.sites) < set(program_of(edited).sites)


def test_the_id_of_a_changed_statement_changes(program_of):
    before, after = (program_of(text, operators=["arithmetic"]) for text in (KERNEL, KERNEL.replace("- 2", "- n")))
    assert len(before.sites) == len(after.sites) == 2
    assert not set(before.sites) & set(after.sites)


def test_ids_depend_on_neither_operators_nor_folder(program_of, tmp_path):
    whole = program_of(KERNEL)
    assert {name for one in OPERATORS.names for name in program_of(KERNEL, operators=[one]).sites} == set(whole.sites)
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved/kernel.cl").write_text(KERNEL)
    assert list(analyse(whole.source, Tracer(tmp_path / "moved"), get_device("opencl")).sites) == list(whole.sites)


def test_namesakes_in_one_file_have_ids_of_their_own(tmp_path):
    other = KERNEL.replace("int n", "long m, int q")
    (tmp_path / "two.py").write_text(f'A = """{KERNEL}"""\nB = """{other}"""')
    first, second = (
        analyse(Source("opencl", text), Tracer(tmp_path), get_device("opencl")) for text in (KERNEL, other)
    )
    assert len(first.sites) == len(second.sites) > 0
    assert not set(first.sites) & set(second.sites)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kernel void k(global int *m) {\n *m = missing; }", "kernel.cl:2: use of undeclared identifier 'missing'"),
        ("\n\nnonsense v;\n" + KERNEL, "kernel.cl:3: unknown type name 'nonsense'"),
        ("kernel void k(global int *m) {\n *m = (1; }", r"kernel.cl:2: `\(` is closed by `}`"),
        ("kernel void k(global int *m) {\n do *m = 1; }", "kernel.cl:2: this `do` has no"),
        ('\n#include "absent.h"\n' + KERNEL, 'kernel.cl:2: cannot find the header "absent.h"'),
        ("#if 1 +\n#endif\n" + KERNEL, "kernel.cl:1: cannot evaluate"),
        ("#ifdef A\n" + KERNEL, "kernel.cl:1: #if has no #endif"),
        ("#error too small\n" + KERNEL, "kernel.cl:1: #error too small"),
        ("#define F(a) a\nF(1, 2)" + KERNEL, "kernel.cl:2: the macro F takes 1 arguments, not 2"),
    ],
)
def test_a_parse_error_names_its_place(program_of, text, message):
    with pytest.raises(ParseError, match=message):
        program_of(text)


def test_a_function_that_cannot_be_parsed_is_listed_and_still_has_budgets(program_of, run, oclgrind):
    text = textwrap.dedent("""\
        int step(void) { return 3; }
        void spin(global int *m) { while (m[0] >= 0) m[0] += step() * (__LINE__ > 0) * SECRET; }
        kernel void k(global int *m) { m[1] = 7; spin(m); }""")
    program = program_of(text)
    assert [str(one.place) for one in program.unmutated] == ["kernel.cl:2"]
    assert "spin could not be parsed" in program.unmutated[0].reason
    assert all(site.risky for site in program.sites.values() if site.mutant.function == "step")
    source = Source("opencl", "#define SECRET 1\n" + program.switched(record=True).text)
    m, words = run(oclgrind, source, np.zeros(2, np.int32), program=program, budget=5)
    assert (list(m), words[state.SPENT]) == ([15, 7], 1)


def test_the_preprocessor_agrees_with_the_compiler(program_of, run, opencl, tmp_path):
    (tmp_path / "inner.h").write_text("#ifndef INNER\n#define INNER 4\nint four(void) { return INNER; }\n#endif\n")
    text = r"""
        #include "inner.h"
        #include <inner.h>
        #define JOIN(a, b) a ## b
        #define LATE(a, b) JOIN(a, b)
        #define SUM(first, ...) (first + add(0, ##__VA_ARGS__))
        #define TEXT(a) #a
        #define APPLY(f, v) f(v)
        #define DOUBLE(v) \
            (v + v)
        #define four() (four() + 1)
        #define EMPTY
        int add(int a, int b) { return a + b; }
        kernel void k(global int *m) {
            m[0] = LATE(INNER, 2) + JOIN(, 3) EMPTY;
            m[1] = SUM(1, 2) + sizeof(TEXT(a  +b));
            m[2] = APPLY(DOUBLE, DOUBLE(four()));
        #if defined(LEVEL) && LEVEL * 2 - 1 == 5 && -7 / 2 == -3 && !defined ABSENT && (1 ? 0x10 : 0) == 020
            m[3] = 1;
        #elif 1
            m[3] = 2;
        #endif
        #undef INNER
        #ifdef INNER
            #error gone
        #elif defined M_PI && INT_MAX > 70000 && __OPENCL_VERSION__ >= CL_VERSION_1_2
            _Pragma("unroll") for (int i = 0; i < 2; i++) m[4] += TWO(3);
        #endif
        }"""
    program = program_of(text, options=(f"-I{tmp_path}", "-DLEVEL=3", "-D", "TWO(v)=v*2"))
    m = np.zeros(5, np.int32)
    assert list(run(opencl, program.source, m)[0]) == [45, 8, 20, 1, 12]
    assert list(run(opencl, program.bare(None), m)[0]) == [45, 8, 20, 1, 12]


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_harness_around_our_kernels_has_no_mutants_and_no_user_can_claim_to_be_one(tmp_path, opencl, is_ours):
    (tmp_path / "kernel.cl").write_text(KERNEL)
    caller = "kernel void caller(global float *x, int n) { k(x + 1, n); }\n"
    text = f'#line 1 "{tmp_path / "kernel.cl"}"\n{KERNEL}#line 1 "{HARNESS}"\n{caller}'
    program = analyse(Source("opencl", text), Tracer(tmp_path, ours=tmp_path if is_ours else None), opencl)
    functions = {"k"} if is_ours else {"k", "caller"}
    assert {site.mutant.function for site in program.sites.values()} == set(program.parameters) == functions
    assert any("caller" in site.kernels for site in program.sites.values() if site.mutant.function == "k")
