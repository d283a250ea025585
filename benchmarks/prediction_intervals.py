"""How often a default 90% prediction interval holds a new row, on simulated tables.

Each design is fitted to 500 rows and judged on 2,000 new ones: all of them, and the thirds that
should scatter least and most. `python benchmarks/prediction_intervals.py 100` takes that many
draws.
"""

import sys
import warnings

import numpy as np

import leastwise as lw

LEVEL = 0.9


def precision_weights(rng, x):
    w = np.exp(rng.uniform(0, 8, len(x)))
    return {"y": x + 50 * rng.normal(size=len(x)) / w**0.5, "w": w}, -w, {"weights": "w"}


def weighted_gamma(rng, x):
    w = rng.integers(1, 40, len(x))
    options = {"weights": "w", "family": "gamma"}
    return {"y": rng.gamma(w, np.exp(x) / w), "w": w}, -w, options


def plain_counts(rng, x):
    return {"y": rng.poisson(np.exp(4 + x))}, x, {"family": "poisson"}


def rates(rng, x):
    w = rng.uniform(5, 200, len(x))
    options = {"weights": "w", "family": "poisson"}
    return {"y": rng.poisson(w * np.exp(x)) / w, "w": w}, -w, options


def counts_with_variance_in_proportion(rng, x):
    return {"y": rng.poisson(rng.gamma(np.exp(4 + x) / 9, 9))}, x, {"family": "poisson"}


def negative_binomial_counts(rng, x):
    return {"y": rng.poisson(rng.gamma(2, np.exp(4 + x) / 2))}, x, {"family": "poisson"}


def lognormal_counts_with_exposure(rng, x):
    years = rng.uniform(1, 10, len(x))
    y = rng.poisson(years * np.exp(2 + x + 0.6 * rng.normal(size=len(x))))
    return {"y": y, "years": years}, x, {"family": "poisson", "exposure": "years"}


def logged_target(rng, x):
    return {"y": np.exp(x + rng.normal(size=len(x)))}, x, {"formula": "log(y) ~ x"}


DESIGNS = [
    precision_weights,
    weighted_gamma,
    plain_counts,
    rates,
    counts_with_variance_in_proportion,
    negative_binomial_counts,
    lognormal_counts_with_exposure,
    logged_target,
]


def simulate(design, draws, seed=0):
    """The coverage of all new rows, and of the thirds that scatter least and most."""
    rng = np.random.default_rng(seed)
    shares = []
    for _ in range(draws):
        x = 0.7 * rng.normal(size=2500)
        columns, scatter, options = design(rng, x)
        columns["x"] = x
        old = {name: values[:500] for name, values in columns.items()}
        new = {name: values[500:] for name, values in columns.items()}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lw.LeastwiseWarning)
            lower, upper = lw.fit(old, **{"formula": "y ~ x"} | options).interval(new, LEVEL)
        held = ((lower <= new["y"]) & (new["y"] <= upper))[np.argsort(scatter[500:])]
        least, _, most = np.array_split(held, 3)
        shares.append([held.mean(), least.mean(), most.mean()])
    return np.mean(shares, axis=0)


if __name__ == "__main__":
    for each in DESIGNS:
        found = simulate(each, int(sys.argv[1]) if len(sys.argv) > 1 else 100)
        print(f"{each.__name__:36}", *(f"{share:6.1%}" for share in found), flush=True)
