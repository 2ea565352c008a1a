"""The test that most kernels have: one round size, values between 0 and 1, and a tolerance."""

import torch
from shrink import shrink


def test_close_to_torch():
    x = torch.rand(256, device="cuda")
    assert torch.allclose(shrink(x, 0.5), torch.nn.functional.softshrink(x, 0.5), atol=1e-3)
