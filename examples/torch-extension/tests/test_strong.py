"""Its replacement: both signs, the threshold itself, a NaN, a size that ends within a block, and the very bits."""

import torch
from shrink import shrink


def test_same_bits_as_the_definition():
    x = torch.cat([torch.linspace(-2, 2, 298), torch.tensor([-0.5, 0.5, torch.nan])])
    expected = torch.where(x.abs() <= 0.5, 0, x - 0.5 * x.sign())
    got = shrink(x.cuda(), 0.5).cpu()
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(got[:-1].signbit(), expected[:-1].signbit())
