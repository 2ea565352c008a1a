"""Arithmetic in float32 and float64."""

from kernelbite.devices.virtual.forms.form import ROUNDINGS, Form, Opcode

_EXACT = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "fma": "fused(a, b, c)",
    "mad": "fused(a, b, c)",
    "div": "a / b",
    "rcp": "1 / a",
    "sqrt": "root(a)",
    "neg": "a != a ? a + a : -a",
    "abs": "a != a ? a + a : size_of(a)",
    "min": "lesser(a, b)",
    "max": "greater(a, b)",
    "min.NaN": "a != a || b != b ? a + b : lesser(a, b)",
    "max.NaN": "a != a || b != b ? a + b : greater(a, b)",
}
# 2**24 times the result, for those that can round up to the least normal number.
_SCALED = {
    "mul": "a * 0x1p24f * b",
    "fma": "fused(a * 0x1p24f, b, c * 0x1p24f)",
    "mad": "fused(a * 0x1p24f, b, c * 0x1p24f)",
    "div": "a * 0x1p24f / b",
    "rcp": "0x1p24f / a",
}
# A GPU takes these from tables that NVIDIA does not publish. Here they are rounded from float64.
APPROXIMATE = {
    "div.approx": "quotient(a, b, false)",
    "div.full": "quotient(a, b, true)",
    "rcp.approx": "1 / a",
    "sqrt.approx": "root(a)",
    "rsqrt.approx": "1 / root(f64(a))",
    "sin.approx": "__builtin_sin(radians(turns(a)))",
    "cos.approx": "__builtin_cos(radians(turns(a)))",
    "sin.2pi.approx": "__builtin_sin(radians(a))",
    "cos.2pi.approx": "__builtin_cos(radians(a))",
    "lg2.approx": "__builtin_log2(a)",
    "ex2.approx": "__builtin_exp2(a)",
    "tanh.approx": "__builtin_tanh(a)",
}
_LIBRARY_CALLS = ("sin", "cos", "lg2", "ex2", "tanh")
_TESTS = {
    "finite": "__builtin_isfinite(a)",
    "infinite": "__builtin_isinf(a) != 0",
    "number": "a == a",
    "notanumber": "a != a",
    "normal": "__builtin_isnormal(a) || a == 0",
    "subnormal": "__builtin_isfinite(a) && !__builtin_isnormal(a) && a != 0",
}
_INPUTS = {"fma": 3, "mad": 3, "add": 2, "sub": 2, "mul": 2, "div": 2, "min": 2, "max": 2}


def decode(opcode: Opcode) -> Form | None:
    kind = opcode.type
    if kind not in ("f32", "f64"):
        return None
    if opcode.name == "testp":
        test = _TESTS.get(opcode.take(*_TESTS))
        return Form(["pred"], [kind], f"d = {test};") if test else None
    if opcode.name == "copysign":
        return Form([kind], [kind] * 2, "d = with_sign(b, a);")
    rounding, flushes, saturates = opcode.take(*ROUNDINGS) or "rn", opcode.take("ftz"), opcode.take("sat")
    key = opcode.take_all()
    if (value := _EXACT.get(key) or APPROXIMATE.get(key)) is None:
        return None
    count = _INPUTS.get(opcode.name, 1)
    before = "".join(f"{name} = flushed({name}); " for name in "abc"[:count] if flushes)
    if kind == "f64" and flushes and key in APPROXIMATE:  # these read and write the upper word alone
        before, value = f"{before}a = upper_word(a); ", f"a != a ? as<f64>(0x7fffffffull << 32) : upper_word({value})"
    value = f"{kind}({value})"
    if flushes:
        value = f"flushed({value}, {_SCALED[key]})" if kind == "f32" and key in _SCALED else f"flushed({value})"
    value = f"saturated({value})" if saturates else f"canonical({value})"
    return Form(
        [kind], [kind] * count, f"{before}d = {value};", rounding=rounding, costly=opcode.name in _LIBRARY_CALLS
    )
