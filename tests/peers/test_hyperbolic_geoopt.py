"""On the hyperboloid, results and gradients agree with geoopt's, whose k is 1/c."""

import numpy as np
import pytest

from kernelbite.conformance.suite._hyperbolic_cases import noise

torch = pytest.importorskip("torch", reason='needs torch: pip install "kernelbite[torch]"')
lorentz = pytest.importorskip("geoopt.manifolds.lorentz.math", reason="needs geoopt: pip install geoopt")
ours = pytest.importorskip("kernelbite.gpu_impl.torch_ops")

ROWS = 6


def project(space, c):
    return lorentz.project(torch.nn.functional.pad(space, (1, 0)), k=1 / c)


# Each takes two points, a tangent vector at the first, and the curvature.
PAIRS = {
    "lorentz_project": (lambda x, y, v, c: ours.lorentz_project(x[:, 1:], c), lambda x, y, v, c: project(x[:, 1:], c)),
    "lorentz_distance": (
        lambda x, y, v, c: ours.lorentz_distance(x, y, c),
        lambda x, y, v, c: lorentz.dist(x, y, k=1 / c),
    ),
    "exp_map": (lambda x, y, v, c: ours.exp_map(x, v, c), lambda x, y, v, c: lorentz.expmap(x, v, k=1 / c)),
    "transport": (ours.transport, lambda x, y, v, c: lorentz.parallel_transport(x, y, v, k=1 / c)),
    "log_map": (
        lambda x, y, v, c: ours.log_map(x, y, c.expand(ROWS)),
        lambda x, y, v, c: lorentz.logmap(y[None], x[:, None], k=1 / c),
    ),
}


def on_the_manifold(function, dimensions, curvature, dtype):
    """The result, and the gradients of the free numbers from which the points and the vector are made."""
    free = [noise(label, ROWS, dimensions) * 1.5 / dimensions**0.5 for label in "xyv"] + [np.array(curvature)]
    a, b, w, c = free = [torch.tensor(array, requires_grad=True) for array in free]
    x, y = project(a, c), project(b, c)
    v = lorentz.project_u(x, torch.nn.functional.pad(w, (1, 0)), k=1 / c)
    out = function(*(tensor.to(dtype) for tensor in (x, y, v, c))).double()
    return out, *torch.autograd.grad(out, free, torch.tensor(noise("grad", *out.shape)), materialize_grads=True)


@pytest.mark.parametrize(("dtype", "share"), [(torch.float64, 1e-12), (torch.float32, 1e-4)])
@pytest.mark.parametrize("curvature", [0.3, 1.0, 2.5])
@pytest.mark.parametrize("dimensions", [2, 8, 64])
@pytest.mark.parametrize("name", PAIRS)
def test_results_and_gradients_agree(name, dimensions, curvature, dtype, share):
    got = on_the_manifold(PAIRS[name][0], dimensions, curvature, dtype)
    expected = on_the_manifold(PAIRS[name][1], dimensions, curvature, torch.float64)
    assert expected[0].any() and expected[1].any() and expected[-1].any()
    for one, other in zip(got, expected, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=share * other.abs().max().item())


def test_transport_agrees_for_a_vector_that_is_not_tangent():
    c = torch.tensor(0.7, dtype=torch.float64)
    x, y = (project(torch.tensor(noise(label, ROWS, 3)), c) for label in "xy")
    v = torch.tensor(noise("v", ROWS, 4))
    torch.testing.assert_close(*(function(x, y, v, c) for function in PAIRS["transport"]), rtol=0, atol=1e-12)
