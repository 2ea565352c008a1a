// A batch of matrix products. Each element is the bias plus, in order, the sums of its runs of RUN terms, and a run is
// summed in order too. So the tiles change the speed and never the bits.
//
// A group of SIDE x SIDE threads makes one tile of the result, and each thread EACH x EACH elements of it.

// The rows of a, or the columns of b, are a factor's lines. In memory they lie across the terms, or along them.
typedef struct {
    GLOBAL const real *values;
    int lines, depth, across;
} Factor;

// STEP terms of TILE lines. Past the edge they are 0, which changes no sum.
FUNCTION void load_tile(LOCAL real (*tile)[PITCH], Factor x, int first_line, int first_term) {
    UNROLLED for (int turn = 0; turn < LOADS; turn++) {
        // Neighbouring threads read neighbouring addresses.
        int slot = turn * GROUP + LOCAL_ID;
        int i = x.across ? slot % TILE : slot / STEP, k = x.across ? slot / TILE : slot % STEP;
        int line = first_line + i, term = first_term + k;
        int place = x.across ? term * x.lines + line : line * x.depth + term;
        tile[k][i] = line < x.lines && term < x.depth ? x.values[place] : 0;
    }
}

// A group sums `span` terms: all of them, or one run, and then `out` has a sheet for each run and batch.
KERNEL void matmul(GLOBAL const real *RESTRICT a, GLOBAL const real *RESTRICT b, GLOBAL const real *RESTRICT bias,
                   GLOBAL real *RESTRICT out, int batches, int rows, int columns, int depth, int span, int tiles_down,
                   int tiles_across, int a_across, int b_across, int biased) {
    SHARED real a_tile[STEP][PITCH], b_tile[STEP][PITCH];
    int tile = GROUP_ID, sheet = tile / tiles_across / tiles_down, batch = sheet % batches;
    int top = tile / tiles_across % tiles_down * TILE, left = tile % tiles_across * TILE;
    int row = LOCAL_ID / SIDE * EACH, column = LOCAL_ID % SIDE * EACH;
    int first = sheet / batches * span, end = min(first + span, depth);
    Factor of_a = {a + batch * rows * depth, rows, depth, a_across};
    Factor of_b = {b + batch * columns * depth, columns, depth, b_across};

    real total[EACH][EACH];
    UNROLLED for (int j = 0; j < EACH; j++) {
        real start = biased && first == 0 && left + column + j < columns ? bias[left + column + j] : 0;
        UNROLLED for (int i = 0; i < EACH; i++) total[i][j] = start;
    }
    for (; first < end; first += RUN) {
        real run[EACH][EACH] = {{0}};
        for (int term = first; term < min(first + RUN, end); term += STEP) {
            load_tile(a_tile, of_a, top, term);
            load_tile(b_tile, of_b, left, term);
            BARRIER();
            UNROLLED for (int k = 0; k < STEP; k++)
                UNROLLED for (int i = 0; i < EACH; i++)
                    UNROLLED for (int j = 0; j < EACH; j++) run[i][j] += a_tile[k][row + i] * b_tile[k][column + j];
            // Every thread must have read the tiles before the next step fills them again.
            BARRIER();
        }
        UNROLLED for (int i = 0; i < EACH; i++)
            UNROLLED for (int j = 0; j < EACH; j++) total[i][j] += run[i][j];
    }
    UNROLLED for (int i = 0; i < EACH; i++)
        UNROLLED for (int j = 0; j < EACH; j++)
            if (top + row + i < rows && left + column + j < columns)
                out[(sheet * rows + top + row + i) * columns + left + column + j] = total[i][j];
}
