#include "std.h"

#define FOLD Std
#define SLIDE std_slide
#define DRAFT double
#define MAKE_DRAFT std_draft
#define FINISH(draft, window) sqrt(draft)
#include "stretches.h"

KERNEL void rolling_std(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                        int window, int stretch, int divisor) {
    SHARED Cell tile[STRETCHES][PITCH];
    SHARED Stretch stretches[STRETCHES];
    Std fold = {0};
    fold.divisor = divisor;
    fold_stretches(&fold, tile, stretches, x, out, rows, bars, window, stretch);
}
