"""Errors for rows in order of time: Newey-West's, or Driscoll-Kraay's with many rows a period.

The scores are summed in each of T periods, and those l periods apart weigh 1 - l / (L + 1). The
factor is T / (T - 1) * (n - 1) / (n - k). With L given, tests use t with min(T - 1, n - k).

Where L is left open, three things make the intervals hold in short series:
1. The part of each score that the last one predicts is taken out first and put back afterwards
   (Andrews and Monahan, 1992).
2. L is 1.3 sqrt(T) (Lazarus, Lewis, Stock and Watson, 2018).
3. For b = (L + 1) / T, the variance is divided by 1 - b + b^2 / 3, and tests use t with 1 / b
   degrees of freedom. The fixed-b critical values of Kiefer and Vogelsang (2005) are those of
   1.5 / b; the rest allows for the noise that the first step adds.

The period is found from the times themselves, as their shortest step or by the calendar. A time's
*place* is the number of periods since the first time.
"""

import math
import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import UNSET

from leastwise import limits
from leastwise.design.expression import Variable
from leastwise.design.periods import nearest_periods
from leastwise.errors import DataError, UsageError, counted, quoted
from leastwise.fitting.estimate import Bread, Estimate, Scores
from leastwise.inference.covariances.covariance import Covariance, Vcov, sandwich
from leastwise.inference.covariances.robust import leverage
from leastwise.inference.results.record import StandardErrors, Timing
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.knots import distinct_values
from leastwise.passes.level_sums import KeyedSums, sum_by
from leastwise.tables.buffers import from_numpy, to_numpy
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Labels

MOST_PERIODS = 20_000  # past this, rows in the table's order are summed in runs
_PERIODS_A_TERM = 15  # with fewer, one coefficient serves all the scores in prewhitening
_MOST_PERSISTENCE = 0.97
_ROWS_A_TERM = 200  # with more, the rows' leverage is too small to correct for


@dataclass(frozen=True)
class OverTime(Covariance):
    """HAC errors. They take one pass, which keeps a row of summed scores for each period."""

    column: str | None  # None takes the rows in the table's order
    dated: bool = False
    lags: int | None = None
    prewhitens: bool = True  # applies only if `lags` is None
    within: str | None = None  # a category to sort the rows by first, for a table that is small
    binned: bool = False  # whether times are pooled in about 2,000 stretches, at one more pass

    def bilinear(self) -> Covariance:
        return replace(self, prewhitens=False)

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        unit = estimate.scale or 1.0
        sums, places, period = self._by_period(estimate, bread, unit, rows)
        scores = np.asarray(sums @ bread.inner)
        count = len(scores)
        df = min(count - 1, bread.df_residual)
        skipped = int(places[-1]) + 1 - count
        if self.lags is None:
            lags = min(round(1.3 * math.sqrt(count)), count - 1)
            meat = _prewhitened(scores, lags) if self.prewhitens else _even(scores, lags)
            share = (lags + 1) / count
            meat /= 1 - share + share**2 / 3
            df = min(df, max(round(1 / share), 2))
        elif self.lags > places[-1]:
            what = "The table" if self.column is None else quoted(self.column)
            raise UsageError(f"{what} spans too few periods for " + option("lags", self.lags) + ".")
        else:
            lags = self.lags
            meat = _long_run(scores, places, lags)
        meat *= count / (count - 1) * (bread.rows - 1) / bread.df_residual
        timing = Timing(
            self.column,
            period,
            count,
            skipped,
            lags,
            self.lags is None or UNSET,
            self.within or UNSET,
        )
        return sandwich(bread, meat, unit, StandardErrors("hac", df, None, None, time=timing))

    def _by_period(
        self, estimate: Estimate, bread: Bread, unit: float, rows: Dataset
    ) -> tuple[Any, Array, str]:
        """The summed scores of the periods in order, their places, and the period in words."""
        few_rows = self.lags is None and bread.rows < _ROWS_A_TERM * bread.width
        scorer = _Scorer(estimate, bread if few_rows else None, unit)
        if (name := self.within) is not None:
            both = rows.reduce(partial(scorer.by_row, name), operator.add, "Errors over time")
            order = np.argsort(np.concatenate([levels for levels, _ in both]), kind="stable")
            return np.concatenate([each for _, each in both])[order], np.arange(len(order)), "a row"
        if self.column is None:
            run = 1 if self.lags is not None else -(-bread.rows // MOST_PERIODS)
            pieces = rows.reduce(partial(scorer.by_run, run), operator.add, "Errors over time")
            sums = np.concatenate(pieces)
            return sums, np.arange(len(sums)), "a row" if run == 1 else counted(run, "row")
        rows = rows.with_dates(self.column)
        ends = distinct_values(rows, [Variable(self.column)])[0] if self.binned else None
        task = partial(scorer.by_time, self.column, ends)
        whole = rows.reduce(task, KeyedSums.merge, "Errors over time").joined()
        times = to_numpy(whole.names[0], np.nan)
        if len(times) < 2:
            raise DataError(
                option("se", "hac")
                + f" needs two periods or more, and {quoted(self.column)} has one."
            )
        order = np.argsort(times)
        if ends is not None:
            return whole.sums[0][order], np.arange(len(times)), "a stretch of time"
        return whole.sums[0][order], *nearest_periods(times[order], self.dated)


@dataclass(frozen=True)
class _Scorer:
    """The tasks that sum a batch's scores by period.

    If there is a `bread`, each score is first divided by sqrt(1 - leverage).
    """

    estimate: Estimate
    bread: Bread | None
    unit: float

    def _rows(self, batch: Batch) -> Any:
        scores: Scores = self.estimate.scores(batch)
        shift = self.estimate.predictor.shift
        if self.bread is not None and not self.estimate.family.by_class:
            slack = np.maximum(1 - leverage(scores, self.bread, shift), 0.05)
            scores = scores._replace(residual=scores.residual / np.sqrt(slack))
        return scores.rows(shift, self.unit)

    def by_time(self, column: str, ends: Array | None, batch: Batch) -> KeyedSums:
        """The scores summed at each distinct time, or in the stretches with these `ends`."""
        times = batch.block.numbers(column) + 0.0
        undated = np.isnan(times)
        if undated.any():  # only a column that the model does not use can have gaps
            raise UndatedRowError
        times = times if ends is None else ends[np.searchsorted(ends, times)]
        distinct, codes = np.unique(times, return_inverse=True)
        labels = Labels(codes, from_numpy(distinct))
        return KeyedSums.of(labels, self._rows(batch), limits.GROUPS, column)

    def by_row(self, category: str, batch: Batch) -> list[tuple[Array, Array]]:
        """Each row's level of the category, and each row's score."""
        labels = labels_in(batch.block, category)
        return [(np.array(labels.names)[labels.codes], self.by_run(1, batch)[0])]

    def by_run(self, run: int, batch: Batch) -> list[Array]:
        """The scores summed in runs of `run` consecutive rows."""
        codes = np.arange(batch.block.size) // run
        sums = sum_by(codes, int(codes[-1]) + 1, self._rows(batch))
        return [sums if isinstance(sums, np.ndarray) else sums.toarray()]


class UndatedRowError(Exception):
    """The signal that a row has no date, so that the column cannot put the rows in order."""


def _long_run(scores: Array, places: Array, lags: int) -> Array:
    """The long-run sum of s_t s_u' over all pairs of periods, under Bartlett's weights.

    `scores` has shape (T, k), and `places` has each period's place.

    Two periods l apart lie together in L + 1 - l windows of L + 1 periods. So this is the sum of
    each window's total times itself, over L + 1. The total changes only where a period enters or
    leaves, which makes the cost that of the periods alone, whatever L is.
    """
    changes = np.unique(np.concatenate([places, places + lags + 1]))
    running = np.vstack([np.zeros(scores.shape[1]), np.cumsum(scores, axis=0)])
    entered = np.searchsorted(places, changes[:-1], side="right")
    left = np.searchsorted(places + lags + 1, changes[:-1], side="right")
    totals = running[entered] - running[left]
    return np.asarray((totals.T * np.diff(changes)) @ totals / (lags + 1))


def _even(scores: Array, lags: int) -> Array:
    """The long-run sum of `_long_run`, for periods that follow each other without gaps."""
    return _long_run(scores, np.arange(len(scores)), lags)


def _prewhitened(scores: Array, lags: int) -> Array:
    """The prewhitened meat (I - A)^-1 S (I - A')^-1, where S is `_long_run` of s[t] - A s[t - 1].

    A is fitted by least squares to whitened scores. It gains (I + 3 A) / T, which is its bias in a
    short series (Kendall, 1954), and its singular values are held below 1.
    """
    values, vectors = np.linalg.eigh(scores.T @ scores)
    kept = values > 1e-12 * values[-1]
    if len(scores) < 10 or not kept.any():
        return _even(scores, lags)
    white = scores @ (vectors[:, kept] / np.sqrt(values[kept]))
    count, width = white.shape
    if count >= _PERIODS_A_TERM * width:
        transition = np.linalg.lstsq(white[:-1], white[1:], rcond=1e-8)[0]
    else:
        transition = np.eye(width) * np.sum(white[:-1] * white[1:]) / width
    left, sizes, right = np.linalg.svd(transition + (np.eye(width) + 3 * transition) / count)
    transition = (left * np.minimum(sizes, _MOST_PERSISTENCE)) @ right
    innovations = white[1:] - white[:-1] @ transition
    innovations -= innovations.mean(axis=0)
    colouring = (vectors[:, kept] * np.sqrt(values[kept])).T
    restoring = np.linalg.solve(np.eye(width) - transition, colouring)
    return np.asarray(restoring.T @ _even(innovations, lags) @ restoring * count / (count - 1))
