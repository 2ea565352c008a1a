#include "mean.h"

#define FOLD Mean
#define STEP mean_step
#include "stretches.h"

KERNEL void rolling_mean(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                         int window, int stretch) {
    SHARED Tile tile;
    Mean fold = {0};
    fold_stretches(&fold, &tile, x, out, rows, bars, window, stretch);
}
