// The mean of a window, as a fold that starts from all zeros.
#include "run.h"
#include "sum.h"

typedef struct {
    Sum sum;
    Run run;
} Mean;

FUNCTION void mean_slide(Mean *mean, double entering, double leaving) {
    sum_slide(&mean->sum, entering, leaving);
    run_extend(&mean->run, entering);
}

// A mean but for its division, which NaN must be spared: a GPU divides it very slowly.
typedef struct {
    double value;
    bool is_total;
} MeanDraft;

FUNCTION MeanDraft mean_draft(Mean *mean, GLOBAL const STORED *now, int window) {
    MeanDraft draft = {sum_draft(&mean->sum, now, window), false};
    if (mean->sum.present != window) return draft;
    if (mean->run.length >= window) draft.value = mean->run.value;
    else draft.is_total = true;
    return draft;
}

FUNCTION double mean_finish(MeanDraft draft, int window) {
    return draft.is_total ? draft.value / window : draft.value;
}
