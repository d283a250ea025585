"""How often the default 95% interval of a slope holds the truth, on simulated tables.

Each design gives a table and the model alone, with no option about standard errors. The slope of
x is always 0.5. `python benchmarks/intervals.py 2000` takes that many draws of each design.
"""

import sys
import warnings
from collections import Counter

import numpy as np

import leastwise as lw

SLOPE = 0.5


def persistent(rng, shape, correlation):
    """Stationary AR(1) series of variance 1, along the last axis."""
    values = rng.normal(size=shape)
    for at in range(1, values.shape[-1]):
        fresh = np.sqrt(1 - correlation**2) * values[..., at]
        values[..., at] = correlation * values[..., at - 1] + fresh
    return values


def linear(x, noise, formula="y ~ x", **columns):
    return {"x": x, "y": 1 + SLOPE * x + noise, **columns}, {"formula": formula}


def with_options(drawn, **options):
    return drawn[0], drawn[1] | options


def clean(rng, rows=100):
    return linear(rng.normal(size=rows), rng.normal(size=rows))


def clean_and_skewed(rng, rows=200):
    others = {name: rng.normal(size=rows) for name in "abc"}
    others["g"] = rng.choice(list("pqrs"), rows)
    x = rng.lognormal(size=rows)
    return linear(x, rng.standard_t(5, rows), "y ~ x + a + b + c + g", **others)


def spread_with_x(rng, rows=300):
    x = rng.lognormal(size=rows)
    return linear(x, x * rng.normal(size=rows))


def spread_at_the_ends(rng, rows=60):
    x = rng.normal(size=rows)
    return linear(x, np.abs(x) * rng.normal(size=rows))


def spread_in_the_middle(rng, rows=300):
    x = rng.normal(size=rows)
    return linear(x, np.exp(-(x**2) / 2) * rng.normal(size=rows))


def small_noisy_group(rng, rows=100):
    x = 1.0 * (np.arange(rows) < rows // 6)
    rng.shuffle(x)
    return linear(x, (1 + 2 * x) * rng.normal(size=rows))


def series(rng, rows=120, correlation=0.8):
    return linear(*persistent(rng, (2, rows), correlation))


def trend(rng, rows=100):
    return linear(np.arange(rows) / 10, persistent(rng, rows, 0.6))


def step_in_a_series(rng, rows=150):
    return linear(1.0 * (np.arange(rows) >= 120), persistent(rng, rows, 0.6))


def shuffled_series(rng, rows=200):
    order = rng.permutation(rows)
    x, noise = persistent(rng, (2, rows), 0.7)[:, order]
    return linear(x, noise, day=np.datetime64("2020-01-01") + order)


def common_shocks(rng, days=60, rows_a_day=15):
    day = rng.permutation(np.repeat(np.arange(days), rows_a_day))
    x, noise = rng.normal(size=(2, days))[:, day] + rng.normal(size=(2, len(day)))
    return linear(x, noise, day=np.datetime64("2020-01-01") + day)


def clusters(rng, count=8, sizes=(10, 101)):
    group = np.repeat(np.arange(count), rng.integers(*sizes, count))
    x, noise = rng.normal(size=(2, count))[:, group] + rng.normal(size=(2, len(group)))
    return with_options(linear(x, noise, group=group), cluster="group")


def one_huge_cluster(rng, count=50):
    group = np.repeat(np.arange(count), [600, *[12] * (count - 1)])
    x, noise = rng.normal(size=(2, count))[:, group] + rng.normal(size=(2, len(group)))
    return with_options(linear(x, noise, group=group), cluster="group")


def panel(rng, units=40, periods=20, correlation=0.8, formula="y ~ x | unit + period"):
    x, noise = persistent(rng, (2, units, periods), correlation).reshape(2, -1)
    unit, period = np.divmod(np.arange(units * periods), periods)
    return linear(x, noise, formula, unit=unit, period=period)


def shuffled_panel(rng):
    table, options = panel(rng, units=15, periods=12, correlation=0.6)
    order = rng.permutation(len(table["y"]))
    return {name: values[order] for name, values in table.items()}, options


def panel_by_period(rng):
    table, options = panel(rng, formula="y ~ x + C(unit)")
    order = np.argsort(table["period"], kind="stable")
    return {name: values[order] for name, values in table.items()}, options


def clean_with_dates(rng, rows=300):
    table, options = clean(rng, rows)
    return table | {"day": np.datetime64("2020-01-01") + rng.integers(0, 100, rows)}, options


def policy_change(rng, units=30, periods=12):
    unit, period = np.divmod(np.arange(units * periods), periods)
    x = 1.0 * ((unit < units // 3) & (period >= periods // 2))
    noise = persistent(rng, (units, periods), 0.7).ravel()
    return linear(x, noise, "y ~ x | unit + period", unit=unit, period=period)


def counts(rng, rows=300, shape=0.5):
    x = rng.normal(size=rows)
    mean = np.exp(1 + SLOPE * x)
    if shape is not None:
        mean *= rng.gamma(shape, 1 / shape, rows)
    return {"x": x, "y": rng.poisson(mean)}, {"formula": "y ~ x", "family": "poisson"}


def serial_counts(rng, rows=200):
    x, noise = persistent(rng, (2, rows), 0.7)
    y = rng.poisson(np.exp(1 + SLOPE * x + 0.5 * noise))
    return {"x": x, "y": y}, {"formula": "y ~ x", "family": "poisson"}


def uneven_trials(rng, rows=60):
    x = rng.normal(size=rows)
    chance = 1 / (1 + np.exp(-SLOPE * x))
    y = rng.binomial(50, rng.beta(10 * chance, 10 * (1 - chance)))
    options = {"formula": "y ~ x", "family": "logistic", "trials": "n"}
    return {"x": x, "y": y, "n": np.full(rows, 50)}, options


def survey(rng, rows=400):
    return with_options(clean(rng, rows), weights=rng.lognormal(size=rows))


def survey_of_classes(rng, rows=500):
    x = rng.normal(size=rows)
    table = {"x": x, "y": 1 * (SLOPE * x > rng.logistic(size=rows))}
    weights = np.round(1000 * rng.lognormal(sigma=0.7, size=rows))
    return table, {"formula": "y ~ x", "family": "logistic", "weights": weights}


def survey_of_groups(rng, rows=190):
    x, z = rng.integers(0, 2, (2, rows))
    table = {"x": x, "z": z, "y": 1 * (SLOPE * x > rng.logistic(size=rows))}
    return table, {"formula": "y ~ x + z", "weights": rng.integers(1, 12, rows)}


def instrumented(rng, rows=400):
    z, shared, noise = rng.normal(size=(3, rows))
    return linear(z + shared, (shared + noise) * np.abs(z), "y ~ 1 | x ~ z", z=z)


CLEAN = {
    "Clean rows, n = 100": clean,
    "Clean rows, n = 20": lambda rng: clean(rng, 20),
    "Clean rows with a skewed x, heavy tails and 7 terms": clean_and_skewed,
    "Clean rows with a column of dates": clean_with_dates,
    "A clean panel, 40 x 20": lambda rng: panel(rng, correlation=0),
    "A clean panel, 100 x 3": lambda rng: panel(rng, 100, 3, correlation=0),
    "Clean counts": lambda rng: counts(rng, shape=None),
}
SHORT_SERIES = {
    "x and errors both AR(0.8), n = 120": series,
    "x and errors both AR(0.5), n = 50": lambda rng: series(rng, 50, 0.5),
    "A step in the last 30 of 150 periods, errors AR(0.6)": step_in_a_series,
    "A trend with AR(0.6) errors, n = 100": trend,
}
OTHERS = {
    "Spread in proportion to a log-normal x, n = 300": spread_with_x,
    "Spread in proportion to the size of x, n = 60": spread_at_the_ends,
    "Spread that is largest in the middle": spread_in_the_middle,
    "A small group with three times the spread": small_noisy_group,
    "x and errors both AR(0.9), n = 1,000": lambda rng: series(rng, 1000, 0.9),
    "A shuffled series with a column of dates": shuffled_series,
    "Shocks that the rows of a day share": common_shocks,
    "Eight clusters of 10 to 100 rows": clusters,
    "Fifty clusters, one with half the rows": one_huge_cluster,
    "Two-way effects on 40 x 20, errors AR(0.8)": panel,
    "The same panel with no effects": lambda rng: panel(rng, formula="y ~ x"),
    "The same panel with dummies, sorted by period": panel_by_period,
    "A shuffled panel of 15 x 12, errors AR(0.6)": shuffled_panel,
    "A policy change in 10 of 30 units": policy_change,
    "Overdispersed counts": counts,
    "Counts in a series": serial_counts,
    "Overdispersed trials": uneven_trials,
    "Survey weights": survey,
    "Survey weights in a logistic model": survey_of_classes,
    "Whole survey weights, and only 0/1 predictors": survey_of_groups,
    "An instrument, with uneven spread": instrumented,
}


def simulate(design, draws, seed=0, **options):
    """The share of intervals that hold the slope, and of draws with each kind of errors."""
    rng = np.random.default_rng(seed)
    covered = 0
    kinds = Counter()
    for _ in range(draws):
        table, model = design(rng)
        with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
            found = lw.fit(table, threads=1, **model | options).to_dict()
        [term] = (each for each in found["terms"] if each["name"] == "x")
        covered += term["ci_low"] <= SLOPE <= term["ci_high"]
        kinds[found["standard_errors"]["kind"]] += 1
    return covered / draws, {kind: count / draws for kind, count in kinds.most_common()}


def main(draws=1000, word=""):
    print("| Rows | Default | `--se classical` | Chosen |\n| --- | --- | --- | --- |")
    for name, design in (CLEAN | SHORT_SERIES | OTHERS).items():
        if word in name:
            coverage, kinds = simulate(design, int(draws))
            classical, _ = simulate(design, int(draws), se="classical", cluster=None)
            chosen = ", ".join(
                f"{kind} {share:.0%}" for kind, share in kinds.items() if share >= 0.01
            )
            print(f"| {name} | {coverage:.1%} | {classical:.0%} | {chosen} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
