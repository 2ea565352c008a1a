"""What Triton does on a GPU. On the simulator, a finding or a warning in any of these would be a false one."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.filterwarnings("error::kernelbite.devices.virtual.refusal.SimulationWarning")


@triton.jit
def scale(x, factor, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < n) * factor, mask=at < n)


@pytest.mark.parametrize(("block", "dtype"), [(8, torch.float32), (64, torch.bfloat16), (1024, torch.float16)])
def test_in_place_with_spare_lanes_and_warps(block, dtype):
    x = torch.randn(100, device="cuda", dtype=dtype)
    expected = x * 1.1
    scale[(triton.cdiv(100, block),)](x, 1.1, 100, block)
    assert torch.equal(x, expected)


def test_torch_compile():
    def compute(x):
        y = x.sin() + 1
        scale[(1,)](y, 2.0, 64, 64)
        torch._dynamo.graph_break()
        return y.softmax(1)[y[:, 0] > 2]

    x = torch.linspace(-3, 3, 64, device="cuda").view(8, 8)
    assert_close(torch.compile(compute)(x), (2 * x.cpu().sin() + 2).softmax(1)[4:], check_device=False)
    torch.compiler.reset()


def test_an_empty_grid_and_a_cpu_tensor():
    scale[(0,)](torch.empty(0, device="cuda"), 1.1, 0, 8)
    with pytest.raises(ValueError, match="cpu tensor"):
        scale[(1,)](torch.ones(8), 1.1, 8, 8)


@triton.jit
def sines(x):
    at = tl.arange(0, 128)
    tl.store(x + at, libdevice.sin(tl.load(x + at)))


def test_the_sine_of_large_numbers_goes_through_local_memory():
    x = torch.logspace(0, 30, 128, device="cuda")
    expected = x.double().sin().float()
    sines[(1,)](x)
    assert_close(x, expected)


@triton.jit
def padded_quotients(x, y, out, n):
    at = tl.arange(0, 64)
    quotients = tl.load(x + at) // tl.load(y + at, mask=at < n, other=0)
    tl.store(out, tl.sum(tl.where(at < n, quotients, 0)))


def test_padding_that_is_loaded_and_lanes_that_divide_by_zero():
    x, y, out = (torch.empty(size, dtype=torch.int32, device="cuda") for size in (64, 5, 1))
    x[:5], y[:] = 12, 4
    padded_quotients[(1,)](x, y, out, 5)
    assert out.item() == 15


@triton.jit
def add_under_a_lock(total, lock):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    at = tl.arange(0, 256)
    tl.store(total + at, tl.load(total + at) + at)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_lock():
    total, lock = (torch.zeros(size, dtype=torch.int32, device="cuda") for size in (256, 1))
    add_under_a_lock[(3,)](total, lock)
    assert total.tolist() == list(range(0, 768, 3))


@triton.jit
def product(a, b, out, depth):
    total = tl.zeros((32, 32), tl.float32)
    for start in range(0, depth, 16):
        total = tl.dot(a.load([0, start]), b.load([start, 0]), total)
    tl.store(out[0] + tl.arange(0, 32)[:, None] * out[1] + tl.arange(0, 32), total)


def test_a_product_through_descriptors_and_a_tuple():
    a, b = (torch.randn(shape, device="cuda", dtype=torch.float16) for shape in ((32, 72), (72, 32)))
    out = torch.empty(32, 32, device="cuda")
    product[(1,)](TensorDescriptor.from_tensor(a, [32, 16]), TensorDescriptor.from_tensor(b, [16, 32]), (out, 32), 72)
    assert_close(out, a.float() @ b.float(), atol=1e-4, rtol=1e-4)


def set_the_block(arguments):
    arguments["x"].block_shape = [arguments["BLOCK"]]


@triton.autotune([triton.Config({"BLOCK": size}, pre_hook=set_the_block) for size in (16, 32)], key=[])
@triton.jit
def number_them(x, BLOCK: tl.constexpr):
    x.store([0], tl.arange(0, BLOCK))


def test_a_tuned_kernel_whose_hook_sets_a_descriptor():
    x = torch.zeros(16, dtype=torch.int32, device="cuda")
    number_them[(1,)](TensorDescriptor.from_tensor(x, [4]))
    assert x.tolist() == list(range(16))


@triton.jit
def bits(out, seed):
    at = tl.arange(0, 256)
    zero = tl.zeros_like(at).to(tl.uint32)
    first, _, _, _ = tl.philox(seed, zero + 1, zero, at.to(tl.uint32), zero)
    tl.store(out + at, first.to(tl.uint32) % 1000)


def test_torchs_second_draw_is_tritons_philox_at_the_next_counter():
    torch.manual_seed(seed := 2**40 + 7)
    out = torch.randint(1000, (256,), device="cuda")
    bits[(1,)](out, seed)
    assert torch.equal(out, torch.randint(1000, (256,), device="cuda"))
