// What is measured of an equity curve.

// Between two peaks the deepest drawdown is at the trough, so a division is due only at a new peak.
typedef struct {
    double peak;
    double trough;
    double kept;  // the least trough/peak under earlier peaks
} Drawdown;

FUNCTION void new_peak(Drawdown *drawdown, double equity) {
    drawdown->kept = fmin(drawdown->kept, drawdown->trough / drawdown->peak);
    drawdown->peak = equity;
    drawdown->trough = equity;
}

// Welford's moments of the daily returns.
typedef struct {
    double equity;
    double mean;
    double scatter;
    double downside;
} Daily;

// The n-th day has the `share` 1/n.
FUNCTION void end_day(Daily *daily, double equity, double share) {
    double change = equity / daily->equity - 1.0;
    double deviation = change - daily->mean;
    double loss = fmin(change, 0.0);
    daily->equity = equity;
    daily->mean += deviation * share;
    daily->scatter += deviation * (change - daily->mean);
    daily->downside += loss * loss;
}

// By squares and roots, one for each binary digit of the exponent: each device's own pow rounds in its own way.
FUNCTION double raised(double base, double exponent) {
    double result = 1.0;
    for (; exponent >= 1.0; exponent *= 0.5) base *= base;
    while (exponent > 0.0) {
        base = sqrt(base);
        exponent *= 2.0;
        if (exponent >= 1.0) {
            result *= base;
            exponent -= 1.0;
        }
    }
    return result;
}

FUNCTION void report(GLOBAL double *out, Drawdown drawdown, Daily daily, int trades, int days, double capital,
                     double year) {
    new_peak(&drawdown, MISSING);
    double growth = daily.equity / capital;
    double deepest = 1.0 - drawdown.kept;
    double deviation = sqrt(daily.scatter / (days - 1));
    double cagr = growth < 0.0 ? MISSING : raised(growth, year / days) - 1.0;
    double metrics[] = {
        daily.equity,
        growth - 1.0,
        deepest,
        (double)trades,
        daily.mean / deviation * sqrt(year),
        daily.mean / sqrt(daily.downside / days) * sqrt(year),
        deviation * sqrt(year),
        cagr,
        cagr / deepest,
    };
#pragma unroll
    for (int n = 0; n < METRICS; n++) out[n] = isfinite(metrics[n]) ? metrics[n] : MISSING;
}
