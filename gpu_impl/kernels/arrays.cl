// Arithmetic on whole arrays, sums and rearrangements. One thread makes one of the `size` elements of `out`.

// Each of b's `count` elements meets `inner` of a's in a row, and then b starts again.
KERNEL void combine(GLOBAL const real *RESTRICT a, GLOBAL const real *RESTRICT b, GLOBAL real *RESTRICT out, int size,
                    int count, int inner, int kind) {
    int i = THREAD_ID;
    if (i >= size) return;
    real x = a[i], y = b[i / inner % count];
    real signed_like_y = y < 0 ? -fabs(x) : fabs(x);
    out[i] = kind == ADD ? x + y : kind == SUBTRACT ? x - y : kind == MULTIPLY ? x * y : signed_like_y;
}

KERNEL void scale(GLOBAL const real *RESTRICT x, GLOBAL real *RESTRICT out, int size, real factor) {
    int i = THREAD_ID;
    if (i < size) out[i] = x[i] * factor;
}

// From [outer, count, inner] to [outer, runs, inner]: each run of up to `length` terms, summed in order.
KERNEL void sum_runs(GLOBAL const real *RESTRICT x, GLOBAL real *RESTRICT out, int size, int count, int inner, int runs,
                     int length) {
    int i = THREAD_ID;
    if (i >= size) return;
    int first = i / inner % runs * length, end = min(first + length, count);
    x += i / inner / runs * count * inner + i % inner;
    real total = 0;
#pragma unroll 8
    for (int term = first; term < end; term++) total += x[term * inner];
    out[i] = total;
}

// For each axis of `out`, the last first: its size, and its stride in x.
KERNEL void permute(GLOBAL const real *RESTRICT x, GLOBAL const int *RESTRICT sizes, GLOBAL const int *RESTRICT strides,
                    GLOBAL real *RESTRICT out, int size, int axes) {
    int i = THREAD_ID, rest = i, place = 0;
    if (i >= size) return;
    for (int axis = 0; axis < axes; axis++) {
        place += rest % sizes[axis] * strides[axis];
        rest /= sizes[axis];
    }
    out[i] = x[place];
}

// A window is `span` elements from the start of a row of `width`. The host cannot see the starts without waiting for
// the device, so a window that leaves x is NaN.
KERNEL void windows(GLOBAL const real *RESTRICT x, GLOBAL const int *RESTRICT starts, GLOBAL real *RESTRICT out,
                    int size, int span, int width, int last_start) {
    int i = THREAD_ID;
    if (i >= size) return;
    int start = starts[i / span];
    out[i] = start >= 0 && start <= last_start ? x[start * width + i % span] : (real)MISSING;
}

// Row r of the matrix has the entries from starts[r] up to starts[r + 1].
KERNEL void sparse_matmul(GLOBAL const real *RESTRICT x, GLOBAL const int *RESTRICT starts,
                          GLOBAL const int *RESTRICT columns, GLOBAL const real *RESTRICT weights,
                          GLOBAL real *RESTRICT out, int size, int width) {
    int i = THREAD_ID;
    if (i >= size) return;
    int row = i / width;
    real total = 0;
    for (int entry = starts[row]; entry < starts[row + 1]; entry++)
        total += weights[entry] * x[columns[entry] * width + i % width];
    out[i] = total;
}

// In place. The rates change at every step, so they lie in memory, where a replayed launch finds the new ones.
KERNEL void adam(GLOBAL real *RESTRICT value, GLOBAL const real *RESTRICT grad, GLOBAL real *RESTRICT mean,
                 GLOBAL real *RESTRICT square, GLOBAL const real *RESTRICT rates, int size) {
    int i = THREAD_ID;
    if (i >= size) return;
    real stride = rates[0], unbias = rates[1], keep = rates[2], g = grad[i];
    real m = (real)0.9 * mean[i] + (real)0.1 * g, s = (real)0.999 * square[i] + (real)0.001 * (g * g);
    value[i] = value[i] * keep - stride * m / (sqrt(s * unbias) + (real)1e-8);
    mean[i] = m;
    square[i] = s;
}
