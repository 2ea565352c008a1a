"""Memory that nothing wrote, copies that nobody waited for, streams that nothing orders, and the cap."""

import numpy as np
import pytest

from kernelbite.core.errors import InputError
from kernelbite.devices.faults import KernelFault, listening
from kernelbite.devices.source import Source
from kernelbite.devices.virtual import memory, streams
from kernelbite.devices.virtual.checks import ALL_CHECKS, LIBRARY_CHECKS
from kernelbite.devices.virtual.device import simulator

SOURCE = Source(
    "cuda",
    """#include <cuda_pipeline_primitives.h>
#define KERNEL(name) extern "C" __global__ void name(int *x, int *y, int first, int step)
#define AT first + step * threadIdx.x
KERNEL(fill) { x[AT] = 1; }
KERNEL(twice) { y[AT] = 2 * x[AT]; }
KERNEL(count) { atomicAdd(x, 1); }
KERNEL(staged) {
    __shared__ __align__(16) int s[2][8];
    for (int n = 0, t = threadIdx.x; n < 2; n++) {
        if (t < 2) __pipeline_memcpy_async(&s[n][4 * t], x + 8 * n + 4 * t, 16);
        __pipeline_commit();
    }
    if (first) __pipeline_wait_prior(0); else __pipeline_wait_prior(1);
    if (step) __syncthreads();
    y[threadIdx.x] = s[0][7 - threadIdx.x] + s[1][threadIdx.x];
}""",
)


def launch(name, x, y=None, first=0, step=1, **options):
    arguments = [
        *(np.uint64(one.ptr if one else 0).tobytes() for one in (x, y)),
        *(np.int32(n).tobytes() for n in (first, step)),
    ]
    simulator(checks=ALL_CHECKS).kernel(SOURCE, name).launch((1, 1, 1), (8, 1, 1), arguments, names="xy", **options)


@pytest.fixture
def x():
    return memory.Allocation(64)


@pytest.fixture
def y():
    return memory.Allocation(64)


def test_a_read_of_what_no_kernel_wrote(x, y):
    launch("fill", x, step=2, checks=LIBRARY_CHECKS)
    launch("twice", x, y, step=2)
    with pytest.raises(
        KernelFault, match=r"global memory that was never written at kernel.cu:5: thread 1 .* byte 4 of `x`"
    ):
        launch("twice", x, y)
    with pytest.raises(KernelFault, match=r"never written at kernel\.cu:6"):
        launch("count", memory.Allocation(4))
    launch("twice", x, y, checks=LIBRARY_CHECKS)


def test_new_memory_has_nothing_of_what_was_freed():
    """More is freed than is kept for reuse, and some of it is asked for again."""
    for size in [64, 70_001, 70_008, *range(5 << 20, 6 << 20, 1 << 16)] * 2 + [(6 << 20) - (1 << 16), 70_008, 70_001]:
        block = memory.Allocation(size)
        assert not block.bytes().any() and memory.never_written(block.ptr) == size
        memory.fill(block.ptr + 1, 7, size - 1)
        assert memory.never_written(block.ptr) == 1
        del block


def test_a_copy_carries_what_was_written_and_what_was_not(x, y):
    source = memory.Allocation(64)
    memory.fill(source.ptr, 1, 36)
    memory.copy(x.ptr, source.ptr, 64)
    launch("twice", x, y, first=1)
    assert y.bytes().view(np.int32)[1:9].tolist() == [0x02020202] * 8
    with pytest.raises(KernelFault, match="thread 7 of block 0 reads byte 36"):
        launch("twice", x, y, first=2)


def test_an_asynchronous_copy_must_be_waited_for_and_then_shared(x, y):
    given = np.arange(16, dtype=np.int32)
    memory.copy(x.ptr, given.ctypes.data, 64)
    launch("staged", x, y, first=1, step=1)
    assert y.bytes().view(np.int32)[:8].tolist() == [15] * 8
    with pytest.raises(KernelFault, match=r"a race on byte 32 of shared `s`: .* has not waited for its copy"):
        launch("staged", x, y, first=0, step=1)
    with pytest.raises(KernelFault, match=r"a race on byte \d+ of shared `s`: .* wrote it"):
        launch("staged", x, y, first=1, step=0)
    launch("staged", x, y, first=1, step=1)


def by_event(one, other):
    other.wait(one.record())


def through_a_third(one, other):
    third = streams.Stream(non_blocking=True)
    third.wait(one.record())
    other.wait(third.record())


def through_the_default_stream(one, other):
    streams.DEFAULT.record()


ORDERS = {
    by_event: True,
    through_a_third: True,
    lambda one, other: one.synchronize(): True,
    lambda one, other: one.record().synchronize(): True,
    lambda one, other: streams.synchronize(): True,
    lambda one, other: None: False,
    lambda one, other: other.synchronize(): False,
    lambda one, other: one.wait(other.record()): False,
    through_the_default_stream: False,
}


@pytest.mark.parametrize("between", ORDERS)
def test_what_orders_two_streams(x, y, between):
    one, other = streams.Stream(non_blocking=True), streams.Stream(non_blocking=True)
    with listening() as findings:
        launch("fill", x, stream=one)
        between(one, other)
        launch("twice", x, y, stream=other)
    said = f"byte 0 of `x`: fill on stream {one.name} writes it, and then twice on stream {other.name} reads it"
    assert [said in finding for finding in findings] == [True] * (not ORDERS[between])


def test_an_event_stands_for_the_work_before_it_alone(x, y):
    one, other = streams.Stream(), streams.Stream()
    event = one.record()
    launch("fill", x, stream=one)
    other.wait(event)
    with pytest.raises(KernelFault, match="two streams"):
        other.touch(x.ptr + 31, 4, False, "a copy")


@pytest.mark.parametrize("non_blocking", [False, True])
def test_the_default_stream_waits_for_blocking_ones_and_they_for_it(x, y, non_blocking):
    with listening() as findings:
        launch("fill", x)
        launch("twice", x, y, stream=streams.Stream(non_blocking))
        streams.DEFAULT.touch(y.ptr, 64, False, "a copy to the host")
    assert len(findings) == 2 * non_blocking


def test_streams_may_share_a_buffer_if_they_share_no_byte_that_is_written(x, y):
    memory.fill(x.ptr, 0, 64)
    for first in (0, 1):
        launch("twice", x, y, first=first, step=2, stream=streams.Stream())
    launch("twice", x, memory.Allocation(64), stream=streams.Stream())
    streams.synchronize()
    for _ in range(2):
        launch("count", x, stream=streams.Stream())
    with pytest.raises(KernelFault, match="atomically updates it, and then twice"):
        launch("twice", x, y, stream=streams.Stream())


def test_many_reads_do_not_hide_a_write_from_another_stream(x, y):
    one = streams.Stream()
    launch("fill", x, stream=one)
    for byte in range(100):
        one.touch(x.ptr + byte % 64, 1, False, "a copy")
    with pytest.raises(KernelFault, match=f"fill on stream {one.name} writes it"):
        launch("twice", x, y, stream=streams.Stream())


def test_memory_has_a_cap(monkeypatch):
    monkeypatch.setenv(memory.CAP, f"{memory.Allocation.used // 2**20 + 8}M")
    kept = memory.Allocation(6 << 20)
    with pytest.raises(memory.OutOfMemoryError, match=memory.CAP):
        memory.Allocation(6 << 20)
    del kept
    assert memory.Allocation(6 << 20).ptr
    monkeypatch.setenv(memory.CAP, "plenty")
    with pytest.raises(InputError, match="not 'plenty'"):
        memory.Allocation(1)
