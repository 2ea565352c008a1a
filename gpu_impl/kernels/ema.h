// The exponential moving average, as a fold that starts from all zeros.
typedef struct {
    double average;
    bool started;
} Ema;

FUNCTION double ema_step(Ema *fold, double now, double alpha) {
    if (!isfinite(now)) return MISSING;
    fold->average += (fold->started ? alpha : 1.0) * (now - fold->average);
    fold->started = true;
    return isfinite(fold->average) ? fold->average : MISSING;
}
