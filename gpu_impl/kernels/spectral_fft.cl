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

// A large group must not run out of registers. A small one is faster without the hint.
#if GROUP > 256
#define FITTED BOUNDED(GROUP, 1)
#else
#define FITTED
#endif

FUNCTION void butterfly(Pair *a, Pair *b, Pair twiddle) {
    Pair turned = pair(b->re * twiddle.re - b->im * twiddle.im, b->re * twiddle.im + b->im * twiddle.re);
    *b = pair(a->re - turned.re, a->im - turned.im);
    *a = pair(a->re + turned.re, a->im + turned.im);
}

FUNCTION Pair scaled(Pair z, real scale) {
    return pair(z.re * scale, z.im * scale);
}

// Points 4 or 16 apart would share a bank of local memory.
FUNCTION int slot(int point) {
    return point ^ ((point >> 4 & 3) * 5);
}

// Rows of 4 to 4 * GROUP points. A thread holds four, and takes them through two stages between exchanges.
KERNEL void FITTED fft(GLOBAL const Pair *RESTRICT z, GLOBAL const Pair *RESTRICT twiddles,
                       GLOBAL Pair *RESTRICT out, int points, int n, real scale) {
    SHARED Pair tile[4 * GROUP];
    const int quarter = SIZE / 4;
    int j = LOCAL_ID & (quarter - 1), row = 4 * (LOCAL_ID - j), first = (int)GROUP_ID * 4 * GROUP + row + j;
    bool present = first < points;
    Pair v[4];
    UNROLLED for (int q = 0; q < 4; q++) v[q] = z[present ? first + q * quarter : q];
    STAGES for (int span = 1; span < SIZE; span *= 4) {
        int k = j & (span - 1);
        butterfly(&v[0], &v[2], twiddles[span + k]);
        butterfly(&v[1], &v[3], twiddles[span + ((j + quarter) & (span - 1))]);
        if (span <= quarter) {
            butterfly(&v[0], &v[1], twiddles[2 * span + k]);
            butterfly(&v[2], &v[3], twiddles[3 * span + k]);
            Pair third = v[1];
            v[1] = v[2];
            v[2] = third;
        }
        if (span < quarter) {
            UNROLLED for (int q = 0; q < 4; q++) tile[slot(row + 4 * (j - k) + k + q * span)] = v[q];
            BARRIER();
            UNROLLED for (int q = 0; q < 4; q++) v[q] = tile[slot(row + j + q * quarter)];
            // Every thread must have read its points before the next exchange fills the tile again.
            BARRIER();
        }
    }
    if (!present) return;
    UNROLLED for (int q = 0; q < 4; q++) out[first + q * quarter] = scaled(v[q], scale);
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
