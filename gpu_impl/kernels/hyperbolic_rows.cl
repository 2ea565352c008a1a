// The hyperbolic ops that treat each row on its own, with one team to a row. In a backward kernel, d_name is the
// gradient with respect to name, and d_c has one entry for each row.
#include "elementary.h"
#include "hyperbolic.h"

// The caller gave `given` curvatures in an array: one for each row, one for all, or none and a plain number instead.
#define CURVATURE_PARAMETERS GLOBAL const real *curvatures, i64 given, real number
#define CURVATURE_OF(row) given_curvature(curvatures, given, number, row)
#define ROW_PARAMETERS i64 rows, int width, int lanes

FUNCTION real given_curvature(CURVATURE_PARAMETERS, i64 row) {
    return given ? curvatures[row % given] : number;
}

FUNCTION real gradient_for_curvature(real given, real gradient) {
    return given >= EPSILON ? gradient_for(given, gradient) : 0;
}

// ---- The projections ----

// Brings any sum of squares that overflows back into range.
#if REAL_BITS == 32
#define SHRINK 0x1p-80f
#else
#define SHRINK 0x1p-600
#endif

// The time coordinate sqrt(max(|x|^2 + offset, least)), as root / unit.
typedef struct {
    real root, unit;
    bool floored;
} Height;

FUNCTION Height height_of(Team team, GLOBAL const real *x, real offset, real least) {
    real plain = 0, shrunk = 0;
    for (int j = team.lane; j < team.width; j += team.lanes) {
        real value = finite_or_zero(x[j]), small = value * SHRINK;
        plain += value * value;
        shrunk += small * small;
    }
    real sums[2] = {plain, shrunk};
    team_sums(team, sums, 2);
    real square = sums[0] + offset;
    bool fits = isfinite(square);
    Height height = {sqrt(fits ? fmax(square, least) : sums[1]), fits ? 1 : SHRINK, square < least};
    return height;
}

FUNCTION Height published_height(Team team, GLOBAL const real *x, i64 rows) {
    real position = (real)team.row / (real)rows;
    return height_of(team, x, -(position * position), EPSILON);
}

FUNCTION void lift(Team team, Height height, GLOBAL const real *x, GLOBAL real *y) {
    if (team.leads) y[0] = height.root / height.unit;
    for (int j = team.lane; j < team.width; j += team.lanes) y[j + 1] = finite_or_zero(x[j]);
}

FUNCTION void lift_backward(Team team, Height height, GLOBAL const real *x, GLOBAL const real *grad, GLOBAL real *d_x) {
    real d_time = height.floored ? 0 : finite_or_zero(grad[0]);
    for (int j = team.lane; j < team.width; j += team.lanes)
        d_x[j] = gradient_for(x[j], finite_or_zero(grad[j + 1]) + d_time * (x[j] / height.root * height.unit));
}

KERNEL void hyper_projection(GLOBAL const real *x, GLOBAL real *y, ROW_PARAMETERS) {
    SHARED real slots[2 * GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    lift(team, published_height(team, x + start, rows), x + start, y + start + team.row);
}

KERNEL void hyper_projection_backward(GLOBAL const real *x, GLOBAL const real *grad, GLOBAL real *d_x, ROW_PARAMETERS) {
    SHARED real slots[2 * GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    lift_backward(team, published_height(team, x + start, rows), x + start, grad + start + team.row, d_x + start);
}

KERNEL void lorentz_project(GLOBAL const real *x, GLOBAL real *y, ROW_PARAMETERS, CURVATURE_PARAMETERS) {
    SHARED real slots[2 * GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    Height height = height_of(team, x + start, 1 / curvature_of(CURVATURE_OF(team.row)), 0);
    lift(team, height, x + start, y + start + team.row);
}

KERNEL void lorentz_project_backward(GLOBAL const real *x, GLOBAL const real *grad, GLOBAL real *d_x, GLOBAL real *d_c,
                                     ROW_PARAMETERS, CURVATURE_PARAMETERS) {
    SHARED real slots[2 * GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    real curvature = CURVATURE_OF(team.row), k = 1 / curvature_of(curvature);
    Height height = height_of(team, x + start, k, 0);
    grad += start + team.row;
    lift_backward(team, height, x + start, grad, d_x + start);
    // A non-finite upstream gradient leaves none.
    real d_curvature = -grad[0] * (k / height.root * height.unit) * k / 2;
    if (team.leads) d_c[team.row] = gradient_for_curvature(curvature, d_curvature);
}

// ---- The distance ----

// cosh of the angle between two points, from their Minkowski product. NaN, from an overflow, stays.
FUNCTION real cosh_between(real p, real c) {
    return -c * p < 1 ? 1 : -c * p;
}

KERNEL void lorentz_distance(GLOBAL const real *x, GLOBAL const real *y, GLOBAL real *out, ROW_PARAMETERS,
                             CURVATURE_PARAMETERS) {
    SHARED real slots[GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    real c = curvature_of(CURVATURE_OF(team.row)), theta = cosh_between(team_minkowski(team, x + start, y + start), c);
    if (team.leads) out[team.row] = finite_or_zero(acosh_given_sinh(theta, sinh_of_acosh(theta)) / sqrt(c));
}

KERNEL void lorentz_distance_backward(GLOBAL const real *x, GLOBAL const real *y, GLOBAL const real *grad,
                                      GLOBAL real *d_x, GLOBAL real *d_y, GLOBAL real *d_c, ROW_PARAMETERS,
                                      CURVATURE_PARAMETERS) {
    SHARED real slots[GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    x += start, y += start;
    real curvature = CURVATURE_OF(team.row), c = curvature_of(curvature);
    real p = team_minkowski(team, x, y), theta = cosh_between(p, c), root = sinh_of_acosh(theta);
    // At the floor the root is 0, and so no gradient is finite. Nor is one after a non-finite upstream gradient.
    real d_angle = grad[team.row] / sqrt(c), d_theta = d_angle / root, d_p = -c * d_theta;
    for (int j = team.lane; j < team.width; j += team.lanes) {
        d_x[start + j] = gradient_for(x[j], metric(j, d_p * finite_or_zero(y[j])));
        d_y[start + j] = gradient_for(y[j], metric(j, d_p * finite_or_zero(x[j])));
    }
    real d_curvature = -p * d_theta - d_angle * acosh_given_sinh(theta, root) / (c + c);
    if (team.leads) d_c[team.row] = gradient_for_curvature(curvature, d_curvature);
}

// ---- The exponential map ----

#define LEAST_SQUARE ((real)1e-8)

// With r^2 = c * square: cosh(r), sinh(r) / r, and twice the derivative of the latter with respect to r^2.
typedef struct {
    real square, cosh, sinhc, bend;
    bool floored;
} Geodesic;

FUNCTION Geodesic geodesic_of(real square, real c) {
    Geodesic along;
    along.floored = square < LEAST_SQUARE;
    along.square = along.floored ? LEAST_SQUARE : square;
    real z = c * along.square, r = sqrt(z), grown = real_exp(r) / 2, decayed = (real)0.25 / grown;
    along.cosh = grown + decayed;
    if (z < 1) {
        // The differences below would cancel. This is Taylor's series of (sinh(r) / r - 1) / r^2.
        real series = 0;
        for (int n = 18; n > 0; n -= 2) series = (1 + z * series) / (n * (n + 1));
        along.sinhc = 1 + z * series;
        along.bend = along.sinhc * along.sinhc / (along.cosh + 1) - series;
    } else {
        along.sinhc = (grown - decayed) / r;
        along.bend = (along.cosh - along.sinhc) / z;
    }
    return along;
}

FUNCTION real arrival(Geodesic along, real x, real u) {
    return along.cosh * x + along.sinhc * u;
}

KERNEL void exp_map(GLOBAL const real *x, GLOBAL const real *u, GLOBAL real *out, ROW_PARAMETERS,
                    CURVATURE_PARAMETERS) {
    SHARED real slots[GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    x += start, u += start;
    Geodesic along = geodesic_of(team_minkowski(team, u, u), curvature_of(CURVATURE_OF(team.row)));
    for (int j = team.lane; j < team.width; j += team.lanes)
        out[start + j] = finite_or_zero(arrival(along, finite_or_zero(x[j]), finite_or_zero(u[j])));
}

KERNEL void exp_map_backward(GLOBAL const real *x, GLOBAL const real *u, GLOBAL const real *grad, GLOBAL real *d_x,
                             GLOBAL real *d_u, GLOBAL real *d_c, ROW_PARAMETERS, CURVATURE_PARAMETERS) {
    SHARED real slots[GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    x += start, u += start, grad += start;
    real curvature = CURVATURE_OF(team.row), c = curvature_of(curvature), part = 0;
    Geodesic along = geodesic_of(team_minkowski(team, u, u), c);
    for (int j = team.lane; j < team.width; j += team.lanes) {
        real from = finite_or_zero(x[j]), step = finite_or_zero(u[j]);
        part += gradient_for(arrival(along, from, step), grad[j]) * (along.sinhc * from + along.bend * step);
    }
    real twice_d_z = team_sum(team, part), twice_d_square = along.floored ? 0 : c * twice_d_z;
    for (int j = team.lane; j < team.width; j += team.lanes) {
        real g = gradient_for(arrival(along, finite_or_zero(x[j]), finite_or_zero(u[j])), grad[j]);
        d_x[start + j] = gradient_for(x[j], along.cosh * g);
        d_u[start + j] = finite_or_zero(along.sinhc * g + metric(j, twice_d_square * u[j]));
    }
    if (team.leads) d_c[team.row] = gradient_for_curvature(curvature, along.square * twice_d_z / 2);
}

// ---- Parallel transport: v + turn * (x + y) ----

typedef struct {
    real p, theta, along_x, turn;
} Carriage;

FUNCTION Carriage carriage_of(Team team, GLOBAL const real *x, GLOBAL const real *y, GLOBAL const real *v, real c) {
    real sums[3] = {lane_minkowski(team, x, y), lane_minkowski(team, x, v), lane_minkowski(team, y, v)};
    team_sums(team, sums, 3);
    real p = sums[0], along_x = sums[1], along_y = sums[2], theta = cosh_between(p, c);
    Carriage carriage = {p, theta, along_x, c * (along_y - theta * along_x) / (1 + theta)};
    return carriage;
}

FUNCTION real carried(Carriage carriage, real x, real y, real v) {
    return finite_or_zero(v) + carriage.turn * (finite_or_zero(x) + finite_or_zero(y));
}

KERNEL void transport(GLOBAL const real *x, GLOBAL const real *y, GLOBAL const real *v, GLOBAL real *out,
                      ROW_PARAMETERS, CURVATURE_PARAMETERS) {
    SHARED real slots[3 * GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    x += start, y += start, v += start;
    Carriage carriage = carriage_of(team, x, y, v, curvature_of(CURVATURE_OF(team.row)));
    for (int j = team.lane; j < team.width; j += team.lanes)
        out[start + j] = finite_or_zero(carried(carriage, x[j], y[j], v[j]));
}

KERNEL void transport_backward(GLOBAL const real *x, GLOBAL const real *y, GLOBAL const real *v,
                               GLOBAL const real *grad, GLOBAL real *d_x, GLOBAL real *d_y, GLOBAL real *d_v,
                               GLOBAL real *d_c, ROW_PARAMETERS, CURVATURE_PARAMETERS) {
    SHARED real slots[3 * GROUP];
    Team team = team_of(slots, rows, width, lanes);
    i64 start = team.row * width;
    x += start, y += start, v += start, grad += start;
    real curvature = CURVATURE_OF(team.row), c = curvature_of(curvature), part = 0;
    Carriage carriage = carriage_of(team, x, y, v, c);
    for (int j = team.lane; j < team.width; j += team.lanes) {
        real g = gradient_for(carried(carriage, x[j], y[j], v[j]), grad[j]);
        part += g * (finite_or_zero(x[j]) + finite_or_zero(y[j]));
    }
    real d_turn = team_sum(team, part), share = d_turn / (1 + carriage.theta);
    real d_along_y = c * share, d_along_x = -carriage.theta * d_along_y;
    real d_theta = carriage.theta > 1 ? -(d_along_y * carriage.along_x + share * carriage.turn) : 0, d_p = -c * d_theta;
    for (int j = team.lane; j < team.width; j += team.lanes) {
        real from = finite_or_zero(x[j]), to = finite_or_zero(y[j]), load = finite_or_zero(v[j]);
        real g = gradient_for(carried(carriage, from, to, load), grad[j]);
        d_x[start + j] = gradient_for(x[j], carriage.turn * g + metric(j, d_along_x * load + d_p * to));
        d_y[start + j] = gradient_for(y[j], carriage.turn * g + metric(j, d_along_y * load + d_p * from));
        d_v[start + j] = gradient_for(v[j], g + metric(j, d_along_x * from + d_along_y * to));
    }
    real d_curvature = d_turn * carriage.turn / c - carriage.p * d_theta;
    if (team.leads) d_c[team.row] = gradient_for_curvature(curvature, d_curvature);
}
