"""What the specs find in Liger-Kernel, each on a small input beside plain torch. It uses nothing of kernelbite's."""

import torch
from liger_kernel.transformers import LigerCrossEntropyLoss

LOSSES = {"torch": torch.nn.CrossEntropyLoss(), "liger": LigerCrossEntropyLoss()}


def test_the_gradient_of_transposed_logits():
    gradients = {}
    for name, loss in LOSSES.items():
        x = torch.tensor([[1.0, 2.0], [3.0, 5.0]], device="cuda", requires_grad=True)
        loss(x.T, torch.tensor([0, 1], device="cuda")).backward()
        gradients[name] = x.grad
    assert torch.allclose(gradients["liger"], gradients["torch"]), gradients


def test_the_loss_of_a_row_whose_first_block_is_masked():
    x = torch.zeros(1, 32770, device="cuda")
    x[:, :32768] = -torch.inf
    losses = {name: loss(x.clone(), torch.tensor([32769], device="cuda")) for name, loss in LOSSES.items()}
    assert torch.allclose(losses["liger"], losses["torch"]), losses
