"""What only `cuda-sim` does: findings, refusals, and the choice of an autotuned kernel's settings."""

import inspect
import resource

import pytest
import torch
import triton
import triton.language as tl

from kernelbite.devices.faults import KernelFault
from kernelbite.devices.virtual import refusal
from kernelbite.devices.virtual.triton import census
from kernelbite.gpu_impl import ops, torch_ops


@triton.jit
def move(source, target, shift):
    at = tl.arange(0, 128)
    values = tl.load(source + at + shift)
    tl.store(target + at, values + tl.program_id(0))


def line(words):
    lines, first = inspect.getsourcelines(move.fn)
    return f"on_the_simulator.py:{first + next(n for n, text in enumerate(lines) if words in text)}"


def numbers(size=128):
    return torch.arange(size, dtype=torch.float32, device="cuda")


def test_a_stray_read():
    with pytest.raises(KernelFault, match=f"read out of bounds at {line('tl.load')}.* byte 512 of `source`"):
        move[(1,)](numbers(), numbers(), 1)


def test_a_race_between_programs():
    with pytest.raises(KernelFault, match=f"race on byte 0 of `target`.* at {line('tl.store')}"):
        move[(2,)](numbers(), numbers(), 0)


def test_a_race_between_the_warps_of_a_program():
    x = numbers(129)
    with pytest.raises(KernelFault, match=f"race .*{line('tl.load')}"):
        move[(1,)](x, x, 1)


WRITERS = {
    "fill": lambda x: x.fill_(1),
    "out": lambda x: torch.add(numbers(), 1, out=x),
    "from the host": lambda x: x.copy_(torch.ones(128)),
    "random": lambda x: x.normal_(),
    "two strided halves": lambda x: (x[::2].zero_(), x[1::2].zero_()),
    "resized": lambda x: x.zero_().resize_(999),
    "a kernel": lambda x: move[(1,)](numbers(), x, 0),
    "storage": lambda x: x.untyped_storage().copy_(numbers().untyped_storage()),
}
NOT_ALL = {
    "empty": (lambda x: None, 0),
    "one strided half": (lambda x: x[::2].zero_(), 4),
    "columns": (lambda x: x.view(8, 16)[:, :5].zero_(), 20),
    "grown": (lambda x: x.set_(numbers(3)).resize_(128), 12),
}


@pytest.mark.parametrize("name", WRITERS)
def test_what_torch_writes_counts_as_written(name):
    x, out = torch.empty(128, device="cuda"), numbers()
    WRITERS[name](x)
    move[(1,)](x, out, 0)
    assert torch.equal(out, x[:128])


@pytest.mark.parametrize("name", NOT_ALL)
def test_the_rest_does_not(name):
    x, (write, byte) = torch.empty(128, device="cuda"), NOT_ALL[name]
    write(x)
    with pytest.raises(KernelFault, match=f"never written at {line('tl.load')}.* byte {byte} of `source`"):
        move[(1,)](x, numbers(), 0)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (512, 16, 8)], key=[])
@triton.jit
def add_the_block(out, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK < 100)
    tl.atomic_add(out, BLOCK)


def test_the_autotuner_takes_the_first_settings_that_compile():
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    add_the_block[(1,)](out)
    assert out.item() == 16


@triton.jit
def narrow(x):
    tl.store(x, tl.load(x).to(tl.float8e4nv).to(tl.float32))


LACKED = {
    "type fp8e4nv, which needs a newer GPU": lambda: narrow[(1,)](numbers()),
    "num_ctas > 1, which needs a newer GPU": lambda: move[(1,)](numbers(), numbers(), 0, num_ctas=2),
    "memory_summary": torch.cuda.memory_summary,
    "CUDA graphs": torch.cuda.CUDAGraph,
    "memorySnapshot": torch.cuda.memory_snapshot,
    "sparse": lambda: numbers().to_sparse(),
    "_thnn_fused_gru_cell": lambda: torch.ops.aten._thnn_fused_gru_cell(*[numbers()] * 3),
    "smaller tensors, or raise KERNELBITE_SIM_MEMORY": lambda: torch.empty(8 << 30, device="cuda"),
}


@pytest.mark.parametrize("what", LACKED)
def test_what_is_not_served_is_refused(what):
    with pytest.raises((refusal.Unsupported, torch.OutOfMemoryError)):
        LACKED[what]()
    assert what in refusal.lacked.pop()


def test_a_result_too_large_for_the_device_is_not_made_on_the_host_either(monkeypatch):
    monkeypatch.setenv("KERNELBITE_SIM_MEMORY", "64M")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(torch.OutOfMemoryError):
        numbers(1 << 15)[:, None] * numbers(1 << 13)
    assert "smaller tensors" in refusal.lacked.pop()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 1 << 19  # in KiB, half of the result
    assert torch.empty(1 << 28).device.type == "cpu"


def test_a_launch_that_would_take_too_long(monkeypatch):
    monkeypatch.setenv("KERNELBITE_SIM_STEPS", "1")
    with pytest.raises(refusal.Unsupported, match=r"smaller tensors, or raise KERNELBITE_SIM_STEPS from 1"):
        add_the_block[(1 << 22,)](torch.zeros(1, dtype=torch.int32, device="cuda"))
    refusal.lacked.clear()


def test_an_interpreted_kernel_counts_as_one_that_was_not_launched(monkeypatch):
    monkeypatch.setattr(census, "first", "")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    triton.jit(narrow.fn)
    assert census.first.startswith("narrow (which TRITON_INTERPRET keeps")


def test_tensors_that_only_a_cycle_holds_make_room(monkeypatch):
    monkeypatch.setenv("KERNELBITE_SIM_MEMORY", "64M")
    for _ in range(3):
        cycle = [torch.empty(10 << 20, device="cuda")]
        cycle.append(cycle)
        del cycle
    assert not refusal.lacked


def test_cupy_launches_on_a_tensor():
    import cupy

    x = numbers(4)
    kernel = cupy.RawKernel('extern "C" __global__ void k(float *x) { x[threadIdx.x] *= 2; }', "k")
    kernel((1,), (4,), (x.data_ptr(),))
    kernel((1,), (4,), (cupy.asarray(x),))
    kernel((1,), (4,), (cupy.from_dlpack(x),))
    assert x.tolist() == [0, 8, 16, 24]


def test_tensors_from_cupy():
    import cupy

    array = cupy.arange(4.0)
    for tensor in (torch.as_tensor(array, device="cuda"), torch.from_dlpack(array)):
        assert tensor.is_cuda
        tensor += 1
    assert array.get().tolist() == [2, 3, 4, 5]


def test_our_own_ops_go_through_cupy():
    x = torch.linspace(-0.3, 0.3, 8).view(2, 4)
    for op in (torch_ops.lorentz_project, ops.lorentz_project):
        got = op(x.cuda(), 1.0)
        assert got.is_cuda and got.tolist() == ops.lorentz_project(x.numpy(), 1.0).tolist()
