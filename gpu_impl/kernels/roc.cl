#include "roc.h"

// One thread to a bar.
KERNEL void roc(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars, int period) {
    if (THREAD_ID >= rows * bars) return;
    out[THREAD_ID] = THREAD_ID % bars >= period ? rate_of_change(x[THREAD_ID], x[THREAD_ID - period]) : MISSING;
}
