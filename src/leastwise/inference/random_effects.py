"""The variances of a mixed model as they are reported, and its statistics."""

import math

import numpy as np

from leastwise.fitting.optimum import Fitted, Mixed
from leastwise.inference.results.record import Figures, RandomBlock
from leastwise.numerics.arrays import finite, row_lengths


def random_blocks(fitted: Fitted) -> list[RandomBlock]:
    """An entry for each set of correlated random effects. A plain model has none."""
    if (mixed := fitted.mixed) is None:
        return []
    total = _of_groups(mixed) + fitted.estimate.scale**2
    blocks = []
    for random, variances in zip(mixed.random, mixed.variances, strict=True):
        assert random.root is not None
        for at in random.spans:
            sd = row_lengths(random.root[at])
            units = random.root[at] / sd[:, None]
            corr = np.clip(units @ units.T, -1.0, 1.0)
            np.fill_diagonal(corr, 1.0)
            blocks.append(
                RandomBlock(
                    group=random.group.name,
                    terms=random.names[at],
                    sd=sd.tolist(),
                    corr=[list(map(finite, row)) for row in corr],
                    levels=len(random.group.levels),
                    icc=float(variances[at].sum() / total),
                )
            )
    return blocks


def _of_groups(mixed: Mixed) -> float:
    return float(sum(each.sum() for each in mixed.variances))


def mixed_statistics(fitted: Fitted, mixed: Mixed) -> Figures:
    """The statistics of a mixed model, by their names in JSON.

    With random slopes, the groups' variance is its mean over the rows (Johnson, 2014). The two R^2
    are Nakagawa and Schielzeth's (2013): of the terms alone, and of the terms and the groups.
    """
    rows = fitted.totals.rows
    columns = fitted.sample.columns
    coef = fitted.solution.coef.hi
    of_terms = fitted.sample.system.explained(coef)
    if not columns.intercept:
        of_terms -= columns.weight * float(columns.mean[:-1] @ coef) ** 2
    of_terms /= rows - 1
    of_groups = _of_groups(mixed)
    noise = fitted.estimate.scale**2
    total = of_terms + of_groups + noise
    assert fitted.estimate.bread is not None
    parameters = fitted.estimate.bread.rank + 1 + sum(each.parameters for each in mixed.random)
    return {
        "residual_sd": fitted.estimate.scale,
        "icc": of_groups / (of_groups + noise),
        "marginal_r2": of_terms / total,
        "conditional_r2": (of_terms + of_groups) / total,
        "log_likelihood": mixed.log_likelihood,
        "ml_log_likelihood": mixed.ml_log_likelihood,
        "aic": 2 * parameters - 2 * mixed.log_likelihood,
        "bic": math.log(rows) * parameters - 2 * mixed.log_likelihood,
    }
