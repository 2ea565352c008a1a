"""The tile of a GPU's largest products, which no case of the suite is large enough to get."""

import numpy as np
import pytest

from kernelbite.conformance import assert_bit_identical
from kernelbite.devices.device import Device
from kernelbite.gpu_impl.ops import layer_kernels
from kernelbite.gpu_impl.ops import layers as ops
from kernelbite.reference.ordered import layers as ordered


@pytest.mark.parametrize("device", ["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("turned", "busy"), [(False, 4), (True, 8)], ids=["runs-together", "turned-runs-apart"])
def test_the_tile_that_loads_ahead_gives_the_same_bits(device, turned, busy, monkeypatch):
    monkeypatch.setattr(layer_kernels, "_GPU", layer_kernels._GPU._replace(busy=busy))
    options, launch = [], Device.launch
    monkeypatch.setattr(Device, "launch", lambda on, what: (options.extend(what.source.options), launch(on, what)))
    dice = np.random.default_rng(0)
    a, b = dice.standard_normal((190, 261), np.float32), dice.standard_normal((261, 201), np.float32)
    arguments = (a.T.copy(), b.T.copy(), True, True) if turned else (a, b)
    assert_bit_identical(ops.matmul(*arguments, device=device), ordered.matmul(*arguments))
    assert "-DAHEAD=1" in options
