"""The accumulating pass: the weighted Gram matrix of [X, z, 1], for each key of the rows.

A *local* function gives a batch's working rows: columns X, a target z and weights W. For least
squares these are the data. For a Newton step, W is each row's curvature and z its score over that
curvature. For the information, z is not used. The sums of two batches merge by addition, so the
same pass serves threads, files and a cluster.

Keys split the rows, and each key gets sums of its own. A key is any hashable value: a fold, a
group, or a pair of them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.residuals import Point
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import Moments, summarise
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset, either


class Working(NamedTuple):
    """The working rows of one batch, or the data from which the core makes them at a `point`."""

    x: Matrix
    target: Array
    weights: Array | None
    deviance: Array | None = None  # of each row, times its weight
    extra: Any = None  # further sums of the whole batch: an array, or an object with `merge`
    point: Point | None = None


Local = Callable[[Batch], Working]
Keys = Callable[[Batch], Mapping[Any, Array]]  # the positions of each key's rows


def for_scores_of(family: Family, sums: Moments) -> Moments:
    """The sums with z'Wz cut down to the size that the family's bounded scores can give X'Wz.

    No solve uses z'Wz, but each judges its rounding by it, and a wild outlier makes it huge.
    """
    most = 4 * sums.rows * family.largest_score**2
    if not sums.dense.hi[-2, -2] > most:
        return sums
    dense = sums.dense.copy()
    dense.hi[-2, -2] = most
    dense.lo[-2, -2] = 0.0
    return replace(sums, dense=dense)


class Accumulated(NamedTuple):
    """The result of a pass. Rows that have no keys are all under the key 0."""

    by_key: dict[Any, Moments]
    extra: Any = None

    def merge(self, other: Accumulated) -> Accumulated:
        """The sums of both sets of rows."""
        by_key = dict(self.by_key)
        for key, sums in other.by_key.items():
            by_key[key] = by_key[key].merge(sums) if key in by_key else sums
        return Accumulated(by_key, either(_merge_extra, self.extra, other.extra))

    def total(self, keys: tuple[Hashable, ...] | None = None) -> Moments:
        """The sums of the rows with these keys, or of all the rows."""
        wanted = self.by_key if keys is None else (key for key in keys if key in self.by_key)
        return reduce(Moments.merge, (self.by_key[key] for key in wanted))


def _merge_extra(left: Any, right: Any) -> Any:
    return left + right if isinstance(left, np.ndarray) else left.merge(right)


@dataclass(frozen=True)
class Accumulator:
    """The task of the pass, which gives the sums of one batch."""

    local: Local
    shift: Array  # of each column, and then of the target
    precise: bool
    keys: Keys | None = None

    def __call__(self, batch: Batch) -> Accumulated:
        working = self.local(batch)
        if not working.x.rows:
            return Accumulated({}, working.extra)
        groups: Mapping[Any, Array | None] = {0: None} if self.keys is None else self.keys(batch)
        by_key = {key: self._sum(working, rows) for key, rows in groups.items()}
        return Accumulated(by_key, working.extra)

    def _sum(self, working: Working, rows: Array | None) -> Moments:
        x, target, weights, deviance, _, point = working
        sums = summarise(x, target, weights, self.shift, self.precise, rows=rows, point=point)
        if deviance is None:
            return sums
        return replace(sums, deviance=float((deviance if rows is None else deviance[rows]).sum()))


def accumulate(
    rows: Dataset, local: Local, shift: Array, precise: bool, label: str, keys: Keys | None = None
) -> Accumulated:
    """The sums of one pass. `shift` is that of the columns, and the target has none."""
    task = Accumulator(local, np.append(shift, 0.0), precise, keys)
    return rows.reduce(task, Accumulated.merge, label)


def weighted_gram(
    rows: Dataset, weigh: Callable[[Batch], Array], shift: Array, precise: bool, label: str
) -> Moments:
    """X'WX from one pass, where `weigh` gives each row's weight."""
    return accumulate(rows, partial(_weighted, weigh), shift, precise, label).total()


def _weighted(weigh: Callable[[Batch], Array], batch: Batch) -> Working:
    return Working(batch.x, np.zeros(batch.x.rows), weigh(batch))


def newton_rows(family: Family, batch: Batch, eta: Array) -> Working:
    """The working rows of a Newton step from these linear predictors, which hold any offset.

    The target is score / curvature: the change of eta that the row alone asks for.
    """
    weights = batch.weights
    deviance, score, curvature = family.at_weights(weights).derivatives(eta, batch.y)
    if weights is None:
        return Working(batch.x, score / curvature, curvature, deviance)
    return Working(batch.x, score / curvature, curvature * weights, deviance * weights)
