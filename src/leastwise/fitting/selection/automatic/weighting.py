"""The weights under which the search fits: low for wild rows, and high for large predictions.

A row is *wild* if its leave-one-out residual lies over c deviations out. It then weighs (c / z)^2
at z deviations, and so cannot buy itself a curve or a pair. The corner c grows as the root of the
rows for each degree of freedom, so that with ample rows a long tail is fitted as it is (Sun, Zhou
and Fan, 2020, "Adaptive Huber regression").

Least squares on a log or a root counts a miss by its share of the target, while the error that is
wanted is in the target's own units. So rows count more as their predictions grow.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.fitting.estimate import Estimate
from leastwise.fitting.leverage import slack
from leastwise.fitting.optimum import Fitted
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch

_LEAST_CORNER = 3.0
_CORNER_GROWTH = 0.7
_MOST_WILD = 512
_ROUNDS = 3  # of measuring the deviation without the pull of the wild rows
_AMPLE_ROWS = 2000  # with fewer, uneven weights would add more noise than they take off in bias
_REACH = 2.0  # the deviations of the fitted values past which a row's weight stays level


def _keys(batch: Batch) -> Array:
    return np.asarray(batch.origin + (batch.part << 40))


class Largest(NamedTuple):
    """The rows with the largest squared residuals, and the sum and the count of all."""

    keys: Array
    squares: Array
    total: float
    rows: int

    @classmethod
    def of(cls, batch: Batch, squares: Array) -> "Largest":
        """The largest of one batch's squared residuals."""
        return cls(_keys(batch), squares, float(squares.sum()), len(squares))._cut()

    def merge(self, other: "Largest") -> "Largest":
        """The largest of both sets of rows."""
        keys = np.append(self.keys, other.keys)
        squares = np.append(self.squares, other.squares)
        return Largest(keys, squares, self.total + other.total, self.rows + other.rows)._cut()

    def _cut(self) -> "Largest":
        kept = np.argsort(-self.squares, kind="stable")[:_MOST_WILD]
        return self._replace(keys=self.keys[kept], squares=self.squares[kept])


def largest_residuals(fitted: Fitted) -> Largest:
    """The largest leave-one-out Pearson residuals of a fit, from one pass."""
    assert fitted.solution.root is not None
    basis = fitted.problem.columns.basis(fitted.solution.root)
    task = partial(_largest, fitted.estimate, basis)
    return fitted.sample.rows_for_iterating.reduce(task, Largest.merge, "Looking for wild rows")


def _largest(estimate: Estimate, basis: Array, batch: Batch) -> Largest:
    x, score, information = estimate.scores(batch)
    spare = slack(information * x.variances(basis, estimate.predictor.shift))
    return Largest.of(batch, np.nan_to_num((score / spare) ** 2 / information))


@dataclass(frozen=True)
class WildRows:
    """A step that lowers the weights of a batch's wild rows."""

    keys: Array  # in rising order
    factors: Array
    share: float  # of the squared residuals, which the lower weights take away

    @classmethod
    def among(cls, largest: Largest, edf: float) -> "WildRows | None":
        """The wild rows of a fit with these effective degrees of freedom. None if it has none."""
        corner = max(_LEAST_CORNER, _CORNER_GROWTH * math.sqrt(largest.rows / (edf + 5)))
        squares = largest.squares
        tame = largest.total
        for _ in range(_ROUNDS):
            most = corner**2 * tame / largest.rows
            tame = largest.total - float(np.maximum(squares - most, 0.0).sum())
        wild = np.flatnonzero(squares > most)
        if not (len(wild) and most > 0):
            return None
        wild = wild[np.argsort(largest.keys[wild])]
        return cls(largest.keys[wild], most / squares[wild], 1 - tame / largest.total)

    def __call__(self, batch: Batch) -> Batch:
        keys = _keys(batch)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        factors = np.where(self.keys[at] == keys, self.factors[at], 1.0)
        return replace(batch, weights=batch.weights_or_ones * factors)


@dataclass(frozen=True)
class BySize:
    """A step that weighs each row by exp(slope * its centred prediction), within limits.

    The prediction is that of the additive model, whose columns lead those of any later model.
    """

    mean: Array
    coef: Array
    reach: float

    @classmethod
    def of(cls, fitted: Fitted, power: float) -> "BySize":
        """The weights for a fit of the target to this power, which is 0 for its log.

        With ample rows they go as the prediction to 1 - power, which is the root of the weights
        that would make the loss the squared error in the target's units.
        """
        sample = fitted.sample
        columns = sample.columns
        coef = fitted.estimate.predictor.coef
        spread = math.sqrt(sample.system.explained(coef) / columns.weight)
        slope = (1 - power) / (power * columns.mean[-1]) if power else 1.0
        slope *= min(math.sqrt(columns.rows / _AMPLE_ROWS), 1.0)
        slope /= max(slope * spread, 1.0)  # which bounds the ratio of any two weights
        return cls(columns.mean[:-1], slope * coef, _REACH * slope * spread)

    def __call__(self, batch: Batch) -> Batch:
        padding = (0, batch.x.width - len(self.coef))
        logs = batch.x.dot(np.pad(self.coef, padding), np.pad(self.mean, padding))
        factors = np.exp(np.clip(logs, -self.reach, self.reach))
        return replace(batch, weights=batch.weights_or_ones * factors)
