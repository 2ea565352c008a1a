// Kernels that work along rows of real or complex numbers. A row has `lanes` neighbouring threads, which take its
// elements in turn. Their number depends on the row's length alone, so every device sums in the same order.
#include "pair.h"

#define ROWS int rows, int length, int lanes, int is_complex

// Before a loop that is the first to read a row: with several loads in flight, their latency is paid once.
#ifdef __CUDACC__
#define EAGERLY _Pragma("unroll 8")
#else
#define EAGERLY
#endif

#if REAL_BITS == 32
#define LEAST_UNIT 0x1p-126f
#define GREATEST_UNIT 0x1p126f
#define EXPONENT_BITS 0x7f800000
#else
#define LEAST_UNIT 0x1p-1022
#define GREATEST_UNIT 0x1p1022
#define EXPONENT_BITS 0x7ff0000000000000L
#endif

typedef struct {
    int index, start, lane, lanes;
    // This thread's elements. A thread past the last row has none, but it still meets the others at each barrier.
    int first, end;
    bool leads, is_complex;
} Row;

FUNCTION Row row_of(ROWS) {
#ifdef FIXED_LANES
    // As literals, these unroll the reductions. That costs a compile for each, which pays on a GPU.
    lanes = FIXED_LANES;
    is_complex = FIXED_COMPLEX;
#endif
    int thread = THREAD_ID, lane = thread % lanes;
    bool present = thread / lanes < rows;
    int index = present ? thread / lanes : 0, start = index * length;
    Row row = {index, start, lane, lanes, start + lane, present ? start + length : 0, present && lane == 0, is_complex};
    return row;
}

FUNCTION Pair get(GLOBAL const real *x, int i, Row row) {
    return row.is_complex ? ((GLOBAL const Pair *)x)[i] : pair(x[i], 0);
}

FUNCTION void put(GLOBAL real *x, int i, Row row, Pair z) {
    if (row.is_complex) ((GLOBAL Pair *)x)[i] = z;
    else x[i] = z.re;
}

// With && it would cost a GPU nearly twice the instructions.
FUNCTION bool is_finite(Pair z) {
    return isfinite(z.re) & isfinite(z.im);
}

FUNCTION Pair get_finite(GLOBAL const real *x, int i, Row row) {
    Pair z = get(x, i, row);
    return is_finite(z) ? z : pair(0, 0);
}

FUNCTION Pair plus(Pair a, Pair b) {
    return pair(a.re + b.re, a.im + b.im);
}

FUNCTION Pair minus(Pair a, Pair b) {
    return pair(a.re - b.re, a.im - b.im);
}

FUNCTION Pair times(Pair z, real factor) {
    return pair(z.re * factor, z.im * factor);
}

FUNCTION Pair over(Pair z, real divisor) {
    return pair(z.re / divisor, z.im / divisor);
}

// Part by part. In one statement, so that PoCL too would fuse it if contraction were left on.
FUNCTION Pair plus_product(Pair sum, Pair a, Pair b) {
    return pair(sum.re + a.re * b.re, sum.im + a.im * b.im);
}

FUNCTION real inner(Pair a, Pair b) {
    return a.re * b.re + a.im * b.im;
}

FUNCTION real reach_of(Pair z) {
    return fmax(fabs(z.re), fabs(z.im));
}

// A power of two near `reach`, by which numbers up to that size can be divided exactly, and then squared safely.
// Both it and its inverse are normal numbers.
FUNCTION real unit_of(real reach) {
    return REAL_OF(BITS_OF(fmin(fmax(reach, LEAST_UNIT), GREATEST_UNIT)) & EXPONENT_BITS);
}

// |z|, and in `direction` z/|z| or 0.
FUNCTION real modulus(Pair z, Pair *direction) {
    real unit = unit_of(reach_of(z));
    z = over(z, unit);
    real size = sqrt(inner(z, z));
    *direction = size == 0 ? z : over(z, size);
    return size * unit;
}

typedef struct {
    Pair shares[GROUP], totals[GROUP];
} Scratch;

FUNCTION Pair merge(Pair a, Pair b, bool greatest) {
    return pair(a.re + b.re, greatest ? fmax(a.im, b.im) : a.im + b.im);
}

// Over a row's lanes: the sum of re, and the sum or the greatest of im. The first few lanes each take in every
// COLLECTORS-th share, and then every lane takes in their totals.
FUNCTION Pair reduce(LOCAL Scratch *scratch, Row row, Pair share, bool greatest) {
    int leader = LOCAL_ID - row.lane;
    scratch->shares[LOCAL_ID] = share;
    BARRIER();
    if (row.lane < COLLECTORS) {
        for (int gap = COLLECTORS; gap < row.lanes; gap += COLLECTORS)
            share = merge(share, scratch->shares[LOCAL_ID + gap], greatest);
        scratch->totals[LOCAL_ID] = share;
    }
    // With totals apart from shares, the next reduction's first barrier is enough to protect them.
    BARRIER();
    share = scratch->totals[leader];
    for (int lane = 1; lane < min(row.lanes, COLLECTORS); lane++)
        share = merge(share, scratch->totals[leader + lane], greatest);
    return share;
}

FUNCTION Pair row_sum(LOCAL Scratch *scratch, Row row, Pair share) {
    return reduce(scratch, row, share, false);
}

FUNCTION real row_max(LOCAL Scratch *scratch, Row row, real share) {
    return reduce(scratch, row, pair(share, share), true).im;
}
