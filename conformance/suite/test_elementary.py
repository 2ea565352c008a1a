"""The conformance tests of our own exp, log, tanh and acosh."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.conformance import Bound, Case, Op, assert_bit_identical
from kernelbite.conformance.gradient.draws import signed_units
from kernelbite.devices.registry import get_device
from kernelbite.gpu_impl.ops import elementary as ops
from kernelbite.reference.exact import elementary as exact
from kernelbite.reference.ordered import elementary as ordered


def _hard(dtype: Any) -> NDArray[Any]:
    """Special values, the ends of each function's range, and the kernels' own thresholds, with their neighbours."""
    info = np.finfo(dtype)
    ends = [float(value) for value in (info.max, info.smallest_normal, info.smallest_subnormal)]
    limits = [round(math.log(end), 10) for end in ends]
    values = np.array([0, 1, 2, 0.625, 0.5**0.5, 2**0.5, 9.01, 19.06, 128, 1024, 1e9, *ends, *limits, math.inf], dtype)
    with np.errstate(over="ignore"):
        around = np.concatenate([np.nextafter(values, dtype(-math.inf)), values, np.nextafter(values, dtype(math.inf))])
    return np.concatenate([around, -around, np.full(1, math.nan, dtype)])


def _busy(name: str, count: int, dtype: Any) -> NDArray[Any]:
    """Where the function's polynomial and reductions do the most work."""
    unit, other = (np.abs(signed_units(label, (count,))) * 2 - 1 for label in (name, "other"))
    reach = 105 if dtype is np.float32 else 750
    spreads = {
        "exp": (2 * unit - 1) * np.where(other < 0.5, 1, reach),
        "log": 0.4 + 2 * unit,
        "tanh": (2 * unit - 1) * np.where(other < 0.8, 0.8, 12),
        "acosh": 1 + np.ldexp(unit, (other * 20).astype(int) - 16),
    }
    return np.asarray(spreads[name], dtype)


def _every_size(dtype: Any) -> NDArray[Any]:
    info = np.finfo(dtype)
    powers = np.linspace(info.minexp - info.nmant, info.maxexp - 1, 130).astype(int)
    return np.asarray(np.ldexp(np.abs(signed_units("sizes", powers.shape)), powers), dtype).reshape(2, 5, 13)


def _drawn() -> Any:
    from hypothesis import strategies as st

    def of(bits: Any) -> Any:
        values = st.lists(st.floats(width=bits) | st.floats(-2, 3, width=bits), min_size=1, max_size=8)
        return values.map(lambda x: Case(inputs=np.array(x, f"float{bits}")))

    return of(32) | of(64)


def _declare(name: str) -> Op:
    cases = []
    for dtype in (np.float32, np.float64):
        kind = dtype.__name__
        cases += [
            Case(name=f"hard-{kind}", inputs=partial(_hard, dtype)),
            Case(name=f"every-size-{kind}", inputs=partial(_every_size, dtype), checks=["bar_by_bar", "error"]),
            Case(name=f"busy-{kind}", inputs=partial(_busy, name, 500, dtype), checks=["bar_by_bar", "error"]),
            # A polynomial's last terms move only a few results in thousands.
            Case(name=f"dense-{kind}", inputs=partial(_busy, name, 20_000, dtype), checks=["bar_by_bar"]),
        ]
    return Op(
        name=name,
        subject=getattr(ops, name),
        ordered=getattr(ordered, name),
        exact=getattr(exact, name),
        bound=Bound(ulps=2),
        cases=cases,
        strategy=_drawn,
        bites=("epsilon", "fmad"),
        kernel=f"{name}_each",
        device_name=lambda: get_device().spec,
    )


TestExp = _declare("exp").tests()
TestLog = _declare("log").tests()
TestTanh = _declare("tanh").tests()
TestAcosh = _declare("acosh").tests()


def test_exp_where_its_polynomial_reaches_farthest() -> None:
    """Near ±ln(2)/2, the fourth digit of the last coefficient moves a few results in ten thousand."""
    reach = np.linspace(0.33, 0.3465, 20_000, dtype=np.float32)
    x = np.stack([reach, -reach])
    assert_bit_identical(ops.exp(x), ordered.exp(x), label="exp")
