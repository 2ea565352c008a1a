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

// `quotes` is [bar][asset], and `results` [combination][metric].
KERNEL void BOUNDED(GROUP, GROUPS)
simulate(GLOBAL const STORED *RESTRICT rows, GLOBAL const double *table, int width, int count,
         GLOBAL const double *RESTRICT quotes, GLOBAL const int *RESTRICT day_ends, int days, double buying,
         double selling, double capital, double year, GLOBAL double *RESTRICT results, GLOBAL double *tapes,
         i64 tape_length) {
    if (THREAD_ID >= count) return;
    Inputs inputs = {table + THREAD_ID * width, rows};
    Costs costs = {buying, selling};
    Backtest test = {0};
    EACH_ASSET Signal_take(&inputs, &test.signals[asset]);
    test.tape = tapes + THREAD_ID * tape_length;
    test.equity = test.account.cash = test.drawdown.peak = test.drawdown.trough = capital;
    test.drawdown.kept = ENDLESS;
    Daily daily = {capital};
    int t = 0;
    for (int day = 0; day < days; day++) {
        int end = day_ends[day];
#if BATCH > 1
#pragma unroll 1
        for (; t + BATCH <= end; t += BATCH) advance(&test, quotes, t, BATCH, costs);
#endif
#pragma unroll 1
        for (; t < end; t++) advance(&test, quotes, t, 1, costs);
        end_day(&daily, test.equity, day + 1);
    }
    report(results + THREAD_ID * METRICS, test.drawdown, daily, test.account.trades, days, capital, year);
}
