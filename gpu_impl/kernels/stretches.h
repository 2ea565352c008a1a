// Runs a fold over every stretch of every row. The including file names the fold's parts:
//
//   FOLD, SLIDE(fold, entering, leaving)   its state, and the move to the next bar
//   DRAFT, MAKE_DRAFT(fold, now, window)   the result, but for any slow last step
//   FINISH(draft, window)                  that step, which all the threads share
//
// Each stretch has a fresh fold, which first takes in the `window` bars before it, with nothing leaving.
// One thread that does the same at each multiple of `stretch` therefore gets the same bits.
//
// Stretches lie far apart in memory, so a group takes STRETCHES of them through a tile, WIDTH bars at a time.
// TEAMS teams of WIDTH threads move the bars, TURNS stretches each, and the first STRETCHES threads fold.
#include "accumulate.h"

#define ALIGNED __attribute__((aligned(16)))  // so that 16 bytes move in one access

typedef struct {
    double entering;
    double leaving;
} Bars;

typedef union ALIGNED {
    Bars bars;
    DRAFT draft;
} Cell;

typedef struct ALIGNED {
    i64 origin;  // where its first bar is in the array
    int before;  // how many earlier bars it takes in
    int length;  // 0 past the last row
} Stretch;

FUNCTION Stretch find_stretch(i64 number, i64 rows, int bars, int window, int stretch) {
    int per_row = (bars + stretch - 1) / stretch;
    i64 row = number / per_row;
    int start = number % per_row * stretch;
    Stretch found = {0};
    if (row < rows) {
        found.origin = row * bars + start;
        found.before = min(window, start);
        found.length = min(stretch, bars - start);
    }
    return found;
}

FUNCTION double read_bar(GLOBAL const double *x, Stretch stretch, int t) {
    return t >= -stretch.before && t < stretch.length ? x[stretch.origin + t] : MISSING;
}

FUNCTION void write_bar(GLOBAL double *out, Stretch stretch, int t, DRAFT draft, int window) {
    out[stretch.origin + t] = FINISH(draft, window);
}

#if STRETCHES == 1

// A CPU only pays for a tile, so a group of one thread has none.
FUNCTION void fold_stretches(FOLD *fold, LOCAL Cell (*tile)[PITCH], LOCAL Stretch *stretches, GLOBAL const double *x,
                             GLOBAL double *out, i64 rows, int bars, int window, int stretch) {
    Stretch own = find_stretch(THREAD_ID, rows, bars, window, stretch);
    GLOBAL const double *start = x + own.origin;
    for (int t = -own.before; t < 0; t++) SLIDE(fold, start[t], NOTHING);
    for (int t = 0; t < own.length; t++) {
        SLIDE(fold, start[t], read_bar(x, own, t - window));
        write_bar(out, own, t, MAKE_DRAFT(fold, start + t, window), window);
    }
}

#else

// Bar `t` of each of this thread's stretches.
FUNCTION void fetch(Bars *fetched, GLOBAL const double *x, LOCAL const Stretch *stretches, int t, int window) {
#pragma unroll UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        fetched[turn].entering = read_bar(x, stretches[turn], t);
        fetched[turn].leaving = read_bar(x, stretches[turn], t - window);
    }
}

FUNCTION void fold_cells(FOLD *fold, LOCAL Cell *cells, GLOBAL const double *start, int first, int window) {
    if (first < 0) {
#pragma unroll UNROLL
        for (int column = 0; column < WIDTH; column++) SLIDE(fold, cells[column].bars.entering, NOTHING);
    } else {
#pragma unroll FOLD_UNROLL
        for (int column = 0; column < WIDTH; column++) {
            SLIDE(fold, cells[column].bars.entering, cells[column].bars.leaving);
            cells[column].draft = MAKE_DRAFT(fold, start + first + column, window);
        }
    }
}

FUNCTION void fold_stretches(FOLD *fold, LOCAL Cell (*tile)[PITCH], LOCAL Stretch *stretches, GLOBAL const double *x,
                             GLOBAL double *out, i64 rows, int bars, int window, int stretch) {
    bool folds = LOCAL_ID < STRETCHES;
    if (folds) stretches[LOCAL_ID] = find_stretch(GROUP_ID * STRETCHES + LOCAL_ID, rows, bars, window, stretch);
    BARRIER();
    int slot = LOCAL_ID / WIDTH * TURNS, column = LOCAL_ID % WIDTH;
    // Rounded down to a multiple of WIDTH, so that no tile holds bars from both sides of the stretch's start.
    int first = -window & -WIDTH;
    Bars fetched[TURNS];
    fetch(fetched, x, stretches + slot, first + column, window);
    for (; first < stretch; first += WIDTH) {
        int t = first + column;
        // No barrier is needed here: a thread refills only the cells that it has itself emptied.
#pragma unroll UNROLL
        for (int turn = 0; turn < TURNS; turn++) tile[slot + turn][column].bars = fetched[turn];
        BARRIER();
        // The next tile is on its way while this one is folded.
        fetch(fetched, x, stretches + slot, t + WIDTH, window);
        if (folds) fold_cells(fold, tile[LOCAL_ID], x + stretches[LOCAL_ID].origin, first, window);
        BARRIER();
        if (first < 0) continue;
#pragma unroll UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            Stretch own = stretches[slot + turn];
            if (t < own.length) write_bar(out, own, t, tile[slot + turn][column].draft, window);
        }
    }
}

#endif
