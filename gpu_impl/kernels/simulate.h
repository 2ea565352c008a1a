// Stage 3: one backtest in each thread. `Signal`, `Signal_take` and `Signal_at` are generated.
//
// The host has moved the quotes and the ends of days back by the delay, so bar t trades on the signal at t.
#include "sweep_account.h"

#define EACH_BAR _Pragma("unroll") for (int bar = 0; bar < count; bar++)

typedef struct {
    Signal signals[ASSETS];
    Account account;
    Drawdown drawdown;
    double equity;
    Tape tape;  // [bar][each asset's watched values, each asset's units, equity]. A traced BATCH is 1
} Backtest;

// `count` bars from t. All are read before the first is settled, so that their loads overlap.
FUNCTION void advance(Backtest *test, GLOBAL const double *quotes, int t, int count, Costs costs) {
    double wanted[BATCH][ASSETS], quoted[BATCH][ASSETS];
    EACH_BAR EACH_ASSET {
        wanted[bar][asset] = Signal_at(&test->signals[asset], t + bar, &test->tape);
        quoted[bar][asset] = quotes[(t + bar) * ASSETS + asset];
    }
    EACH_BAR test->equity = settle(&test->account, &test->drawdown, wanted[bar], quoted[bar], costs);
    EACH_ASSET record(&test->tape, test->account.positions[asset].units);
    record(&test->tape, test->equity);
}

#if COASTS
// Of the closes in a batch.
typedef struct {
    double least;
    double greatest;
    double last;
} Span;

// A batch with no trade, no ruin and no new peak is settled in one step. The equity of one asset, roundings and all, is
// monotonic in its close, so its extremes in the batch are those at the ends of the span, bit for bit.
FUNCTION void coast(Backtest *test, GLOBAL const double *quotes, GLOBAL const double *spans, int t, Costs costs) {
    Span span = ((GLOBAL const Span *)spans)[t / BATCH];
    double wanted[BATCH];
    bool due = test->account.waiting;
    UNROLLED for (int bar = 0; bar < BATCH; bar++) {
        wanted[bar] = Signal_at(test->signals, t + bar, &test->tape);
        due |= differs(wanted[bar], test->account.positions->target);
    }
    double one = worth(&test->account, &span.least), other = worth(&test->account, &span.greatest);
    double low = one < other ? one : other;
    if (!due & (low > 0.0) & (one <= test->drawdown.peak) & (other <= test->drawdown.peak)) {
        test->drawdown.trough = low < test->drawdown.trough ? low : test->drawdown.trough;
        test->equity = worth(&test->account, &span.last);
    } else {
        UNROLLED for (int bar = 0; bar < BATCH; bar++) {
            double quote = quotes[t + bar];
            test->equity = settle(&test->account, &test->drawdown, wanted + bar, &quote, costs);
        }
    }
}
#else
#define coast(test, quotes, spans, t, costs) advance(test, quotes, t, BATCH, costs)
#endif

// One of a thread's numbers goes round `length` values from `start`, and `step` neighbouring threads share each.
typedef struct {
    int start;
    int length;
    int step;
} Cycle;

// `table` is room for each thread's numbers. `quotes` is [bar][asset], followed by the spans if it COASTS. `results` is
// [combination][metric].
KERNEL void BOUNDED(GROUP, GROUPS)
simulate(GLOBAL const STORED *RESTRICT rows, GLOBAL const double *values, GLOBAL const Cycle *cycles,
         GLOBAL double *table, int width, int count, GLOBAL const double *RESTRICT quotes,
         GLOBAL const int *RESTRICT day_ends, GLOBAL const double *RESTRICT shares, int days, double buying,
         double selling, double capital, double year, GLOBAL double *RESTRICT results, GLOBAL double *tapes,
         i64 tape_length) {
    if (THREAD_ID >= count) return;
    int thread = THREAD_ID;
    table += thread * width;
    for (int n = 0; n < width; n++) table[n] = values[cycles[n].start + thread / cycles[n].step % cycles[n].length];
    Inputs inputs = {table, rows};
    Costs costs = {buying, selling};
    Backtest test = {0};
    EACH_ASSET Signal_take(&inputs, &test.signals[asset]);
    test.tape = tapes + THREAD_ID * tape_length;
    test.equity = test.account.cash = test.drawdown.peak = test.drawdown.trough = capital;
    test.drawdown.kept = ENDLESS;
    Daily daily = {capital};
#if COASTS
    GLOBAL const double *spans = quotes + day_ends[days - 1];
#endif
    int t = 0;
    for (int day = 0; day < days; day++) {
        int end = day_ends[day];
#if BATCH > 1
#pragma unroll 1
        for (; t + BATCH <= end; t += BATCH) coast(&test, quotes, spans, t, costs);
#endif
#pragma unroll 1
        for (; t < end; t++) advance(&test, quotes, t, 1, costs);
        end_day(&daily, test.equity, shares[day]);
    }
    report(results + THREAD_ID * METRICS, test.drawdown, daily, test.account.trades, days, capital, year);
}
