"""`cvt`."""

from kernelbite.devices.virtual.forms._halves import FORMATS, limited, widened
from kernelbite.devices.virtual.forms.form import ROUNDINGS, Form, Opcode, c_type, is_whole
from kernelbite.devices.virtual.ptx.syntax import BITS

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def decode(opcode: Opcode) -> Form | None:
    if opcode.name == "cvt" and opcode.take("pack") and opcode.take("sat"):
        return _packing(opcode.types[0])
    if opcode.name != "cvt" or len(opcode.types) != 2:
        return None
    result, given = opcode.types
    if is_whole(result) and is_whole(given):
        return Form([result], [given], f"d = clamped<{c_type(result)}>(a);" if opcode.take("sat") else "d = a;")
    if result == given == "f32" and not opcode.modifiers:
        return Form([result], [given], "d = a;")
    if result == "tf32" and opcode.take("rna"):
        return Form([result], [given], f"d = to_tensor_float(a, {int(bool(opcode.take('satfinite')))});")
    # Whatever the ISA says, ptxas flushes nothing on the way to float16.
    flushes, limit = opcode.take("ftz") and result != "f16", opcode.take("sat", "relu")
    whole, rounding = _TO_WHOLE.get(opcode.take(*_TO_WHOLE)), opcode.take(*ROUNDINGS) or "rn"

    def value(name: str) -> str:
        text = widened(given, name) if given in FORMATS else f"flushed({name})" if flushes and given == "f32" else name
        return f"__builtin_{whole}{'' if given == 'f64' else 'f'}({text})" if whole else text

    if is_whole(result):
        not_a_number = f"1ull << {BITS[result] - 1}" if 64 in (BITS[result], BITS[given]) else "0"
        return Form([result], [given], f"d = to_whole<{c_type(result)}>({value('a')}, {not_a_number});")
    if result in ("f32", "f64"):
        text = f"{result}({value('a')})"
        text = f"unsigned_zero({text})" if given[0] == "u" and rounding == "rm" else text
        text = limited("flushed(f32(a), f32(a * 0x1p24))" if flushes and given == "f64" else text, limit)
        keeps_nan = given in ("bf16", "f64")
        return Form([result], [given], f"d = {text if keeps_nan else f'canonical({text})'};", rounding=rounding)
    if (format := FORMATS.get(result.removesuffix("x2"))) is None:
        return None
    names = "ba" if result.endswith("x2") else "a"
    parts = [f"{format}::narrow({limited(f'f64({value(name)})', limit)}, {rounding})" for name in names]
    if (result, given, limit) == ("f16", "f64", ""):
        parts = [f"a != a ? half_of_nan(a) : {parts[0]}"]
    if opcode.take("satfinite"):
        parts = [f"{format}::finite({part})" for part in parts]
    return Form([result], [given] * len(names), f"d = {' | 65536 * '.join(parts)};", costly=True)


def _packing(kind: str) -> Form:
    bits = BITS[kind]
    low = -(1 << bits - 1) * (kind[0] == "s")
    a, b = (f"(({name} < {low} ? {low} : least({name}, {low + (1 << bits) - 1})) & ones({bits}))" for name in "ab")
    rest = bits < 16
    return Form(["u32"], ["s32", "s32", *["b32"] * rest], f"d = {b} | {a} << {bits}{f' | c << {2 * bits}' * rest};")
