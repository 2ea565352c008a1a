// The mean of a window, as a fold that starts from all zeros.
#include "run.h"
#include "sum.h"

typedef struct {
    Sum sum;
    Run run;
} Mean;

FUNCTION double mean_step(Mean *mean, double entering, double leaving, GLOBAL const double *now, int window) {
    bool equal = run_step(&mean->run, entering) >= window;
    if (!sum_step(&mean->sum, entering, leaving, now, window)) return MISSING;
    return equal ? entering : mean->sum.total.value / window;
}
