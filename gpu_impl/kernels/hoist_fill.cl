// Stage 1: rows of one windowed op, with a thread for each stretch of each row.
#include "extreme.h"
#include "sweep_folds.h"

// In the order of HOISTABLE, in placement.py.
enum { ROLLING_SUM, ROLLING_MEAN, ROLLING_STD, ZSCORE, EMA, RSI, ROLLING_MIN, ROLLING_MAX };

#define PRAGMA(words) _Pragma(#words)
#define FILL(op, unrolled)                                                       \
    {                                                                            \
        op##_fold fold = {0};                                                    \
        PRAGMA(unroll unrolled)                                                  \
        for (int t = start; t < end; t++) out[t] = op##_at(&fold, x, t, window); \
    }

// `rows` and `out` are one buffer, of which the rows from `first` on are written and only earlier ones are read.
KERNEL void hoist_fill(GLOBAL const STORED *RESTRICT rows, GLOBAL STORED *RESTRICT out, i64 first,
                       GLOBAL const double *table, int width, int count, int bars, int op, int per_row) {
    i64 row = THREAD_ID / per_row;
    if (row >= count) return;
    Inputs inputs = {table + row * width, rows};
    Row x = take_row(&inputs);
    Window window;
    take_window(&inputs, &window);
    i64 start = THREAD_ID % per_row * window.stretch;
    if (start >= bars) return;  // a row with long stretches has threads to spare
    int end = min((int)start + window.stretch, bars);
    out += (first + row) * bars;
    if (op == ROLLING_SUM) FILL(rolling_sum, 1)
    else if (op == ROLLING_MEAN) FILL(rolling_mean, 1)
    else if (op == ROLLING_STD) FILL(rolling_std, 1)
    else if (op == ZSCORE) FILL(zscore, 1)
    else if (op == EMA) FILL(ema, EMA_UNROLL)
    else if (op == RSI) FILL(rsi, 1)
    else extremes_of_block(x, out, start, end, window.length, op == ROLLING_MAX);
}
