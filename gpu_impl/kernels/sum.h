// The sum of a window, as a fold that starts from all zeros.
#include "accumulate.h"

typedef struct {
    Total total;
    double entered;  // Σ|x| of all that was ever added, which bounds the error
    double left;     // Σ|x| of all that was taken out again
    int present;
} Sum;

FUNCTION void sum_slide(Sum *sum, double entering, double leaving) {
    Terms terms = exchange(&sum->present, entering, leaving, 0.0, SUM_HEADROOM);
    add(&sum->total, terms.gained - terms.lost);
    sum->entered += fabs(terms.gained);
    sum->left += fabs(terms.lost);
}

FUNCTION Sum sum_rebuild(GLOBAL const double *now, int window) {
    Sum sum = {0};
    for (int back = 1 - window; back <= 0; back++) sum_slide(&sum, now[back], MISSING);
    return sum;
}

// Moves on by a bar, and says whether the window is full. Only a full one is read, through `now`.
FUNCTION bool sum_step(Sum *sum, double entering, double leaving, GLOBAL const double *now, int window) {
    sum_slide(sum, entering, leaving);
    if (sum->present != window) return false;
    if (sum->left > SUM_TURNOVER * sum->entered) *sum = sum_rebuild(now, window);
    return true;
}
