#include "elementary.h"

// GELU in its tanh form, which is x sigmoid(x (GELU_LINEAR + GELU_CUBIC x^2)).
#define GELU_LINEAR ((real)1.5957691216057308)
#define GELU_CUBIC ((real)0.07135481627260025)

// Far out GELU is ReLU to the last bit, and its cube would overflow.
FUNCTION bool like_relu(int kind, real x) {
    return kind == RELU || (kind == GELU && fabs(x) > 30);
}

// What the other three take the sigmoid of. They use exp(-|u|) alone, which cannot overflow.
FUNCTION real inner(int kind, real x) {
    return kind == GELU ? x * (GELU_LINEAR + GELU_CUBIC * (x * x)) : x;
}

FUNCTION real logistic(real u, real e) {
    return (signbit(u) ? e : 1) / (1 + e);
}

FUNCTION real activation(int kind, real x) {
    real relu = x < 0 ? 0 : x;
    if (like_relu(kind, x)) return relu;
    real u = inner(kind, x), e = real_exp(-fabs(u)), sum = 1 + e;
    // The quotient restores what the sum rounded away.
    if (kind == SOFTPLUS) return relu + (real_log(sum) + (e - (sum - 1)) / sum);
    return kind == GELU ? x * logistic(u, e) : logistic(u, e);
}

FUNCTION real slope(int kind, real x) {
    if (like_relu(kind, x)) return x > 0;
    real u = inner(kind, x), e = real_exp(-fabs(u)), bell = e / ((1 + e) * (1 + e));
    if (kind == SOFTPLUS) return logistic(u, e);
    return kind == GELU ? logistic(u, e) + x * bell * (GELU_LINEAR + 3 * GELU_CUBIC * (x * x)) : bell;
}

KERNEL void activate(GLOBAL const real *RESTRICT x, GLOBAL real *RESTRICT out, int size, int kind) {
    int i = THREAD_ID;
    if (i < size) out[i] = activation(kind, x[i]);
}

KERNEL void activate_backward(GLOBAL const real *RESTRICT x, GLOBAL const real *RESTRICT grad,
                              GLOBAL real *RESTRICT out, int size, int kind) {
    int i = THREAD_ID;
    if (i < size) out[i] = grad[i] * slope(kind, x[i]);
}
