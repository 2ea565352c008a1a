// The z-score of the newest bar in its window, as a fold that starts from all zeros.
#include "moments.h"

typedef struct {
    Moments moments;
    double newest;
} Zscore;

FUNCTION void zscore_slide(Zscore *fold, double entering, double leaving) {
    moments_slide(&fold->moments, entering, leaving);
    fold->newest = entering;
}

typedef struct {
    double deviation;
    double variance;
} ZscoreDraft;

FUNCTION ZscoreDraft zscore_draft(Zscore *fold, GLOBAL const STORED *now, int window) {
    Moments *moments = &fold->moments;
    bool full = moments_ready(moments, now, window);
    ZscoreDraft draft = {fold->newest - moments->shift - moments_offset(moments, window),
                         full ? moments_variance(moments, window, window) : MISSING};
    return draft;
}

FUNCTION double zscore_finish(ZscoreDraft draft) {
    return draft.deviation / sqrt(draft.variance);
}
