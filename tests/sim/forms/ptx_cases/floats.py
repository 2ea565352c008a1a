"""Arithmetic in each float format: exact, approximate, and fused by ptxas."""

import functools
import math
from fractions import Fraction

import numpy as np

from ptx_cases.case import VERSION, Opcode, Within, each_thread, opcodes, packed
from ptx_cases.formats import FORMATS

MODES = ("rn", "rz", "rm", "rp")
_ROUNDED, _HALVES = "{.rn,.rz,.rm,.rp}", "{f16,f16x2}"


def result(op, form, exact):
    """Rounds, clamps and flushes as the opcode says."""
    if op.has("sat"):
        exact = min(exact, 1) if exact > 0 else 0
    if op.has("relu") and exact <= 0:
        # The ISA does not say whether -0 counts as negative.
        return 0 if form.rounded(exact) != form.sign else None
    mode = op.has(*MODES, "rna") or "rn"
    bits = form.rounded(exact, mode)
    if not op.has("ftz") or form is FORMATS["f64"]:
        return bits
    # Nor when a result is found to be subnormal. A GPU first rounds it as if there were no least exponent.
    tiny = 0 < abs(exact) < form.least_normal and abs(form.value(form.rounded(exact * 2**12, mode))) < (
        form.least_normal * 2**12
    )
    return bits & form.sign if tiny else bits


def sum_of_product(op, a, b, c):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return exact
    signs = math.copysign(1, a) * math.copysign(1, b), math.copysign(1, c)
    return 0.0 * (min(signs) if op.has("rm") else max(signs))


def _product(op, a, b):
    return Fraction(a) * Fraction(b) if a and b and math.isfinite(a) and math.isfinite(b) else a * b


def _quotient(op, a, b):
    if a and b and math.isfinite(a) and math.isfinite(b):
        return Fraction(a) / Fraction(b)
    return a / b if b else a * math.copysign(math.inf, b)


def _root(op, a):
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**600)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root < scaled), 2**601)


def _extreme(op, *values):
    numbers = [value for value in values if value == value]
    if len(numbers) < (2 if op.has("NaN") else 1):
        return math.nan
    return (min if op.has("min") else max)(numbers, key=lambda value: (value, math.copysign(1, value)))


def _basic(name):
    return (
        f"{name}{{,.rn,.rz,.rm,.rp}}{{,.ftz}}{{,.sat}}.f32",
        f"{name}{{,.rn,.rz,.rm,.rp}}.f64",
        f"{name}{{,.rn}}{{,.ftz}}{{,.sat}}.{_HALVES}",
    )


def _rounded(name):
    return f"{name}{_ROUNDED}{{,.ftz}}.f32", f"{name}{_ROUNDED}.f64"


_EXACT = [
    (2, lambda op, a, b: sum_of_product(op, a, 1.0, b), *_basic("add")),
    (2, lambda op, a, b: sum_of_product(op, a, 1.0, -b), *_basic("sub")),
    (2, _product, *_basic("mul")),
    (
        3,
        sum_of_product,
        f"{{fma,mad}}{_ROUNDED}{{,.ftz}}{{,.sat}}.f32",
        f"{{fma,mad}}{_ROUNDED}.f64",
        f"fma.rn{{,.ftz}}{{,.sat,.relu}}.{_HALVES}",
        "fma.rn{,.relu}.{bf16,bf16x2}",
    ),
    (2, _quotient, *_rounded("div")),
    (1, lambda op, a: _quotient(op, 1.0, a), *_rounded("rcp")),
    (1, _root, *_rounded("sqrt")),
    (1, lambda op, a: -a, "neg{,.ftz}.{f32,f16,f16x2}", "neg.{f64,bf16,bf16x2}"),
    (1, lambda op, a: abs(a), "abs{,.ftz}.{f32,f16,f16x2}", "abs.{f64,bf16,bf16x2}"),
    *(
        (
            2,
            _extreme,
            f"{name}{{,.ftz}}{{,.NaN}}.f32",
            f"{name}.f64",
            f"{name}{{,.ftz}}{{,.NaN}}.{_HALVES}",
            f"{name}{{,.NaN}}.{{bf16,bf16x2}}",
        )
        for name in ("min", "max")
    ),
]
_AT_THE_BRINK = [
    (2, _product, f"mul{_ROUNDED}.ftz.f32"),
    (2, _product, "mul.rn.ftz.f16"),
    (2, _quotient, f"div{_ROUNDED}.ftz.f32"),
    (3, sum_of_product, f"fma{_ROUNDED}.ftz.f32"),
    (3, sum_of_product, "fma.rn.ftz.f16"),
]


def _of_bits(op, formula, *given):
    form = FORMATS[op.types[0]]
    return result(op, form, formula(op, *(form.value(bits, flush=True) for bits in given)))


def _ulps(count):
    return lambda form, exact, *given: count * float(form.ulp(exact))


def _relative(power):
    return lambda form, exact, *given: max(
        abs(exact) * 2**power, float(form.ulp(exact)) * (abs(exact) < form.least_normal)
    )


def _of_an_angle(form, exact, a):
    return 2**-20.5 if abs(a) <= 2 * math.pi else 2**-14.7 if abs(a) <= 100 * math.pi else None


def _fast_quotient(a, b):
    return a * (0.0 * b) if 2.0**126 < abs(b) < math.inf else a / b


# The function in float64, and the ISA's bound on the error. It states none for float64, nor for `2pi`. Here they are
# a few of the last bits that the instruction writes, and the bound of the plain sine.
_APPROXIMATE = [
    (_fast_quotient, _ulps(2), "div.approx{,.ftz}.f32"),
    (np.divide, _ulps(2), "div.full{,.ftz}.f32"),
    (np.reciprocal, _ulps(1), "rcp.approx{,.ftz}.f32"),
    (np.sqrt, _relative(-23), "sqrt.approx{,.ftz}.f32"),
    (lambda a: 1 / np.sqrt(a), _relative(-22.9), "rsqrt.approx{,.ftz}.f32"),
    (lambda a: 1 / np.sqrt(a), _ulps(4), "rsqrt.approx.f64"),
    (np.reciprocal, _relative(-19), "rcp.approx.ftz.f64"),
    (lambda a: 1 / np.sqrt(a), _relative(-19), "rsqrt.approx.ftz.f64"),
    (np.sin, _of_an_angle, "sin.approx{,.ftz}.f32"),
    (np.cos, _of_an_angle, "cos.approx{,.ftz}.f32"),
    (lambda a: np.sin(2 * np.pi * np.fmod(a, 1)), lambda *_: 2**-20.5, "sin.approx.2pi.ftz.f32"),
    (lambda a: np.cos(2 * np.pi * np.fmod(a, 1)), lambda *_: 2**-20.5, "cos.approx.2pi.ftz.f32"),
    (np.log2, lambda form, exact, a: 2**-22 * (1 if 0.5 < a < 2 else abs(exact)), "lg2.approx{,.ftz}.f32"),
    (np.exp2, _ulps(2.5), "ex2.approx{,.ftz}.f32"),
    (np.exp2, _relative(-9.9), f"ex2.approx.{_HALVES}"),
    (np.tanh, _relative(-11), "tanh.approx.f32"),
    (np.tanh, lambda *_: 2**-10.987, f"tanh.approx.{_HALVES}"),
]
_TESTS = {
    "finite": lambda a, form: math.isfinite(a),
    "infinite": lambda a, form: math.isinf(a),
    "number": lambda a, form: not math.isnan(a),
    "notanumber": lambda a, form: math.isnan(a),
    "normal": lambda a, form: a == 0 or form.least_normal <= abs(a) < math.inf,
    "subnormal": lambda a, form: 0 < abs(a) < form.least_normal,
}
# In each, `p` is `a0 * a1` with no rounding stated. A formula takes it, `a2 * a3` and `a2` as exact numbers.
_FUSIONS = {
    "a sum": ("add.T d0, p, a2;", lambda p, q, c, rounded: p + c),
    "a sum, on the right": ("add.T d0, a2, p;", lambda p, q, c, rounded: p + c),
    "a difference": ("sub.T d0, p, a2;", lambda p, q, c, rounded: p - c),
    "a difference, on the right": ("sub.T d0, a2, p;", lambda p, q, c, rounded: c - p),
    "a sum, negated": ("neg.T q, p; add.T d0, q, a2;", lambda p, q, c, rounded: c - p),
    "a sum with a product": ("mul.T q, a2, a3; add.T d0, p, q;", lambda p, q, c, rounded: p + rounded(q)),
    "a sum with a product, on the right": ("mul.T q, a2, a3; add.T d0, q, p;", lambda p, q, c, rounded: q + rounded(p)),
    "two sums": ("add.T q, p, a2; sub.T d0, q, p;", lambda p, q, c, rounded: rounded(p + c) - p),
    "a rounded sum": ("add.rn.T d0, p, a2;", lambda p, q, c, rounded: rounded(p) + c),
    "a sum with itself": ("add.T d0, p, p;", lambda p, q, c, rounded: 2 * rounded(p)),
    "a sum and a maximum": (
        "add.T q, p, a2; max.T d0, q, p;",
        lambda p, q, c, rounded: max(rounded(p) + c, rounded(p)),
    ),
}


def _near(op, function, bound, form, *given):
    with np.errstate(all="ignore"):
        exact = float(function(*map(np.float64, given)))
    if not math.isfinite(exact) or not all(value and math.isfinite(value) for value in given):
        return form.rounded(exact)
    if (error := bound(form, exact, *given)) is None:
        return None
    low, high, largest = exact - error, exact + error, form.value(form.infinity - 1)
    if op.has("ftz"):
        low, high = min(low, 0) if low < form.least_normal else low, max(high, 0) if high > -form.least_normal else high
    return Within(
        form, -math.inf if low < -largest else min(low, largest), math.inf if high > largest else max(high, -largest)
    )


def in_each_half(kind, formula):
    """`formula` is of bits."""

    def both(*given):
        halves = [formula(*(bits >> shift & 0xFFFF for bits in given)) for shift in (0, 16)]
        return packed(halves, 16) if all(isinstance(half, int) for half in halves) else halves

    return both if kind.endswith("x2") else formula


def _case(op, count, formula, **more):
    kind, flush = op.types[0], bool(op.has("ftz"))
    form = FORMATS[kind.removesuffix("x2")]
    read = -(2**32) if flush and kind == "f64" else -1  # the upper word alone
    one = in_each_half(kind, lambda *given: formula(form, *(form.value(bits & read, flush) for bits in given)))
    return each_thread(op, kind, [kind] * count, one, **more)


def _fused(formula, form, a, b, c, d):
    def rounded(exact):
        return Fraction(form.value(form.rounded(exact)))

    try:
        exact = formula(Fraction(a) * Fraction(b), Fraction(c) * Fraction(d), Fraction(c), rounded)
    except (OverflowError, ValueError):  # no fraction is infinite or NaN
        return None
    return form.rounded(exact) if form.rounded(exact) % form.sign else Within(form, 0, 0)


def cases():
    for count, formula, *templates in _EXACT:
        for op in opcodes(*templates):
            yield _case(op, count, lambda form, *given, op=op, formula=formula: result(op, form, formula(op, *given)))
    for count, formula, template in _AT_THE_BRINK:
        for op in opcodes(template):
            kind = op.types[0]
            one = functools.partial(_of_bits, op, formula)
            yield each_thread(
                op,
                kind,
                [f"least {kind}", f"one {kind}", f"least {kind}"][:count],
                one,
                note="near the least normal number",
            )
    for function, bound, template in _APPROXIMATE:
        for op in opcodes(template):
            near, version = functools.partial(_near, op, function, bound), "9.5" if op.has("2pi") else VERSION
            yield _case(op, 1 + (op.words[0] == "div"), near, loose=True, version=version)
    for op in opcodes(f"testp.{{{','.join(_TESTS)}}}.{{f32,f64}}"):
        form, test = FORMATS[op.types[0]], _TESTS[op.words[1]]
        yield each_thread(op, "pred", op.types, lambda a, form=form, test=test: int(test(form.value(a), form)))
    for op in opcodes("copysign.{f32,f64}"):
        sign = FORMATS[op.types[0]].sign
        yield each_thread(op, f"b{op[-2:]}", op.types * 2, lambda a, b, sign=sign: a & sign | b % sign)
    yield each_thread("abs.f64", "b64", "f64", _size_or_nan, note="of a NaN")
    for kind, bits in (("f32", 32), ("f64", 64), ("f16", 16), ("f16x2", 32)):
        for note, (code, formula) in _FUSIONS.items():
            op = Opcode(f"mul.{kind}")
            op.quick = kind == "f32" or note == "a difference, on the right"
            code = f".reg .b{bits} p, q; {op} p, a0, a1; {code.replace('T', kind)}"
            yield _case(op, 4, functools.partial(_fused, formula), code=code, note=f"in {note}")


def _size_or_nan(a):
    """A NaN is passed on. The ISA says unchanged, but a GPU makes it quiet."""
    size = a % 2**63
    return size if size <= FORMATS["f64"].infinity else a | 1 << 51
