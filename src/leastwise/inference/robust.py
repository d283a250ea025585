"""Heteroskedasticity-consistent errors, HC0 to HC3, as in R's sandwich."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.estimation.estimate import Bread, Estimate
from leastwise.inference.covariance import Covariance, Vcov, sandwich
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.results.record import StandardErrors

# Each score is divided by this power of 1 - leverage.
_LEVERAGE_POWERS = {"hc2": 0.5, "hc3": 1.0}


@dataclass(frozen=True)
class Robust(Covariance):
    """The meat is the sum of each row's score times itself. It takes one pass."""

    kind: str

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        unit = estimate.scale or 1.0  # keeps the squares of the scores in range
        if estimate.family.by_class:
            by_rows = partial(_sum_products, estimate, bread, unit)
            meat, lone = rows.sum(by_rows, "Robust errors"), 0
        else:
            power = _LEVERAGE_POWERS.get(self.kind, 0.0)
            task = partial(_sum_squares, estimate, bread, unit, power)
            moments, lone = rows.changed(exact=bread.precise).reduce(task, _merge, "Robust errors")
            meat = moments.in_basis(bread.inner)
        if self.kind == "hc1":
            meat = meat * (bread.rows / bread.df_residual)
        errors = StandardErrors(self.kind, estimate.df, cluster=None, clusters=None)
        return sandwich(bread, meat, unit, errors, lone)


def _sum_squares(
    estimate: Estimate, bread: Bread, unit: float, power: float, batch: Batch
) -> tuple[Moments, int]:
    """The meat of a batch, and the number of its rows whose leverage is 1."""
    x, residual, information = estimate.scores(batch)
    residual, shift, lone = residual / unit, estimate.predictor.shift, 0
    if power:
        slack = 1 - information * x.variances(bread.root, shift)
        lone = int((slack < 1e-10).sum())
        residual = np.where(slack < 1e-10, 0.0, residual / slack**power)
    squares = np.maximum(residual**2, 1e-200)
    return summarise(x, np.zeros(x.rows), squares, np.append(shift, 0.0), bread.precise), lone


def _sum_products(estimate: Estimate, bread: Bread, unit: float, batch: Batch) -> Array:
    """With several equations the products of residuals have either sign, and make no summary."""
    scores = estimate.scores(batch).rows(estimate.predictor.shift, unit)
    runs = (scores[start : start + 1024] @ bread.inner for start in range(0, batch.x.rows, 1024))
    return np.asarray(sum(run.T @ run for run in runs))


def _merge(left: tuple[Moments, int], right: tuple[Moments, int]) -> tuple[Moments, int]:
    return left[0].merge(right[0]), left[1] + right[1]
