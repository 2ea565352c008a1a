#include "ema.h"

// One thread to a row, since each bar depends on all before it.
KERNEL void ema(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars, double alpha) {
    if (THREAD_ID >= rows) return;
    x += THREAD_ID * bars;
    out += THREAD_ID * bars;
    Ema fold = {0};
    for (int t = 0; t < bars; t++) out[t] = ema_step(&fold, x[t], alpha);
}
