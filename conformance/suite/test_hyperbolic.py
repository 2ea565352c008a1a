"""The conformance tests of the hyperbolic ops, and one for each bug in the kernels that were published for HypDiff."""

from typing import Any

import numpy as np
import pytest

from kernelbite.conformance.suite._hyperbolic import OPS
from kernelbite.devices.guards import watching_memory
from kernelbite.gpu_impl.ops import hyperbolic as ops

TestHyperProjection = OPS["hyper_projection"].tests()
TestLorentzProject = OPS["lorentz_project"].tests()
TestLorentzDistance = OPS["lorentz_distance"].tests()
TestExpMap = OPS["exp_map"].tests()
TestTransport = OPS["transport"].tests()
TestLogMap = OPS["log_map"].tests()

# log_map of x = (3, 2, 2) at m = (1.25, 0.75, 0) with c = 1, and its gradients under an upstream gradient of ones.
OUT = (0.134941218618, 0.22490203103, 1.43937299859)
D_X = (-0.227258229794, 1.19927653684, -0.166081499837)
D_M = (-1.03951221352, -1.6030685929, 2.02166014105)
D_C = -1.4581462876

# Zeros pad the points to a width that log_map takes its general way.
both_ways = pytest.mark.parametrize("width", [3, 65])


def _example(width: int, copies: int = 1) -> tuple[Any, Any, Any]:
    x, m = np.zeros((2, copies, width))
    x[:, :3], m[:, :3] = (3, 2, 2), (1.25, 0.75, 0)
    return x, m, np.ones(copies)


def _gradients(width: int, copies: int = 1) -> tuple[Any, Any, Any]:
    d_x, d_m, d_c = ops.log_map_backward(*_example(width, copies), np.ones((copies, copies, width)))
    return d_x[:, :3], d_m[:, :3], d_c


def _expect(what: str, got: Any, expected: Any, relative: float = 1e-11) -> None:
    if not (np.abs(got - np.array(expected)) <= relative * np.abs(expected)).all():
        pytest.fail(f"{what} is {got.tolist()}, expected {expected}", pytrace=False)


@pytest.mark.bites("projection-gradient-undivided")
def test_published_projection_gradient_divides_by_the_time() -> None:
    (d_x,) = ops.hyper_projection_backward(np.array([[3.0, 4.0]]), np.array([[1.0, 0.0, 0.0]]))
    _expect("the gradient of (3, 4)", d_x, (0.6, 0.8))


@pytest.mark.bites("overflowing-square-zeroed")
def test_published_projection_survives_a_square_that_overflows() -> None:
    y = ops.hyper_projection(np.array([[3e19, 4]], np.float32))
    _expect("the projection of (3e19, 4)", y, (3e19, 3e19, 4), relative=2**-23)


@pytest.mark.parametrize("width", [65, 257])  # past a CPU's array, and past a GPU's
@pytest.mark.bites("reduction-clears-past-its-slots")
def test_published_reduction_stays_inside_its_local_array(width: int) -> None:
    with watching_memory() as findings:
        y = ops.hyper_projection(np.ones((1, width)))
    if findings:
        pytest.fail("\n  ".join([f"a sum of {width} coordinates misuses memory", *findings]), pytrace=False)
    _expect(f"the time of {width} ones", y[0, 0], width**0.5)


@pytest.mark.bites("no-barrier-between-reductions")
def test_published_reductions_wait_for_each_other() -> None:
    # The lanes of a GPU's team run in step, so there only a checker's log shows the race.
    with watching_memory() as findings:
        out = ops.log_map(*_example(65))
    if findings:
        pytest.fail("\n  ".join(["log_map misuses memory", *findings]), pytrace=False)
    _expect("the output", out[0, 0, :3], OUT)


@both_ways
@pytest.mark.bites("time-part-overwritten")
def test_published_log_map_keeps_its_time_part(width: int) -> None:
    _expect("the output", ops.log_map(*_example(width))[0, 0, :3], OUT)


@both_ways
@pytest.mark.bites("norm-gradient-unsigned")
def test_published_gradient_of_x_keeps_the_norms_signs(width: int) -> None:
    _expect("the gradient of x", _gradients(width)[0], D_X)


@both_ways
@pytest.mark.bites("centroid-takes-slot-0")
def test_published_centroid_coordinates_have_their_own_gradients(width: int) -> None:
    _expect("the gradient of the centroid", _gradients(width)[1], D_M)


@both_ways
@pytest.mark.bites("curvature-as-its-own-gradient")
def test_published_curvature_gets_its_gradient(width: int) -> None:
    _expect("the gradient of the curvature", _gradients(width)[2], D_C)


@both_ways
@pytest.mark.bites("gradients-overwritten")
def test_published_gradients_are_summed_over_the_pairs(width: int) -> None:
    """Two equal rows and two equal centroids: each is in two pairs."""
    for name, got, share in zip(("x", "centroids", "curvatures"), _gradients(width, 2), (D_X, D_M, D_C), strict=True):
        _expect(f"half the gradient of {name}", got / 2, share)


def test_spare_threads_read_nothing_past_a_single_row() -> None:
    """Only a checker sees such a read. The angle's cosh is 3 × 1.25 − 2 × 0.75."""
    x, y, c = _example(3)
    with watching_memory() as findings:
        d_x, _, _ = ops.lorentz_distance_backward(x, y, c, np.ones(1))
    if findings:
        pytest.fail("\n  ".join(["the distance of one pair misuses memory", *findings]), pytrace=False)
    _expect("the gradient of x", d_x, np.array([1.25, -0.75, 0]) / (2.25**2 - 1) ** 0.5)


@both_ways
def test_a_pair_that_overflows_leaves_the_rows_other_pairs_their_gradient(width: int) -> None:
    x, m, c = _example(width, 2)
    m[1] *= 1e200
    d_x, _, _ = ops.log_map_backward(x[:1], m, c, np.ones((1, 2, width)))
    _expect("the gradient of x", d_x[:, :3], D_X)
