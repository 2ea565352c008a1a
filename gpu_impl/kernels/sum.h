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

FUNCTION Sum sum_rebuild(GLOBAL const STORED *now, int window) {
    Sum sum = {0};
#pragma unroll 1
    for (int back = 1 - window; back <= 0; back++) sum_slide(&sum, now[back], NOTHING);
    return sum;
}

// Missing unless the window is full. Only a full one is ever read through `now`, which points at its newest bar.
FUNCTION double sum_draft(Sum *sum, GLOBAL const STORED *now, int window) {
    bool full = sum->present == window, worn = sum->left > SUM_TURNOVER * sum->entered;
    if (full && worn) *sum = sum_rebuild(now, window);
    return full ? sum->total.value : MISSING;
}
