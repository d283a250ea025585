"""How often the 95% interval of an average effect covers, in models with absorbed effects.

The truth is the average effect over the same rows, under the true slopes and effects. Many groups
have only zeros. Run `python benchmarks/average_effects.py [DRAWS]`.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np

import leastwise as lw

SLOPE, TREATED = 0.5, 0.6


class Panel(NamedTuple):
    """A design of simulated rows."""

    family: str
    groups: int
    periods: int
    centre: float  # of the groups' effects
    two_way: bool = False
    overdispersed: bool = False


PANELS = {
    "Poisson, 150 groups of 4": Panel("poisson", 150, 4, -2.0),
    "Poisson, 60 of 10, two-way": Panel("poisson", 60, 10, -2.0, two_way=True),
    "Poisson, 100 of 6, overdispersed": Panel("poisson", 100, 6, -1.5, overdispersed=True),
    "Logistic, 300 groups of 4": Panel("logistic", 300, 4, -2.0),
    "Logistic, 100 groups of 10": Panel("logistic", 100, 10, -2.0),
    "Logistic, 80 of 15, two-way": Panel("logistic", 80, 15, -2.0, two_way=True),
}


def draw(panel: Panel, rng: np.random.Generator) -> tuple[dict, dict[str, float]]:
    """Rows, and the true average effects of x and of the 0/1 column d."""
    group, period = np.divmod(np.arange(panel.groups * panel.periods), panel.periods)
    effects = rng.normal(panel.centre, 1.5, panel.groups)[group]
    x = rng.normal(size=len(group)) + 0.3 * (effects - panel.centre)
    d = rng.integers(0, 2, len(group))
    untreated = effects + SLOPE * x + panel.two_way * rng.normal(0, 0.5, panel.periods)[period]
    inverse = np.exp if panel.family == "poisson" else lambda eta: 1 / (1 + np.exp(-eta))
    mean = inverse(untreated + TREATED * d)
    if panel.family == "poisson":
        y = rng.poisson(rng.gamma(3, mean / 3) if panel.overdispersed else mean)
        slope = SLOPE * mean
    else:
        y, slope = rng.binomial(1, mean), SLOPE * mean * (1 - mean)
    truth = {"x": slope.mean(), "d": np.mean(inverse(untreated + TREATED) - inverse(untreated))}
    return {"y": y, "x": x, "d": d, "group": group, "period": period}, truth


def coverage(panel: Panel, draws: int, seed: int = 0) -> dict[str, float]:
    """For each column, the share of draws whose interval holds the truth."""
    rng, covered = np.random.default_rng(seed), {"x": 0, "d": 0}
    formula = "y ~ x + d | group" + " + period" * panel.two_way
    for _ in range(draws):
        rows, truth = draw(panel, rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lw.LeastwiseWarning)
            model = lw.fit(rows, formula=formula, family=panel.family)
        for column in model.explain(rows)["columns"]:
            effect, name = column["effects"][0], column["name"]
            covered[name] += effect["ci_low"] <= truth[name] <= effect["ci_high"]
    return {name: count / draws for name, count in covered.items()}


if __name__ == "__main__":
    for title, each in PANELS.items():
        found = coverage(each, int(sys.argv[1]) if len(sys.argv) > 1 else 400)
        print(f"{title:36} slope {found['x']:.1%}  difference {found['d']:.1%}", flush=True)
