"""Heteroskedasticity-consistent errors, HC0 to HC3, as in R's sandwich."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.fitting.estimate import Bread, Estimate, Scores
from leastwise.inference.covariances.covariance import Covariance, Vcov, sandwich
from leastwise.inference.results.record import StandardErrors
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

# Each score is divided by this power of 1 - leverage.
_LEVERAGE_POWERS = {"hc2": 0.5, "hc3": 1.0}


@dataclass(frozen=True)
class Robust(Covariance):
    """Robust errors, whose meat is the sum of s_i s_i' over the rows' scores s_i.

    They take one pass. HC2 and HC3 beside an absorbed effect take one more, for the weight of each
    level.
    """

    kind: str

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        estimate, bread = estimate.by_row(bread)
        unit = estimate.scale or 1.0  # keeps the squares of the scores in range
        if estimate.family.by_class:
            meat = rows.sum(partial(_sum_products, estimate, bread, unit), "Robust errors")
        else:
            power = _LEVERAGE_POWERS.get(self.kind, 0.0)
            levels = _level_weights(estimate, rows) if power and bread.absorbed else None
            task = partial(_sum_squares, estimate, bread, unit, power, levels)
            rows = rows.changed(exact=bread.precise)
            meat = rows.reduce(task, Moments.merge, "Robust errors").in_basis(bread.inner)
        if self.kind == "hc1":
            meat = meat * (bread.rows / bread.df_residual)
        errors = StandardErrors(self.kind, estimate.df, cluster=None, clusters=None)
        return sandwich(bread, meat, unit, errors)


def leverage(scores: Scores, bread: Bread, shift: Array) -> Array:
    """Each row's diagonal entry of the hat matrix, without the part of any absorbed effects."""
    return np.asarray(scores.information * scores.x.variances(bread.inner, shift))


def _level_weights(estimate: Estimate, rows: Dataset) -> Array:
    """The summed working weights of each level of the one absorbed effect."""
    design = rows.reader.design
    assert design is not None and design.effects is not None
    [levels] = design.effects.sizes
    return rows.sum(partial(_sum_levels, estimate, levels), "Robust errors")


def _sum_levels(estimate: Estimate, levels: int, batch: Batch) -> Array:
    """A batch's working weights, summed in each absorbed level."""
    assert batch.x.members is not None
    return np.bincount(batch.x.members.numbers()[:, 0], estimate.scores(batch).information, levels)


def _sum_squares(
    estimate: Estimate, bread: Bread, unit: float, power: float, levels: Array | None, batch: Batch
) -> Moments:
    """The meat of a batch.

    A row of leverage 1 is fitted exactly, and so shows nothing of its variance. It gets the
    variance that the model gives it.
    """
    scores = estimate.scores(batch)
    shift = estimate.predictor.shift
    squares = np.square(scores.residual / unit)
    if power:
        slack = 1 - leverage(scores, bread, shift)
        if levels is not None and batch.x.members is not None:
            slack -= scores.information / batch.x.members.total(levels)
        squares = np.where(slack < 1e-10, scores.information, squares / slack ** (2 * power))
    weights = np.maximum(squares, 1e-200)
    return summarise(
        scores.x, np.zeros(len(weights)), weights, np.append(shift, 0.0), bread.precise
    )


def _sum_products(estimate: Estimate, bread: Bread, unit: float, batch: Batch) -> Array:
    """The meat of a batch, for a model of several equations.

    Products of two equations' residuals can be negative, so they cannot serve as the weights of a
    Gram matrix, as the squares do in `_sum_squares`.
    """
    scores = estimate.scores(batch).rows(estimate.predictor.shift, unit)
    runs = (scores[start : start + 1024] @ bread.inner for start in range(0, batch.x.rows, 1024))
    return np.asarray(sum(run.T @ run for run in runs))
