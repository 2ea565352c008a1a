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

// Replaces each of a lane's `count` parts by its sum over the team, first lane first. It takes count * GROUP slots.
// Sums go together where they can, since a CPU's compiler takes long over each barrier.
FUNCTION void team_sums(Team team, real *parts, int count) {
    for (int n = 0; n < count; n++) team.slots[n * GROUP + LOCAL_ID] = parts[n];
    BARRIER();
    for (int n = 0; n < count; n++) parts[n] = 0;
    for (int lane = 0; lane < team.lanes; lane++)
        for (int n = 0; n < count; n++) parts[n] += team.slots[n * GROUP + LOCAL_ID - team.lane + lane];
    // Every thread must have read the totals before the next reduction reuses their slots.
    BARRIER();
}

// A lane's part of <a,b>.
FUNCTION real lane_minkowski(Team team, GLOBAL const real *a, GLOBAL const real *b) {
    real part = 0;
    for (int j = team.lane; j < team.width; j += team.lanes)
        part += metric(j, finite_or_zero(a[j]) * finite_or_zero(b[j]));
    return part;
}

FUNCTION real team_sum(Team team, real part) {
    real parts[1] = {part};
    team_sums(team, parts, 1);
    return parts[0];
}

FUNCTION real team_minkowski(Team team, GLOBAL const real *a, GLOBAL const real *b) {
    return team_sum(team, lane_minkowski(team, a, b));
}
