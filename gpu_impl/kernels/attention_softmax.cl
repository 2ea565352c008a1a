// The softmax of `scale` times each row of scores, or of their magnitudes if they are complex.
#include "elementary.h"
#include "spectral_rows.h"

FUNCTION real score(GLOBAL const real *scores, int i, Row row, Pair *direction) {
    *direction = pair(1, 0);
    return row.is_complex ? modulus(get(scores, i, row), direction) : scores[i];
}

FUNCTION real top_score(LOCAL Scratch *scratch, GLOBAL const real *scores, Row row) {
    Pair direction;
    real top = -ENDLESS;
    for (int i = row.first; i < row.end; i += row.lanes) top = fmax(top, score(scores, i, row, &direction));
    return row_max(scratch, row, top);
}

// Shifted by the top score, no power overflows and at least one is 1.
FUNCTION real power(GLOBAL const real *scores, int i, Row row, real top, real scale, Pair *direction) {
    return real_exp((score(scores, i, row, direction) - top) * scale);
}

KERNEL void softmax(GLOBAL const real *RESTRICT scores, GLOBAL real *RESTRICT out, ROWS, real scale) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    Pair direction;
    real top = top_score(&scratch, scores, row), total = 0;
    for (int i = row.first; i < row.end; i += row.lanes) total += power(scores, i, row, top, scale, &direction);
    total = row_sum(&scratch, row, pair(total, total)).re;
    for (int i = row.first; i < row.end; i += row.lanes) out[i] = power(scores, i, row, top, scale, &direction) / total;
}

KERNEL void softmax_backward(GLOBAL const real *RESTRICT scores, GLOBAL const real *RESTRICT grad,
                             GLOBAL real *RESTRICT for_scores, ROWS, real scale) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    real top = top_score(&scratch, scores, row);
    // Of the powers, and of their products with the gradient.
    Pair sums = pair(0, 0), direction;
    for (int i = row.first; i < row.end; i += row.lanes) {
        real e = power(scores, i, row, top, scale, &direction);
        sums = plus(sums, pair(e, e * grad[i]));
    }
    sums = row_sum(&scratch, row, sums);
    for (int i = row.first; i < row.end; i += row.lanes) {
        real p = power(scores, i, row, top, scale, &direction) / sums.re;
        put(for_scores, i, row, times(direction, p * (grad[i] - sums.im / sums.re) * scale));
    }
}
