// The first two moments of a window about a value near it, as a fold that starts from all zeros.
#include "accumulate.h"

typedef struct {
    Total total;     // of x - shift
    Total squares;   // of (x - shift)²
    double entered;  // all the squares that were ever added, which bounds the error
    double shift;
    int present;
} Moments;

// The mean, less the shift. A loop works out the reciprocal once, where a quotient would cost it at every bar.
FUNCTION double moments_offset(const Moments *moments, int window) {
    return moments->total.value * (1.0 / window);
}

// Σ(x - mean)²
FUNCTION double moments_scatter(const Moments *moments, int window) {
    return moments->squares.value - moments->total.value * moments_offset(moments, window);
}

// Missing where the values are equal, or so close that their squares underflow.
FUNCTION double moments_variance(const Moments *moments, int window, int divisor) {
    double scatter = moments_scatter(moments, window);
    return scatter < LEAST_SCATTER ? MISSING : scatter * (1.0 / divisor);
}

FUNCTION void moments_exchange(Moments *moments, double entering, double leaving) {
    Terms terms = exchange(&moments->present, entering, leaving, moments->shift, MOMENTS_HEADROOM);
    add(&moments->total, terms.gained - terms.lost);
    add(&moments->squares, terms.gained * terms.gained - terms.lost * terms.lost);
    moments->entered += terms.gained * terms.gained;
}

FUNCTION Moments moments_rebuild(GLOBAL const STORED *now, int window, double shift) {
    Moments moments = {0};
    moments.shift = shift;
#pragma unroll 1
    for (int back = 1 - window; back <= 0; back++) moments_exchange(&moments, now[back], NOTHING);
    return moments;
}

FUNCTION void moments_slide(Moments *moments, double entering, double leaving) {
    if (moments->present == 0) moments->shift = entering;
    moments_exchange(moments, entering, leaving);
}

// Says whether the window is full, and if so makes its moments accurate. `now` points at its newest bar.
FUNCTION bool moments_ready(Moments *moments, GLOBAL const STORED *now, int window) {
    if (moments->present != window) return false;
    if (moments->entered > MOMENTS_CANCELLATION * moments_scatter(moments, window)) {
        // The newest bar may be an outlier, so it serves only to find the mean, about which nothing cancels.
        Moments rough = moments_rebuild(now, window, *now);
        *moments = moments_rebuild(now, window, rough.shift + moments_offset(&rough, window));
    }
    return true;
}
