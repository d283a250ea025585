"""How often the default 95% interval of a logistic slope holds the truth beside absorbed effects.

The slope of x is 1 unless a design names another, and x is correlated with every effect.
`python benchmarks/short_panels.py 500` takes that many draws of each design. Any further words
choose designs by name.
"""

import sys
import warnings
from collections import Counter
from functools import partial

import numpy as np

import leastwise as lw

SLOPE = 1.0


def panel(rng, units, periods, two_way=False, serial=0.0, slope=SLOPE):
    """A balanced panel. With `serial`, x and the logistic noise persist from period to period."""
    from scipy.special import log_ndtr

    unit, period = np.divmod(np.arange(units * periods), periods)
    effects = rng.normal(size=units)[unit] + two_way * 0.5 * rng.normal(size=periods)[period]
    draws = rng.normal(size=(2, units, periods))
    for at in range(1, periods):
        draws[..., at] = serial * draws[..., at - 1] + np.sqrt(1 - serial**2) * draws[..., at]
    x, noise = draws.reshape(2, -1)
    x = x + 0.5 * effects
    y = 1 * (slope * x + effects > log_ndtr(noise) - log_ndtr(-noise))
    formula = "y ~ x | unit" + " + period" * two_way
    return {"x": x, "y": y, "unit": unit, "period": period}, {"formula": formula}


def matched(rng, sets, controls):
    """A case-control study, with the case first in each set."""
    x = rng.normal(size=(sets, controls + 1)) + rng.normal(size=(sets, 1))
    order = np.argsort(-(SLOPE * x + rng.gumbel(size=x.shape)), axis=1)
    x = np.take_along_axis(x, order, axis=1)
    case = np.tile(1 * (np.arange(controls + 1) == 0), sets)
    rest = rng.permuted(x[:, 1:], axis=1)
    table = {"x": np.c_[x[:, :1], rest].ravel(), "y": case}
    return table | {"unit": np.repeat(np.arange(sets), controls + 1)}, {"formula": "y ~ x | unit"}


def crossed(rng, units, periods, firms):
    """Each row has a firm at random, so that both effects have many levels."""
    unit = np.repeat(np.arange(units), periods)
    firm = rng.integers(0, firms, len(unit))
    effects = rng.normal(size=units)[unit] + 0.5 * rng.normal(size=firms)[firm]
    x = rng.normal(size=len(unit)) + 0.5 * effects
    y = 1 * (SLOPE * x + effects > rng.logistic(size=len(unit)))
    return {"x": x, "y": y, "unit": unit, "firm": firm}, {"formula": "y ~ x | unit + firm"}


def weighted(rng, units, periods, by_unit):
    """Sampling weights: one for each unit, or for each row."""
    table, options = panel(rng, units, periods)
    weights = rng.lognormal(0, 0.5, units * periods)
    return table | {"w": weights[table["unit"]] if by_unit else weights}, options | {"weights": "w"}


def trials(rng, units, periods):
    table, options = panel(rng, units, periods)
    count = rng.integers(1, 5, units * periods)
    eta = SLOPE * table["x"] + rng.normal(size=units)[table["unit"]]
    table |= {"n": count, "y": rng.binomial(count, 1 / (1 + np.exp(-eta)))}
    return table, options | {"trials": "n"}


DESIGNS = {
    "500 units of 2 rows": partial(panel, units=500, periods=2),
    "500 units of 5 rows": partial(panel, units=500, periods=5),
    "500 units of 20 rows": partial(panel, units=500, periods=20),
    "8 units of 200 rows": partial(panel, units=8, periods=200),
    "serial, 200 by 10, no effect": partial(panel, units=200, periods=10, serial=0.7, slope=0.0),
    "150 matched pairs": partial(matched, sets=150, controls=1),
    "100 matched sets of 4": partial(matched, sets=100, controls=3),
    "two-way, 500 by 2": partial(panel, units=500, periods=2, two_way=True),
    "two-way, 500 by 5": partial(panel, units=500, periods=5, two_way=True),
    "two-way, 500 by 10": partial(panel, units=500, periods=10, two_way=True),
    "two-way, 200 by 20": partial(panel, units=200, periods=20, two_way=True),
    "two-way, 30 by 30": partial(panel, units=30, periods=30, two_way=True),
    "two-way, 20 by 8": partial(panel, units=20, periods=8, two_way=True),
    "crossed, 400 by 6, 120 firms": partial(crossed, units=400, periods=6, firms=120),
    "trials, 300 units of 2 rows": partial(trials, units=300, periods=2),
    "weights by unit, 400 of 3": partial(weighted, units=400, periods=3, by_unit=True),
    "weights by row, 400 of 3": partial(weighted, units=400, periods=3, by_unit=False),
    "weights by row, 200 of 15": partial(weighted, units=200, periods=15, by_unit=False),
}


def simulate(design, draws, seed=0):
    """The coverage, the mean slope, and the draws of each kind of standard errors."""
    rng = np.random.default_rng(seed)
    covered = []
    slopes = []
    kinds = Counter()
    for _ in range(draws):
        table, options = design(rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lw.LeastwiseWarning)
            result = lw.fit(table, family="logistic", **options).to_dict()
        [term] = result["terms"]
        truth = design.keywords.get("slope", SLOPE)
        covered.append(term["stderr"] is not None and term["ci_low"] <= truth <= term["ci_high"])
        slopes.append(term["coef"])
        kinds[(result["standard_errors"] or {}).get("kind")] += 1
    return float(np.mean(covered)), float(np.mean(slopes)), kinds


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    for name, each in DESIGNS.items():
        if len(sys.argv) < 3 or any(word in name for word in sys.argv[2:]):
            coverage, slope, chosen = simulate(each, count)
            print(f"{name:32} {coverage:6.1%}  slope {slope:.3f}  {dict(chosen)}", flush=True)
