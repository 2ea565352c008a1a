"""`cuda-sim` against the answers that record.py got from a GPU."""

import json

import pytest
import record
import torch

from kernelbite.devices.virtual.torch import _random

ANSWERS = json.loads(record.ANSWERS.read_text())
ROUNDED_OTHERWISE = ("cumsum", "group_norm", "smooth_l1_loss", "huber_loss", "F.linear(x, y, y[:, 0])")
"""The manual names these: a GPU also rounds some of their steps to the half."""


def values(answer):
    raw = torch.tensor(list(bytes.fromhex(answer["bytes"])), dtype=torch.uint8)
    return raw.view(getattr(torch, answer["type"].removeprefix("torch.")))


def difference(got, expected, most_unequal, most_epsilons):
    """The epsilons are of the largest value."""
    if got == expected:
        return ""
    if got | {"bytes": ""} != expected | {"bytes": ""}:
        return f"{got}, and not {expected}"
    got, expected = values(got), values(expected)
    unequal = (got != expected).sum().item()
    if unequal <= most_unequal:
        bound = most_epsilons * torch.finfo(expected.dtype).eps * expected.abs().max().item()
        if (got.double() - expected.double()).abs().max() <= bound:
            return ""
    return f"{unequal} values differ: {got.tolist()}, and not {expected.tolist()}"


def test_the_random_stream(monkeypatch):
    """Bit for bit, but where a logarithm, a sine or a fused multiply-add of doubles is taken."""
    monkeypatch.setattr(_random, "_MOST_THREADS", ANSWERS["made with"]["threads"])
    found = {}
    for expression in record.DRAWS:
        near = any(word in expression for word in ("randn", "normal", "exponential", "float64).uniform"))
        found[expression] = difference(record.drawn(expression), ANSWERS[expression], near * record.KEPT, 8)
    assert not {expression: text for expression, text in found.items() if text}


@pytest.mark.parametrize("half", record.HALVES)
def test_halves(half):
    """A last bit of float32, which depends on the order of a sum, can tip a few of the roundings."""
    found = {}
    for expression in record.ON_HALVES:
        expected = ANSWERS[f"{half}: {expression}"]
        limits = (record.KEPT, 1) if any(op in expression for op in ROUNDED_OTHERWISE) else (2, 1)
        limits = (record.KEPT, 4) if expected["type"] == "torch.float32" else limits
        found[expression] = difference(record.computed(expression, half), expected, *limits)
    assert not {expression: text for expression, text in found.items() if text}
