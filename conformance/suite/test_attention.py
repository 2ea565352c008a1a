"""The conformance tests of attention, and of the ops around it."""

import numpy as np
import pytest

from kernelbite.conformance.suite._attention import OPS
from kernelbite.conformance.suite._spectral_cases import Cases, expect
from kernelbite.devices.guards import watching_memory
from kernelbite.gpu_impl.ops import atfnet_layer as ops
from kernelbite.gpu_impl.ops.spectral import softmax

TestSoftmax = OPS["softmax"].tests()
TestConcat = OPS["concat"].tests()
TestDeconcat = OPS["deconcat"].tests()
TestTranspose = OPS["transpose"].tests()
TestPatches = OPS["patches"].tests()
TestPositionalEncoding = OPS["positional_encoding"].tests()
TestLayerNorm = OPS["layer_norm"].tests()
TestComplexLinear = OPS["complex_linear"].tests()
TestAttention = OPS["attention"].tests()
TestComplexAttention = OPS["complex_attention"].tests()

_SINGLE = Cases(np.float32)


@pytest.mark.bites("softmax-clamps")
def test_softmax_shifts_large_scores() -> None:
    expect(softmax(_SINGLE.reals([30, 25])), [0.9933, 0.0067], 1e-5)


def test_softmax_shifts_scores_that_are_all_far_below_zero() -> None:
    expect(softmax(_SINGLE.reals([[-1e6, -1e6 - 5], [-3e38, -3e38]])), [[0.9933, 0.0067], [0.5, 0.5]], 1e-5)


@pytest.mark.bites("complex-backward-omits-the-conjugate")
def test_complex_linear_backward_conjugates() -> None:
    x, weight, grad = _SINGLE.complexes([1 + 2j]), _SINGLE.complexes([[3 + 4j]]), _SINGLE.complexes([1j])
    for_x, for_weight = ops.complex_linear_backward(x, weight, grad=grad)
    expect([for_x[0], for_weight[0, 0]], [4 + 3j, 2 + 1j])
    # An imaginary gradient leaves the real block that changes its sign at 0.
    for_x, for_weight = ops.complex_linear_backward(x, weight, grad=grad + 1)
    expect([for_x[0], for_weight[0, 0]], [7 - 1j, 3 - 1j])


@pytest.mark.bites("linear-sums-one-too-many")
def test_complex_linear_sums_only_its_own_row() -> None:
    x, weight, bias = (_SINGLE.complexes(values) for values in ([[1, 2, 3], [4, 5, 6]], [[1, 1, 1]] * 2, [10, 10]))
    with watching_memory() as findings:
        y = ops.complex_linear(x, weight, bias)
    assert not findings
    expect(y[0], [16, 16])


def test_deconcat_undoes_concat() -> None:
    z = Cases(np.float32).z(2, 5, 3)
    expect(ops.concat(*ops.deconcat(z, [2, 3], axis=1), axis=1), z)


def test_patches_backward_is_the_adjoint() -> None:
    of = Cases(np.float64)
    x, grad = of.x(3, 21), of.x(3, 6, 5)
    expect(np.vdot(grad, ops.patches(x, 5, 3)), np.vdot(ops.patches_backward(x, 5, 3, grad)[0], x), 1e-14)
