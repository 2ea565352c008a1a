#include "std.h"

#define FOLD Std
#define STEP std_step
#include "stretches.h"

KERNEL void rolling_std(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                        int window, int stretch, int divisor) {
    SHARED Tile tile;
    Std fold = {0};
    fold.divisor = divisor;
    fold_stretches(&fold, &tile, x, out, rows, bars, window, stretch);
}
