"""`assert_gradient` on a user's own `torch.autograd.Function`: the example of docs/gradients.md."""

import re
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="needs torch: pip install torch")

PAGE = Path(__file__).parents[2] / "docs" / "gradients.md"
(EXAMPLE,) = (code for code in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S) if "torch" in code)


def run(source):
    names = {}
    exec(source, names)
    names["test_swish"]()


def test_the_example_passes():
    run(EXAMPLE)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("grad * (s + beta * slope)", "grad * s", r"Swish is wrong for input 1 \(x\)"),
        ("(grad * x * slope).sum()", "(grad * x * slope).mean()", r"input 2 \(beta\)"),
        ("(grad * x * slope).sum()", "None", "no gradient"),
    ],
)
def test_a_wrong_backward_fails(old, new, words):
    assert old in EXAMPLE
    with pytest.raises(AssertionError, match=words):
        run(EXAMPLE.replace(old, new))
