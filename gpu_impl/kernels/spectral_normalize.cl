// Rows brought to mean 0 and deviation 1, and back. A non-finite entry counts as 0, and gets no gradient.
#include "spectral_rows.h"

// Work is done on differences from the row's first entry, in units of the largest. So equal entries have no spread at
// all, a large mean costs no digits, and no square overflows or underflows.
typedef struct {
    // `shrink` halves the entries where a difference would overflow. `centre` and `spread` are in units.
    Pair origin, centre;
    real shrink, unit, scale, spread;
} Moments;

FUNCTION Pair in_units(Pair z, Moments m) {
    return times(minus(times(z, m.shrink), m.origin), m.scale);
}

// `least` is the root of what is added to the variance.
FUNCTION Moments moments(LOCAL Scratch *scratch, GLOBAL const real *z, Row row, int length, real least) {
    Moments m;
    Pair origin = get_finite(z, row.start, row), sum = pair(0, 0), squares = sum;
    real reach = least;
    EAGERLY for (int i = row.first; i < row.end; i += row.lanes)
        reach = fmax(reach, reach_of(minus(get_finite(z, i, row), origin)));
    reach = row_max(scratch, row, reach);
    m.shrink = isinf(reach) ? (real)0.5 : 1;
    m.origin = times(origin, m.shrink);
    m.unit = unit_of(reach);
    m.scale = 1 / m.unit;
    for (int i = row.first; i < row.end; i += row.lanes) sum = plus(sum, in_units(get_finite(z, i, row), m));
    m.centre = over(row_sum(scratch, row, sum), length);
    for (int i = row.first; i < row.end; i += row.lanes) {
        Pair d = minus(in_units(get_finite(z, i, row), m), m.centre);
        squares = plus_product(squares, d, d);
    }
    squares = row_sum(scratch, row, squares);
    least *= m.scale;
    m.spread = sqrt((squares.re + squares.im) / length + least * least);
    return m;
}

FUNCTION Pair standard(Pair z, Moments m) {
    return m.spread == 0 ? pair(0, 0) : over(minus(in_units(z, m), m.centre), m.spread);
}

KERNEL void normalize_rows(GLOBAL const real *RESTRICT z, GLOBAL real *RESTRICT y, GLOBAL real *RESTRICT mean,
                           GLOBAL real *RESTRICT sigma, ROWS, real least) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    Moments m = moments(&scratch, z, row, length, least);
    for (int i = row.first; i < row.end; i += row.lanes) put(y, i, row, standard(get_finite(z, i, row), m));
    if (!row.leads) return;
    put(mean, row.index, row, over(plus(m.origin, times(m.centre, m.unit)), m.shrink));
    sigma[row.index] = m.spread * m.unit / m.shrink;
}

// With `frozen`, the mean and the deviation count as constants.
KERNEL void normalize_rows_backward(GLOBAL const real *RESTRICT z, GLOBAL const real *RESTRICT for_y,
                                    GLOBAL const real *RESTRICT for_mean, GLOBAL const real *RESTRICT for_sigma,
                                    GLOBAL real *RESTRICT for_z, ROWS, real least, int frozen) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    Moments m = moments(&scratch, z, row, length, least);
    Pair sum = pair(0, 0), along = sum;
    for (int i = row.first; i < row.end; i += row.lanes) {
        Pair g = get(for_y, i, row), y = standard(get_finite(z, i, row), m);
        sum = plus(sum, g);
        along = plus_product(along, g, y);
    }
    Pair average = over(row_sum(&scratch, row, sum), length);
    along = row_sum(&scratch, row, along);
    real tilt = (along.re + along.im) / length, by_sigma = for_sigma[row.index] / length;
    Pair by_mean = over(get(for_mean, row.index, row), length);
    for (int i = row.first; i < row.end; i += row.lanes) {
        Pair g = get(for_y, i, row), y = standard(get_finite(z, i, row), m);
        if (!frozen) g = minus(minus(g, average), times(y, tilt));
        g = m.spread == 0 ? pair(0, 0) : times(over(g, m.spread), m.scale * m.shrink);
        if (!frozen) g = plus(g, plus(by_mean, times(y, by_sigma)));
        put(for_z, i, row, is_finite(get(z, i, row)) ? g : pair(0, 0));
    }
}

FUNCTION bool is_usable(real sigma) {
    return sigma > 0 && isfinite(sigma);
}

KERNEL void unnormalize_rows(GLOBAL const real *RESTRICT y, GLOBAL const real *RESTRICT mean,
                             GLOBAL const real *RESTRICT sigma, GLOBAL real *RESTRICT z, ROWS) {
    Row row = row_of(rows, length, lanes, is_complex);
    Pair shift = get_finite(mean, row.index, row);
    real gain = is_usable(sigma[row.index]) ? sigma[row.index] : 1;
    EAGERLY for (int i = row.first; i < row.end; i += row.lanes)
        put(z, i, row, plus_product(shift, get_finite(y, i, row), pair(gain, gain)));
}

KERNEL void unnormalize_rows_backward(GLOBAL const real *RESTRICT y, GLOBAL const real *RESTRICT mean,
                                      GLOBAL const real *RESTRICT sigma, GLOBAL const real *RESTRICT for_z,
                                      GLOBAL real *RESTRICT for_y, GLOBAL real *RESTRICT for_mean,
                                      GLOBAL real *RESTRICT for_sigma, ROWS) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    bool usable = is_usable(sigma[row.index]);
    real gain = usable ? sigma[row.index] : 1;
    Pair sum = pair(0, 0), along = sum;
    for (int i = row.first; i < row.end; i += row.lanes) {
        Pair g = get(for_z, i, row), value = get_finite(y, i, row);
        put(for_y, i, row, is_finite(get(y, i, row)) ? times(g, gain) : pair(0, 0));
        sum = plus(sum, g);
        along = plus_product(along, g, value);
    }
    sum = row_sum(&scratch, row, sum);
    along = row_sum(&scratch, row, along);
    if (!row.leads) return;
    put(for_mean, row.index, row, is_finite(get(mean, row.index, row)) ? sum : pair(0, 0));
    for_sigma[row.index] = usable ? along.re + along.im : 0;
}
