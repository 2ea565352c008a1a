// A missing end or a base of zero leaves the quotient infinite or NaN, so one test covers them all.
FUNCTION double rate_of_change(double now, double then) {
    double rate = (now - then) / then;
    return isfinite(rate) ? rate : MISSING;
}
