// The meaning of each pointwise operator, for derived rows and the simulation alike. A condition is 1 or 0.

// Unlike !=, it is false if either is NaN.
FUNCTION bool differs(double a, double b) { return a < b || a > b; }
FUNCTION bool holds(double a) { return differs(a, 0.0); }

FUNCTION double op_add(double a, double b) { return a + b; }
FUNCTION double op_subtract(double a, double b) { return a - b; }
FUNCTION double op_multiply(double a, double b) { return a * b; }
FUNCTION double op_divide(double a, double b) { return b == 0.0 ? MISSING : a / b; }
FUNCTION double op_negate(double a) { return -a; }
FUNCTION double op_absolute(double a) { return fabs(a); }
FUNCTION double op_less(double a, double b) { return a < b; }
FUNCTION double op_at_most(double a, double b) { return a <= b; }
FUNCTION double op_equal(double a, double b) { return a == b; }
FUNCTION double op_unequal(double a, double b) { return differs(a, b); }
FUNCTION double op_both(double a, double b) { return holds(a) && holds(b); }
FUNCTION double op_either(double a, double b) { return holds(a) || holds(b); }
FUNCTION double op_fails(double a) { return !holds(a); }
FUNCTION double op_when(double condition, double a, double b) { return holds(condition) ? a : b; }

// What a value would be had it passed through a row, so that hoisting never changes a bit.
FUNCTION double as_stored(double a) { return (STORED)a; }
