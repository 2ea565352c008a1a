// Cash and positions, from bar to bar. A quote is an asset's last close above 0, negated at a bar that has none.
#include "sweep_metrics.h"

// Unrolled, the assets stay in registers. Otherwise they are in the thread's own memory.
#if UNROLL_ASSETS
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

// What a unit costs or fetches, after slippage and the fee, as a multiple of the close.
typedef struct {
    double buying;
    double selling;
} Costs;

FUNCTION double worth(const Account *account, const double *quotes) {
    double equity = account->cash;
    EACH_ASSET equity += account->positions[asset].units * fabs(quotes[asset]);
    return equity;
}

FUNCTION void trade(Account *account, Position *position, double equity, double close, Costs costs) {
    double change = position->target * (equity / close) - position->units;
    account->cash -= change * (close * (signbit(change) ? costs.selling : costs.buying));
    account->trades += 1;
    position->units += change;
    position->traded = position->target;
}

FUNCTION void rebalance(Account *account, const double *wanted, const double *quotes, double equity, Costs costs) {
    bool waiting = false;
    EACH_ASSET {
        Position *position = &account->positions[asset];
        if (isfinite(wanted[asset])) position->target = wanted[asset];
        if (position->target != position->traded) {
            if (quotes[asset] > 0.0) trade(account, position, equity, quotes[asset], costs);
            else waiting = true;
        }
    }
    account->waiting = waiting;
}

// One bar's trades. Returns the equity after them.
FUNCTION double settle(Account *account, Drawdown *drawdown, const double *wanted, const double *quotes, Costs costs) {
    bool due = account->waiting;
    EACH_ASSET due |= differs(wanted[asset], account->positions[asset].target);
    double equity = worth(account, quotes);
    // One branch for all that is rare.
    if (RARELY(due | (equity <= 0.0) | (equity > drawdown->peak))) {
        if (due && equity > 0.0) {
            rebalance(account, wanted, quotes, equity, costs);
            equity = worth(account, quotes);
        }
        if (equity <= 0.0) {
            account->cash = equity;
            EACH_ASSET account->positions[asset].units = 0.0;
        }
        if (equity > drawdown->peak) new_peak(drawdown, equity);
    }
    drawdown->trough = equity < drawdown->trough ? equity : drawdown->trough;
    return equity;
}
