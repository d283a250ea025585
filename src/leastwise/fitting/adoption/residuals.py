"""The residuals on which the standard errors of an imputation rest.

A treated row's own effect cannot be told from its noise. So its residual is its distance from the
mean effect of the rows that adopted in the same period, at the same time. Where one cluster makes
up such a cell, the mean is that at the same time since adoption, and failing that the overall one.
Any difference in effects within those means makes the errors too large, and never too small.

A mean has pulled each of its rows towards it by their cluster's share s. So each residual is
divided by sqrt(1 - s), as HC2's are. The same goes for an untreated row and its period's effect.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.errors import DataError, quoted
from leastwise.fitting.adoption.imputation import FirstStep, Influence, Seen
from leastwise.fitting.adoption.timing import NEVER
from leastwise.fitting.estimate import Estimate, Scores
from leastwise.messages import option
from leastwise.numerics.arrays import Array, add_each, or_one
from leastwise.numerics.matrix import Matrix
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset, Merge
from leastwise.tables.cells.labels import crossed_labels
from leastwise.tables.cells.lookup import hashes

_MOST_SHARE = 0.9  # of a mean that one cluster may have, for it to serve that cluster's rows


class Means(NamedTuple):
    """The total weight and the mean effect of some sets of treated rows."""

    weight: Array
    effect: Array

    @classmethod
    def of(cls, weight: Array, total: Array) -> Means:
        return cls(weight, total / or_one(weight))

    def at(self, *index: Array) -> Means:
        return Means(self.weight[index], self.effect[index])


class Residuals(NamedTuple):
    """The means that come off the treated rows, and the shares that make up for them."""

    first: Array  # each unit's first treated period
    clusters: Array  # each unit's cluster, from 0
    cells: Means  # by period of adoption, and by period
    times: Means  # by periods since adoption
    overall: float
    cohort_shares: Array  # that of each unit's cluster among those that adopt with it
    treated_shares: Array  # and among all the treated
    compared: Array  # the clusters that are untreated in each period

    def of(self, seen: Seen, weights: Array) -> Array:
        """The residual of each row."""
        others = self.compared[seen.periods]
        residuals = seen.residual * np.sqrt(others / np.maximum(others - 1, 1))
        rows = np.flatnonzero(seen.is_treated)
        units = seen.units[rows]
        periods = seen.periods[rows]
        first = self.first[units]
        means = np.full(len(rows), self.overall)
        shares = np.minimum(self.treated_shares[units], _MOST_SHARE)
        for (weight, mean), of_cluster in (
            (self.times.at(periods - first), self.treated_shares[units]),
            (self.cells.at(first, periods), self.cohort_shares[units]),
        ):
            share = np.maximum(of_cluster, weights[rows] / weight)
            means = np.where(share < _MOST_SHARE, mean, means)
            shares = np.where(share < _MOST_SHARE, share, shares)
        residuals[rows] = (seen.residual[rows] - means) / np.sqrt(1 - shares)
        return np.asarray(residuals)


def residuals_of(step: FirstStep, rows: Dataset, ways: tuple[tuple[str, ...], ...]) -> Residuals:
    """The residuals of a first step, for errors that are clustered in these ways, or by unit."""
    count = step.panel.period_count
    sums, by_unit = rows.reduce(partial(_sum, step), add_each, "Averaging effects")
    weights, totals = sums.reshape(2, count, count)
    cells = Means.of(weights, totals)
    diagonals = ([np.trace(each, since) for since in range(count)] for each in (weights, totals))
    times = Means.of(*map(np.array, diagonals))
    overall = float(totals.sum() / weights.sum())
    clusters = _clusters(step, rows, ways)
    first = np.minimum(step.first, count)
    cohorts = np.unique(clusters * (count + 1) + first, return_inverse=True)[1]
    cohort_shares = (
        np.bincount(cohorts, by_unit)[cohorts] / or_one(np.bincount(first, by_unit))[first]
    )
    treated_shares = np.bincount(clusters, by_unit)[clusters] / by_unit.sum()
    latest = np.zeros(clusters.max() + 1, int)  # the period from which all of a cluster is treated
    np.maximum.at(latest, clusters, first)
    compared = len(latest) - np.cumsum(np.bincount(latest, minlength=count))[:count]
    return Residuals(
        step.first, clusters, cells, times, overall, cohort_shares, treated_shares, compared
    )


def _sum(step: FirstStep, batch: Batch) -> list[Array]:
    seen = step.seen(batch)
    count = step.panel.period_count
    weights = batch.weights_or_ones * seen.is_treated
    cells = (
        np.where(step.first[seen.units] < NEVER, step.first[seen.units], 0) * count + seen.periods
    )
    sums = [np.bincount(cells, each, count**2) for each in (weights, weights * seen.residual)]
    return [np.array(sums), np.bincount(seen.units, weights, len(step.first))]


def _clusters(step: FirstStep, rows: Dataset, ways: tuple[tuple[str, ...], ...]) -> Array:
    """Each unit's cluster in the coarsest of these ways, or the unit itself if there are none.

    The residuals of one period have lost their means, so clusters of periods would have no noise.
    """
    found = np.arange(len(step.first))
    for way in ways:
        least: Merge[Array] = np.minimum
        low, high = rows.reduce(partial(_extreme_hashes, step, way), least, "Clusters")
        if not np.array_equal(low, ~high):
            raise DataError(
                f"Under adoption(), a cluster must hold whole units, and {quoted(':'.join(way))} "
                "splits some. Such errors would be far too small. Leave it out of "
                + option("cluster")
                + "; the errors are clustered by unit unless you name wider groups."
            )
        numbers = np.unique(low, return_inverse=True)[1]
        if numbers.max() < found.max():
            found = numbers
    return found


def _extreme_hashes(step: FirstStep, way: tuple[str, ...], batch: Batch) -> Array:
    """The least hash of a cluster's name in each unit, and the complement of the greatest."""
    labels = crossed_labels(batch.block, way)
    values = hashes(labels.dictionary)[labels.codes]
    extremes = np.full((2, len(step.first)), np.iinfo(np.uint64).max, np.uint64)
    units = step.panel.rows(batch).units
    for row, each in zip(extremes, (values, ~values), strict=True):
        np.minimum.at(row, units, each)
    return extremes


@dataclass(frozen=True, kw_only=True)
class Imputed(Estimate):
    """Estimates that are each a sum of w_i u_i y_i, where u is the influence's columns @ mix."""

    influence: Influence
    residuals: Residuals
    mix: Array
    explained: Array  # the combination of the influence's columns that comes off the residuals

    def scores(self, batch: Batch) -> Scores:
        seen = self.influence.step.seen(batch)
        columns = self.influence.columns(batch, seen)
        weights = batch.weights_or_ones
        residuals = self.residuals.of(seen, weights) - columns @ self.explained
        return Scores(Matrix.of(columns @ self.mix), weights * residuals, weights)
