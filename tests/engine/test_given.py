"""What the audit says that a launch lacks. Each hard input takes its own line away, and leaves the others."""

from types import SimpleNamespace

import numpy as np
import pytest

from kernelbite.conformance.compare.narrow import dtype_named
from kernelbite.devices.device import Launch, Memory, View
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts._given import given_to
from kernelbite.mutants.languages import hints
from kernelbite.mutants.languages.program import Parameter
from kernelbite.mutants.model.given import Gap, Lack

USUAL = np.array([[1.0, 2, 3, 9], [4, 1, 8, 2], [5, 7, 1, 3]], np.float32)
OF_FLOATS = {"LARGE", "TINY_ROW", "OFFSET_ROW", "NEGATIVE", "NEGATIVE_ROW", "TIE", "ZERO_ROW", "MASKED", "NOT_FINITE"}


def given(x, *, shaped=False, threads=8, group=4, constants=None, **numbers):
    """`x` may be a view. Unless it is `shaped`, the kernel is handed bare bytes, as in OpenCL."""
    memory, whole = Memory(None, 0), x if x.base is None else x.base
    parameters = [Parameter("x", x.dtype.str[1:], True, "constant", 1)]
    parameters += [Parameter(name, value.dtype.str[1:], True, "value", 1) for name, value in numbers.items()]
    program = SimpleNamespace(
        parameters={"k": parameters}, specialised=bool(constants), constants=lambda: dict(constants or {})
    )
    views = (View(x.ctypes.data - whole.ctypes.data, b"", x.dtype.name, x.shape, x.strides),) if shaped else ()
    launch = Launch(Source("opencl", ""), "k", (threads,), (group,), (memory, *numbers.values()), views=views)
    shots = SimpleNamespace(before={memory: whole.reshape(-1).view(np.uint8)}, has_changed=lambda _: False)
    return given_to(program, launch, shots)


def lacks(found, *parameters):
    return {gap.lack.name for gap in found.gaps if gap.parameters == parameters}


@pytest.mark.parametrize("shaped", [False, True])
@pytest.mark.parametrize(
    ("row", "has"),
    [
        ([4, 1, 8, 2], set()),
        ([4, 1, 300, 2], {"LARGE"}),
        ([4e-5, 1e-5, 8e-5, 0], {"TINY_ROW"}),
        ([104, 101, 108, 102], {"OFFSET_ROW"}),
        ([4, -1, 8, 2], {"NEGATIVE"}),
        ([-4, -1, -8, -2], {"NEGATIVE", "NEGATIVE_ROW"}),
        ([8, 1, 8, 2], {"TIE"}),
        ([0, 0, 0, 0], {"ZERO_ROW", "TIE"}),
        ([4, -np.inf, 8, 2], {"MASKED", "NOT_FINITE", "NEGATIVE", "LARGE"}),
        ([4, np.nan, 8, 2], {"NOT_FINITE"}),
    ],
)
def test_one_hard_row_closes_its_own_gap(row, has, shaped):
    x = USUAL.copy()
    x[1] = row
    found = given(x, shaped=shaped, **({} if shaped else {"width": np.int32(4)}))
    assert lacks(found, "x") == OF_FLOATS - has
    assert lacks(found.joined(given(USUAL, shaped=True)), "x") == OF_FLOATS - has


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "complex64", "int8", "uint64", "bool"])
def test_any_type_has_its_range_whatever_numpy_is_told_to_raise(dtype):
    x = np.array([[0, 1], [1, 1]]).astype(dtype_named(dtype))
    with np.errstate(all="raise"):
        assert given(x, shaped=True).ranges["x"] == (0, 1)
        if "float" in dtype:
            assert "x" not in given(np.full_like(x, np.nan), shaped=True).ranges


def test_only_the_elements_of_a_view_count():
    whole = np.hstack([np.full((3, 2), -1e9, np.float32), USUAL])
    found = given(whole[:, 2:], shaped=True, width=np.int32(4), rows=np.int32(6), stride=np.int32(6))
    assert found.ranges["x"] == (1, 9) and lacks(found, "x") == OF_FLOATS and not lacks(found, "stride")


def test_sizes_strides_and_blocks():
    i = np.int32
    square = given(USUAL, threads=4, height=i(4), width=i(4), pitch=i(4), pad=i(0), gain=np.float32(1), n=np.int64(7))
    assert square.gaps >= {
        Gap(Lack.OBLONG, ("height", "width")),
        Gap(Lack.STRIDED, ("pitch",)),
        Gap(Lack.PARTIAL_BLOCK, ("width",)),
        Gap(Lack.OTHER_THAN_0, ("pad",)),
        Gap(Lack.OTHER_THAN_1, ("gain",)),
        Gap(Lack.WIDE, ("n",)),
        Gap(Lack.SECOND_BLOCK),
    }
    odd = given(USUAL, height=i(5), width=i(3), pitch=i(7), pad=i(2), gain=np.float32(0.5), n=np.int64(2**31 + 1))
    assert {gap.parameters for gap in square.joined(odd).gaps} == {("x",)}
    assert square.joined(odd).values_of("width") == "from 3 to 4"


def test_a_tile_that_is_compiled_in_is_the_block():
    assert "PARTIAL_BLOCK" in lacks(given(USUAL, group=128, constants={"BLOCK": 16}, n=np.int32(48)), "n")
    assert "PARTIAL_BLOCK" not in lacks(given(USUAL, group=8, constants={"BLOCK": 16}, n=np.int32(40)), "n")


def test_a_launch_without_a_parameter_says_nothing_of_it():
    assert lacks(given(USUAL, pad=np.int32(0)).joined(given(USUAL)), "pad") >= {"OTHER_THAN_0"}


def test_names_are_followed_through_statements_of_several_lines():
    text = """x = tl.load(
        x_ptr + at, mask=at < n,
    )
    w = tl.load(w_ptr + at)
    total = (tl.sum((x * x).to(tl.float32), 0)
             / n)
    y = w / tl.sqrt(total + eps)"""
    code = hints.Code([hints.line_of("k.py", number, line) for number, line in enumerate(text.split("\n"), 1)])
    assert {"x_ptr", "n"} <= set(code.feeding(["total"])) and "w_ptr" not in code.feeding(["total"])
    divisions = code.uses(hints.DIVISION, {"x_ptr", "w_ptr"}, {"n"})
    assert {name: line.number for name, line in divisions.items()} == {"": 7, "x_ptr": 7}


def test_an_index_feeds_a_line_and_is_not_its_value():
    text = ["long base = starts[r] * n;", "top = fmax(top, x[base + order[j]]);"]
    code = hints.Code([hints.line_of("k.cl", number, line) for number, line in enumerate(text, 1)])
    assert {"x", "starts", "order"} <= set(code.feeding(["top"]))
    assert code.uses(hints.MAXIMUM, {"x", "starts", "order"}, {"n"}).keys() == {"", "x"}
