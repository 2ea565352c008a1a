// Wilder's relative strength index, as a fold.
typedef struct {
    double gain;  // `period` times the average, which takes the division out of the recurrence
    double loss;
    double index;
    int changes;
} Rsi;

FUNCTION Rsi rsi_start(void) {
    Rsi fold = {0};
    fold.index = 50.0;
    return fold;
}

FUNCTION double rsi_step(Rsi *fold, double now, double before, int period) {
    if (!isfinite(now) || !isfinite(before)) return MISSING;
    double change = now - before;
    fold->changes += 1;
    double kept = fold->changes > period ? (period - 1.0) / period : 1.0;
    fold->gain = fold->gain * kept + fmax(change, 0.0);
    fold->loss = fold->loss * kept + fmax(-change, 0.0);
    // A flat bar shrinks both alike. Their ratio is left as it was, or a long flat run would lose it to underflow.
    if (change != 0.0) {
        double both = fold->gain + fold->loss;
        fold->index = isfinite(both) ? 100.0 * (fold->gain / both) : MISSING;
    } else if (period == 1) {
        fold->index = 50.0;
    }
    return fold->changes >= period ? fold->index : MISSING;
}
