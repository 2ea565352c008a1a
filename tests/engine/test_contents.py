"""Comparing buffers, and guarding them: exact to the bit, and in little more memory than they take."""

import math
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from kernelbite.devices.device import Launch, Memory
from kernelbite.devices.registry import get_device
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts._contents import constant_inputs, largest_change, same_bits
from kernelbite.mutants.languages.program import Parameter

MEMORY = Memory(None, 0)
LAUNCH = Launch(Source("opencl", ""), "k", (1,), None, (MEMORY,))
LONG = 1 << 24


def compare(function, one, other, dtype=None):
    program = SimpleNamespace(
        untyped="u1", parameters={"k": [Parameter("y", dtype or one.dtype.str[1:], True, "global", 1)]}
    )
    return function(program, LAUNCH, {MEMORY: one.view(np.uint8)}, {MEMORY: other.view(np.uint8)})


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4"])
def test_the_change_is_above_zero_whichever_bit_differs(dtype):
    values = [0, 1, -7] if dtype == "i4" else [0.0, 1.0, np.nan, np.inf, np.finfo(dtype).max]
    sound = np.append(np.array(values, dtype).view(np.uint8), np.uint8(0))  # with a byte of no element
    assert compare(largest_change, sound, sound.copy(), dtype) == 0
    for bit in range(8 * sound.size):
        mutated = sound.copy()
        mutated[bit // 8] ^= 1 << bit % 8
        assert compare(largest_change, sound, mutated, dtype) > 0, bit


def test_only_nans_may_differ_behind_the_switch():
    assert compare(same_bits, np.array([np.nan, 1]), np.array([-np.nan, 1]))
    assert not compare(same_bits, np.array([np.nan, 0.0]), np.array([-np.nan, -0.0]))
    assert not compare(same_bits, np.array([np.nan, 1]), np.array([1, np.nan]))
    assert compare(largest_change, np.array([np.nan, 0.0]), np.array([-np.nan, -0.0])) < 1e-300
    assert compare(largest_change, np.array([np.nan, 1]), np.array([1.0, 1])) == math.inf


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_long_buffers_are_read_to_the_end_and_never_copied():
    sound = np.full(LONG, 8, np.float32)
    sound[-1] = 1
    mutated = sound * np.float32(1.125)
    mutated[-1] = 3
    change, peak = peak_of(lambda: compare(largest_change, sound, mutated))
    assert change == (3 - 1) / 8 and peak < sound.nbytes / 4
    mutated[:-1] = 8
    same, peak = peak_of(lambda: compare(same_bits, sound, mutated))
    assert not same and peak < sound.nbytes / 16
    inputs, peak = peak_of(lambda: list(compare(constant_inputs, sound, sound)))
    assert inputs == [("y", None)] and peak < sound.nbytes / 16


STRAY = Source(
    "opencl",
    """
    kernel void k(global int *a, global int *b, int read, int write) {
        a[1024] = 5;
        b[1] = *(volatile global int *)b;
        a[0] = a[read];
        b[write] = 1;
    }
    """,
)


def guarded(a, b, read, write, fill=0x5B):
    device, findings = get_device("opencl"), []
    launch = Launch(STRAY, "k", (1,), (1,), (a, b, np.int32(read), np.int32(write)))
    with device.guarded(launch, findings, fill) as safe:
        device.execute(safe)
    return findings


@pytest.mark.parametrize(("options", "outside"), [({}, 0x5B5B5B5B), ({"fill": 0}, 0)])
def test_a_stray_read_sees_the_fill_and_a_stray_write_is_listed(options, outside):
    device = get_device("opencl")
    a, b = device.upload(np.ones(2048, np.int32)), device.upload(np.ones(2, np.int32))
    assert guarded(a, b, -1, 2, **options) == ["guard band: k wrote past the end of argument 2"]
    assert device.download(a).view(np.int32)[[0, 1024]].tolist() == [outside, 5]
    assert guarded(a, b, 0, -3, **options) == ["guard band: k wrote before the start of argument 2"]


def test_guarded_buffers_that_overlap_still_do_and_take_one_copy():
    device = get_device("opencl")
    whole = device.upload(np.zeros(LONG // 4, np.int32))
    part = device.view(whole, 4096, 4096)
    device.module(STRAY)
    findings, peak = peak_of(lambda: guarded(whole, part, 0, 2))
    assert device.download(part).view(np.int32)[:4].tolist() == [5, 5, 1, 0]
    assert not findings and peak < whole.nbytes / 4
