"""Arithmetic in float16 and bfloat16, single or in pairs. It is done in float64, and rounded once."""

from kernelbite.devices.virtual.forms.form import Form, Opcode

FORMATS = {"f16": "Half", "bf16": "Brain"}

_TABLE = {
    "add": (2, "fused_to_odd(a, 1, b)"),
    "sub": (2, "fused_to_odd(a, 1, -b)"),
    "mul": (2, "a * b"),
    "fma": (3, "fused_to_odd(a, b, c)"),
    "neg": (1, "-a"),
    "abs": (1, "size_of(a)"),
    "min": (2, "lesser(a, b)"),
    "max": (2, "greater(a, b)"),
    "min.NaN": (2, "a != a || b != b ? a + b : lesser(a, b)"),
    "max.NaN": (2, "a != a || b != b ? a + b : greater(a, b)"),
    "ex2.approx": (1, "__builtin_exp2(a)"),
    "tanh.approx": (1, "__builtin_tanh(a)"),
}


def decode(opcode: Opcode) -> Form | None:
    kind = opcode.type
    if (format := FORMATS.get(kind.removesuffix("x2"))) is None:
        return None
    opcode.take("rn")
    flushes, limit = opcode.take("ftz"), opcode.take("sat", "relu")
    if (entry := _TABLE.get(opcode.take_all())) is None:
        return None
    count, value = entry
    names = "abc"[:count]
    value = f"{format}::flushed_result({limited(value, limit)})" if flushes else limited(value, limit)
    one = f"[]({', '.join(f'f64 {name}' for name in names)}) {{ return {format}::narrow({value}); }}"
    halves = [
        f"one({', '.join(widened(kind, name + shift, flushes) for name in names)})"
        for shift in (("", " >> 16") if kind.endswith("x2") else ("",))
    ]
    return Form([kind], [kind] * count, f"auto one = {one}; d = {' | 65536 * '.join(halves)};", costly=True)


def widened(kind: str, bits: str, flushes: str = "") -> str:
    format = FORMATS[kind.removesuffix("x2")]
    return f"{format}::widen({f'{format}::flushed({bits})' if flushes else bits})"


def limited(value: str, limit: str) -> str:
    return {"sat": f"saturated({value})", "relu": f"rectified({value})"}.get(limit, value)
