// Stage 1: rows of one windowed op, with a thread for each stretch of each row.
// The op is given as FOLD and FOLD_AT, or for min and max as ORIENTED.
#ifdef FOLD
#include "sweep_folds.h"

FUNCTION void fill_stretch(Row x, GLOBAL STORED *out, int start, int end, Window window) {
    FOLD fold = {0};
#pragma unroll UNROLL
    for (int t = start; t < end; t++) out[t] = FOLD_AT(&fold, x, t, window);
}

#else
#include "extreme.h"
#include "sweep_inputs.h"

FUNCTION void fill_stretch(Row x, GLOBAL STORED *out, int start, int end, Window window) {
    extremes_of_block(x, out, start, end, window.length);
}

#endif

// `rows` and `out` are one buffer, of which the rows from `first` on are written and only earlier ones are read.
KERNEL void hoist_fill(GLOBAL const STORED *RESTRICT rows, GLOBAL STORED *RESTRICT out, i64 first,
                       GLOBAL const double *table, int width, int count, int bars, int per_row) {
    int row = THREAD_ID / per_row;
    if (row >= count) return;
    Inputs inputs = {table + row * width, rows};
    Row x = take_row(&inputs);
    Window window = take_window(&inputs);
    int stretch = THREAD_ID % per_row;
    if (stretch > (bars - 1) / window.stretch) return;
    int start = stretch * window.stretch;
    fill_stretch(x, out + (first + row) * bars, start, min(start + window.stretch, bars), window);
}
