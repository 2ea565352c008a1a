// Helpers of _floats.py.
#pragma once

#include "lanes.h"

INLINE f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
INLINE f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
INLINE f32 root(f32 a) { return __builtin_sqrtf(a); }
INLINE f64 root(f64 a) { return __builtin_sqrt(a); }
INLINE f32 with_sign(f32 a, f32 of) { return __builtin_copysignf(a, of); }
INLINE f64 with_sign(f64 a, f64 of) { return __builtin_copysign(a, of); }
template <class T> INLINE T size_of(T a) { return with_sign(a, T(0)); }

INLINE f32 flushed(f32 a) { return as<f32>(bits(a) & 0x7f800000 ? bits(a) : bits(a) & 0x80000000); }
INLINE f64 flushed(f64 a) { return size_of(a) < 0x1p-1022 ? with_sign(0.0, a) : a; }
// A result counts as subnormal if it is one when rounded to all of float32's digits. `scaled` is 2^24 times it, so rounded.
INLINE f32 flushed(f32 a, f32 scaled) {
    return (size_of(a) == 0x1p-126f) & (size_of(scaled) < 0x1p-102f) ? with_sign(0.0f, a) : flushed(a);
}
INLINE f64 upper_word(f64 a) { return as<f64>(bits(a) >> 32 << 32); }
template <class T> INLINE T saturated(T a) { return a > 1 ? 1 : a > 0 ? a : 0; }

// A GPU has one NaN in float32. In float64 it passes on the one that it was given.
INLINE f32 canonical(f32 a) { return as<f32>(a != a ? 0x7fffffff : bits(a)); }
INLINE f64 canonical(f64 a) { return a; }

// A NaN loses, and -0 is less than 0.
template <class T> INLINE T lesser(T a, T b) { return a == b ? as<T>(bits(a) | bits(b)) : a < b || b != b ? a : b; }
template <class T> INLINE T greater(T a, T b) { return a == b ? as<T>(bits(a) & bits(b)) : a > b || b != b ? a : b; }

// As ptxas writes it: a product with the reciprocal, which is never subnormal.
INLINE f32 quotient(f32 a, f32 b, bool full) {
    f32 scale = size_of(b) < 0x1p-126f ? 0x1p24f : full && size_of(b) > 0x1p126f ? 0.25f : 1;
    return a * scale * flushed(1 / (b * scale));
}

// The hardware takes turns, which ptxas computes in float32, towards zero.
INLINE f64 turns(f32 a) { return as<f64>(bits(f64(flushed(a)) * 0x1.45f306p-3) >> 29 << 29); }
INLINE f64 radians(f64 turns) { return with_sign(turns - __builtin_trunc(turns), turns) * 6.283185307179586; }
