#include "sum.h"

#define FOLD Sum
#define SLIDE sum_slide
#define DRAFT double
#define MAKE_DRAFT sum_draft
#define FINISH(draft, window) (draft)
#include "stretches.h"

KERNEL void rolling_sum(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                        int window, int stretch) {
    SHARED Cell tile[STRETCHES][PITCH];
    SHARED Stretch stretches[STRETCHES];
    Sum fold = {0};
    fold_stretches(&fold, tile, stretches, x, out, rows, bars, window, stretch);
}
