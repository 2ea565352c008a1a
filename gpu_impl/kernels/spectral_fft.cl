// Fourier transforms of rows of n points, in Stockham's order, which needs no bit reversal.
//
// The stage of a given span takes the points j and j + n/2 and the twiddle of k = j mod span, and puts their sum and
// difference at 2j - k and span further on. Both kernels do just that arithmetic, so they give the same bits.
// twiddles[span + k] is exp(-i pi k / span), or its conjugate for the inverse.
#include "pair.h"

// FIXED_SIZE is n as a literal, with which the stages unroll. That costs a compile for each n, which pays on a GPU.
#ifdef FIXED_SIZE
#define SIZE FIXED_SIZE
#define STAGES UNROLLED
#else
#define SIZE n
#define STAGES
#endif

FUNCTION void butterfly(Pair *a, Pair *b, Pair twiddle) {
    Pair turned = pair(b->re * twiddle.re - b->im * twiddle.im, b->re * twiddle.im + b->im * twiddle.re);
    *b = pair(a->re - turned.re, a->im - turned.im);
    *a = pair(a->re + turned.re, a->im + turned.im);
}

FUNCTION Pair scaled(Pair z, real scale) {
    return pair(z.re * scale, z.im * scale);
}

// Points a power of two apart would share a bank of local memory.
FUNCTION int slot(int point) {
    return point ^ ((point >> 4) * 5 & 15);
}

// A stage among a thread's own points, which are a transform in small: `width` is its span there.
FUNCTION void own_stage(Pair *v, GLOBAL const Pair *twiddles, int width, int span) {
    Pair next[POINTS];
    UNROLLED for (int q = 0; q < POINTS / 2; q++) {
        int c = q & (width - 1);
        butterfly(&v[q], &v[q + POINTS / 2], twiddles[(width + c) * span]);
        next[2 * q - c] = v[q];
        next[2 * q - c + width] = v[q + POINTS / 2];
    }
    UNROLLED for (int q = 0; q < POINTS; q++) v[q] = next[q];
}

// Rows of POINTS to POINTS * GROUP points. A thread holds POINTS of them, and between exchanges takes them through the
// stages that multiply the span by `radix`. That is POINTS, but the first time it is what POINTS leaves of n.
KERNEL void fft(GLOBAL const Pair *RESTRICT z, GLOBAL const Pair *RESTRICT twiddles, GLOBAL Pair *RESTRICT out,
                int points, int n, real scale) {
    SHARED Pair tile[POINTS * GROUP];
    const int part = SIZE / POINTS;
    int j = LOCAL_ID & (part - 1), row = POINTS * (LOCAL_ID - j), first = (int)GROUP_ID * POINTS * GROUP + row + j;
    int reached = SIZE;
    STAGES while (reached > POINTS) reached /= POINTS;
    bool present = first < points;
    Pair v[POINTS];
    UNROLLED for (int q = 0; q < POINTS; q++) v[q] = z[present ? first + q * part : q];
    STAGES for (; reached <= SIZE; reached *= POINTS) {
        int radix = min(reached, POINTS), span = max(reached / POINTS, 1), k = j & (span - 1);
        UNROLLED for (int width = 1; width < POINTS; width *= 2)
            if (width < radix) own_stage(v, twiddles + k, width, span);
        if (reached < SIZE) {
            UNROLLED for (int q = 0; q < POINTS; q++) {
                int c = q & (radix - 1);
                tile[slot(row + radix * (j - k) + k + (q - c) * part + c * span)] = v[q];
            }
            BARRIER();
            UNROLLED for (int q = 0; q < POINTS; q++) v[q] = tile[slot(row + j + q * part)];
            // Every thread must have read its points before the next exchange fills the tile again.
            BARRIER();
        }
    }
    if (!present) return;
    UNROLLED for (int q = 0; q < POINTS; q++) out[first + q * part] = scaled(v[q], scale);
}

// One stage through global memory, for any other n. A thread does one of the `count` butterflies.
KERNEL void fft_stage(GLOBAL const Pair *RESTRICT z, GLOBAL const Pair *RESTRICT twiddles, GLOBAL Pair *RESTRICT out,
                      int count, int half_n, int span, real scale) {
    int i = THREAD_ID, j = i & (half_n - 1), k = j & (span - 1);
    if (i >= count) return;
    Pair a = z[2 * i - j], b = z[2 * i - j + half_n];
    butterfly(&a, &b, twiddles[span + k]);
    out[2 * i - k] = scaled(a, scale);
    out[2 * i - k + span] = scaled(b, scale);
}
