"""Prints the table of docs/series.md: how often 90% forecast intervals hold."""

import warnings

import numpy as np
from scipy.signal import lfilter

import leastwise as lw

SERIES = 2000
AHEAD = 12
# In words; the weights of the autoregression; the slope of the trend; and the formula.
DESIGNS = [
    ("AR(1), 0.5", [0.5], 0, "y ~ lag(y)"),
    ("AR(1), 0.8", [0.8], 0, "y ~ lag(y)"),
    ("AR(1), 0.95", [0.95], 0, "y ~ lag(y)"),
    ("AR(2), 1.2 and -0.35", [1.2, -0.35], 0, "y ~ lag(y, 1:2)"),
    ("A trend and AR(1), 0.8", [0.8], 0.1, "y ~ t + lag(y)"),
    ("A trend and AR(1), 0.7", [0.7], 0.1, "y ~ t"),
    ("A random walk", [1.0], 0, "y ~ lag(y)"),
    ("A random walk with drift", [1.0], 0.1, "diff(y) ~ 1"),
]


def coverage(weights, trend, formula, periods, rng):
    noise = rng.normal(size=(SERIES, 300 + periods + AHEAD))
    y = lfilter([1], [1, *-np.array(weights)], noise)[:, 300:] + trend * np.arange(periods + AHEAD)
    series, time = np.divmod(np.arange(SERIES * periods), periods)
    rows = {"series": series, "t": time, "y": y[:, :periods].ravel()}
    table = lw.fit_each(rows, formula=formula, by="series", time="t").forecast(AHEAD)
    actual = y[:, periods:].ravel()
    holds = (table["prediction_lower"] <= actual) & (actual <= table["prediction_upper"])
    return holds.reshape(SERIES, AHEAD).mean(axis=0)[[0, -1]]


def main():
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    rng = np.random.default_rng(0)
    print("| Series | Formula | 120 periods, 1 ahead | 12 ahead | 60 periods, 1 ahead | 12 ahead |")
    print("| --- " * 6 + "|")
    for words, *design in DESIGNS:
        shares = (f"{each:.0%}" for n in (120, 60) for each in coverage(*design, n, rng))
        print(f"| {words} | `{design[-1]}` | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
