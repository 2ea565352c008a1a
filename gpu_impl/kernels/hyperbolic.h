// What the hyperbolic kernels share: the rules for bad numbers, and sums over the coordinates of a row.

#define EPSILON ((real)1.2e-7)

FUNCTION real finite_or_zero(real value) {
    return isfinite(value) ? value : 0;
}

FUNCTION real curvature_of(real given) {
    return isfinite(given) ? fmax(given, EPSILON) : EPSILON;
}

// The gradient of a coordinate: none if it was replaced by 0, or if the gradient overflowed.
FUNCTION real gradient_for(real given, real gradient) {
    return isfinite(given) ? finite_or_zero(gradient) : 0;
}

// Coordinate j's term of a Minkowski product.
FUNCTION real metric(int j, real term) {
    return j ? term : -term;
}

// The threads that share a row. Their number follows from the row's width alone, so no launch shape can change a sum.
// Lane l takes the coordinates l, l + lanes and so on. A team past the last row has none, but meets every barrier.
typedef struct {
    LOCAL real *slots;
    i64 row;
    int lanes, lane, width;
    bool leads;
} Team;

FUNCTION Team team_of(LOCAL real *slots, i64 rows, int width, int lanes) {
    i64 row = GROUP_ID * (GROUP / lanes) + LOCAL_ID / lanes;
    int lane = LOCAL_ID % lanes;
    bool busy = row < rows;
    Team team = {slots, busy ? row : 0, lanes, lane, busy ? width : 0, busy && !lane};
    return team;
}

// The sum of the lanes' parts, first lane first. Every lane gets it.
FUNCTION real team_sum(Team team, real part) {
    team.slots[LOCAL_ID] = part;
    BARRIER();
    real total = 0;
    for (int lane = 0; lane < team.lanes; lane++) total += team.slots[LOCAL_ID - team.lane + lane];
    // Every thread must have read the total before the next reduction reuses its slot.
    BARRIER();
    return total;
}

FUNCTION real team_minkowski(Team team, GLOBAL const real *a, GLOBAL const real *b) {
    real part = 0;
    for (int j = team.lane; j < team.width; j += team.lanes)
        part += metric(j, finite_or_zero(a[j]) * finite_or_zero(b[j]));
    return team_sum(team, part);
}
