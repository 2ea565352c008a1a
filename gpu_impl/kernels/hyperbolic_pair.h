// log_map of one row x at one centroid m, with the upstream gradient g. Both ways of launching it are built from these
// steps, and give the same bits. d_name is the gradient with respect to name.
#include "elementary.h"
#include "hyperbolic.h"

#define LEAST_THETA ((real)(1 + 1.2e-7))
#define FARTHEST ((real)7.0710678118654755)  // sqrt(50)

// What all the pairs of a centroid share. Division is slow, so it is done here, once.
typedef struct {
    real c, radius, least_square, per_time;
    bool timeless;
} Centre;

FUNCTION Centre centre_of(real curvature, real time) {
    real c = curvature_of(curvature);
    Centre centre = {c, 1 / sqrt(c), 2 * EPSILON / c, 1 / (time == 0 ? EPSILON : time), time == 0};
    return centre;
}

// Coordinate j of u, for k = c * <x,m>.
FUNCTION real tangent(real k, real x, real m) {
    return x + k * m;
}

// <u,u>, and Euclidean products of the space parts.
typedef struct {
    real square, um, gu, gm, mm;
} Sums;

FUNCTION void sums_add(Sums *sums, int j, real u, real m, real g) {
    sums->square += metric(j, u * u);
    if (j) {
        sums->um += u * m;
        sums->gu += g * u;
        sums->gm += g * m;
        sums->mm += m * m;
    }
}

// The output is (time, scale * u's space part). Unless the pair `fits`, it is 0 and passes no gradient.
typedef struct {
    real scale, time, per_norm, root;
    bool fits, turns, far, timed;
} Pair;

FUNCTION Pair pair_of(Centre centre, real k, Sums sums) {
    Pair pair;
    // An overflow anywhere before this shows in the square.
    pair.fits = isfinite(sums.square);
    pair.per_norm = 1 / sqrt(fmax(sums.square, centre.least_square));
    real theta = fmax(-k, LEAST_THETA);
    pair.root = sinh_of_acosh(theta);
    real distance = acosh_given_sinh(theta, pair.root) * centre.radius;
    pair.far = distance > FARTHEST;
    pair.turns = theta > LEAST_THETA && !pair.far;
    pair.scale = fmin(distance, FARTHEST) * pair.per_norm;
    real time = pair.scale * sums.um * centre.per_time;
    pair.timed = isfinite(time);
    pair.time = pair.timed ? time : 0;
    return pair;
}

FUNCTION real mapped(Pair pair, int j, real u) {
    return !pair.fits ? 0 : j ? pair.scale * u : pair.time;
}

// All that the coordinates' gradients need to know of their pair. It must be skipped where the scale is 0.
typedef struct {
    real k, scale, lean, twice_d_square, d_p, d_time, d_c;
} Pull;

FUNCTION Pull pull_of(Centre centre, real p, Sums sums, real x0, real m0, real g0) {
    Pull pull;
    pull.k = centre.c * p;
    Pair pair = pair_of(centre, pull.k, sums);
    pull.scale = pair.fits ? pair.scale : 0;
    // The time part is linear in the space part, whose upstream gradient thus becomes g + lean * m.
    pull.lean = pair.timed ? g0 * centre.per_time : 0;
    real d_scale = sums.gu + pull.lean * sums.um, d_log_scale = d_scale * pair.scale;
    bool floored = sums.square < centre.least_square;
    pull.twice_d_square = floored ? 0 : -d_log_scale * pair.per_norm * pair.per_norm;
    real d_theta = pair.turns ? d_scale * pair.per_norm * centre.radius / pair.root : 0;
    real d_k = pair.scale * (sums.gm + pull.lean * sums.mm) +
               pull.twice_d_square * (sums.um - tangent(pull.k, x0, m0) * m0) - d_theta;
    pull.d_p = centre.c * d_k;
    pull.d_time = centre.timeless ? 0 : -pull.lean * pair.time;
    // The scale falls with sqrt(c) through the distance, unless that is clamped, and grows with it through the floor.
    real d_curvature = p * d_k + (floored - !pair.far) * d_log_scale * ((real)0.5 / centre.c);
    pull.d_c = pair.fits ? d_curvature : 0;
    return pull;
}

FUNCTION real pull_on_tangent(Pull pull, int j, real x, real m, real g) {
    real through_square = pull.twice_d_square * tangent(pull.k, x, m);
    return j ? pull.scale * (g + pull.lean * m) + through_square : -through_square;
}

FUNCTION real pull_on_row(Pull pull, int j, real x, real m, real g) {
    return pull_on_tangent(pull, j, x, m, g) + metric(j, pull.d_p * m);
}

FUNCTION real pull_on_centroid(Pull pull, int j, real x, real m, real g) {
    real through_time = j ? pull.lean * pull.scale * tangent(pull.k, x, m) : pull.d_time;
    return pull.k * pull_on_tangent(pull, j, x, m, g) + metric(j, pull.d_p * x) + through_time;
}

// A stripe's share of a gradient. Overflows stay, so that they show in the whole sum.
FUNCTION real share_for(real given, real share) {
    return isfinite(given) ? share : 0;
}

FUNCTION real share_for_curvature(real given, real share) {
    return given >= EPSILON ? share_for(given, share) : 0;
}
