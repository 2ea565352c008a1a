// A batch of matrix products. Each element is the bias plus, in order, the sums of its runs of RUN terms, and a run is
// summed in order too. So the tiles change the speed and never the bits.
//
// A group of SIDE x SIDE threads makes one tile of the result, and each thread EACH x EACH elements of it.

// The rows of a, or the columns of b, are a factor's lines. In memory they lie across the terms, or along them.
typedef struct {
    GLOBAL const real *values;
    int start, lines, depth, across;
} Factor;

// A tile is STEP terms of TILE lines, of which each thread loads a share.
typedef struct {
    int line, term;
} Slot;

// Neighbouring threads read neighbouring addresses.
FUNCTION Slot slot_of(Factor x, int turn) {
    int number = turn * GROUP + LOCAL_ID;
    Slot slot = {x.across ? number % TILE : number / STEP, x.across ? number / TILE : number % STEP};
    return slot;
}

// Past the edge the values are 0, which changes no sum.
FUNCTION real fetch(Factor x, Slot slot, int first_line, int first_term) {
    int line = first_line + slot.line, term = first_term + slot.term;
    int place = x.across ? term * x.lines + line : line * x.depth + term;
    return line < x.lines && term < x.depth ? x.values[x.start + place] : 0;
}

// With AHEAD, a share waits in registers, so that the next tiles are on their way while these are multiplied.
#if AHEAD
#define PREFETCH(share, x, line, term) \
    UNROLLED for (int turn = 0; turn < LOADS; turn++) share[turn] = fetch(x, slot_of(x, turn), line, term)
#define FETCHED(share, x, slot, line, term) share[turn]
#else
#define PREFETCH(share, x, line, term)
#define FETCHED(share, x, slot, line, term) fetch(x, slot, line, term)
#endif

FUNCTION void load_tile(LOCAL real (*tile)[PITCH], const real *share, Factor x, int first_line, int first_term) {
    UNROLLED for (int turn = 0; turn < LOADS; turn++) {
        Slot slot = slot_of(x, turn);
        tile[slot.term][slot.line] = FETCHED(share, x, slot, first_line, first_term);
    }
}

// The n-th line of a tile that a thread works on. The threads take PIECE lines in turn, which keeps them in different
// banks of local memory.
FUNCTION int own(int thread, int n) {
    return (n / PIECE * SIDE + thread) * PIECE + n % PIECE;
}

// A group sums `span` terms: all of them, or one run, and then `out` has a sheet for each run and batch.
KERNEL void matmul(GLOBAL const real *RESTRICT a, GLOBAL const real *RESTRICT b, GLOBAL const real *RESTRICT bias,
                   GLOBAL real *RESTRICT out, int batches, int rows, int columns, int depth, int span, int tiles_down,
                   int tiles_across, int a_across, int b_across, int biased) {
    SHARED real a_tile[STEP][PITCH], b_tile[STEP][PITCH];
    int tile = GROUP_ID, sheet = tile / tiles_across / tiles_down, batch = sheet % batches;
    int top = tile / tiles_across % tiles_down * TILE, left = tile % tiles_across * TILE;
    int row = LOCAL_ID / SIDE, column = LOCAL_ID % SIDE;
    int first = sheet / batches * span, end = min(first + span, depth);
#if AHEAD
    // As literals, these take most of the indexing out of the loop. That costs a compile for each.
    a_across = A_ACROSS;
    b_across = B_ACROSS;
#endif
    Factor of_a = {a, batch * rows * depth, rows, depth, a_across};
    Factor of_b = {b, batch * columns * depth, columns, depth, b_across};

    real total[EACH][EACH], a_share[LOADS], b_share[LOADS];
    PREFETCH(a_share, of_a, top, first);
    PREFETCH(b_share, of_b, left, first);
    UNROLLED for (int j = 0; j < EACH; j++) {
        int across = left + own(column, j);
        real start = biased && first == 0 && across < columns ? bias[across] : 0;
        UNROLLED for (int i = 0; i < EACH; i++) total[i][j] = start;
    }
    for (; first < end; first += RUN) {
        real run[EACH][EACH] = {{0}};
        for (int term = first; term < min(first + RUN, end); term += STEP) {
            load_tile(a_tile, a_share, of_a, top, term);
            load_tile(b_tile, b_share, of_b, left, term);
            BARRIER();
            PREFETCH(a_share, of_a, top, term + STEP);
            PREFETCH(b_share, of_b, left, term + STEP);
            UNROLLED for (int k = 0; k < STEP; k++)
                UNROLLED for (int i = 0; i < EACH; i++)
                    UNROLLED for (int j = 0; j < EACH; j++)
                        run[i][j] += a_tile[k][own(row, i)] * b_tile[k][own(column, j)];
            // Every thread must have read the tiles before the next step fills them again.
            BARRIER();
        }
        UNROLLED for (int i = 0; i < EACH; i++)
            UNROLLED for (int j = 0; j < EACH; j++) total[i][j] += run[i][j];
    }
    UNROLLED for (int i = 0; i < EACH; i++)
        UNROLLED for (int j = 0; j < EACH; j++) {
            int down = top + own(row, i), across = left + own(column, j);
            if (down < rows && across < columns) out[(sheet * rows + down) * columns + across] = total[i][j];
        }
}
