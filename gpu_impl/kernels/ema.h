// The exponential moving average, as a fold that starts from all zeros.
typedef struct {
    double average;
    bool started;
} Ema;

// With no branch, so that a GPU can overlap one bar with the next. The average with a missing bar is not finite.
FUNCTION double ema_step(Ema *fold, double now, double alpha) {
    bool present = isfinite(now);
    double average = fold->average + (fold->started ? alpha : 1.0) * (now - fold->average);
    fold->average = present ? average : fold->average;
    fold->started |= present;
    return isfinite(average) ? average : MISSING;
}
