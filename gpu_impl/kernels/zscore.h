// The z-score of the newest bar in its window.
#include "moments.h"

FUNCTION double zscore_step(Moments *moments, double entering, double leaving, GLOBAL const double *now, int window) {
    if (!moments_step(moments, entering, leaving, now, window)) return MISSING;
    return (entering - moments->shift - moments_offset(moments, window)) / moments_std(moments, window, window);
}
