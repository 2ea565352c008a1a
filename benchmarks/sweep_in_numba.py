"""The peer of sweep.py: its two strategies as one would write them by hand for speed.

Each distinct indicator is computed once, and both the indicators and the combinations are shared among the cores.
The sums are plain running sums, and there is no test for a missing bar or a ruined account.
"""

import numba
import numpy as np

parallel = numba.njit(parallel=True, error_model="numpy")
serial = numba.njit(error_model="numpy")


def backtester(next_target):
    """A backtest with the sweep's default rules, which writes the sweep's nine metrics to `out`."""
    next_target = numba.njit(inline="always")(next_target)

    @serial
    def backtest(close, day_ends, signal, out):
        cash = equity = peak = trough = yesterday = 10_000.0
        units = target = traded = returns = squares = downside = 0.0
        kept, trades, start = 1.0, 0, np.uint64(0)  # an unsigned index spares the test for a negative one
        for end in day_ends.view(np.uint64):
            for t in range(start, end):
                price = close[t]
                equity = cash + units * price
                if target != traded:
                    change = target * equity / price - units
                    cost = change * price * (1.0003 if change > 0 else 0.9997)
                    cash -= cost + abs(cost) * 0.0005
                    units, traded, trades = units + change, target, trades + 1
                    equity = cash + units * price
                if equity > peak:
                    kept, peak, trough = min(kept, trough / peak), equity, equity
                trough = min(trough, equity)
                target = next_target(signal, t, target)
            gain, yesterday, start = equity / yesterday - 1, equity, end
            returns, squares, downside = returns + gain, squares + gain * gain, downside + min(gain, 0.0) ** 2
        days, growth, deepest = len(day_ends), equity / 10_000, 1 - min(kept, trough / peak)
        mean, root, cagr = returns / days, np.sqrt(365), growth ** (365 / days) - 1
        std = np.sqrt((squares - returns * mean) / (days - 1))
        out[0], out[1], out[2], out[3] = equity, growth - 1, deepest, trades
        out[4], out[5], out[6] = mean / std * root, mean / np.sqrt(downside / days) * root, std * root
        out[7], out[8] = cagr, cagr / deepest

    return backtest


@backtester
def backtest_averages(signal, t, _):
    fast, slow = signal
    return 1.0 if fast[t] > slow[t] else 0.0


@backtester
def backtest_hashrate(signal, t, target):
    z, enter, leave = signal
    return 0.5 if z[t] < -enter else -0.5 if z[t] > enter else 0.0 if z[t] > leave else target


@serial
def fill_mean(x, window, out):
    total, share = x[: window - 1].sum(), 1 / window
    out[: window - 1] = np.nan
    for t in range(window - 1, len(x)):
        out[t] = (total + x[t]) * share
        total += x[t] - x[t + 1 - window]


@serial
def fill_zscore(x, window, out):
    total, squares, share = x[: window - 1].sum(), (x[: window - 1] ** 2).sum(), 1 / window
    out[: window - 1] = np.nan
    for t in range(window - 1, len(x)):
        new, old = x[t], x[t + 1 - window]
        mean = (total + new) * share
        out[t] = (new - mean) / np.sqrt((squares + new * new) * share - mean * mean)
        total, squares = total + (new - old), squares + (new * new - old * old)


@serial
def fill_spread(close, rate, span, out):
    alpha, average_close, average_rate = 2 / (span + 1), close[0], rate[0]
    for t in range(len(close)):
        average_close += alpha * (close[t] - average_close)
        average_rate += alpha * (rate[t] - average_rate)
        out[t] = close[t] / average_close - rate[t] / average_rate


@parallel
def sweep_averages(close, _, day_ends, fast, slow):
    windows = np.concatenate((fast, slow))
    means, results = np.empty((len(windows), len(close))), np.empty((len(fast) * len(slow), 9))
    for n in numba.prange(len(windows)):
        fill_mean(close, int(windows[n]), means[n])
    for n in numba.prange(len(results)):
        one, other = divmod(np.int64(n), len(slow))
        backtest_averages(close, day_ends, (means[one], means[len(fast) + other]), results[n])
    return results


@parallel
def sweep_hashrate(close, rate, day_ends, smooth, zwin, enter, leave):
    spreads, scores = np.empty((len(smooth), len(close))), np.empty((len(smooth) * len(zwin), len(close)))
    results = np.empty((len(scores) * len(enter) * len(leave), 9))
    for n in numba.prange(len(spreads)):
        fill_spread(close, rate, smooth[n], spreads[n])
    for n in numba.prange(len(scores)):
        spread, window = divmod(np.int64(n), len(zwin))
        fill_zscore(spreads[spread], int(zwin[window]), scores[n])
    for n in numba.prange(len(results)):
        score, levels = divmod(np.int64(n), len(enter) * len(leave))
        signal = scores[score], enter[levels // len(leave)], leave[levels % len(leave)]
        backtest_hashrate(close, day_ends, signal, results[n])
    return results
