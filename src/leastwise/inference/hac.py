"""Errors for rows in order of time: Newey-West's, or Driscoll-Kraay's with many rows a period."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.errors import DataError, UsageError, quoted
from leastwise.estimation.estimate import Bread, Estimate
from leastwise.inference.covariance import Covariance, Vcov, sandwich
from leastwise.inference.periods import periods_of_dates, periods_of_numbers
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.keyed import KeyedSums
from leastwise.results.record import StandardErrors, Timing
from leastwise.tables.buffers import from_numpy, to_numpy
from leastwise.tables.table import Labels


@dataclass(frozen=True)
class OverTime(Covariance):
    """Scores are summed in each of T periods, and those l periods apart weigh 1 - l / (L + 1).

    The factor is T / (T - 1) * (n - 1) / (n - k), and tests use t with min(T - 1, n - k).
    """

    column: str
    dated: bool
    lags: int | None

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        unit = estimate.scale or 1.0
        task = partial(_sum_by_time, estimate, unit, self.column)
        whole = rows.reduce(task, KeyedSums.merge, "Errors over time").joined()
        times = to_numpy(whole.names[0], np.nan)
        if (count := len(times)) < 2:
            raise DataError(
                f"--se hac needs two periods or more, and {quoted(self.column)} has one."
            )
        order = np.argsort(times)
        places, period = (periods_of_dates if self.dated else periods_of_numbers)(times[order])
        lags = math.isqrt(math.isqrt(count)) if self.lags is None else self.lags
        if lags > places[-1]:
            raise UsageError(f"{quoted(self.column)} spans too few periods for --lags {lags}.")
        meat = _long_run(whole.sums[0][order] @ bread.inner, places, lags)
        meat *= count / (count - 1) * (bread.rows - 1) / bread.df_residual
        timing = Timing(self.column, period, count, int(places[-1]) + 1 - count, lags)
        errors = StandardErrors("hac", min(count - 1, bread.df_residual), None, None, time=timing)
        return sandwich(bread, meat, unit, errors)


def _sum_by_time(estimate: Estimate, unit: float, column: str, batch: Batch) -> KeyedSums:
    times, codes = np.unique(batch.block.numbers(column) + 0.0, return_inverse=True)
    scores = estimate.scores(batch).rows(estimate.predictor.shift, unit)
    return KeyedSums.of(Labels(codes, from_numpy(times)), scores, limits.GROUPS, column)


def _long_run(scores: Array, places: Array, lags: int) -> Array:
    """The weighted sum of every period's score times every other's."""
    earlier = np.zeros_like(scores)
    for back in range(1, min(lags + 1, len(scores))):
        weights = np.maximum(1 - (places[back:] - places[:-back]) / (lags + 1), 0.0)
        earlier[back:] += weights[:, None] * scores[:-back]
    lagged = scores.T @ earlier
    return np.asarray(scores.T @ scores + lagged + lagged.T)
