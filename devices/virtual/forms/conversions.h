// Helpers of _conversions.py.
#pragma once

#include "floats.h"
#include "integers.h"

// `a` is whole already. One that does not fit is clamped.
template <class To, class From> INLINE To to_whole(From a, To not_a_number) {
    constexpr From limit = From(highest<To> / 2 + 1) * 2;
    return a != a ? not_a_number : a >= limit ? highest<To> : a <= From(lowest<To>) ? lowest<To> : To(a);
}

// Clang converts an unsigned integer by a difference, which makes 0 into -0 when it is rounded down. It would drop a plain
// test for that, as one that cannot hold.
template <class T> INLINE T unsigned_zero(T a) {
    auto hidden = bits(a);
    asm("" : "+r"(hidden));
    return size_of(as<T>(hidden));
}

// A float64 NaN keeps its sign and its leading digits, and is made quiet.
INLINE u32 half_of_nan(f64 a) { return (bits(a) >> 48 & 0x8000) | 0x7e00 | (bits(a) >> 42 & 0x3ff); }

// As ptxas writes it, which cuts a NaN's bits like a number's.
INLINE u32 to_tensor_float(f32 a, bool finite) {
    u32 cut = (bits(a) + (size_of(a) < __builtin_inff() ? 0x1000 : 0)) >> 13 << 13;
    return finite && (cut & 0x7f800000) == 0x7f800000 ? cut - 0x2000 : cut;
}
