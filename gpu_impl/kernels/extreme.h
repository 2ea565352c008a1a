// The least value in each window, by van Herk's method: a window is a tail of one block of `window` bars and a head
// of the next. The greatest is the least of the negated values.

FUNCTION double oriented(double value, bool greatest) {
    return greatest ? -value : value;
}

// The sign of the difference also puts -0 below +0, which fmin need not do.
FUNCTION double lower(double a, double b) {
    return signbit(a - b) ? a : b;
}

// A missing bar is lower than any other, so it takes over each window that holds it.
FUNCTION double ranked(double value, bool greatest) {
    return isfinite(value) ? oriented(value, greatest) : -ENDLESS;
}

// The tails wait in `out` for their heads.
FUNCTION void extremes_of_block(GLOBAL const STORED *x, GLOBAL STORED *out, int start, int end, int window,
                                bool greatest) {
    double tail = ENDLESS, head = ENDLESS;
    for (int back = 0; back < window; back++) {
        tail = lower(tail, ranked(start >= back ? x[start - back] : MISSING, greatest));
        int t = start - back + window - 1;
        if (t < end) out[t] = tail;
    }
    for (int t = start; t < end; t++) {
        head = lower(head, ranked(x[t], greatest));
        double least = lower(head, out[t]);
        out[t] = isfinite(least) ? oriented(least, greatest) : MISSING;
    }
}

// One thread to a block.
FUNCTION void extremes(GLOBAL const STORED *x, GLOBAL STORED *out, i64 rows, int bars, int window, bool greatest) {
    int per_row = (bars + window - 1) / window;
    i64 row = THREAD_ID / per_row;
    if (row >= rows) return;
    int start = THREAD_ID % per_row * window;
    extremes_of_block(x + row * bars, out + row * bars, start, min(start + window, bars), window, greatest);
}
