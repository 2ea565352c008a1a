"""Whether a mutant that the specs miss can break the bound at all, on shapes and values that are no spec's."""

import numpy as np
import pytest
from subjects import OPTIONS, kernels

from kernelbite.conformance import specs
from kernelbite.conformance.specs._values import Values

DRAWS = 40
LAYOUTS = ("", "sliced", "strided", "transposed", "mixed")


def values(draw):
    """Normal or heavy-tailed, at any scale and around any mean."""

    def rows_of(dice, rows, width):
        noise = dice.standard_t(dice.choice([2, 30]), (rows, width)).clip(-1e3, 1e3)
        return 10 ** dice.uniform(-4, 3, (rows, 1)) * (noise + dice.normal(size=(rows, 1)) * dice.choice([0, 1, 30]))

    return Values(f"drawn-{draw}", rows_of)


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "matmul", "attention"])
def test_within_the_bound(name):
    first = getattr(specs, name).trials(getattr(kernels, name), **OPTIONS)[0]
    for draw in range(DRAWS):
        dice = np.random.RandomState(draw)
        rows, width, other = (int(2 ** dice.uniform(0, most)) for most in (5, 12, 6))
        changes = {"shape": (rows, width)}
        if name == "layer_norm":
            changes["setting"] = 10 ** dice.uniform(-8, 0)
        if name == "matmul":
            changes = {"shape": (rows, width % 300 + 1), "columns": other}
        if name == "attention":
            causal = draw % 2 == 0
            changes = {"shape": (*dice.randint(1, 3, 2).tolist(), rows, width % 128 + 1), "setting": causal}
            changes["keys"] = 0 if causal else other
        changes["layout"] = LAYOUTS[draw % len(LAYOUTS)]
        assert first.varied(values=values(draw), **changes).passes(), changes
