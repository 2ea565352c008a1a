"""CUDA C++."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from kernelbite.devices.cuda import cupy_compiler
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.c.dialects import _toolkit
from kernelbite.mutants.languages.c.dialects._dialect import (
    COMPLEX,
    PLAIN,
    Dialect,
    Use,
    lanes_of,
    last_match,
    plain_body,
)
from kernelbite.mutants.languages.c.emit.rewrite import Change, Parts
from kernelbite.mutants.languages.c.parse.tree import Definition, Origin, Type

_LEAST_ARCHITECTURE = 90
"""The headers declare more for later ones, and the device has already decided the program's own conditions."""
_FMAD = re.compile(r"--?fmad[= ](\w+)")

_NUDGE = """\
template <class T> __device__ T kb_value(const volatile T &);
template <class T> __device__ T kb_nudge(T value, unsigned int) { return value; }
__device__ inline double kb_nudge(double value, unsigned int size) {
    double moved = __dadd_rn(value, 1e-12);
    if (!isfinite(value) || (!size && moved != value)) return moved;
    unsigned long long bits = __double_as_longlong(fabs(value)) + (1ULL << (size ? size - 1 : 0));
    return copysign(__longlong_as_double(min(bits, 0x7ff0000000000000ULL)), value);
}
__device__ inline float kb_nudge(float value, unsigned int size) {
    float moved = __fadd_rn(value, 1e-12f);
    if (!isfinite(value) || (!size && moved != value)) return moved;
    unsigned long long bits = __float_as_uint(fabsf(value)) + (1ULL << (size ? size - 1 : 0));
    return copysignf(__uint_as_float(min(bits, 0x7f800000ULL)), value);
}"""

_NUDGE_COMPLEX = """\
template <template <class> class C, class T> __device__ C<T> kb_nudge(C<T> value, unsigned int size) {
    return C<T>(kb_nudge(value.real(), size), value.imag());
}"""

_NARROW = """\
template <class T> __device__ T kb_narrow(T value) { return value; }
__device__ inline double kb_narrow(double value) { return (float)value; }
__device__ inline long kb_narrow(long value) { return (int)value; }
__device__ inline long long kb_narrow(long long value) { return (int)value; }
__device__ inline unsigned long kb_narrow(unsigned long value) { return (unsigned int)value; }
__device__ inline unsigned long long kb_narrow(unsigned long long value) { return (unsigned int)value; }"""

_HALF = """\
template <class T> __device__ T kb_half(T value) { return value; }
__device__ inline float kb_half(float value) {
    unsigned int bits = __float_as_uint(value);
    if (!(fabsf(value) < 65520.0f)) return value * 1e36f;
    if (fabsf(value) < 6.103515625e-5f) return rintf(value * 16777216.0f) * 5.9604644775390625e-8f;
    return __uint_as_float((bits + 0xfffu + (bits >> 13 & 1u)) & 0xffffe000u);
}"""

_WRAPPING = {"inc": "old >= a ? 0 : old + 1", "dec": "old == 0 || old > a ? a : old - 1"}


class Cuda(Dialect):
    kernel_words = frozenset({"__global__"})
    is_cpp = True
    joins_options = False
    compiler_includes = True
    state_is_argument = False
    separable_kernels = False
    count_leading_zeros = "__clz"
    fast_options = ("--ftz=true", "--prec-div=false", "--prec-sqrt=false")
    fast_math_contracts = False
    fast_math_has_doubles = False
    converts_vectors = False

    def for_clang(self, lines: Sequence[str], options: Sequence[str]) -> tuple[list[str], str]:
        version = last_match(r"-std[= ]c\+\+(\d\d)", options, "17")
        architecture = max(int(last_match(r"\b(?:sm|compute)_(\d+)", options, "0")), _LEAST_ARCHITECTURE)
        arguments = ["-x", "c++", f"-std=c++{max(version, '17')}", "-target", "nvptx64-nvidia-cuda", "-nostdinc++"]
        arguments += ["-U__CUDA_ARCH__", f"-D__CUDA_ARCH__={architecture}0", "-fno-exceptions"]
        # NVRTC has no NAN or INT_MAX without a header, so a program may declare its own.
        own = {name for name, after in itertools.pairwise(lines) if after == "=" and re.fullmatch(r"[A-Z]\w+", name)}
        return arguments, "".join(f"#undef {name}\n" for name in sorted(own))

    def implied_folders(self) -> list[Path]:
        return cupy_compiler.own_folders()

    def headers(self, lines: Sequence[str], folders: Sequence[Path]) -> tuple[list[Path], str]:
        # With no include, all programs share one precompiled header.
        path = _toolkit.search_path(folders if any(line.startswith("#include") for line in lines) else ())
        return path, _toolkit.text(lines, path)

    def leaves_to_compiler(self, header: str, found: Path | None) -> bool:
        return found is None or _toolkit.is_library(header, found)

    def loop_macros(self, header: Path) -> list[str]:
        return _toolkit.loop_macros(header)

    def origin(self, file: str, scopes: Sequence[str], name: str) -> Origin:
        return _toolkit.origin(file, scopes, name)

    def text_array(self, name: str, size: int) -> tuple[str, str]:
        return f'extern "C" {{ __device__ char {name}[{size}] =', "; }"

    def read_array(self, device: Device, source: Source, name: str, size: int) -> bytes:
        return device.download(device.variable(source, name, size)).tobytes()

    def preamble(self, words: int) -> list[str]:
        return [f'extern "C" {{ __device__ unsigned int {state.NAME}[{words}]; }}']

    def last_resort(self, definition: Definition, head: Collection[str]) -> str:
        return " return {};" if {"auto", "&", "decltype", "operator"}.isdisjoint(head) else ' asm volatile("exit;");'

    def flip_contraction(self, options: Sequence[str], pragmas: Mapping[int, str]) -> tuple[bool, Change]:
        off = [match[1] for option in options if (match := _FMAD.fullmatch(option))][-1:] == ["false"]
        kept = (option for option in options if not _FMAD.fullmatch(option))
        return off, Change(options=(*kept, f"--fmad={'true' if off else 'false'}"))

    def nudge(self, stored: Type, like: Parts, value: Parts) -> Use:
        definitions = [_NUDGE]
        if stored.name.startswith(COMPLEX):
            definitions.append(_NUDGE_COMPLEX)
        elif lanes := lanes_of(stored):
            moved = ", ".join(f"kb_nudge(value.{'xyzw'[lane]}, size)" for lane in lanes)
            head = f"__device__ inline {stored.name} kb_nudge({stored.name} value, unsigned int size)"
            definitions.append(f"{head} {{ return make_{stored.name}({moved}); }}")
        return ("kb_nudge((decltype(kb_value(", *like, ")))(", *value, "), KB_NUDGE)"), tuple(definitions)

    def narrow(self, given: Type, value: Parts) -> Use:
        return ("kb_narrow((", *value, "))"), (_NARROW,)

    def half(self, value: Parts) -> Use:
        return ("kb_half((", *value, "))"), (_HALF,)

    def plain(self, operation: str, pointer: Type, count: int) -> tuple[str, str]:
        name, operands = f"kb_plain_{operation}", "ab"[:count]
        types = "".join(f", class {one.upper()}" for one in operands)
        given = "".join(f", {one.upper()} given_{one}" for one in operands)
        copies = "".join(f" T {one} = given_{one};" for one in operands)
        body = plain_body("T", _WRAPPING.get(operation, PLAIN[operation]))
        return name, f"template <class T{types}> __device__ T {name}(T *cell{given}) {{{copies} {body} }}"
