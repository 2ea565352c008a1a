// What running sums are made of.

// What leaves a window that is still filling. It is missing, and unlike NaN lets NVRTC fold the tests away.
#define NOTHING ENDLESS

// Kahan's compensated sum. Its error is two roundings of each term, however many terms there are.
typedef struct {
    double value;
    double excess;
} Total;

FUNCTION void add(Total *total, double term) {
    double corrected = term - total->excess;
    double value = total->value + corrected;
    total->excess = (value - total->value) - corrected;
    total->value = value;
}

// The terms that a window gains and loses at one bar. That of a missing bar is 0.
typedef struct {
    double gained;
    double lost;
} Terms;

// Keeps count of the bars present. One without `headroom` is missing too, so that no total can overflow.
FUNCTION Terms exchange(int *present, double entering, double leaving, double shift, double headroom) {
    Terms terms = {0};
    if (isfinite(entering * headroom)) {
        terms.gained = entering - shift;
        *present += 1;
    }
    if (isfinite(leaving * headroom)) {
        terms.lost = leaving - shift;
        *present -= 1;
    }
    return terms;
}
