// Runs a fold over every stretch of every row. The including file names its type FOLD and its step STEP.
//
// A stretch has a fold of its own, which starts `window` bars early with nothing leaving. One thread that does
// the same at each multiple of `stretch` therefore gets the same bits.
//
// Stretches lie far apart in memory, so a group takes STRETCHES of them through a tile, WIDTH bars at a time:
// a team of LANES threads moves the neighbouring bars of one stretch, and the first STRETCHES threads fold.

typedef struct {
    double entering[STRETCHES][PITCH];  // and then the results
    double leaving[STRETCHES][PITCH];
} Tile;

typedef struct {
    i64 origin;  // where its first bar is in the array
    int before;  // how many earlier bars it may read
    int length;  // 0 past the last row
} Stretch;

FUNCTION Stretch find_stretch(int slot, i64 rows, int bars, int window, int stretch) {
    int per_row = (bars + stretch - 1) / stretch;
    i64 number = GROUP_ID * STRETCHES + slot;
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

FUNCTION void fold_stretches(FOLD *fold, LOCAL Tile *tile, GLOBAL const double *x, GLOBAL double *out,
                             i64 rows, int bars, int window, int stretch) {
    int team = LOCAL_ID / LANES, lane = LOCAL_ID % LANES;
    Stretch moved = find_stretch(team, rows, bars, window, stretch);
    Stretch folded = find_stretch(LOCAL_ID, rows, bars, window, stretch);
    for (int first = -window; first < stretch; first += WIDTH) {
        for (int done = 0; done < WIDTH; done += LANES) {
            int column = done + lane;
            tile->entering[team][column] = read_bar(x, moved, first + column);
            tile->leaving[team][column] = read_bar(x, moved, first + column - window);
        }
        BARRIER();
        if (LOCAL_ID < STRETCHES) {
            for (int column = 0; column < WIDTH; column++) {
                LOCAL double *cell = &tile->entering[LOCAL_ID][column];
                *cell = STEP(fold, *cell, tile->leaving[LOCAL_ID][column], x + folded.origin + first + column, window);
            }
        }
        // No barrier follows the stores: a thread refills only the cells that it has itself emptied.
        BARRIER();
        for (int done = 0; done < WIDTH; done += LANES) {
            int column = done + lane, t = first + column;
            if (t >= 0 && t < moved.length) out[moved.origin + t] = tile->entering[team][column];
        }
    }
}
