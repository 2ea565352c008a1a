// Stage 3: one backtest in each thread. `Signal`, `Signal_take` and `Signal_at` are generated.
//
// The host has moved the prices and the ends of days back by the delay, so bar t trades on the signal at t.
#include "sweep_metrics.h"

// A few assets stay in registers. Many are looped over, in the thread's own memory.
#if ASSETS <= 4
#define EACH_ASSET _Pragma("unroll") for (int asset = 0; asset < ASSETS; asset++)
#else
#define EACH_ASSET _Pragma("unroll 1") for (int asset = 0; asset < ASSETS; asset++)
#endif

typedef struct {
    double target;
    double traded;  // the target last traded to
    double units;
} Position;

typedef struct {
    Position positions[ASSETS];
    double cash;
    int trades;
    bool waiting;  // for a close at which to trade
} Account;

typedef struct {
    double buying;  // the fill, as a multiple of the close
    double selling;
    double fee;
} Costs;

FUNCTION double worth(const Account *account, GLOBAL const double *marks) {
    double equity = account->cash;
    EACH_ASSET equity += account->positions[asset].units * marks[asset];
    return equity;
}

FUNCTION void trade(Account *account, Position *position, double equity, double close, Costs costs) {
    double change = position->target * (equity / close) - position->units;
    double cost = change * (close * (signbit(change) ? costs.selling : costs.buying));
    account->cash -= cost + fabs(cost) * costs.fee;
    account->trades += 1;
    position->units += change;
    position->traded = position->target;
}

FUNCTION void rebalance(Account *account, const double *wanted, double equity, GLOBAL const double *closes,
                        Costs costs) {
    bool waiting = false;
    EACH_ASSET {
        Position *position = &account->positions[asset];
        if (isfinite(wanted[asset])) position->target = wanted[asset];
        if (position->target != position->traded) {
            if (closes[asset] > 0.0) trade(account, position, equity, closes[asset], costs);
            else waiting = true;
        }
    }
    account->waiting = waiting;
}

// `closes` and `marks`, the last close above 0, are [bar][asset]. A tape is [bar][watched values, units, equity].
KERNEL void BOUNDED(GROUP, GROUPS)
simulate(GLOBAL const STORED *RESTRICT rows, GLOBAL const double *table, int width, int count,
         GLOBAL const double *RESTRICT closes, GLOBAL const double *RESTRICT marks,
         GLOBAL const int *RESTRICT day_ends, int days, double buying, double selling, double fee, double capital,
         double year, GLOBAL double *RESTRICT results, GLOBAL double *tapes, int tape_length) {
    if (THREAD_ID >= count) return;
    Inputs inputs = {table + THREAD_ID * width, rows};
    Signal signals[ASSETS];
    EACH_ASSET signals[asset] = Signal_take(&inputs);
    Tape tape = tapes + THREAD_ID * tape_length;
    Costs costs = {buying, selling, fee};
    Account account = {0};
    account.cash = capital;
    Drawdown drawdown = {capital, capital, ENDLESS};
    Daily daily = {capital};
    double equity = capital;
    int t = 0;
    for (int day = 0; day < days; day++) {
        int end = day_ends[day];
#pragma unroll UNROLL
        for (; t < end; t++) {
            double wanted[ASSETS];
            bool due = account.waiting;
            EACH_ASSET {
                wanted[asset] = Signal_at(&signals[asset], t, &tape);
                due |= differs(wanted[asset], account.positions[asset].target);
            }
            GLOBAL const double *mark = &marks[t * ASSETS];
            equity = worth(&account, mark);
            // One branch for all that is rare.
            if (due | (equity <= 0.0) | (equity > drawdown.peak)) {
                if (due && equity > 0.0) {
                    rebalance(&account, wanted, equity, &closes[t * ASSETS], costs);
                    equity = worth(&account, mark);
                }
                if (equity <= 0.0) {
                    account.cash = equity;
                    EACH_ASSET account.positions[asset].units = 0.0;
                }
                if (equity > drawdown.peak) new_peak(&drawdown, equity);
            }
            drawdown.trough = equity < drawdown.trough ? equity : drawdown.trough;
            EACH_ASSET record(&tape, account.positions[asset].units);
            record(&tape, equity);
        }
        end_day(&daily, equity, day + 1);
    }
    report(results + THREAD_ID, count, drawdown, daily, account.trades, days, capital, year);
}
