// A complex number, or any two reals that travel together. Aligned, it is moved in one access.
typedef struct __attribute__((aligned(REAL_BITS / 4))) {
    real re, im;
} Pair;

FUNCTION Pair pair(real re, real im) {
    Pair z = {re, im};
    return z;
}
