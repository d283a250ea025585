"""The estimate: all that a fitted model offers to covariances, diagnostics and prediction."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.families import Family
from leastwise.fitting.random.satterthwaite import Satterthwaite
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.residuals import FUSED_LOSSES, Point, ScoreSums, sum_scores
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.solvers.solution import Solution
from leastwise.passes.batches import Batch
from leastwise.records import Record


class Limits(Record, frozen=True):
    """Bounds on eta, less its offset and the part of these columns of the matrix."""

    low: float
    high: float
    trends: tuple[int, ...]


@dataclass(frozen=True)
class LinearPredictor:
    """eta = anchor + (x - shift) @ coef, plus any offset.

    For several equations or fits at once, `coef` has a column for each, and `anchor` an entry.
    """

    shift: Array
    coef: Array
    anchor: float | Array
    effects: Array | None = None  # of the absorbed levels, until the design puts them in the offset
    limits: Limits | None = None

    @classmethod
    def of(cls, shift: Array, solution: Solution) -> "LinearPredictor":
        """The linear predictor of a solution."""
        anchor = solution.anchor.hi
        return cls(shift, solution.coef.hi, anchor if solution.anchor.shape else float(anchor))

    def __call__(self, x: Matrix, tolerance: float = 0.0) -> Array:
        """Each row's eta. A `tolerance` allows that much error where it saves time."""
        eta = x.dot(self.coef, self.shift, tolerance) + self.anchor
        if self.limits is not None:
            trend = self.trend(x)
            eta = np.clip(eta - trend, self.limits.low, self.limits.high) + trend
        if self.effects is not None and x.members is not None:
            eta = (eta.T + x.members.total(self.effects).T).T
        return eta if x.offset is None else (eta.T + x.offset).T

    def fused(self, family: Family) -> Point | None:
        """The point at which the core finds each row's terms within a pass; None if it cannot."""
        loss = family.core_loss
        if loss is None or loss not in FUSED_LOSSES:
            return None
        if self.limits is not None or self.effects is not None:
            return None
        return Point(loss, self.coef, float(self.anchor))

    def less(self, other: "LinearPredictor") -> "LinearPredictor":
        """The move from another predictor to this one."""
        effects = self.effects
        if effects is not None and other.effects is not None:
            effects = effects - other.effects
        return LinearPredictor(
            self.shift, self.coef - other.coef, self.anchor - other.anchor, effects
        )

    def plus(self, move: "LinearPredictor", share: float) -> "LinearPredictor":
        """The predictor after this share of a move of its slopes and its anchor."""
        coef = self.coef + share * move.coef
        return replace(self, coef=coef, anchor=self.anchor + share * move.anchor)

    def trend(self, x: Matrix) -> Array | float:
        """The part of eta that no limit holds."""
        if self.limits is None or not self.limits.trends:
            return 0.0
        return x.dot(self.coef * np.isin(np.arange(x.width), self.limits.trends), self.shift)


def summed_scores(
    family: Family, predictor: LinearPredictor, batch: Batch, with_deviance: bool
) -> ScoreSums:
    """The weighted sums of a batch's scores, which are minus the gradient, and of its deviance."""
    if (point := predictor.fused(family)) is not None:
        point = point._replace(with_deviance=with_deviance)
        return sum_scores(batch.x, predictor.shift, batch.y, batch.weights, point)
    deviance, score, _ = family.derivatives(predictor(batch.x), batch.y)
    sums = sum_scores(batch.x, predictor.shift, score, batch.weights)
    return sums._replace(deviance=float(deviance @ batch.weights_or_ones))


class Scores(NamedTuple):
    """Each row's part of the estimating equations, whose sum is zero.

    Row i adds `residual[i] * [1, x[i] - shift]` to them.
    It adds `information[i]` times the outer product of that vector to the inverse of the bread.
    Both include the row's weight. With several equations, each has a column of `residual`.
    """

    x: Matrix
    residual: Array
    information: Array

    def rows(self, shift: Array, unit: float) -> Any:
        """Each row's score over `unit`, as a matrix that is dense or CSR as x is."""
        columns = self.residual.reshape(self.x.rows, -1).T / unit
        each = [self.x.scaled_rows(shift, factor) for factor in columns]
        if len(each) == 1:
            return each[0]
        if self.x.is_dense:
            return np.hstack(each)
        from scipy import sparse

        return sparse.hstack(each, format="csr")


class Bread(NamedTuple):
    """The outside of a sandwich covariance, with what its corrections need."""

    # root @ root.T is the inverse of X'WX over [1, x - shift], where W is the information.
    root: Array
    rows: int
    deviance: float
    precise: bool  # whether X'WX needed double-double sums, as the meat then will
    classical: Array | None = None  # a root of the model's own covariance, if not root * scale
    instrumented: Array | None = None  # the root over the scores' columns, if they are others
    absorbed: int = 0  # the rank of the effects that were taken out
    prior: Array | None = None  # the root's rows, each times the square root of its smoothing
    satterthwaite: Satterthwaite | None = None  # of a mixed model

    @property
    def inner(self) -> Array:
        """The map from a row of scores to the coordinates in which the bread is the identity."""
        return self.root if self.instrumented is None else self.instrumented

    @property
    def width(self) -> int:
        """The number of listed coefficients that were estimated."""
        return int(self.root.shape[1])

    @property
    def effective_rank(self) -> float:
        """The effective degrees of freedom: all that was estimated, less what smoothing took."""
        shrunk = 0.0 if self.prior is None else float(np.square(self.prior).sum())
        return self.width + self.absorbed - shrunk

    @property
    def rank(self) -> int:
        return round(self.effective_rank)

    @property
    def df_residual(self) -> int:
        return self.rows - self.rank


@dataclass(frozen=True)
class Estimate:
    """A fitted model, without its rows. A reduction that changes the scores has a subclass."""

    family: Family
    predictor: LinearPredictor
    scale: float  # the square root of the dispersion
    bread: Bread | None = None  # None under a penalty, for a wide model, and for a saved one

    @property
    def df(self) -> int | None:
        """The degrees of freedom of t; None for z, where the dispersion is known."""
        if self.bread is None or not self.family.estimates_dispersion:
            return None
        return self.bread.df_residual

    def linear_predictor(self, x: Matrix) -> Array:
        """Each row's eta."""
        return self.predictor(x)

    def scores(self, batch: Batch) -> Scores:
        """Each row's part of the estimating equations, and of their derivative."""
        weights = batch.weights_or_ones
        predictor = self.predictor
        if self.family.quadratic and predictor.limits is None:
            # The anchor comes off y first, or a large one would cost the residuals digits.
            residual = batch.y - predictor.anchor - replace(predictor, anchor=0.0)(batch.x)
            return Scores(batch.x, weights * residual, weights)
        eta = self.linear_predictor(batch.x)
        score = self.family.at_weights(batch.weights).derivatives(eta, batch.y).score
        return Scores(batch.x, (weights * score.T).T, (weights * self.family.information(eta).T).T)

    def by_row(self, bread: Bread) -> "tuple[Estimate, Bread]":
        """The estimate and its bread, for a meat that squares each row's score by itself."""
        return self, bread
