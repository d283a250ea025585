"""The estimates of an imputation, in the form that any kind of standard errors takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.fitting.adoption.imputation import Estimands, Influence, estimable_leads
from leastwise.fitting.adoption.residuals import Imputed, Residuals
from leastwise.fitting.estimate import Bread, Estimate, LinearPredictor
from leastwise.numerics.arrays import Array, add_each
from leastwise.numerics.core.levels import sum_by_level
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset


class Combinations(NamedTuple):
    """Some estimates, each with a column of `mix`, as in `Imputed`."""

    values: Array
    mix: Array
    explained: Array


class Events(NamedTuple):
    """The estimates at some times since adoption."""

    times: Array
    rows: Array
    combinations: Combinations
    clusters: Array  # the number of equal clusters that each rests on


@dataclass(frozen=True)
class Study:
    """The estimands of an imputation, with the products of their influence's columns."""

    estimands: Estimands
    residuals: Residuals
    gram: Array  # U'WU
    by_cluster: Array  # the diagonal of that for the estimands: clusters x estimands
    squares: float  # of the treated rows' effects about their mean

    @classmethod
    def of(cls, estimands: Estimands, residuals: Residuals, rows: Dataset) -> Study:
        """The study, from one pass."""
        task = partial(_sum, estimands.influence, residuals)
        gram, by_cluster, squares = rows.reduce(task, add_each, "Weighing the rows")
        return cls(estimands, residuals, gram, by_cluster, float(squares))

    @property
    def _width(self) -> int:
        return len(self.estimands.influence.inverse)

    def effective_clusters(self, estimands: Array | int) -> Array:
        """The number of equal clusters on which each of some estimands rests."""
        shares = self.by_cluster[:, estimands]
        return np.asarray(shares.sum(axis=0) ** 2 / np.square(shares).sum(axis=0))

    def coefficients(self) -> Combinations:
        """The coefficients of the terms, of which the treatment's is the average effect."""
        step = self.estimands.influence.step
        mix = np.eye(len(self.gram), self._width)
        mix[:, step.panel.column] = np.eye(len(mix))[self._width] / self.estimands.weights[0]
        values = step.state.coef.copy()
        values[step.panel.column] = self.residuals.overall
        return Combinations(values, mix, np.zeros(len(mix)))

    def later(self) -> Events:
        """The average effects from adoption on."""
        _, counts, weights, totals, _ = self.estimands
        times = self.estimands.influence.step.times
        at = 1 + np.flatnonzero((times >= 0) & (counts[1:] > 0))
        mix = np.eye(len(self.gram))[:, self._width + at] / weights[at]
        found = Combinations(totals[at] / weights[at], mix, np.zeros(len(mix)))
        return Events(times[at - 1], counts[at], found, self.effective_clusters(at))

    def leads(self) -> Events:
        """The coefficients of the leads."""
        _, counts, weights, totals, _ = self.estimands
        times = self.estimands.influence.step.times
        at = 1 + np.flatnonzero(times < 0)
        gram = self.gram[self._width :, self._width :]
        at = at[estimable_leads(gram[np.ix_(at, at)], weights[at])]
        inverse = np.linalg.inv(gram[np.ix_(at, at)])
        picks = np.eye(len(self.gram))[:, self._width + at]
        values = inverse @ totals[at]
        found = Combinations(values, picks @ inverse, picks @ values)
        return Events(times[at - 1], counts[at], found, self.effective_clusters(at))

    def root(self, combinations: Combinations) -> Array:
        """A root of the covariance of [1, some estimates], were the noise independent and of 1."""
        gram = combinations.mix.T @ self.gram @ combinations.mix
        kept = np.flatnonzero(gram.diagonal() > 0)
        root = np.zeros((len(gram) + 1, len(kept)))
        root[1 + kept] = np.linalg.cholesky(gram[np.ix_(kept, kept)])
        return root

    def estimate(self, combinations: Combinations, like: Estimate) -> Estimate:
        """Some estimates as the covariances take them. `like` gives the scale and the counts."""
        assert like.bread is not None
        root = self.root(combinations)
        inner = np.zeros_like(root)
        kept = root.any(axis=1)
        inner[kept] = np.linalg.inv(root[kept]).T
        absorbed = like.bread.rank - root.shape[1]  # so that the residuals' freedom stays the same
        bread: Bread = like.bread._replace(root=root, instrumented=inner, absorbed=absorbed)
        values, mix, explained = combinations
        return Imputed(
            like.family,
            LinearPredictor(0 * values, values, 0.0),
            like.scale,
            bread,
            influence=self.estimands.influence,
            residuals=self.residuals,
            mix=mix,
            explained=explained,
        )


def _sum(influence: Influence, residuals: Residuals, batch: Batch) -> list[Array]:
    seen = influence.step.seen(batch)
    weights = batch.weights_or_ones
    columns = influence.columns(batch, seen)
    squares = np.square(columns[:, len(influence.inverse) :])
    clusters = residuals.clusters
    return [
        columns.T @ (columns * weights[:, None]),
        sum_by_level(clusters[seen.units], int(clusters.max()) + 1, squares, weights),
        np.square(seen.residual - residuals.overall) @ (weights * seen.is_treated),
    ]
