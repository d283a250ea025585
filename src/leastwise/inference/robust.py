"""Heteroskedasticity-consistent errors, HC0 to HC3, as in R's sandwich."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.estimation.estimate import Bread, Estimate
from leastwise.inference.covariance import Covariance, Vcov, sandwich
from leastwise.numerics import slices
from leastwise.numerics.arrays import Array, power_of_two
from leastwise.numerics.doubled import Doubled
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
        task = partial(_sum_squares, estimate, bread, unit, _LEVERAGE_POWERS.get(self.kind, 0.0))
        moments, lone = rows.changed(exact=bread.precise).reduce(task, _merge, "Robust errors")
        ones_first = np.append(-1, np.arange(len(moments.order)))
        meat = _in_coordinates(moments.products()[np.ix_(ones_first, ones_first)], bread)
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


def _merge(left: tuple[Moments, int], right: tuple[Moments, int]) -> tuple[Moments, int]:
    return left[0].merge(right[0]), left[1] + right[1]


def _in_coordinates(meat: Doubled, bread: Bread) -> Array:
    """root' meat root."""
    if not bread.precise:
        return np.asarray(bread.root.T @ meat.hi @ bread.root)
    size = power_of_two(np.sqrt(np.diag(meat.hi)))[:, None]
    root, balanced = Doubled(bread.root * size), meat.scaled(1 / (size * size.T))
    return np.asarray(slices.product(root, slices.product(balanced, root)).hi)
