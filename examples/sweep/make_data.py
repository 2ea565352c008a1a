"""Write bars.csv and hashrate.csv: five years of made-up hourly prices, and a hashrate every three days."""

import numpy as np
import pandas as pd


def make_data(bars=44_000):
    random = np.random.default_rng(1)
    time = pd.date_range("2018-01-01", periods=bars, freq="h", name="time")
    # Both walks are pulled gently back, so that a series of any length keeps to sensible prices.
    walks = pd.DataFrame(random.normal(0, [0.008, 0.005], (bars, 2))).cumsum()
    price, rate = np.exp(walks - walks.ewm(span=20_000).mean()).to_numpy().T
    close = pd.DataFrame({"close": (10_000 * price).round(2)}, time)
    return close, pd.DataFrame({"hashrate": (5e7 * rate).round()}, time)[::72]


if __name__ == "__main__":
    for name, table in zip(("bars.csv", "hashrate.csv"), make_data(), strict=True):
        table.to_csv(name)
        print(f"{name}: {len(table):,} rows")
