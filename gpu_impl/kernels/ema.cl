#include "ema.h"

typedef struct {
    double alpha;
    Ema ema;
    double value;
} Fold;

#define FOLD Fold
#define SLIDE(fold, now, leaving) fold->value = ema_step(&fold->ema, now, fold->alpha)
#define DRAFT double
#define MAKE_DRAFT(fold, now, window) fold->value
#define FINISH(draft, window) (draft)
#include "stretches.h"

// Each bar depends on all before it, so the stretch is the row.
KERNEL void ema(GLOBAL const double *RESTRICT x, GLOBAL double *RESTRICT out, i64 rows, int bars, int window,
                int stretch, double alpha) {
    SHARED Cell tile[STRETCHES][PITCH];
    SHARED Stretch stretches[STRETCHES];
    Fold fold = {alpha};
    fold_stretches(&fold, tile, stretches, x, out, rows, bars, window, stretch);
}
