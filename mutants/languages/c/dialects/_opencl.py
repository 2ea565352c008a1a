"""OpenCL C."""

import re
from collections.abc import Collection, Mapping, Sequence

from kernelbite.devices.device import Device, Launch
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.dialects._dialect import (
    PLAIN,
    Dialect,
    Use,
    lanes_of,
    last_match,
    narrower,
    plain_body,
)
from kernelbite.mutants.languages.c.emit.rewrite import Change, Edit, Parts
from kernelbite.mutants.languages.c.parse.tree import Definition, Type

_SCALARS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double")
_TYPES = [scalar + lanes for scalar in _SCALARS for lanes in ("", "2", "3", "4", "8", "16")]

# The volatile keeps the sum from being contracted with a product in the caller.
_NUDGE = """\
static {real} kb_nudge_{real}({real} given, uint size) {{
    volatile {real} kept = given;
    {real} value = kept, moved = value + ({real})1e-12{suffix};
    if (!isfinite(value) || (!size && moved != value)) return moved;
    ulong bits = as_{bits}(fabs(value)) + (1UL << (size ? size - 1 : 0));
    return copysign(as_{real}(({bits})min(bits, {infinity}UL)), value);
}}"""
_FORMATS = {
    "double": {"bits": "ulong", "infinity": "0x7ff0000000000000", "suffix": ""},
    "float": {"bits": "uint", "infinity": "0x7f800000", "suffix": "f"},
}

_HALF = """\
static float kb_half(float value) {
    uint bits = as_uint(value);
    if (!(fabs(value) < 65520.0f)) return copysign(isnan(value) ? value : INFINITY, value);
    if (fabs(value) < 0x1p-14f) return rint(value * 0x1p24f) * 0x1p-24f;
    return as_float((bits + 0xfffu + (bits >> 13 & 1u)) & 0xffffe000u);
}"""

_COPYING = """\
;
__kernel void kb_ask(__global char *kb_out) {{
    for (int kb_at = 0; kb_at < sizeof({name}); kb_at++) kb_out[kb_at] = {name}[kb_at];
}}"""


class OpenCL(Dialect):
    kernel_words = frozenset({"kernel", "__kernel", "kernel_exec", "__kernel_exec"})
    is_cpp = False
    joins_options = True
    compiler_includes = False
    state_is_argument = True
    separable_kernels = True
    count_leading_zeros = "clz"
    fast_options = ("-cl-denorms-are-zero", "-cl-unsafe-math-optimizations")
    fast_math_contracts = True
    fast_math_has_doubles = True
    converts_vectors = True

    def for_clang(self, lines: Sequence[str], options: Sequence[str]) -> tuple[list[str], str]:
        version = last_match(r"-cl-std=CL(\d\.\d)", options, "1.2")
        arguments = ["-x", "cl", f"-cl-std=CL{version}", "-target", "spir64", "-cl-no-stdinc"]
        arguments += ["-Xclang", "-fdeclare-opencl-builtins"]
        arguments += [option for option in options if option == "-cl-single-precision-constant"]
        return arguments, _prelude(lines)

    def text_array(self, name: str, size: int) -> tuple[str, str]:
        return f"__constant char {name}[{size}] =", _COPYING.format(name=name)

    def read_array(self, device: Device, source: Source, name: str, size: int) -> bytes:
        memory = device.allocate(size)
        device.execute(Launch(source, "kb_ask", (1,), (1,), (memory,)))
        device.finish()
        return device.download(memory).tobytes()

    def preamble(self, words: int) -> list[str]:
        return ["#ifdef cl_khr_fp64", "#pragma OPENCL EXTENSION cl_khr_fp64 : enable", "#endif"]

    def last_resort(self, definition: Definition, head: Collection[str]) -> str:
        zero = "{0}" if definition.result.kind == "record" else "(0)"
        return f" return ({definition.result_spelling}){zero};"

    def flip_contraction(self, options: Sequence[str], pragmas: Mapping[int, str]) -> tuple[bool, Change]:
        off = "OFF" in map(str.upper, pragmas.values())
        wanted = f"#pragma OPENCL FP_CONTRACT {'ON' if off else 'OFF'}"
        edits = [Edit(range(index, index + 1), (wanted,)) for index in pragmas]
        kept = tuple(option for option in options if off or option != "-cl-mad-enable")
        return off, Change(edits, options=kept, preamble=wanted + "\n")

    def nudge(self, stored: Type, like: Parts, value: Parts) -> Use:
        real = re.sub(r"\d+$", "", stored.name)
        definitions = [_NUDGE.format(real=real, **_FORMATS[real])]
        if lanes := lanes_of(stored):
            moved = ", ".join(f"kb_nudge_{real}(value.s{lane:x}, size)" for lane in lanes)
            head = f"static {stored.name} kb_nudge_{stored.name}({stored.name} value, uint size)"
            definitions.append(f"{head} {{ return ({stored.name})({moved}); }}")
        return (f"kb_nudge_{stored.name}((", *value, "), KB_NUDGE)"), tuple(definitions)

    def narrow(self, given: Type, value: Parts) -> Use:
        if given.count > 1:
            return (f"convert_double{given.count}(convert_float{given.count}(", *value, "))"), ()
        return (f"(({given.name})({narrower(given)})(", *value, "))"), ()

    def half(self, value: Parts) -> Use:
        return ("kb_half((", *value, "))"), (_HALF,)

    def plain(self, operation: str, pointer: Type, count: int) -> tuple[str, str]:
        assert pointer.element
        value, target = pointer.element.name, pointer.name.replace("volatile", "")
        name = "_".join(["kb_plain", operation, *re.findall(r"[a-z]+", target)])
        given = "".join(f", {value} {one}" for one in "ab"[:count])
        head = f"static {value} {name}(volatile {target} *cell{given})"
        return name, f"{head} {{ {plain_body(value, PLAIN[operation])} }}"


def _prelude(lines: Sequence[str]) -> str:
    """clang's own header, with `as_float` and its like as functions: source ranges inside macros are unreliable."""
    parts = ["#include <opencl-c-base.h>", "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"]
    for name in sorted({line for line in lines if line.startswith("as_") and line[3:] in _TYPES}):
        parts.append(f"#undef {name}")
        parts += [f"{name[3:]} __attribute__((overloadable)) {name}({given});" for given in _TYPES]
    return "\n".join(parts)
