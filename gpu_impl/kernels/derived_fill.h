// Stage 2: rows of one pointwise formula, with a thread for each bar of each row. `derive` is generated.
// `rows` and `out` are one buffer, of which the rows from `first` on are written and only earlier ones are read.
KERNEL void derived_fill(GLOBAL const STORED *RESTRICT rows, GLOBAL STORED *RESTRICT out, i64 first,
                         GLOBAL const double *table, int width, int count, int bars, int formula) {
    i64 row = THREAD_ID / bars;
    if (row >= count) return;
    Inputs inputs = {table + row * width, rows};
    out[first * bars + THREAD_ID] = derive(formula, &inputs, THREAD_ID % bars);
}
