#include "zscore.h"

#define FOLD Zscore
#define SLIDE zscore_slide
#define DRAFT ZscoreDraft
#define MAKE_DRAFT zscore_draft
#define FINISH(draft, window) zscore_finish(draft)
#include "stretches.h"

KERNEL void zscore(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars,
                   int window, int stretch) {
    SHARED Cell tile[STRETCHES][PITCH];
    SHARED Stretch stretches[STRETCHES];
    Zscore fold = {0};
    fold_stretches(&fold, tile, stretches, x, out, rows, bars, window, stretch);
}
