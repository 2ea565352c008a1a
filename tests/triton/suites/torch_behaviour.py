"""What torch does on a GPU. The references are its CPU ops, and a GPU passes these tests too."""

import copy
import io

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close


def test_the_device():
    x = torch.arange(6, device="cuda")
    assert torch.cuda.is_available() and torch.accelerator.current_accelerator().type == "cuda"
    assert x.is_cuda and x.device == torch.device("cuda", 0) and torch.ones(1, device=0).is_cuda
    assert repr(x) == "tensor([0, 1, 2, 3, 4, 5], device='cuda:0')"
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        x.numpy()
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.arange(6)
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:99")
    assert x[torch.tensor([5, 1])].tolist() == [5, 1] and (x * torch.tensor(2)).sum().item() == 30


def grown(x):
    return torch.cat([x, x], out=x.new_empty(0))


def written_through_a_view(x):
    x.t()[1:].mul_(2)
    x[x > 20] = -1
    return x


OPS = {
    "out that grows": grown,
    "out with another layout": lambda x: torch.add(x.t(), 1, out=x.new_empty(0)),
    "views": written_through_a_view,
    "resize": lambda x: x.resize_(40)[:12],
    "number with no axes": lambda x: x[0, 1] % 0.3,
    "several results": lambda x: tuple(x.sort(dim=0, descending=True)),
    "shape from data": lambda x: x.nonzero(),
    "conjugate": lambda x: (x * 1j).conj() @ (x + 1j).t(),
    "foreach": lambda x: torch._foreach_add([x, x.t()], 2),
    "convolution": lambda x: functional.conv2d(x[None, None], x[None, None, :2, :2]),
    "its gradient": lambda x: torch.func.grad(lambda x: functional.conv1d(x[None], x[None, :, :2]).sum())(x),
    "attention": lambda x: functional.scaled_dot_product_attention(*[x[None, None] / 9] * 3, is_causal=True),
    "masked attention": lambda x: functional.scaled_dot_product_attention(*[x[None] / 9] * 3, x[:, :3] % 2 == 0),
    "rms norm": lambda x: torch.autograd.grad(functional.rms_norm(x.requires_grad_(), (4,)).sum(), x),
    "solve": lambda x: torch.linalg.solve(x[:, :3] + torch.eye(3, device=x.device), x),
    "fp8": lambda x: x.to(torch.float8_e4m3fn).float(),
    "copy": copy.deepcopy,
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_gives_what_the_cpu_gives(name):
    x = torch.arange(12.0).view(3, 4)
    got, expected = OPS[name](x.cuda()), OPS[name](x)
    assert all(one.is_cuda for one in ([got] if torch.is_tensor(got) else got))
    same_layout = name not in ("solve", "attention")  # cuSOLVER and the fused kernels have their own
    assert_close(got, expected, check_device=False, check_stride=same_layout, rtol=1e-4, atol=1e-4)


def test_saving_and_pinning():
    torch.save(torch.arange(3, device="cuda"), file := io.BytesIO())
    file.seek(0)
    loaded = torch.load(file)
    assert loaded.is_cuda and loaded.to("cpu", non_blocking=False).tolist() == [0, 1, 2]
    pinned = torch.arange(3).pin_memory()
    assert pinned.is_pinned() and not torch.arange(3).is_pinned()
    assert pinned.cuda(non_blocking=True).tolist() == [0, 1, 2]


def test_a_product_of_halves_in_float32():
    x = torch.tensor([[256, 1]], dtype=torch.bfloat16, device="cuda")
    assert torch.mm(x, x.t(), out_dtype=torch.float32).item() == 65537
    total = torch.ones(1, 1, device="cuda")
    assert torch.addmm(total, x, x.t(), out_dtype=torch.float32, alpha=2, out=total) is total and total == 131075


def test_a_generator_of_ones_own():
    torch.manual_seed(42)
    own = torch.Generator("cuda").manual_seed(42)
    assert torch.equal(torch.randn(2, device="cuda", generator=own), torch.randn(2, device="cuda"))
    with pytest.raises(RuntimeError, match="Expected a 'cuda' device type for generator"):
        torch.rand(2, device="cuda", generator=torch.Generator())


DRAWS = {
    "randint": (lambda x: torch.randint_like(x, 3, 10), 6),
    "wide randint": (lambda x: torch.randint(2**40, x.shape, device="cuda") / 2**40, 0.5),
    "double": (lambda x: x.double().normal_(2, 3), 2),
    "normal": (lambda x: torch.normal(x, 0.5), 1),
    "dropout": (lambda x: functional.dropout(x, 0.25), 1),
    "bernoulli": (lambda x: torch.bernoulli(x / 4), 0.25),
    "geometric": (lambda x: x.geometric_(0.25), 4),
    "exponential": (lambda x: x.exponential_(2), 0.5),
    "randperm": (lambda x: torch.randperm(len(x), device="cuda") / len(x), 0.5),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_follows_the_state_of_the_gpu_alone(name):
    draw, mean = DRAWS[name]
    torch.manual_seed(1)
    hosts, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = (draw(torch.ones(20000, device="cuda")) for _ in range(2))
    torch.cuda.set_rng_state(state)
    assert torch.equal(first, draw(torch.ones(20000, device="cuda"))) and not torch.equal(first, second)
    assert torch.equal(hosts, torch.get_rng_state())
    assert first.mean().item() == pytest.approx(mean, rel=0.05)


def test_training_follows_the_cpu():
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.GELU()), torch.randn(16, 4)
    twin = copy.deepcopy(model).cuda()
    for one, data in ((model, x), (twin, x.cuda())):
        optimizer = torch.optim.SGD(one.parameters(), 0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            one(data).square().mean().backward()
            optimizer.step()
    assert_close(twin.state_dict(), model.state_dict(), check_device=False)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_dynamo_traces_the_users_code_alone(device):
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def compute(x):
        return torch.unique(x.abs()).tolist()

    assert compute(torch.tensor([-1, 1, 2], device=device)) == [1, 2] and len(graphs) == 1


def test_autocast():
    weight = torch.ones(4, 4, device="cuda", requires_grad=True)
    with torch.autocast("cuda"):
        product = weight @ weight
        shares = product.softmax(0)
    assert (product.dtype, shares.dtype) == (torch.float16, torch.float32)
    (shares.sum() + product.sum()).backward()
    assert_close(weight.grad, torch.full_like(weight, 8))


def test_a_library_op_takes_its_cuda_kernel():
    @torch.library.custom_op("suite::twice", mutates_args=(), device_types="cpu")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return -x

    x = torch.ones(2, device="cuda", requires_grad=True)
    with pytest.raises(NotImplementedError, match="suite::twice"):
        twice(x.detach())
    twice.register_kernel("cuda")(lambda x: 2 * x)
    twice.register_fake(torch.empty_like)
    twice.register_autograd(lambda _, gradient: 2 * gradient)
    assert twice(x).tolist() == [2, 2]
    torch.library.opcheck(twice, (x,))


def test_streams_events_and_memory():
    side, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(side), torch.cuda.nvtx.range("aside"):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        start.record()
        x = torch.ones(1000, device="cuda")
        end.record()
    torch.cuda.current_stream().wait_stream(side)
    end.synchronize()
    assert start.elapsed_time(end) >= 0 and torch.cuda.memory_allocated() - before == 4096
    del x
    assert torch.cuda.memory_allocated() == before == torch.cuda.max_memory_allocated() - 4096
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 40, device="cuda")
