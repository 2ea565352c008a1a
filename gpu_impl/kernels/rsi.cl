#include "rsi.h"

// One thread to a row, since each bar depends on all before it.
KERNEL void rsi(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars, int period) {
    if (THREAD_ID >= rows) return;
    x += THREAD_ID * bars;
    out += THREAD_ID * bars;
    Rsi fold = rsi_start();
    double before = MISSING;
    for (int t = 0; t < bars; t++) {
        out[t] = rsi_step(&fold, x[t], before, period);
        before = x[t];
    }
}
