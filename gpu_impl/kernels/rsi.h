// Wilder's relative strength index, as a fold that starts from all zeros.

// An index but for its division.
typedef struct {
    double gain;
    double both;
} RsiDraft;

typedef struct {
    double gain;  // `period` times the average, which takes the division out of the recurrence
    double loss;
    RsiDraft latest;
    int changes;
} Rsi;

// With no branch, so that a GPU can overlap one bar with the next. A missing change keeps all and adds 0.
FUNCTION RsiDraft rsi_step(Rsi *fold, double now, double before, int period) {
    bool present = isfinite(0.0 * now + before);  // as two tests, PoCL takes twice as long over a bar
    double change = present ? now - before : 0.0, decay = (period - 1.0) / period;
    double kept = (present & (fold->changes >= period)) ? decay : 1.0;
    double rise = fmax(change, 0.0);
    fold->changes += present;
    fold->gain = fold->gain * kept + rise;
    fold->loss = fold->loss * kept + (rise - change);
    // A flat bar shrinks both alike. Their ratio is left as it was, or a long flat run would lose it to underflow.
    double both = fold->gain + fold->loss, if_flat = period > 1 ? fold->latest.both : 0.0;
    fold->latest.gain = change != 0.0 ? fold->gain : fold->latest.gain;
    fold->latest.both = change != 0.0 ? both : if_flat;
    RsiDraft draft = {fold->latest.gain, (present & (fold->changes >= period)) ? fold->latest.both : MISSING};
    return draft;
}

FUNCTION double rsi_finish(RsiDraft draft) {
    if (!isfinite(draft.both)) return MISSING;
    return draft.both == 0.0 ? 50.0 : 100.0 * (draft.gain / draft.both);
}
