"""A program's launches are replayed only if all that they read and write is in their buffers."""

import pytest

LINK = "typedef struct { __global int *p; } Link;"


@pytest.mark.parametrize(
    ("outside", "body", "replayable"),
    [
        ("", "__global int *p = x + 1, *none = 0; if (p != (__global int *)0) *(__global float *)p = 3.0f;", True),
        ("__constant int a[] = {1, 2};", "__local int tile[2]; *tile = a[*x]; *x = *tile * 3;", True),
        ("static int twice(__global int *x) { int n = *x; return n * 2; }", "*x = x && !!x ? twice(x) : 0;", True),
        ("", "*(__global int *)*(__global ulong *)x = 3;", False),
        ("", "__global int *p = *(__global ulong *)x; *p = 3;", False),
        (LINK, "*((__global Link *)x)->p = 3;", False),
        ("", "**(__global int *__global *)x = 3;", False),
        ("", "*((__global int *__global *)x)[1] = 3;", False),
        ("", "*x = (size_t)x % 16 ? 3 : 4;", False),
        ("__global int kept;", "kept += *x * 3;", False),
        ("void add(int n) { static __global int kept; kept += n; }", "add(*x * 3);", False),
    ],
)
def test_what_lies_beyond_the_buffers(program_of, outside, body, replayable):
    text = f"{outside}\n__kernel void k(__global int *x) {{ {body} }}"
    program = program_of(text, options=("-cl-std=CL2.0",))
    assert program.sites
    assert program.replayable == replayable
