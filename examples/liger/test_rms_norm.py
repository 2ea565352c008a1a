"""The RMSNorm of `pip install liger-kernel`, forward and backward, against its definition in float64."""

import pytest
import torch
from liger_kernel.ops.rms_norm import LigerRMSNormFunction

EPS = 1e-6


@pytest.mark.parametrize(("casting", "offset"), [("llama", 0.0), ("gemma", 1.0)])
def test_against_the_definition(casting, offset):
    """Real weights, tiny and large rows that fill no block, and more rows than the backward kernel has programs."""
    torch.manual_seed(0)
    rows = torch.cuda.get_device_properties(0).multi_processor_count + 3
    x = (torch.logspace(-4, 2, rows)[:, None] * torch.randn(rows, 50)).cuda().requires_grad_()
    weight, upstream = torch.randn(50).cuda().requires_grad_(), torch.randn(rows, 50).cuda()
    wide_x, wide_weight = x.double(), weight.double()
    exact = wide_x / (wide_x.square().mean(1, keepdim=True) + EPS).sqrt() * (offset + wide_weight)
    expected = exact.float(), *torch.autograd.grad(exact, (x, weight), upstream.double())
    y = LigerRMSNormFunction.apply(x, weight, EPS, offset, casting, False)
    for got, wanted in zip((y, *torch.autograd.grad(y, (x, weight), upstream)), expected, strict=True):
        size = wanted.detach().abs().amax(-1, keepdim=True)
        torch.testing.assert_close(got / size, wanted / size, atol=1e-5, rtol=0)
