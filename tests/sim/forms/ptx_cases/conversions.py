"""`cvt`."""

import functools
import itertools
import math

from ptx_cases.case import Opcode, clamped, each_thread, opcodes, packed
from ptx_cases.floats import result
from ptx_cases.formats import FORMATS, Format
from ptx_cases.inputs import bits_in

_KINDS = ("u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64")
_WHOLE, _ROUNDED, _INTEGRAL = f"{{{','.join(_KINDS)}}}", "{.rn,.rz,.rm,.rp}", "{.rni,.rzi,.rmi,.rpi}"
_TO_INTEGER = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}
_TF32 = Format(8, 10)


def _converted(op, a):
    to, given = op.types
    if given == "f64" and to in ("f32", "f16") and math.isnan(FORMATS[given].value(a)) and not op.has("sat"):
        # The ISA promises only a NaN. A GPU keeps its sign and its leading digits, and makes it quiet.
        form = FORMATS[to]
        return form.sign * (a >> 63) | form.infinity | (a % 2**52 | 2**51) >> 52 - form.fraction
    if given in FORMATS:
        # Against the ISA, machine code does not flush on the way to float16.
        a = FORMATS[given].value(a, bool(op.has("ftz")) and given == "f32" and to != "f16")
        if (way := op.has(*_TO_INTEGER)) and math.isfinite(a):
            a = math.copysign(_TO_INTEGER[way](a), a)
    if to in FORMATS:
        return result(op if to == "f32" else Opcode(op.replace(".ftz", "")), FORMATS[to], a)
    if a != a:
        return clamped(-math.inf, to) or 1 << bits_in(to) - 1 if given == "f64" or bits_in(to) == 64 else 0
    if given in FORMATS or op.has("sat"):
        return int(clamped(a, to))
    return (a - clamped(-math.inf, to)) % 2 ** bits_in(to) + clamped(-math.inf, to)


def _narrowed(op, *given):
    form = FORMATS[op.types[0].removesuffix("x2")]
    halves = [result(op, form, FORMATS["f32"].value(a)) for a in reversed(given)]
    if op.has("satfinite"):
        halves = [half and half - (half % form.sign == form.infinity) for half in halves]
    return halves[0] if len(halves) == 1 else halves


def _to_tf32(op, a):
    value = FORMATS["f32"].value(a)
    bits = _TF32.rounded(value, "rna")
    # The ISA promises a NaN for a NaN. Machine code cuts its bits like a number's, and takes one off for `satfinite`.
    bits = a >> 13 if value != value else bits
    return bits - bool(op.has("satfinite") and bits % _TF32.sign >= _TF32.infinity) << 13


def _packed(op, a, b, c=0):
    kind = op.types[0]
    return packed([clamped(b, kind), clamped(a, kind)], bits_in(kind)) | c << 2 * bits_in(kind)


def cases():
    can_overflow = {
        to: ",".join(
            one
            for one in _KINDS
            if any(clamped(end, one) != clamped(clamped(end, one), to) for end in (-math.inf, math.inf))
        )
        for to in _KINDS
    }
    saturating = [list(opcodes(f"cvt.sat.{to}.{{{given}}}")) for to, given in can_overflow.items()]
    for op in itertools.chain(*saturating):
        op.quick = op.types[1] in ("s64", "u64")
    plain = opcodes(
        f"cvt.{_WHOLE}.{_WHOLE}",
        f"cvt{_INTEGRAL}{{,.ftz}}{{,.sat}}.{_WHOLE}.f32",
        f"cvt{_INTEGRAL}{{,.sat}}.{_WHOLE}.{{f16,f64}}",
        f"cvt{_ROUNDED}{{,.ftz}}{{,.sat}}.f32.{_WHOLE}",
        f"cvt{_ROUNDED}{{,.sat}}.{{f16,f64}}.{_WHOLE}",
        f"cvt{_ROUNDED}.{{f32,f64}}.{{u32,u64}}",
        "cvt{,.rni,.rzi,.rmi,.rpi}{.ftz,.sat,.ftz.sat}.f32.f32",
        f"cvt{_INTEGRAL}.f32.f32",
        "cvt{,.rni,.rzi,.rmi,.rpi}{,.sat}.{f16.f16,f64.f64}",
        f"cvt{_ROUNDED}{{,.ftz}}{{,.sat}}.f16.f32",
        f"cvt{_ROUNDED}{{,.ftz}}{{,.sat}}.f32.f64",
        f"cvt{_ROUNDED}{{,.sat}}.f16.f64",
        "cvt{,.ftz}{,.sat}.{f32.f16,f64.f32}",
        "cvt{,.sat}.f64.f16",
        "cvt.{rp,rm}.ftz.f16.f32",
        f"cvt{_ROUNDED}.ftz.f32.f64",
        "cvt.rm.{f32,f64}.u32",
        "cvt.rm.{f32,f64}.u64",
    )
    chosen = {}
    for op in itertools.chain(*saturating, plain):
        chosen[op] = op if op.quick else chosen.get(op, op)
    for op in chosen.values():
        yield each_thread(op, op.types[0], op.types[1], functools.partial(_converted, op))
    for op in opcodes("cvt.{s8,u8,s16,s32,u32}.s64", "cvt.rzi.{s8,u16,s32}.f32"):
        yield each_thread(op, "b64", op.types[1], functools.partial(_converted, op), note="to a wider register")
    for op in opcodes("cvt.s32.{s8,u8,s16}"):
        formula = functools.partial(_converted, Opcode(f"cvt.{op.types[1]}.b64"))
        yield each_thread(op, "s32", "b64", formula, note="from a wider register")
    for op in opcodes(
        "cvt{.rn,.rz}{,.relu}{,.satfinite}.{bf16,bf16x2,f16x2}.f32",
        "cvt{.rn,.rz}{.relu,.satfinite,.relu.satfinite}.f16.f32",
    ):
        yield each_thread(op, op.types[0], ["f32"] * (1 + op.types[0].endswith("x2")), functools.partial(_narrowed, op))
    for op in opcodes("cvt.rna{,.satfinite}.tf32.f32"):
        yield each_thread(op, "b32", "f32", functools.partial(_to_tf32, op))
    yield each_thread("cvt.f32.bf16", "f32", "bf16", lambda a: a << 16)
    yield each_thread("cvt.f32.f32", "f32", "f32", lambda a: a)
    for op in opcodes("cvt.pack.sat.{u16,s16}.s32", "cvt.pack.sat.{u8,s8,u4,s4,u2,s2}.s32.b32"):
        yield each_thread(op, "b32", ["s32", "s32", "b32"][: len(op.types)], functools.partial(_packed, op))
