"""The conformance tests of the layer ops."""

from typing import Any
from unittest import mock

import numpy as np
import pytest

from kernelbite.conformance.suite._layers import LAYER_OPS
from kernelbite.devices.guards import watching_memory
from kernelbite.gpu_impl.ops import layer_kernels
from kernelbite.models.layer_arguments import PRODUCT_RUN

TestMatmul = LAYER_OPS["matmul"].tests()
TestLinear = LAYER_OPS["linear"].tests()
TestSparseMatmul = LAYER_OPS["sparse_matmul"].tests()
TestAdd = LAYER_OPS["add"].tests()
TestSubtract = LAYER_OPS["subtract"].tests()
TestMultiply = LAYER_OPS["multiply"].tests()
TestScale = LAYER_OPS["scale"].tests()
TestRelu = LAYER_OPS["relu"].tests()
TestGelu = LAYER_OPS["gelu"].tests()
TestSigmoid = LAYER_OPS["sigmoid"].tests()
TestSoftplus = LAYER_OPS["softplus"].tests()
TestSumAlong = LAYER_OPS["sum_along"].tests()
TestPermute = LAYER_OPS["permute"].tests()
TestWindows = LAYER_OPS["windows"].tests()
TestUniform = LAYER_OPS["uniform"].tests()
TestNormal = LAYER_OPS["normal"].tests()
TestSignedNoise = LAYER_OPS["signed_noise"].tests()
TestDropout = LAYER_OPS["dropout"].tests()
TestAdam = LAYER_OPS["adam"].tests()

_each_version = pytest.mark.parametrize("which", ["subject", "ordered", "exact"], ids=["kernel", "ordered", "exact"])


def _version(name: str, which: str) -> Any:
    return getattr(LAYER_OPS[name], which)


@pytest.mark.bites("linear-sums-one-too-many", kernel="matmul")
@_each_version
def test_a_linear_map_sums_each_element_once(which: str) -> None:
    x, weight, bias = (np.array(values, np.float32) for values in ([[1, 2], [3, 4]], [[1, 1]], [10]))
    with watching_memory() as findings:
        y = _version("linear", which)(x, weight, bias)
    assert (y.tolist(), findings) == ([[13], [17]], [])


@pytest.mark.bites("barrier", kernel="matmul")
def test_a_product_waits_before_it_refills_its_tiles() -> None:
    """The race needs a second step, and the checker a small case."""
    terms = np.arange(40, dtype=np.float32)
    with watching_memory() as findings:
        product = _version("matmul", "subject")(terms[None], terms[:, None])
    assert (product.tolist(), findings) == ([[39 * 40 * 79 / 6]], [])


def test_a_group_that_takes_several_runs_sums_each_term_once() -> None:
    """On a GPU only the largest products do so, unless one tile is taken to keep it busy."""
    terms = np.arange(PRODUCT_RUN + 4, dtype=np.float32)
    with mock.patch.object(layer_kernels, "_GPU", layer_kernels._GPU._replace(busy=1)):
        product = _version("matmul", "subject")(np.ones((4, terms.size), np.float32), np.tile(terms[:, None], 9))
    assert product.tolist() == [[terms.size * (terms.size - 1) / 2] * 9] * 4


@_each_version
def test_uniform_noise_is_split_mix_64(which: str) -> None:
    """Its reference code gives these first three outputs for the seed 1234567."""
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    drawn = _version("uniform", which)(np.array([1234567], np.uint64), (3,), np.float64)
    assert [int(value * 2**52) for value in drawn] == [bits >> 12 for bits in published]
