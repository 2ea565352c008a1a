// Seeded noise. Element i takes output `first` + i of the SplitMix64 sequence that starts at the key, so it depends on
// no other element and on no launch shape.
#include "elementary.h"

FUNCTION u64 split_mix(u64 seed, u64 index) {
    u64 z = seed + (index + 1) * 0x9E3779B97F4A7C15UL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9UL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBUL;
    return z ^ (z >> 31);
}

// The middle of one of the equal cells of (0, 1), which is never 0, 1/2 or 1. Nothing here rounds.
FUNCTION real unit(u64 bits) {
    return (real)((bits >> SPARE_BITS) | 1) * (real)LAST_PLACE;
}

KERNEL void uniform(GLOBAL const u64 *RESTRICT key, GLOBAL real *RESTRICT out, int size, u64 first) {
    int i = THREAD_ID;
    if (i < size) out[i] = unit(split_mix(*key, first + i));
}

// Marsaglia's polar method, which needs no sine. An element's tries are a sequence of its own.
KERNEL void normal(GLOBAL const u64 *RESTRICT key, GLOBAL real *RESTRICT out, int size, u64 first) {
    int i = THREAD_ID, draws = 0;
    if (i >= size) return;
    u64 seed = split_mix(*key, first + i);
    real u, square;
    do {
        u = 2 * unit(split_mix(seed, draws)) - 1;
        real v = 2 * unit(split_mix(seed, draws + 1)) - 1;
        square = u * u + v * v;
        draws += 2;
    } while (square >= 1);
    out[i] = u * sqrt(-2 * real_log(square) / square);
}

KERNEL void dropout(GLOBAL const real *RESTRICT x, GLOBAL const u64 *RESTRICT key, GLOBAL real *RESTRICT out, int size,
                    u64 first, real rate) {
    int i = THREAD_ID;
    if (i < size) out[i] = unit(split_mix(*key, first + i)) < rate ? 0 : x[i] / (1 - rate);
}
