// exp, log, tanh and acosh of a `real`, within 2 ulps. A device's own versions differ from vendor to vendor. These
// round only in + - * / and sqrt, which IEEE 754 fixes, and so give the same bits everywhere.

// The polynomials are Chebyshev fits. LN2_HEAD is short enough that its product with any exponent is exact.
#if REAL_BITS == 32

#define FRACTION_BITS 23
#define LN2_HEAD 0.693145751953125f
#define LN2_TAIL 1.4286068e-06f

// (exp(r) - 1 - r) / r^2, for |r| up to ln(2) / 2.
FUNCTION real exp_series(real r) {
    real p = 0.0083333105f + r * (0.0013933674f + r * 0.00019891017f);
    return 0.5f + r * (0.16666667f + r * (0.041666463f + r * p));
}

// (2 atanh(s) / s - 2) / z, for z = s^2 up to 0.0295.
FUNCTION real log_series(real z) {
    return 0.66666687f + z * (0.39988777f + z * 0.29580045f);
}

// (1 - tanh(x) / x) / z, for z = x^2 up to 0.625^2.
FUNCTION real tanh_series(real z) {
    return 0.33333328f - z * (0.1333277f - z * (0.053850908f - z * (0.02099718f - z * 0.006096714f)));
}

#else

#define FRACTION_BITS 52
#define LN2_HEAD 0.6931471805592082
#define LN2_TAIL 7.371002565167799e-13

FUNCTION real exp_series(real r) {
    real p = 2.7557268406190795e-06 + r * (2.7620121717381933e-07 + r * 2.51004110820149e-08);
    p = 0.0013888888917258759 + r * (0.00019841269863088255 + r * (2.4801521225986432e-05 + r * p));
    p = 0.16666666666666669 + r * (0.04166666666662404 + r * (0.008333333333330055 + r * p));
    return 0.5000000000000001 + r * p;
}

FUNCTION real log_series(real z) {
    real p = 0.22222211130560726 + z * (0.18182889433757515 + z * (0.15331711346672997 + z * 0.14616576421644387));
    return 0.666666666666667 + z * (0.3999999999989945 + z * (0.28571428626001427 + z * p));
}

FUNCTION real tanh_series(real z) {
    real p = 0.00023077616269519857 - z * (7.959955735264808e-05 - z * 1.724487449484433e-05);
    p = 0.0035920589774734554 - z * (0.001455309297534642 - z * (0.0005874372860094381 - z * p));
    p = 0.05396825396139557 - z * (0.021869488260559115 - z * (0.008863229830925709 - z * p));
    return 0.3333333333333332 - z * (0.13333333333326658 - z * p);
}

#endif

FUNCTION real real_exp(real x) {
    // Past these limits the result is 0 or infinite anyway, and within them each half of k is a valid exponent.
    const real limit = REAL_BITS == 32 ? 128 : 1024;
    if (isnan(x)) return x;
    x = fmin(fmax(x, -limit), limit);
    real k = rint(x * (real)1.4426950408889634);
    real head = x - k * LN2_HEAD, tail = k * LN2_TAIL, r = head - tail;
    real y = 1 + (head + (r * r * exp_series(r) - tail));
    // Only the last product can round, which ldexp does not promise of a subnormal result.
    int first = (int)k / 2;
    return y * ldexp((real)1, first) * ldexp((real)1, (int)k - first);
}

// log(x * 2^doublings) + nudge, for a normal x > 0. The nudge is of the size of a rounding error.
FUNCTION real log_of_positive(real x, int doublings, real nudge) {
    // x = (1 + f) * 2^exponent, with 1 + f from sqrt(1/2) up to sqrt(2).
    const real_bits least = BITS_OF((real)0.7071067811865476), above = BITS_OF(x) - least;
    real k = (int)(above >> FRACTION_BITS) + doublings;
    real f = REAL_OF(least + (above & (((real_bits)1 << FRACTION_BITS) - 1))) - 1;
    real s = f / (2 + f), z = s * s, square = (real)0.5 * f * f;
    return k * LN2_HEAD + (f - (square - (s * (square + z * log_series(z)) + (k * LN2_TAIL + nudge))));
}

FUNCTION real real_log(real x) {
    if (x <= 0) return x == 0 ? (real)-ENDLESS : (real)MISSING;
    if (!isfinite(x)) return x;
    // Scaling is exact, and makes a subnormal number normal.
    return x < 1 ? log_of_positive(x * (real)0x1p64, -64, 0) : log_of_positive(x, 0, 0);
}

FUNCTION real real_tanh(real x) {
    real size = fabs(x), z = x * x;
    return copysign(size < (real)0.625 ? size - size * z * tanh_series(z) : 1 - 2 / (real_exp(size + size) + 1), x);
}

// sqrt(x^2 - 1) for x >= 1, without the cancellation near 1 or the overflow far from it.
FUNCTION real sinh_of_acosh(real x) {
    real t = x - 1;
    return x < (real)1e9 ? sqrt(t * t + (t + t)) : x;
}

// acosh(x), for a finite x >= 1 and its sinh_of_acosh.
FUNCTION real acosh_given_sinh(real x, real root) {
    // Halved, the sum cannot overflow. What its rounding loses is most of the error near 1.
    real a = (real)0.5 * x, b = (real)0.5 * root, sum = a + b;
    return log_of_positive(sum, 1, (b - (sum - a)) / sum);
}

FUNCTION real real_acosh(real x) {
    if (x < 1) return (real)MISSING;
    return isfinite(x) ? acosh_given_sinh(x, sinh_of_acosh(x)) : x;
}
