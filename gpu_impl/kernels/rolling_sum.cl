#include "sum.h"

FUNCTION double sum_or_missing(Sum *sum, double entering, double leaving, GLOBAL const double *now, int window) {
    return sum_step(sum, entering, leaving, now, window) ? sum->total.value : MISSING;
}

#define FOLD Sum
#define STEP sum_or_missing
#include "stretches.h"

KERNEL void rolling_sum(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                        int window, int stretch) {
    SHARED Tile tile;
    Sum fold = {0};
    fold_stretches(&fold, &tile, x, out, rows, bars, window, stretch);
}
