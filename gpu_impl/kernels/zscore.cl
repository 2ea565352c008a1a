#include "zscore.h"

#define FOLD Moments
#define STEP zscore_step
#include "stretches.h"

KERNEL void zscore(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                   int window, int stretch) {
    SHARED Tile tile;
    Moments fold = {0};
    fold_stretches(&fold, &tile, x, out, rows, bars, window, stretch);
}
