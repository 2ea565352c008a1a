// How periodic a spectrum is, and the blend of two forecasts by that weight.
#include "spectral_rows.h"

// The weight is the share of a row's strength that lies in its strongest bin. The harmonic kind leaves out bin 0,
// measures energy rather than size, and adds the bins at twice and three times the frequency.
typedef struct {
    GLOBAL const real *z;
    Row row;
    bool harmonic;
    int peak;
    real scale, total, weight;
} Spectrum;

FUNCTION Pair entry(Spectrum s, int i) {
    Pair z = get_finite(s.z, i, s.row);
    return s.harmonic && i == s.row.start ? pair(0, 0) : z;
}

FUNCTION real strength(Spectrum s, int i) {
    Pair z = times(entry(s, i), s.scale);
    return s.harmonic ? inner(z, z) : sqrt(inner(z, z));
}

FUNCTION Spectrum spectrum(LOCAL Scratch *scratch, GLOBAL const real *z, Row row, int length, bool harmonic) {
    Spectrum s = {z, row, harmonic};
    real reach = 0;
    EAGERLY for (int i = row.first; i < row.end; i += row.lanes) reach = fmax(reach, reach_of(entry(s, i)));
    s.scale = 1 / unit_of(row_max(scratch, row, reach));
    real sum = 0, top = 0;
    int peak = row.first;
    for (int i = row.first; i < row.end; i += row.lanes) {
        real here = strength(s, i);
        sum += here;
        peak = here > top ? i : peak;
        top = fmax(top, here);
    }
    Pair whole = reduce(scratch, row, pair(sum, top), true);
    // Of the lanes that hold the greatest strength, the one whose bin comes first.
    s.peak = -row_max(scratch, row, top == whole.im ? row.start - peak : -length);
    s.total = whole.re == 0 ? 1 : whole.re;
    for (int multiple = 2; multiple <= 3; multiple++)
        if (harmonic && multiple * s.peak < length) whole.im += strength(s, row.start + multiple * s.peak);
    s.weight = whole.im / s.total;
    return s;
}

KERNEL void frequency_weight(GLOBAL const real *RESTRICT z, GLOBAL real *RESTRICT weight, ROWS, int harmonic) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    Spectrum s = spectrum(&scratch, z, row, length, harmonic);
    if (row.leads) weight[row.index] = s.weight;
}

KERNEL void frequency_weight_backward(GLOBAL const real *RESTRICT z, GLOBAL const real *RESTRICT for_weight,
                                      GLOBAL Pair *RESTRICT for_z, ROWS, int harmonic) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    Spectrum s = spectrum(&scratch, z, row, length, harmonic);
    for (int i = row.first; i < row.end; i += row.lanes) {
        int bin = i - row.start;
        bool counted = bin == s.peak || (harmonic && (bin == 2 * s.peak || bin == 3 * s.peak));
        Pair slope = times(times(entry(s, i), s.scale), 2);
        if (!harmonic) modulus(entry(s, i), &slope);
        for_z[i] = times(times(slope, for_weight[row.index] * (counted - s.weight) / s.total), s.scale);
    }
}

FUNCTION Pair blend(Pair a, Pair b, real weight) {
    return plus_product(times(b, 1 - weight), a, pair(weight, weight));
}

KERNEL void weighted_sum(GLOBAL const real *RESTRICT a, GLOBAL const real *RESTRICT b,
                         GLOBAL const real *RESTRICT weight, GLOBAL real *RESTRICT out, ROWS) {
    Row row = row_of(rows, length, lanes, is_complex);
    real w = weight[row.index];
    EAGERLY for (int i = row.first; i < row.end; i += row.lanes)
        put(out, i, row, blend(get(a, i, row), get(b, i, row), w));
}

KERNEL void weighted_sum_backward(GLOBAL const real *RESTRICT a, GLOBAL const real *RESTRICT b,
                                  GLOBAL const real *RESTRICT weight, GLOBAL const real *RESTRICT grad,
                                  GLOBAL real *RESTRICT for_a, GLOBAL real *RESTRICT for_b,
                                  GLOBAL real *RESTRICT for_weight, ROWS) {
    SHARED Scratch scratch;
    Row row = row_of(rows, length, lanes, is_complex);
    real w = weight[row.index];
    Pair along = pair(0, 0);
    for (int i = row.first; i < row.end; i += row.lanes) {
        Pair g = get(grad, i, row), gap = minus(get(a, i, row), get(b, i, row));
        put(for_a, i, row, times(g, w));
        put(for_b, i, row, times(g, 1 - w));
        along = plus_product(along, g, gap);
    }
    along = row_sum(&scratch, row, along);
    if (row.leads) for_weight[row.index] = along.re + along.im;
}
