// A sum over rows takes them STRIPE at a time, in order, then those totals STRIPE at a time, and so on.
#include "hyperbolic.h"

// One level of that, with one thread to a stripe and column. The first `split` totals go to `head` and the others to
// `rest`, which lets the last level part two gradients.
KERNEL void sum_stripes(GLOBAL const real *RESTRICT terms, GLOBAL real *head, GLOBAL real *rest, i64 rows, i64 columns,
                        i64 totals, i64 split) {
    if (THREAD_ID >= totals) return;
    i64 first = THREAD_ID / columns * STRIPE;
    terms += first * columns + THREAD_ID % columns;
    real total = 0;
    for (int row = 0; row < STRIPE; row++) total += first + row < rows ? terms[row * columns] : 0;
    if (totals == columns) total = finite_or_zero(total);
    GLOBAL real *place = THREAD_ID < split ? head + THREAD_ID : rest + (THREAD_ID - split);
    *place = total;
}
