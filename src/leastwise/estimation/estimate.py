"""The seam: what a fitted model offers to covariances, diagnostics and prediction."""

from dataclasses import dataclass
from typing import NamedTuple

from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.batches import Batch


@dataclass(frozen=True)
class LinearPredictor:
    """eta = anchor + (x - shift) @ coef.

    For several fits at once, `coef` has a column for each, and `anchor` an entry.
    """

    shift: Array
    coef: Array
    anchor: float | Array

    def __call__(self, x: Matrix, tolerance: float = 0.0) -> Array:
        """Each row's eta. A `tolerance` allows that much error where it saves time."""
        return x.dot(self.coef, self.shift, tolerance) + self.anchor


class Scores(NamedTuple):
    """Row i adds `residual[i] * [1, x[i] - shift]` to the estimating equations, whose sum is zero.

    It adds `information[i]` times the outer product of that vector to the inverse of the bread.
    Both include the row's weight.
    """

    x: Matrix
    residual: Array
    information: Array


class Bread(NamedTuple):
    """The outside of a sandwich covariance, with what its corrections need."""

    # root @ root.T is the inverse of X'WX over [1, x - shift], where W is the information.
    root: Array
    rows: int
    deviance: float
    precise: bool  # whether X'WX needed double-double sums, as the meat then will

    @property
    def rank(self) -> int:
        """The number of coefficients that were estimated, with the intercept."""
        return int(self.root.shape[1])

    @property
    def df_residual(self) -> int:
        return self.rows - self.rank


@dataclass(frozen=True)
class Estimate:
    """A fitted model, without its rows. A method whose scores differ returns a subclass."""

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
        """What each row adds to the estimating equations, and to their derivative."""
        eta, weights = self.linear_predictor(batch.x), batch.weights_or_ones
        score = self.family.derivatives(eta, batch.y).score
        return Scores(batch.x, weights * score, weights * self.family.information(eta))
