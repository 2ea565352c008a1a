// Padding, cropping, joining, patches and their adjoints: each row of `width` reals gives `count` of a row of `pitch`,
// from `offset` on. An output is the sum of up to `terms` picks. A pick is a column counted from 1, negative if its sign
// is to be changed, or 0 for none.
KERNEL void gather(GLOBAL const real *RESTRICT x, GLOBAL const int *RESTRICT picks, GLOBAL real *RESTRICT out, int size,
                   int count, int terms, int width, int pitch, int offset) {
    int i = THREAD_ID, row = i / count, column = i % count;
    if (i >= size) return;
    real total = 0;
    for (int term = 0; term < terms; term++) {
        int pick = picks[term * count + column];
        if (pick == 0) continue;
        real value = pick > 0 ? x[row * width + pick - 1] : -x[row * width - pick - 1];
        // A copy keeps the sign of a zero, which a sum from 0 would not.
        total = term == 0 ? value : total + value;
    }
    out[row * pitch + offset + column] = total;
}
