// The standard deviation of a window, as a fold that starts from all zeros but for its divisor.
#include "moments.h"
#include "run.h"

typedef struct {
    Moments moments;
    Run run;
    int divisor;
} Std;

FUNCTION void std_slide(Std *fold, double entering, double leaving) {
    moments_slide(&fold->moments, entering, leaving);
    run_extend(&fold->run, entering);
}

// The variance.
FUNCTION double std_draft(Std *fold, GLOBAL const STORED *now, int window) {
    if (!moments_ready(&fold->moments, now, window)) return MISSING;
    return fold->run.length >= window ? 0.0 : moments_variance(&fold->moments, window, fold->divisor);
}
