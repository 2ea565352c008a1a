#include "rsi.h"

typedef struct {
    int period;
    Rsi rsi;
    RsiDraft draft;
} Fold;

#define FOLD Fold
#define SLIDE(fold, now, before) fold->draft = rsi_step(&fold->rsi, now, before, fold->period)
#define DRAFT RsiDraft
#define MAKE_DRAFT(fold, now, window) fold->draft
#define FINISH(draft, window) rsi_finish(draft)
#include "stretches.h"

// Each bar depends on all before it, so the stretch is the row. With a window of 1, the bar that leaves is the one before.
KERNEL void rsi(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars, int window,
                int stretch, int period) {
    SHARED Cell tile[STRETCHES][PITCH];
    SHARED Stretch stretches[STRETCHES];
    Fold fold = {period};
    fold_stretches(&fold, tile, stretches, x, out, rows, bars, window, stretch);
}
