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
from typing import Any, Literal, NamedTuple

import numpy as np

from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import Moments, summarise, summarise_each, summarise_split
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset, either

# Of the sums: about 14, 21 and 30 digits, at costs of about 1, 4 and 12.
Precision = Literal["float64", "split", "double-double"]


class Working(NamedTuple):
    """The working rows of one batch."""

    x: Matrix
    target: Array
    weights: Array | None
    deviance: Array | None = None  # of each row, times its weight
    extra: Any = None  # further sums of the whole batch: an array, or an object with `merge`


Local = Callable[[Batch], Working]
Keys = Callable[[Batch], Mapping[Any, Array]]  # the positions of each key's rows


class Sums(NamedTuple):
    """The Gram matrix and the deviance of some rows."""

    moments: Moments
    deviance: float = 0.0

    def merge(self, other: Sums) -> Sums:
        """The sums of both sets of rows."""
        return Sums(self.moments.merge(other.moments), self.deviance + other.deviance)

    def for_scores_of(self, family: Family) -> Sums:
        """The sums with z'Wz cut down to the size that the family's bounded scores can give X'Wz.

        No solve uses z'Wz, but each judges its rounding by it, and a wild outlier makes it huge.
        """
        most = 4 * self.moments.rows * family.largest_score**2
        if not self.moments.dense.hi[-2, -2] > most:
            return self
        dense = self.moments.dense.copy()
        dense.hi[-2, -2] = most
        dense.lo[-2, -2] = 0.0
        return self._replace(moments=replace(self.moments, dense=dense))


class Accumulated(NamedTuple):
    """The result of a pass. Rows that have no keys are all under the key 0."""

    by_key: dict[Any, Sums]
    extra: Any = None

    def merge(self, other: Accumulated) -> Accumulated:
        """The sums of both sets of rows."""
        by_key = dict(self.by_key)
        for key, sums in other.by_key.items():
            by_key[key] = by_key[key].merge(sums) if key in by_key else sums
        return Accumulated(by_key, either(_merge_extra, self.extra, other.extra))

    def total(self, keys: tuple[Hashable, ...] | None = None) -> Sums:
        """The sums of the rows with these keys, or of all the rows."""
        wanted = self.by_key if keys is None else (key for key in keys if key in self.by_key)
        return reduce(Sums.merge, (self.by_key[key] for key in wanted))


def _merge_extra(left: Any, right: Any) -> Any:
    return left + right if isinstance(left, np.ndarray) else left.merge(right)


@dataclass(frozen=True)
class Accumulator:
    """The task of the pass, which gives the sums of one batch."""

    local: Local
    shift: Array  # of each column, and then of the target
    precision: Precision
    keys: Keys | None = None

    def __call__(self, batch: Batch) -> Accumulated:
        x, target, weights, deviance, extra = self.local(batch)
        precise = self.precision != "float64"
        if not x.rows:
            return Accumulated({}, extra)
        if self.keys is None and self.precision != "split":
            moments = summarise(x, target, weights, self.shift, precise)
            total = 0.0 if deviance is None else float(deviance.sum())
            return Accumulated({0: Sums(moments, total)}, extra)
        groups = {0: np.arange(x.rows)} if self.keys is None else self.keys(batch)
        subsets = list(groups.values())
        if self.precision == "split":
            each = [
                summarise_split(x if len(subsets) == 1 else x.take(rows), target[rows], self.shift)
                for rows in subsets
            ]
        else:
            each = summarise_each(x, target, weights, self.shift, precise, subsets)
        totals = (0.0 if deviance is None else float(deviance[rows].sum()) for rows in subsets)
        return Accumulated(dict(zip(groups, map(Sums, each, totals), strict=True)), extra)


def accumulate(
    rows: Dataset, local: Local, shift: Array, precise: bool, label: str, keys: Keys | None = None
) -> Accumulated:
    """The sums of one pass. `shift` is that of the columns, and the target has none."""
    task = Accumulator(local, np.append(shift, 0.0), precision_of(precise), keys)
    return rows.reduce(task, Accumulated.merge, label)


def precision_of(precise: bool) -> Precision:
    """The precision of a pass that is, or is not, to be in double-double."""
    return "double-double" if precise else "float64"


def weighted_gram(
    rows: Dataset, weigh: Callable[[Batch], Array], shift: Array, precise: bool, label: str
) -> Moments:
    """X'WX from one pass, where `weigh` gives each row's weight."""
    return accumulate(rows, partial(_weighted, weigh), shift, precise, label).total().moments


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
