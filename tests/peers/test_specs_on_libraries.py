"""torch's, NumPy's and CuPy's own ops under the specs, and right kernels in every order and type."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from kernelbite.conformance import specs
from kernelbite.conformance.specs._suite import finding, reason_to_skip
from kernelbite.conformance.specs._trial import NoAutograd
from kernelbite.core.errors import DeviceError

torch = pytest.importorskip("torch", reason="needs torch: pip install torch")
F = torch.nn.functional

HALVES = ("float16", "bfloat16")
DTYPES = (*HALVES, "float32", "float64")
KERNELS = {}
exec((Path(__file__).parents[1] / "specs" / "kernels.py").read_text("utf-8"), KERNELS)


def attention(q, k, v, causal):
    """Without cuDNN's, which torch 2.11 prefers on an H200 in half precision. Its gradients fail in other layouts."""
    backends = torch.nn.attention.SDPBackend
    with torch.nn.attention.sdpa_kernel([backends.FLASH_ATTENTION, backends.EFFICIENT_ATTENTION, backends.MATH]):
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


TORCH = {
    "sum": lambda x: x.sum(-1),
    "mean": lambda x: x.mean(-1),
    "var": lambda x: x.var(-1, correction=0),
    "max": lambda x: x.amax(-1),
    "argmax": lambda x: x.argmax(-1),
    "logsumexp": lambda x: x.logsumexp(-1),
    "cumsum": lambda x: x.cumsum(-1),
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "layer_norm": lambda x, weight, bias, eps: F.layer_norm(x, weight.shape, weight, bias, eps),
    "rms_norm": lambda x, weight, eps: F.rms_norm(x, weight.shape, weight, eps),
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "swiglu": lambda a, b: F.silu(a) * b,
    "cross_entropy": lambda logits, targets: F.cross_entropy(logits, targets, reduction="none"),
    "matmul": torch.matmul,
    "attention": attention,
    "rope": lambda x, cos, sin: x * cos + torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], -1) * sin,
    "fft": torch.fft.fft,
}
NUMPY = {
    **{
        name: lambda x, name=name: getattr(np, name)(x, -1)
        for name in ("sum", "mean", "var", "max", "argmax", "cumsum")
    },
    "tanh": np.tanh,
    "matmul": np.matmul,
    "fft": np.fft.fft,
}


def pairs(names, dtypes=DTYPES):
    return [(name, dtype) for name, dtype in itertools.product(names, dtypes) if name != "fft" or dtype not in HALVES]


def failures(name, subject, **options):
    trials = [trial for trial in getattr(specs, name).trials(subject, **options) if not reason_to_skip(trial)]
    return {(trial.case.name, trial.gradient): said for trial in trials if (said := finding(trial))}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("name", "dtype"), pairs(TORCH))
def test_torch(name, dtype, device):
    # Its fused attention faults on a misaligned address, and so takes the process's CUDA context down.
    fatal = ["misaligned*"] if (name, device) == ("attention", "cuda") else ()
    found = failures(name, TORCH[name], dtypes=[dtype], arrays="torch", device=device, leave_out=fatal)
    if name == "layer_norm" and dtype in HALVES and device == "cpu":
        assert found and all(
            said.startswith(("the gradient of weight", "the gradient of bias")) for said in found.values()
        )
    elif name == "cumsum" and dtype in HALVES and device == "cuda":
        assert f"{dtype}'s roundings" in found["plain", False]
    else:
        assert not found


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "large"), [(torch.bfloat16, 128), (torch.float16, 1024)])
def test_torchs_cumsum_really_sums_in_half_on_a_gpu(dtype, large):
    x = torch.tensor([[large, 0.25, -large]] * 2, dtype=dtype)
    assert (x.cumsum(-1)[0, -1], x.cuda().cumsum(-1)[0, -1]) == (0.25, 0)


@pytest.mark.parametrize(("dtype", "stuck"), [(torch.bfloat16, 256), (torch.float16, 2048)])
def test_torchs_layer_norm_really_sums_its_bias_gradient_in_half(dtype, stuck):
    rows, bias = 4096 * torch.get_num_threads(), torch.zeros(2, dtype=dtype, requires_grad=True)
    F.layer_norm(torch.ones(rows, 2, dtype=dtype), (2,), torch.ones_like(bias), bias).sum().backward()
    assert bias.grad[0] == stuck * torch.get_num_threads() < rows


def sums_in_half(name, dtype):
    return dtype == "float16" and name in ("sum", "var", "cumsum")


@pytest.mark.parametrize(("name", "dtype"), pairs(NUMPY, ("float16", "float32", "float64")))
def test_numpy(name, dtype):
    assert bool(failures(name, NUMPY[name], dtypes=[dtype])) == sums_in_half(name, dtype)


def test_numpy_really_sums_in_half():
    ones = np.ones((4096, 2), np.float16).T
    assert ones.sum(-1)[0] == ones.cumsum(-1)[0, -1] == 2048
    with np.errstate(over="ignore"):
        assert np.float16([200, -200]).var() == np.inf


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "dtype"), pairs(NUMPY, ("float16", "float32", "float64")))
def test_cupy(name, dtype):
    pytest.importorskip("cupy")
    assert bool(failures(name, NUMPY[name], dtypes=[dtype], arrays="cupy")) == sums_in_half(name, dtype)


@pytest.mark.gpu
def test_cupy_really_sums_in_half():
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(np.float16([[1024, 0.25, -1024], [1024, -1024, 0.25], [0.25, 1024, -1024]]))
    assert x.sum(-1).min() == x.cumsum(-1)[:, -1].min() == 0
    assert cupy.asarray(np.float16([200, -200])).var() == np.inf


@pytest.mark.parametrize(("name", "dtype"), pairs(specs.__all__))
def test_right_kernels_in_every_order(monkeypatch, name, dtype):
    for trial in getattr(specs, name).trials(KERNELS[name], dtypes=[dtype], backward=KERNELS.get(f"{name}_backward")):
        for order in ("forwards", "backwards", "pairwise", "tiles"):
            monkeypatch.setitem(KERNELS, "ORDER", order)
            assert trial.passes(), f"{order}: {finding(trial)}"


class Tanh(torch.autograd.Function):
    """Its backward reads the upstream gradient as if it were contiguous."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.tanh()

    @staticmethod
    def backward(ctx, grad):
        flat = grad.as_strided(grad.shape, torch.empty(grad.shape).stride())
        return flat * (1 - ctx.saved_tensors[0].tanh() ** 2)


def test_autograd_hands_on_strided_gradients_whatever_is_declared():
    found = failures("tanh", Tanh.apply, arrays="torch", contiguous_only=True)
    assert {case for case, _ in found} == {"sliced-grad", "strided-grad", "transposed-grad", "broadcast-grad"}
    assert all("passes with the upstream gradient contiguous" in said for said in found.values())


@pytest.mark.parametrize("in_place", [False, True])
def test_under_autograd_a_subject_gets_each_layout_even_if_it_works_in_place(in_place):
    def subject(x):
        return x.tanh() if x.is_contiguous() and not x.storage_offset() else 2 * x.tanh()

    found = failures("tanh", subject, arrays="torch", device="cpu", in_place=in_place)
    assert {case for case, gradient in found if gradient} == {"sliced", "strided", "transposed", "misaligned"}
    assert not failures("tanh", torch.tanh_, arrays="torch", device="cpu", in_place=True, max_width=32)


@pytest.mark.parametrize("subject", [lambda x: x.detach().tanh(), lambda x: torch.tanh(x, out=torch.empty(x.shape))])
def test_a_subject_without_autograd_is_named_or_fails_if_it_promised_one(subject):
    with pytest.raises(NoAutograd):
        finding(specs.tanh.trials(subject, arrays="torch", device="cpu")[-1])
    assert "no gradient for autograd" in finding(
        specs.tanh.trials(subject, arrays="torch", device="cpu", backward=True)[-1]
    )


def test_a_subject_that_loses_its_gradient_on_one_path_fails():
    found = failures("tanh", lambda x: (x if x.is_contiguous() else x.detach()).tanh(), arrays="torch", device="cpu")
    assert set(found) == {("sliced", True), ("strided", True), ("transposed", True)}


def test_a_kernel_that_overwrites_its_input_is_not_taken_for_the_identity():
    def subject(x):
        x.data.tanh_()
        return x

    with pytest.raises(NoAutograd, match="returns its input"):
        finding(specs.tanh.trials(subject, arrays="torch", device="cpu", in_place=True)[-1])
    assert "declare in_place=True" in finding(specs.tanh.trials(torch.tanh_, arrays="torch", device="cpu")[-1])


def test_a_device_that_torch_lacks_is_named():
    with pytest.raises(DeviceError, match="torch cannot use device='gpu'"):
        finding(specs.tanh.trials(torch.tanh, arrays="torch", device="gpu")[0])


def test_an_input_that_gets_no_gradient_fails():
    found = failures("swiglu", lambda a, b: F.silu(a) * b.detach(), arrays="torch", max_width=8)
    assert "gives, as the gradient of b, None" in found["plain", True]
