// The standard deviation of a window, as a fold that starts from all zeros but for its divisor.
#include "moments.h"
#include "run.h"

typedef struct {
    Moments moments;
    Run run;
    int divisor;
} Std;

FUNCTION double std_step(Std *fold, double entering, double leaving, GLOBAL const double *now, int window) {
    bool equal = run_step(&fold->run, entering) >= window;
    if (!moments_step(&fold->moments, entering, leaving, now, window)) return MISSING;
    return equal ? 0.0 : moments_std(&fold->moments, window, fold->divisor);
}
