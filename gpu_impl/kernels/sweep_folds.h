// Each windowed op as `NAME_at(fold, x, t, window)`: its value at bar t of a row, for t counting up from the start of
// a stretch. A fold starts from all zeros. `hoist_fill` and the simulation's threads both call these.
#include "ema.h"
#include "mean.h"
#include "roc.h"
#include "rsi.h"
#include "std.h"
#include "sweep_inputs.h"
#include "zscore.h"

FUNCTION double sum_value(Sum *fold, Row now, Window window) {
    return sum_draft(fold, now, window.length);
}

FUNCTION double mean_value(Mean *fold, Row now, Window window) {
    return mean_finish(mean_draft(fold, now, window.length), window.length);
}

FUNCTION double std_value(Std *fold, Row now, Window window) {
    fold->divisor = window.factor;
    return sqrt(std_draft(fold, now, window.length));
}

FUNCTION double zscore_value(Zscore *fold, Row now, Window window) {
    return zscore_finish(zscore_draft(fold, now, window.length));
}

// At each stretch, a fresh fold takes in the bars before it, as in stretches.h. Hence the same bits.
#define SLIDING(op, State, slide, value)                                       \
    typedef struct {                                                           \
        State state;                                                           \
        int left;                                                              \
    } op##_fold;                                                               \
                                                                               \
    FUNCTION double op##_at(op##_fold *fold, Row x, int t, Window window) {    \
        if (fold->left == 0) {                                                 \
            op##_fold fresh = {0};                                             \
            fresh.left = window.stretch;                                       \
            for (int early = max(t - window.length, 0); early < t; early++) {  \
                slide(&fresh.state, at(x, early), NOTHING);                    \
            }                                                                  \
            *fold = fresh;                                                     \
        }                                                                      \
        fold->left -= 1;                                                       \
        slide(&fold->state, at(x, t), lag_at(x, t, window));                   \
        return value(&fold->state, x + t, window);                             \
    }

SLIDING(rolling_sum, Sum, sum_slide, sum_value)
SLIDING(rolling_mean, Mean, mean_slide, mean_value)
SLIDING(rolling_std, Std, std_slide, std_value)
SLIDING(zscore, Zscore, zscore_slide, zscore_value)

typedef Ema ema_fold;

FUNCTION double ema_at(Ema *fold, Row x, int t, Window window) {
    return ema_step(fold, at(x, t), window.factor);
}

typedef Rsi rsi_fold;

FUNCTION double rsi_at(Rsi *fold, Row x, int t, Window window) {
    return rsi_finish(rsi_step(fold, at(x, t), t > 0 ? at(x, t - 1) : MISSING, window.length));
}

FUNCTION double roc_at(Row x, int t, Window window) {
    return rate_of_change(at(x, t), lag_at(x, t, window));
}
