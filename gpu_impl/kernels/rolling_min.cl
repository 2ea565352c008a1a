#include "extreme.h"

KERNEL void rolling_min(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars, int window) {
    extremes(x, out, rows, bars, window, false);
}
