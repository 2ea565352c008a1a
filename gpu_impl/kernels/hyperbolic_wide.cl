// log_map for any number of coordinates and centroids, with one team to a pair. The backward first notes each pair's
// `Pull`, and then sums their effects once for the rows and once for the centroids.
#include "hyperbolic_pair.h"

#define INPUTS GLOBAL const real *points, GLOBAL const real *centroids, GLOBAL const real *curvatures

KERNEL void log_map_wide(INPUTS, GLOBAL real *out, i64 pairs, int count, int width, int lanes) {
    SHARED real slots[2 * GROUP];
    Team team = team_of(slots, pairs, width, lanes);
    GLOBAL const real *x = points + team.row / count * width, *m = centroids + team.row % count * width;
    Centre centre = centre_of(curvatures[team.row % count], finite_or_zero(m[0]));
    real k = centre.c * team_minkowski(team, x, m);
    Sums part = {0};
    for (int j = team.lane; j < team.width; j += team.lanes) {
        real at = finite_or_zero(m[j]);
        sums_add(&part, j, tangent(k, finite_or_zero(x[j]), at), at, 0);
    }
    real totals[2] = {part.square, part.um};
    team_sums(team, totals, 2);
    Sums sums = {totals[0], totals[1]};
    Pair pair = pair_of(centre, k, sums);
    for (int j = team.lane; j < team.width; j += team.lanes)
        out[team.row * width + j] = mapped(pair, j, tangent(k, finite_or_zero(x[j]), finite_or_zero(m[j])));
}

KERNEL void log_map_pulls(INPUTS, GLOBAL const real *grad, GLOBAL Pull *pulls, i64 pairs, int count, int width,
                          int lanes) {
    SHARED real slots[5 * GROUP];
    Team team = team_of(slots, pairs, width, lanes);
    GLOBAL const real *x = points + team.row / count * width, *m = centroids + team.row % count * width;
    grad += team.row * width;
    real m0 = finite_or_zero(m[0]), p = team_minkowski(team, x, m);
    Centre centre = centre_of(curvatures[team.row % count], m0);
    Sums part = {0};
    for (int j = team.lane; j < team.width; j += team.lanes) {
        real at = finite_or_zero(m[j]);
        sums_add(&part, j, tangent(centre.c * p, finite_or_zero(x[j]), at), at, finite_or_zero(grad[j]));
    }
    real totals[5] = {part.square, part.um, part.gu, part.gm, part.mm};
    team_sums(team, totals, 5);
    Sums sums = {totals[0], totals[1], totals[2], totals[3], totals[4]};
    if (team.leads) pulls[team.row] = pull_of(centre, p, sums, finite_or_zero(x[0]), m0, finite_or_zero(grad[0]));
}

// One thread to a coordinate of a row.
KERNEL void log_map_to_rows(INPUTS, GLOBAL const real *grad, GLOBAL const Pull *pulls, GLOBAL real *d_points, i64 rows,
                            int count, int width) {
    if (THREAD_ID >= rows * width) return;
    int j = THREAD_ID % width;
    real x = points[THREAD_ID], total = 0;
    for (i64 seat = 0; seat < count; seat++) {
        i64 pair = THREAD_ID / width * count + seat;
        real m = finite_or_zero(centroids[seat * width + j]);
        if (pulls[pair].scale != 0) total += pull_on_row(pulls[pair], j, x, m, finite_or_zero(grad[pair * width + j]));
    }
    d_points[THREAD_ID] = gradient_for(x, total);
}

// One thread to an entry of `shares`, whose rows hold a stripe's part of the centroids' and the curvatures' gradients.
KERNEL void log_map_to_centroids(INPUTS, GLOBAL const real *grad, GLOBAL const Pull *pulls, GLOBAL real *shares,
                                 i64 rows, int count, int width) {
    i64 coordinates = (i64)count * width, column = THREAD_ID % (coordinates + count);
    i64 first = THREAD_ID / (coordinates + count) * STRIPE, end = min(first + STRIPE, rows);
    if (first >= rows) return;
    real total = 0;
    if (column < coordinates) {
        int j = column % width;
        for (i64 row = first; row < end; row++) {
            real x = finite_or_zero(points[row * width + j]), g = finite_or_zero(grad[row * coordinates + column]);
            Pull pull = pulls[row * count + column / width];
            if (pull.scale != 0) total += pull_on_centroid(pull, j, x, centroids[column], g);
        }
        shares[THREAD_ID] = share_for(centroids[column], total);
    } else {
        i64 seat = column - coordinates;
        for (i64 row = first; row < end; row++) total += pulls[row * count + seat].d_c;
        shares[THREAD_ID] = share_for_curvature(curvatures[seat], total);
    }
}
