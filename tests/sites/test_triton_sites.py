"""The sites of Triton kernels, which are found with no Triton installed."""

import ast
import pickle
import re
import textwrap
from types import SimpleNamespace

import pytest

from kernelbite.devices.triton.specialisation import Function, Specialisation
from kernelbite.mutants.confirm._edits import edit_for
from kernelbite.mutants.languages.language import LANGUAGES, Origin
from kernelbite.mutants.languages.operators import OPERATORS
from kernelbite.mutants.model.verdict import Outcome, Verdict
from kernelbite.mutants.project._stored import read_bugs

HEAD = "def k(x_ptr, y_ptr, at_ptr, n, eps, stride_xm, stride_ym, stride_xn, FLAG: tl.constexpr):\n"
POINTERS = (("x_ptr", "*bf16"), ("y_ptr", "*fp32"), ("at_ptr", "*i32"), ("n", "i32"))


def analysed(folder, body, *helpers, above="", indent="", operators=OPERATORS.names, written=True):
    texts = [HEAD + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n", *helpers]
    names = [text[4 : text.index("(")] for text in texts]
    known = (
        ("tl", ("module", "triton.language")),
        ("rsqrt", ("object", "triton.language.extra.libdevice", "rsqrt", "")),
        *((name, ("function", index)) for index, name in enumerate(names)),
    )
    file = folder / "kernel.py"
    if written:
        file.write_text(above + textwrap.indent("\n".join(texts), indent))
    functions = tuple(Function(name, text, str(file), names=known) for name, text in zip(names, texts, strict=True))
    source, device = Specialisation(functions, POINTERS).source, SimpleNamespace(identity="none")
    return LANGUAGES["triton"].analyse(source, device, Origin(folder), operators=operators, listing=True)


def by_hand(program, site):
    """The file as `--confirm` edits it, from the place and the replacement alone."""
    return edit_for(Outcome(site.mutant, Verdict.SURVIVED, ("k",)), program.files["kernel.py"]).text


def lines(program, risky=None):
    """Each mutant's operator, and its line once it is edited."""
    return {
        (site.mutant.operator, by_hand(program, site).split("\n")[site.mutant.place.line - 1].strip())
        for site in program.sites.values()
        if risky in (None, site.risky)
    }


@pytest.mark.parametrize(
    ("operator", "line", "edited"),
    [
        (
            "mask",
            "v = tl.load(x_ptr + n, mask=n > 0, other=0.0, volatile=True)",
            ["v = tl.load(x_ptr + n, volatile=True)", "v = tl.load(x_ptr + n, mask=n >= 0, other=0.0, volatile=True)"],
        ),
        ("mask", "tl.store(y_ptr, 1, a & b)", ["tl.store(y_ptr, 1)", "tl.store(y_ptr, 1, a)", "tl.store(y_ptr, 1, b)"]),
        ("mask", 'v = tl.load(p, boundary_check=(0,), padding_option="zero")', ["v = tl.load(p)"]),
        ("mask", "v = 2 * tl.where(a, b + c, 0)", ["v = 2 * (b + c)"]),
        ("other", 'v = tl.load(x_ptr, a, -float("inf"))', ["v = tl.load(x_ptr, a, 0)"]),
        ("other", "v = tl.load(x_ptr, a, other=0.0)", ["v = tl.load(x_ptr, a, other=1.0)"]),
        ("cast", "v = 2 * (a + b).to(tl.float32)", ["v = 2 * (a + b)"]),
        ("cast", "v = a.to(tl.int32, bitcast=True)", []),
        ("cast", "tl.store(y_ptr, a.to(y_ptr.dtype.element_ty))", []),
        ("precision", "v = tl.load(x_ptr + tl.cast(n, tl.int64) * 4)", ["v = tl.load(x_ptr + n * 4)"]),
        ("precision", "v = tl.zeros((4,), dtype=tl.float64)", ["v = tl.zeros((4,), dtype=tl.float32)"]),
        ("stride", "v = tl.load(x_ptr + stride_xn)", ["v = tl.load(x_ptr + stride_xm)"]),
        ("program-id", "v = tl.program_id(axis=1)", ["v = tl.program_id(axis=0)"]),
        ("axis", "v = tl.sum(a[None, :], 1)", ["v = tl.sum(a[None, :], 0)", "v = tl.sum(a[:, None], 1)"]),
        ("axis", "v = tl.sum(a, 0)", []),
        ("first-element", "v = tl.load(x_ptr + n * 4 + at)", ["v = tl.load(x_ptr + n * 4 + 0 * at)"]),
        ("output", "tl.store(y_ptr, 1); tl.atomic_add(y_ptr + 1, 2)", ["None; None"]),
        ("swap", "v = tl.load(x_ptr) / tl.load(at_ptr)", ["x_ptr, at_ptr = at_ptr, x_ptr"]),
        ("term", "v = a * b + c - 1e-5", ["v = a * b + c", "v = (a * b) - 1e-5", "v = c - 1e-5"]),
        ("floor", "v = a / tl.maximum(b, eps) * tl.maximum(a, b)", ["v = a / b * tl.maximum(a, b)"]),
        ("guard", "v = tl.where(a == 0, 0.0, 1 / a)", ["v = 1 / a"]),
        ("infinity", 'v = tl.where(a == float("inf"), float("-inf"), a)', ['v = tl.where(a == float("inf"), -1e4, a)']),
        ("int32", "i = tl.load(at_ptr)\nv = tl.load(x_ptr + i)", ["i = tl.load(at_ptr).to(tl.int32)"]),
        ("half", "a = tl.load(x_ptr)\nv = n * 2 + a * a", ["v = n * 2 + (a * a).to(tl.float16).to((a * a).dtype)"]),
        ("rounding", "v = tl.extra.libdevice.mul_rn(a, b + c)", ["v = (a * (b + c))"]),
        ("digit", "v = 0.5 * a + 0.044715", ["v = 0.5 * a + 0.044725"]),
        ("accumulator", "v = tl.sum(a * b, axis=0)", ["v = tl.sum((a * b).to(tl.float16), axis=0).to((a * b).dtype)"]),
        ("accumulator", "for i in range(n):\n  v += a * b", ["v = (v + (a * b)).to(tl.float16).to(v.dtype)"]),
        ("accumulator", "for i in range(n):\n  x_ptr += n\n  v = tl.load(x_ptr)", []),
        ("input", "v = rsqrt(a + eps)", ["v = rsqrt(a)"]),
        (
            "input",
            "v = tl.load(x_ptr)",
            ["v = tl.zeros_like(tl.load(x_ptr))", "v = (tl.zeros_like(tl.load(x_ptr)) + 1)"],
        ),
        ("call", "v = rsqrt(tl.abs(a - b))", ["v = tl.sqrt(tl.abs(a - b))", "v = rsqrt(a - b)"]),
        (
            "call",
            "v = min(a.max(0), tl.cdiv(n, 4))",
            ["v = max(a.max(0), tl.cdiv(n, 4))", "v = min(a.min(0), tl.cdiv(n, 4))", "v = min(a.max(0), (n // 4))"],
        ),
        (
            "arithmetic",
            "v = tl.load(x_ptr + n * 2) * (a)",
            [
                "v = tl.load(x_ptr - n * 2) * (a)",
                "v = tl.load(x_ptr + n + 2) * (a)",
                "v = tl.load(x_ptr + n * 2) / (a)",
            ],
        ),
        (
            "constant",
            "v = tl.arange(0, 4)[:, None] + tl.full((2,), 7, tl.int32)",
            ["v = tl.arange(0, 4)[:, None] + tl.full((2,), 8, tl.int32)"],
        ),
        ("comparison", "if FLAG == 2:\n  n = n + 1", ["if False:"]),
        ("comparison", "if FLAG:\n  v = n\ntl.store(y_ptr, v)", []),
        ("nan-count", "v = a != a", ["v = (a < a)"]),
        ("fast-math", 'v = tl.dot(a, b, input_precision="ieee")', ['v = tl.dot(a, b, input_precision="tf32")']),
        ("atomic", "tl.atomic_add(y_ptr, a - b, c)", ["tl.store(y_ptr, tl.load(y_ptr, mask=c) + (a - b), mask=c)"]),
        ("bounds", "for i in tl.range(1, n, 2):\n  if i:\n    return", ["for i in tl.range(1, n - 1, 2):", "pass"]),
        ("statement", "v = 1\nv += 2\nv = v.to(tl.float32)", ["pass", "v = 2"]),
        ("statement", "tl.static_assert(FLAG + 1 > 2)", []),
    ],
)
def test_what_an_operator_makes_of_a_line(tmp_path, operator, line, edited):
    assert lines(analysed(tmp_path, line, operators=[operator])) == {(operator, one) for one in edited}


PICK = "def pick(at, by):\n    return at + by\n"
SCALE = "def scale(value):\n    return value * 3\n"


@pytest.mark.parametrize(
    ("body", "helpers"),
    [
        ("j = a * 3\nk2 = j\ntl.store(y_ptr + k2, 0)", []),
        ("for i in range(n):\n  tl.store(y_ptr + j, 0)\n  j = a * 3", []),
        ("tl.store(y_ptr, 0, mask=a * 3 < n)", []),
        ("for i in range(0, n, a * 3):\n  pass", []),
        ("while v < n:\n  v = a * 3", []),
        ("if a * 3:\n  tl.debug_barrier()", []),
        ("j, b = a * 3, 0\nv = tl.load(pick(x_ptr, by=j))", [PICK]),
        ("v = tl.load(x_ptr + scale(n))", [SCALE]),
        ("v = tl.reduce(a, 0, scale)", [SCALE]),
        ("p = at_ptr + 1\ntl.store(p, a * 3)\nv = tl.load(x_ptr + tl.load(at_ptr))", []),
        ("tl.atomic_add(at_ptr, a * 3)\nwhile tl.load(at_ptr) < n:\n  pass", []),
        ("j = tl.load(at_ptr, b, other=a * 3)\nv = tl.load(x_ptr + j)", []),
        ("v = tl.load(x_ptr + tl.where(a * 3 > 0, 0, n))", []),
        ("v = tl.gather(b, a * 3, 0)", []),
        ("v = tl.inline_asm_elementwise('', '', [a * 3], tl.int32, True, 1)", []),
        ("p = tl.advance(p, (0, a * 3))", []),
        ("p.store([a * 3], b)", []),
    ],
)
def test_whatever_can_reach_an_address_a_mask_a_loop_or_a_branch_is_risky(tmp_path, body, helpers):
    sites = analysed(tmp_path, body, *helpers, operators=["constant"]).sites.values()
    assert [site.risky for site in sites if site.mutant.description == "3 made 4"] == [True]


def test_what_is_only_computed_and_stored_is_not_risky(tmp_path):
    body = "v = tl.load(x_ptr + tl.load(at_ptr), other=0, mask=a)\ntl.store(y_ptr, tl.where(v > 0, scale(v), 0))"
    program = analysed(tmp_path, body, SCALE)
    safe = lines(program, risky=False)
    assert {("constant", "return value * 4"), ("comparison", "tl.store(y_ptr, tl.where(v >= 0, scale(v), 0))")} <= safe
    assert not {operator for operator, _ in safe} & {"bounds", "stride"}
    assert ("mask", "v = tl.load(x_ptr + tl.load(at_ptr))") in lines(program, risky=True)
    uses = [(one.name, one.dtype, one.read, one.written) for one in program.parameters["k"][:3]]
    assert uses == [("x_ptr", "bfloat16", True, False), ("y_ptr", "f4", False, True), ("at_ptr", "i4", True, False)]


AWKWARD = """
    größe = tl.load(  # a comment with a + sign
        x_ptr
        + n,  # ü
        mask=(n  # < 3
              < 4),
    ); v = -größe * \\
        2
    for i in range(n):
        v += scale(v)
    tl.store(y_ptr, (v +
                     1))
"""


@pytest.mark.parametrize(("above", "indent"), [("", ""), ("\ufeff# é\nif True:\n", "\t")])
def test_the_planted_mutant_is_the_edit_that_the_report_shows(tmp_path, above, indent):
    program = pickle.loads(pickle.dumps(analysed(tmp_path, AWKWARD, SCALE, above=above, indent=indent)))
    assert len(program.sites) > 20
    for mutant, site in program.sites.items():
        tree = ast.parse(by_hand(program, site).removeprefix("\ufeff"))
        edited = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        planted = [function.text for function in Specialisation.of(program.bare(mutant)).functions]
        assert (planted == edited) == (site.mutant.operator != "epsilon"), site.mutant
        kernel = Specialisation.of(program.single(mutant)).functions[0]
        store = next(at for at, line in enumerate(kernel.text.split("\n")) if re.search(r"tl.store|pass|^ *None", line))
        assert "pass" in kernel.text or kernel.lines[store] == above.count("\n") + 11


def test_ids_survive_other_edits_and_do_not_pass_between_twins(tmp_path):
    def ids(body, **more):
        sites = analysed(tmp_path, body, operators=["arithmetic"], **more).sites
        return list(sites)

    first, second, third = ids("v = a + b\nif FLAG:\n  w = a * b\nelse:\n  w = a * b")
    moved = "n = n\nv = a+b  # sum\nif FLAG:\n  n = 1\n  w = a * b\nelse:\n  w = a * b"
    assert ids(moved, above="if 1:\n", indent="  ") == [first, second, third] and second != third
    twins = ids("v = a + b\nv = a + b\nv = a + b")
    assert len(set(twins)) == 3 and not set(twins) & set(ids("v = a + b\nv = a + b"))


def test_a_catalogued_bug_keeps_a_name_that_an_operator_has_taken_since(tmp_path):
    (tmp_path / "kernel.cl").write_text("i < n")
    entry = 'version = 1\n[[bug]]\nname = "mask"\nfile = "kernel.cl"\ndescription = "d"\nold = "<"\nnew = "<="\n'
    (tmp_path / "bugs.toml").write_text(entry)
    assert list(read_bugs(tmp_path / "bugs.toml", tmp_path)[0]) == ["mask"]


def test_a_kernel_that_no_file_holds_is_shown_in_its_own_text(tmp_path):
    program = analysed(tmp_path, "v = a + b", operators=["arithmetic"], written=False)
    ((name, text),), (site,) = program.files.items(), program.sites.values()
    assert name.startswith("<source ") and text == HEAD + "    v = a + b\n" and not program.paths
    assert (site.mutant.place.file, site.mutant.place.line, site.mutant.place.column) == (name, 2, 11)


def test_a_loop_that_can_get_no_budget_leaves_the_kernel_unmutated(tmp_path):
    helper = "def combine(a, b):\n    while a < b:\n        a += 1\n    return a\n"
    program = analysed(tmp_path, "v = tl.reduce(a * 2, 0, combine)", helper)
    assert not program.sites and len(program.unmutated) > 3
    assert {site.reason for site in program.unmutated} == {
        "the kernel hands on combine as a value, so its loops can get no budget"
    }
