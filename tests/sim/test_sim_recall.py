"""A launch that is recalled leaves what the simulated one would, on other buffers too."""

import numpy as np
import pytest

from kernelbite.devices.faults import KernelFault, listening
from kernelbite.devices.source import Source
from kernelbite.devices.virtual import memory, recall, streams
from kernelbite.devices.virtual.checks import ALL_CHECKS
from kernelbite.devices.virtual.device import simulator

N = 20480
SOURCE = Source(
    "cuda",
    """__device__ int shift, kb_ours;
#define KERNEL(name) extern "C" __global__ void name(int *x, int *y, int n)
#define EACH for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += n)
KERNEL(twice) { kb_ours = 7; EACH y[i] = 2 * x[i] + shift; }
KERNEL(add) { EACH y[i] += x[i]; }
KERNEL(race) { EACH y[0] = i; }
KERNEL(point) { *(int **)y = x; }
KERNEL(follow) { y[0] = **(int **)x; }
KERNEL(say) { if (!blockIdx.x && !threadIdx.x) printf("said\\n"); }""",
)
X = np.arange(N, dtype=np.int32) + 2**20  # two smaller ones can spell an address, and such an output is not kept


class Launcher:
    def __init__(self, folder):
        self.recalled, self.folder = [], folder

    def __call__(self, name, x, y, n=N, offset=0, **options):
        """Returns whether it was recalled."""
        arguments = [np.uint64(x.ptr + offset).tobytes(), np.uint64(y.ptr).tobytes(), np.int32(n).tobytes()]
        self.recalled.clear()
        with recall.Recall(self.folder, self.recalled.append).active():
            simulator(checks=ALL_CHECKS).kernel(SOURCE, name).launch(
                (N // 256, 1, 1), (256, 1, 1), arguments, **options
            )
        return bool(self.recalled)


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.setattr(recall, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(recall, "_GAIN", 0)
    values(variable("shift"))[:] = 0
    return Launcher(tmp_path)


def buffer(content=None):
    made = memory.Allocation(4 * N, written=content is not None)
    values(made)[:] = 0 if content is None else content
    return made


def values(allocation):
    return allocation.bytes().view(np.int32)


def variable(name):
    return simulator(checks=ALL_CHECKS).module(SOURCE).variable(name)


def test_what_an_output_held_before_does_not_matter_if_all_of_it_is_written(launch):
    assert not launch("twice", buffer(X), buffer(5))
    values(variable("kb_ours"))[:] = 0
    y = buffer()
    assert launch("twice", buffer(X), y)
    np.testing.assert_array_equal(values(y), 2 * X)
    assert (memory.never_written(y.ptr), values(variable("kb_ours"))[0]) == (0, 7)


def test_anything_that_decides_the_result_is_told_apart(launch):
    other, n = np.where(X[9000] == X, 1, X), N - 1
    for x, y, offset, shift, count in ((X, 5, 0, 0, n), (other, 5, 0, 0, n), (X, 6, 0, 0, n), (X, 5, 4, 0, n),
                                       (X, 5, 0, 3, n), (X, 5, 0, 0, n - 1)):  # fmt: skip
        values(variable("shift"))[:] = shift
        for again in (False, True):
            out = buffer(y)
            assert launch("twice", buffer(x), out, count, offset) == again
            np.testing.assert_array_equal(values(out), [*(2 * x[offset // 4 :][:count] + shift), *[y] * (N - count)])


def test_an_output_that_is_read_matters(launch):
    for before in (1, 2):
        y = buffer(before)
        assert not launch("add", buffer(X), y)
        np.testing.assert_array_equal(values(y), X + before)
    assert not launch("add", y, y)


def test_unwritten_memory_stays_so(launch):
    assert not launch("twice", buffer(X), buffer(), 100)
    y = buffer()
    assert launch("twice", buffer(X), y, 100)
    assert not launch("twice", buffer(values(y)), buffer(), 101)  # the same bytes, all written
    launch("twice", y, buffer(), 100)
    with pytest.raises(KernelFault, match=r"never written .* reads byte 400"):
        launch("twice", y, buffer(), 101)


def test_a_recalled_launch_races_with_another_stream(launch):
    x, y, first, second = buffer(X), buffer(), streams.Stream(), streams.Stream()
    launch("twice", x, y, stream=first)
    with listening() as findings:
        assert launch("twice", x, y, stream=second)
    assert "two streams that nothing orders" in findings[0]


def test_what_cannot_be_kept_is_done_again(launch, capfd):
    x, y, target = buffer(X), buffer(0), buffer(1)
    with listening() as findings:
        assert not any(launch(name, buffer(X), buffer(0)) for name in ("race", "point", "say") * 2)
    assert (len(findings), capfd.readouterr().out) == (2, "said\n" * 2)
    x.bytes()[:8] = np.frombuffer(np.uint64(target.ptr).tobytes(), np.uint8)
    for value in (1, 2):
        values(target)[0], values(y)[0] = value, 0
        launch("follow", x, y)
        assert values(y)[0] == value


def test_the_oldest_contents_make_room(launch, monkeypatch, tmp_path):
    monkeypatch.setattr(recall, "_MOST_BYTES", 6 * N)
    assert [launch("twice", buffer(x), buffer()) for x in (1, 2, 2, 1)] == [False, False, True, False]
    assert len(list(tmp_path.glob("*.bytes"))) == 1
