#include "mean.h"

#define FOLD Mean
#define SLIDE mean_slide
#define DRAFT MeanDraft
#define MAKE_DRAFT mean_draft
#define FINISH(draft, window) mean_finish(draft, window)
#include "stretches.h"

KERNEL void rolling_mean(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                         int window, int stretch) {
    SHARED Cell tile[STRETCHES][PITCH];
    SHARED Stretch stretches[STRETCHES];
    Mean fold = {0};
    fold_stretches(&fold, tile, stretches, x, out, rows, bars, window, stretch);
}
