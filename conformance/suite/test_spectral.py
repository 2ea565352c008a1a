"""The conformance tests of ATFNet's transforms, normalising ops and weights."""

import math

import mpmath
import numpy as np
import pytest

from kernelbite.conformance import assert_bit_identical
from kernelbite.conformance.declare import checks
from kernelbite.conformance.declare.case_run import CaseRun
from kernelbite.conformance.suite._spectral import OPS
from kernelbite.conformance.suite._spectral_cases import Cases, expect
from kernelbite.devices.guards import watching_memory
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.ops import spectral as ops
from kernelbite.gpu_impl.ops.atfnet_layer import extended_dft, extended_dft_backward
from kernelbite.gpu_impl.tensor import Tensor

TestFft = OPS["fft"].tests()
TestIfft = OPS["ifft"].tests()
TestExtendedDft = OPS["extended_dft"].tests()
TestComplexNormalize = OPS["complex_normalize"].tests()
TestRevin = OPS["revin"].tests()
TestComplexUnnormalize = OPS["complex_unnormalize"].tests()
TestRevinInverse = OPS["revin_inverse"].tests()
TestMainFreqWeight = OPS["main_freq_weight"].tests()
TestHarmonicWeight = OPS["harmonic_weight"].tests()
TestWeightedSum = OPS["weighted_sum"].tests()

_SINGLE, _DOUBLE = Cases(np.float32), Cases(np.float64)
_LONG = _DOUBLE.z(2, 256)
_OTHER = _DOUBLE.z(2, 256)


@pytest.mark.bites("epsilon")
@pytest.mark.parametrize("name", ["complex_normalize", "revin", "complex_unnormalize", "revin_inverse"])
def test_real_and_complex_rows_are_stored_to_the_bit(name: str) -> None:
    """Each kernel serves a real op and a complex one, so neither op's own tests reach all of its stores."""
    trial = CaseRun(OPS[name], next(case for case in OPS[name].cases if case.name == "small-float64"))
    if finding := checks.bar_by_bar(trial) or checks.gradient(trial):
        pytest.fail(finding, pytrace=False)


@pytest.mark.bites("fft-reordering-overwrites")
def test_fft_of_a_shifted_impulse() -> None:
    expect(ops.fft(_SINGLE.complexes([0, 1, 0, 0])), [1, -1j, -1, 1j])


@pytest.mark.bites("padding-reads-the-next-series")
def test_extended_dft_pads_each_series_with_zeros() -> None:
    with watching_memory() as findings:
        spectra = extended_dft(_SINGLE.reals([[1, 2], [10, 20]]), 4)
    assert not findings
    expect(spectra[0], [3, 1 - 2j, -1, 1 + 2j])


@pytest.mark.bites("ifft-scales-one-row")
def test_ifft_scales_every_row() -> None:
    expect(ops.ifft(_SINGLE.complexes([[4, 0, 0, 0]] * 2)), np.ones((2, 4)))


@pytest.mark.bites("ifft-backward-lacks-the-scale")
def test_ifft_backward_divides_by_n() -> None:
    impulse = _SINGLE.complexes([4, 0, 0, 0])
    expect(ops.ifft_backward(impulse, impulse)[0], np.ones(4))


@pytest.mark.bites("fft-backward-uses-the-forward")
def test_fft_backward_is_not_reversed_in_time() -> None:
    expect(ops.fft_backward(_SINGLE.complexes([0] * 4), _SINGLE.complexes([1, -1j, -1, 1j]))[0], [0, 4, 0, 0])


@pytest.mark.bites("twiddles-by-recurrence")
def test_fft_of_4096_points_keeps_float32_precision() -> None:
    z = Cases(np.float32).z(4096)
    exact = np.fft.fft(z.astype(complex))
    expect(np.linalg.norm(ops.fft(z) - exact) / np.linalg.norm(exact), 0, 1.5e-7)


def test_fft_of_the_longest_rows_that_a_gpu_keeps_in_local_memory() -> None:
    z = Cases(np.float32).z(2, 4096)
    assert_bit_identical(ops.fft(z), OPS["fft"].ordered(z))


@pytest.mark.parametrize("of", [_SINGLE, _DOUBLE], ids=["float32", "float64"])
def test_fft_twiddles_are_correctly_rounded(of: Cases) -> None:
    """An impulse at 1 meets no twiddle but 1 before the last stage."""
    with mpmath.workprec(100):
        turns = [complex(mpmath.expjpi(mpmath.mpf(-k) / 32)) for k in range(64)]
    expect(ops.fft(of.complexes(np.arange(64) == 1)), of.complexes(turns))


@pytest.mark.bites("normalize-writes-into-its-input")
def test_normalize_leaves_its_input_alone() -> None:
    z = Tensor.of(_SINGLE.complexes([1, math.nan, 3]), get_device())
    expect(np.asarray(ops.complex_normalize(z)[1]), 4 / 3, 1e-6)
    expect(np.isnan(np.asarray(z)), [0, 1, 0])


@pytest.mark.bites("normalize-overflows")
@pytest.mark.parametrize("size", [2e19, 1e-23])
def test_normalize_neither_overflows_nor_underflows(size: float) -> None:
    expect(ops.complex_normalize(_SINGLE.complexes([size, -size]))[0], [1, -1])


@pytest.mark.bites("frozen-statistics-for-the-full-gradient")
def test_normalize_freezes_its_statistics_only_when_asked() -> None:
    z, grad = _SINGLE.complexes([1, 2, 3, 6]), (_SINGLE.complexes([1] * 4), _SINGLE.complexes(0), _SINGLE.reals(0))
    expect(ops.complex_normalize_backward(z, grad)[0], [0] * 4, 1e-7)
    expect(ops.complex_normalize_backward(z, grad, frozen_stats=True)[0], [0.53452] * 4, 1e-5)


@pytest.mark.bites("weight-gets-no-gradient")
def test_weighted_sum_gives_its_weight_a_gradient() -> None:
    ones = _SINGLE.reals([1, 1])
    expect(ops.weighted_sum_backward(_SINGLE.reals([3, 5]), ones, _SINGLE.reals(0.25), ones)[2], 6)


def test_frequency_weights_of_a_known_spectrum() -> None:
    z = _DOUBLE.complexes([-1, 1j, 3 + 4j, 0, 2, 0, 1, 0, 3])
    expect(ops.main_freq_weight(z), 5 / 13, 1e-16)
    expect(ops.harmonic_weight(z), (25 + 4 + 1) / 40)


@pytest.mark.parametrize("n", [16, 256])
def test_fft_round_trip_and_parseval(n: int) -> None:
    z = _LONG[:, :n]
    spectrum = ops.fft(z)
    expect(ops.ifft(spectrum), z, 2e-15)
    expect(np.linalg.norm(spectrum, axis=-1) / math.sqrt(n), np.linalg.norm(z, axis=-1), 1e-14)


def test_normalize_round_trip() -> None:
    y, mean, sigma = ops.complex_normalize(_LONG)
    expect([y.mean(), np.mean(abs(y) ** 2)], [0, 1], 1e-15)
    expect(ops.complex_unnormalize(y, mean, sigma), _LONG, 2e-15)


@pytest.mark.parametrize("name", ["fft", "ifft", "extended_dft"])
def test_transform_backward_is_the_adjoint(name: str) -> None:
    """⟨g, Az⟩ = ⟨Aᴴg, z⟩."""
    if name == "extended_dft":
        z = _LONG.real[:, :100]
        forward, (backward,) = extended_dft(z, 256), extended_dft_backward(z, 256, _OTHER)
    else:
        z, forward, (backward,) = _LONG, getattr(ops, name)(_LONG), getattr(ops, f"{name}_backward")(_LONG, _OTHER)
    size = float(np.linalg.norm(forward) * np.linalg.norm(_OTHER))
    expect(np.vdot(_OTHER, forward).real, np.vdot(backward, z).real, 1e-15 * size)
