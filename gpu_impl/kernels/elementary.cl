#include "elementary.h"

// One thread to an element, in each kernel.

KERNEL void exp_each(GLOBAL const real *RESTRICT x, GLOBAL real *RESTRICT out, i64 count) {
    if (THREAD_ID < count) out[THREAD_ID] = real_exp(x[THREAD_ID]);
}

KERNEL void log_each(GLOBAL const real *RESTRICT x, GLOBAL real *RESTRICT out, i64 count) {
    if (THREAD_ID < count) out[THREAD_ID] = real_log(x[THREAD_ID]);
}

KERNEL void tanh_each(GLOBAL const real *RESTRICT x, GLOBAL real *RESTRICT out, i64 count) {
    if (THREAD_ID < count) out[THREAD_ID] = real_tanh(x[THREAD_ID]);
}

KERNEL void acosh_each(GLOBAL const real *RESTRICT x, GLOBAL real *RESTRICT out, i64 count) {
    if (THREAD_ID < count) out[THREAD_ID] = real_acosh(x[THREAD_ID]);
}
