"""Robust covariances, bread * meat * bread, from one more pass over the rows.

`basis` is a root of the bread over [1, x - shift]. In its coordinates the bread is the identity,
so the covariance is the meat alone, and is well conditioned.
"""

from functools import partial
from typing import Any

import numpy as np

from leastwise.fitting.rows import Batch
from leastwise.fitting.study import Sample
from leastwise.numerics import slices
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.moments import Moments, power_of_two, summarise
from leastwise.solvers.families import Family
from leastwise.solvers.solution import Solution
from leastwise.tables.cells.labels import labels_in


class _Scores:
    """Each row's weighted residual, in units of `unit`."""

    def __init__(self, family: Family, shift: Array, solution: Solution, unit: float) -> None:
        self.family, self.shift, self.unit = family, shift, unit
        self.coef, self.level = solution.coef.hi, float(solution.level.hi)

    def __call__(self, batch: Batch) -> tuple[Array, Array]:
        eta, y = batch.x.dot(self.coef, self.shift), batch.y
        # For least squares the level comes off y first, or a large one would cost digits.
        shifted = (eta, y - self.level) if self.family.squared_error else (eta + self.level, y)
        _, residual, curvature = self.family.expand(*shifted)
        weights = batch.weights_or_ones
        return weights * residual / self.unit, weights * curvature


def _meat(
    scores: _Scores, basis: Array, power: float, precise: bool, batch: Batch
) -> tuple[Moments, int]:
    score, weights = scores(batch)
    lone = 0
    if power:
        slack = 1 - weights * batch.x.variances(basis, scores.shift)
        lone = int((slack < 1e-10).sum())
        score = np.where(slack < 1e-10, 0.0, score / slack**power)
    squares = np.maximum(score**2, 1e-200)
    y = np.full(len(score), scores.shift[-1])
    return summarise(batch.x, y, squares, scores.shift, precise), lone


def _merge(left: tuple[Moments, int], right: tuple[Moments, int]) -> tuple[Moments, int]:
    return left[0].merge(right[0]), left[1] + right[1]


def heteroskedastic_root(
    sample: Sample, solution: Solution, basis: Array, unit: float, kind: str, precise: bool
) -> tuple[Array, int]:
    """A root of the HC covariance, and the number of rows whose leverage is 1."""
    scores = _Scores(sample.study.family, sample.study.shift, solution, unit)
    power = {"hc2": 0.5, "hc3": 1.0}.get(kind, 0.0)
    task = partial(_meat, scores, basis, power, precise)
    moments, lone = sample.rows.changed(exact=precise).reduce(task, _merge, "Robust errors")
    places = np.append(-1, np.arange(sample.columns.width))
    meat = moments.products()[np.ix_(places, places)]
    if precise:
        size = power_of_two(np.sqrt(np.diag(meat.hi)))[:, None]
        scaled = Doubled(basis * size)
        inner = slices.product(scaled, slices.product(meat.scaled(1 / (size * size.T)), scaled)).hi
    else:
        inner = basis.T @ meat.hi @ basis
    rows, rank = sample.columns.rows, basis.shape[1]
    factor = rows / (rows - rank) if kind == "hc1" else 1.0
    return _root(basis, inner * factor) * unit, lone


def _cluster_sums(scores: _Scores, column: str, places: dict[str, int], batch: Batch) -> Any:
    from scipy import sparse

    score = scores(batch)[0]
    clusters = labels_in(batch.block, column).lookup(places)
    shape = len(places), len(score)
    members = sparse.csr_array((score, (clusters, np.arange(len(score)))), shape=shape)
    ones = sparse.csr_array(np.ones((len(score), 1)))
    return members @ sparse.hstack([ones, batch.x.compressed(scores.shift)], format="csr")


def clustered_root(
    sample: Sample, solution: Solution, basis: Array, unit: float, column: str, names: list[str]
) -> Array:
    scores = _Scores(sample.study.family, sample.study.shift, solution, unit)
    task = partial(_cluster_sums, scores, column, {name: at for at, name in enumerate(names)})
    sums = sample.rows.reduce(task, lambda left, right: left + right, "Clustered errors")
    rows, rank, count = sample.columns.rows, basis.shape[1], len(names)
    inner = np.zeros((rank, rank))
    for start in range(0, count, 4096):
        projected = sums[start : start + 4096] @ basis
        inner += projected.T @ projected
    return _root(basis, inner * count / (count - 1) * (rows - 1) / (rows - rank)) * unit


def _root(basis: Array, inner: Array) -> Array:
    values, vectors = np.linalg.eigh(inner)
    return np.asarray(basis @ (vectors * np.sqrt(np.where(values > 1e-15 * values[-1], values, 0))))
