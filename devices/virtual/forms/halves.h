// Floats narrower than float32, which are held as their bits.
#pragma once

#include "floats.h"

template <int exponent, int fraction> struct Format {
    static constexpr u32 SIGN = 1u << (exponent + fraction), INFINITE = ((1u << exponent) - 1) << fraction;
    static constexpr int BIAS = (1 << (exponent - 1)) - 1;

    static INLINE f32 widen(u32 narrow) {
        u32 size = narrow & (SIGN - 1), moved = size << (23 - fraction), sign = (narrow & SIGN) << (31 - exponent - fraction);
        if constexpr (exponent == 8) return as<f32>(sign | moved);
        u32 normal = moved + ((127 - BIAS) << 23), small = bits(f32(s32(size)) * as<f32>((128 - BIAS - fraction) << 23));
        return as<f32>(sign | (size >= INFINITE ? moved | 0x7f800000 : size >> fraction ? normal : small));
    }

    static INLINE u32 narrow(f64 value, Rounding rounding = rn) {
        if (value != value) return SIGN - 1;
        u64 size = bits(size_of(value));
        u32 sign = bits(value) >> 63 ? SIGN : 0;
        if (size >> 52 == 2047) return sign | INFINITE;
        int power = int(size >> 52) - 1023 + BIAS, dropped = 52 - fraction + (power < 1 ? 1 - power : 0);
        dropped = dropped > 60 ? 60 : dropped;
        u64 digits = (size & ((1ull << 52) - 1)) | u64(size >> 52 != 0) << 52;
        u64 kept = digits >> dropped, rest = digits - (kept << dropped), half = 1ull << (dropped - 1);
        bool nearest = rounding == rn, away = rounding == (sign ? rm : rp);
        kept += nearest ? rest + (kept & 1) > half : away && rest;
        // The leading bit, and a carry out of the fraction, both add to the exponent as they should.
        kept += power < 1 ? 0 : u64(power - 1) << fraction;
        return sign | (kept < INFINITE ? kept : nearest || away ? INFINITE : INFINITE - 1);
    }

    static INLINE u32 flushed(u32 narrow) { return narrow & INFINITE ? narrow & (2 * SIGN - 1) : narrow & SIGN; }
    // As in float32, a result is first rounded to all of the format's digits, here always to the nearest.
    static INLINE f64 flushed_result(f64 value) {
        return size_of(value) < widen(1u << fraction) * (1 - 1.0 / (4 << fraction)) ? with_sign(0.0, value) : value;
    }
    static INLINE u32 finite(u32 narrow) { return narrow - ((narrow & (SIGN - 1)) == INFINITE); }
};

typedef Format<5, 10> Half;
typedef Format<8, 7> Brain;
typedef Format<8, 10> Tensor;

template <class T> INLINE T rectified(T a) { return a > 0 || a != a ? a : 0; }

// For a product that float64 holds exactly. An inexact sum ends in a 1, so that rounding it again is right.
INLINE f64 fused_to_odd(f64 a, f64 b, f64 c) {
    f64 product = a * b, sum = product + c, part = sum - product, lost = (product - (sum - part)) + (c - part);
    if (!(lost > 0 || lost < 0) || bits(sum) & 1) return sum;
    return as<f64>(bits(sum) + ((lost > 0) == (sum > 0) ? 1 : -1));
}
