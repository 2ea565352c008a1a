// log_map for rows of at most CAPACITY coordinates and at most GROUP centroids: the fast way.
//
// A thread keeps one centroid in registers and walks down a stripe of rows. A crew is one thread for each centroid, so
// each step meets one unbroken piece of the large array. The output goes through `tile`, to leave in whole lines.
//
// On a GPU, WIDTH and COUNT are numbers, which unrolls the loops. Elsewhere they name the arguments, to save compiles.
#include "hyperbolic_pair.h"

#define CREWS (GROUP / COUNT)
// Odd, which spreads the threads over the banks of shared memory.
#define PITCH (WIDTH | 1)

typedef struct {
    int crew, seat, steps;
    i64 stripe, first;
} Walk;

FUNCTION Walk walk_of(i64 rows, int count, int stride) {
    Walk walk = {LOCAL_ID / COUNT, LOCAL_ID % COUNT};
    walk.stripe = GROUP_ID * CREWS + walk.crew;
    walk.first = walk.stripe * stride;
    if (walk.crew < CREWS) walk.steps = min(rows - walk.first, (i64)stride);
    return walk;
}

// Where in the tile the crew keeps the j-th element that this thread stores.
FUNCTION int staged(Walk walk, int j, int count, int width) {
    int element = j * COUNT + walk.seat;
    return walk.crew * COUNT * PITCH + element + element / WIDTH * (PITCH - WIDTH);
}

FUNCTION void load(real *to, GLOBAL const real *from, int width) {
    for (int j = 0; j < WIDTH; j++) to[j] = from[j];
}

FUNCTION void mend(real *vector, int width) {
    for (int j = 0; j < WIDTH; j++) vector[j] = finite_or_zero(vector[j]);
}

FUNCTION real minkowski(const real *x, const real *m, int width) {
    real p = 0;
    for (int j = 0; j < WIDTH; j++) p += metric(j, x[j] * m[j]);
    return p;
}

// <x,m>, with x mended. A bad coordinate always shows in the product, so one test stands for all of them.
FUNCTION real meet(real *x, const real *m, int width) {
    real p = minkowski(x, m, width);
    if (isfinite(p)) return p;
    mend(x, width);
    return minkowski(x, m, width);
}

KERNEL void log_map(GLOBAL const real *RESTRICT points, GLOBAL const real *RESTRICT centroids,
                    GLOBAL const real *RESTRICT curvatures, GLOBAL real *RESTRICT out, i64 rows, int count, int width,
                    int stride) {
    SHARED real tile[GROUP * (CAPACITY | 1)];
    real x[CAPACITY], m[CAPACITY];
    Walk walk = walk_of(rows, count, stride);
    load(m, centroids + walk.seat * WIDTH, width);
    mend(m, width);
    Centre centre = centre_of(curvatures[walk.seat], m[0]);
    points += walk.first * WIDTH;
    out += walk.first * COUNT * WIDTH + walk.seat;
    if (walk.steps > 0) load(x, points, width);
    for (int step = 0; step < stride; step++) {
        bool busy = step < walk.steps;
        if (busy) {
            real k = centre.c * meet(x, m, width);
            Sums sums = {0};
            for (int j = 0; j < WIDTH; j++) sums_add(&sums, j, tangent(k, x[j], m[j]), m[j], 0);
            Pair pair = pair_of(centre, k, sums);
            for (int j = 0; j < WIDTH; j++) tile[LOCAL_ID * PITCH + j] = mapped(pair, j, tangent(k, x[j], m[j]));
        }
        // The next row travels while this one is stored.
        points += WIDTH;
        if (step + 1 < walk.steps) load(x, points, width);
        BARRIER();
        if (busy)
            for (int j = 0; j < WIDTH; j++) out[j * COUNT] = tile[staged(walk, j, count, width)];
        out += COUNT * WIDTH;
        BARRIER();
    }
}

// Each stripe leaves a row of `shares`: its part of the centroids' gradient, and then of the curvatures'.
KERNEL void BOUNDED(GROUP, RESIDENT_GROUPS)
log_map_backward(GLOBAL const real *RESTRICT points, GLOBAL const real *RESTRICT centroids,
                 GLOBAL const real *RESTRICT curvatures, GLOBAL const real *RESTRICT grad,
                 GLOBAL real *RESTRICT d_points, GLOBAL real *RESTRICT shares, i64 rows, int count, int width,
                 int stride) {
    SHARED real tile[GROUP * (CAPACITY | 1)];
    real x[CAPACITY], m[CAPACITY], g[CAPACITY], d_m[CAPACITY] = {0}, d_c = 0;
    Walk walk = walk_of(rows, count, stride);
    centroids += walk.seat * WIDTH;
    load(m, centroids, width);
    mend(m, width);
    Centre centre = centre_of(curvatures[walk.seat], m[0]);
    LOCAL real *on_row = tile + LOCAL_ID * PITCH;
    GLOBAL const real *point = points + walk.first * WIDTH;
    grad += (walk.first * COUNT + walk.seat) * WIDTH;
    if (walk.steps > 0) {
        load(g, grad, width);
        load(x, point, width);
    }
    for (int step = 0; step < stride; step++) {
        if (step < walk.steps) {
            mend(g, width);
            real p = meet(x, m, width);
            Sums sums = {0};
            for (int j = 0; j < WIDTH; j++) sums_add(&sums, j, tangent(centre.c * p, x[j], m[j]), m[j], g[j]);
            Pull pull = pull_of(centre, p, sums, x[0], m[0], g[0]);
            d_c += pull.d_c;
            if (pull.scale != 0) {
                for (int j = 0; j < WIDTH; j++) {
                    d_m[j] += pull_on_centroid(pull, j, x[j], m[j], g[j]);
                    on_row[j] = pull_on_row(pull, j, x[j], m[j], g[j]);
                }
            } else {
                for (int j = 0; j < WIDTH; j++) on_row[j] = 0;
            }
        }
        // The next step's inputs travel while this one's are summed.
        point += WIDTH;
        grad += COUNT * WIDTH;
        if (step + 1 < walk.steps) {
            load(g, grad, width);
            load(x, point, width);
        }
        BARRIER();
        // Each coordinate of each crew's row is summed over the centroids by one thread.
        for (int task = LOCAL_ID; task < CREWS * WIDTH; task += GROUP) {
            int crew = task / WIDTH, j = task % WIDTH;
            i64 row = (GROUP_ID * CREWS + crew) * stride + step, place = row * WIDTH + j;
            if (row < rows) {
                real total = 0;
                for (int seat = 0; seat < COUNT; seat++) total += tile[(crew * COUNT + seat) * PITCH + j];
                d_points[place] = gradient_for(points[place], total);
            }
        }
        BARRIER();
    }
    if (walk.steps <= 0) return;
    shares += walk.stripe * COUNT * (WIDTH + 1);
    for (int j = 0; j < WIDTH; j++) shares[walk.seat * WIDTH + j] = share_for(centroids[j], d_m[j]);
    shares[COUNT * WIDTH + walk.seat] = share_for_curvature(curvatures[walk.seat], d_c);
}
