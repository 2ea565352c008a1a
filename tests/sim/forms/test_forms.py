"""Each instruction on cuda-sim, against the PTX ISA and against a GPU's stored answers.

By default it runs enough forms to have each modifier and type of each instruction. `KERNELBITE_ALL_FORMS=1` runs all.
"""

import functools
import os
import re

import pytest
from ptx_cases import FAMILIES, answers
from ptx_cases.case import VERSION, each_thread, show
from ptx_cases.programs import programs, simulated

from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.source import Source
from kernelbite.devices.virtual.forms import table
from kernelbite.devices.virtual.forms.form import Opcode
from kernelbite.devices.virtual.ptx.syntax import Instruction
from kernelbite.devices.virtual.ptx.unit import Unit
from kernelbite.devices.virtual.refusal import Unsupported

ALL = bool(os.environ.get("KERNELBITE_ALL_FORMS"))
CHOSEN = {family: [case for case in cases if case.quick or ALL] for family, cases in FAMILIES.items()}
each_family = pytest.mark.parametrize("family", FAMILIES)

# Words of the tables that have no case, with the reason.
WITHOUT_A_CASE = {
    "sm_80 lacks them": {"cluster", "v8"},
    "sm_80 cannot compare it": {"bf16"},
    "the lowering adds them": {"frame", "copied", "each", "unwatched", "unless", "overflow"},
    "calls and parameters have them, in the tests of whole programs": {"param", "param::entry", "param::func"},
    "they end the thread, or print": {"trap", "brkpt", "exit", "vprintf", "__assertfail"},
}


@functools.cache
def results_of(family):
    return {
        name: columns
        for program in programs(CHOSEN[family])
        for name, columns in program.split(simulated(program.ptx, program.blocks, program.arrays())).items()
    }


def mistake(case, results):
    for output, (found, expected) in enumerate(zip(results.tolist(), case.expected(), strict=True)):
        pairs = enumerate(zip(found, expected, strict=True))
        if rows := [row for row, pair in pairs if pair[0] != pair[1] and not case.is_allowed(output, *pair)]:
            got, wanted = (show(case.outputs[output], column[rows[0]]) for column in (found, expected))
            return f"{case.describe(rows[0])}: d{output} is {got}, and not {wanted}. So in {len(rows)} threads"
    return ""


def fail_with(lines):
    if found := list(filter(None, lines)):
        pytest.fail("\n".join([f"{len(found)} cases:", *found]), pytrace=False)


@each_family
def test_results_are_what_the_isa_says(family):
    fail_with(mistake(case, results_of(family)[case.name]) for case in CHOSEN[family])


@each_family
def test_results_are_a_gpus(family):
    stored = answers.read(answers.FILE)
    fail_with(answers.disagreement(case, results_of(family)[case.name], stored) for case in CHOSEN[family])


@pytest.mark.skipif(not ALL, reason="it checks only the cases themselves: set KERNELBITE_ALL_FORMS=1")
@each_family
def test_the_assembler_takes_each_case_for_sm_80(family):
    for program in programs(CHOSEN[family]):
        if program.cases[0].version != VERSION:  # only the latest NVRTC knows them
            continue
        head, body = re.fullmatch(r"(?s).*?(\.global.*)\.visible .entry[^{]*(.*)", program.ptx).groups()
        body = re.sub(r"ld.param.u64 (\w+), \[\w+\]", r"mov.u64 \1, %0", body.replace("%", "%%"))
        text = f'extern "C" __global__ void k(char *x) {{ asm volatile(R"({{{head}{body}}})" :: "l"(x)); }}'
        assert nvrtc.compile_cubin(Source("cuda", text, ()), "sm_80").code


def test_each_entry_of_the_tables_has_a_quick_case(monkeypatch):
    """An entry is a key of one of a family's tables, or a modifier that a family looks for."""
    offered, take, used = set(), Opcode.take, {}
    monkeypatch.setattr(Opcode, "take", lambda opcode, *words: offered.update(words) or take(opcode, *words))
    for program in programs([case for cases in FAMILIES.values() for case in cases if case.quick]):
        unit = Unit(program.ptx)
        for one in unit.body(unit.functions["cases"]).statements:
            if isinstance(one, Instruction):
                used[one.opcode, len(one.outputs), len(one.inputs)] = {*one.opcode.split("."), one.name.rstrip("24")}
    missing = set()
    for family in table._FAMILIES:
        its = [words for key, words in used.items() if family.decode(opcode := Opcode(*key)) and not opcode.modifiers]
        tables = [value for name, value in vars(family).items() if re.fullmatch("_[A-Z_]+|APPROXIMATE", name)]
        keys = [key for value in tables if isinstance(value, dict | tuple) for key in value if key]
        missing |= {key for key in keys if not any(words.issuperset(key.split(".")) for words in its)}
    missing |= offered.difference(*used.values())
    assert len(offered) > 100
    assert not missing.difference(*WITHOUT_A_CASE.values()), "add a case to ptx_cases/, or a reason to WITHOUT_A_CASE"


def test_no_two_cases_have_one_name():
    names = [case.name for cases in FAMILIES.values() for case in cases]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    ("code", "lacked"),
    [
        (".reg .v2 .b32 v; ld.global.v2.b32 v, [scratch];", "the instruction ld.global.v2.b32"),
        (".reg .v2 .b32 %v; mov.b32 %v.x, a0;", "the instruction mov.b32"),
        ("vadd4.u32.u32.u32 d0.b0, a0, a0, a0;", "the instruction vadd4.u32.u32.u32"),
        ("vadd4.u32.u32.u32 d0, a0.b0123, a0, a0;", "the instruction vadd4.u32.u32.u32"),
        ("vmad.u32.u32.u32 d0, a0, a0, a0;", "the instruction vmad.u32.u32.u32"),
        ("mov.u32 d0, %pm0;", "the register %pm0"),
    ],
)
def test_what_it_lacks_is_refused_by_name(code, lacked):
    (program,) = programs([each_thread("case", "b32", "b32", None, code)])
    with pytest.raises(Unsupported, match=f"cuda-sim lacks {lacked}"):
        simulated(program.ptx, program.blocks, program.arrays())
