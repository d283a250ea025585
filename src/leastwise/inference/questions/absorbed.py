"""What estimated absorbed effects add to the error of an average over rows.

Let the average be the sum of h(eta) over rows, with q = dh/d eta. Let D (rows x levels) hold the
effects' dummies, and W the working weights of the rows. The effects follow the slopes as
-(D'WD)^- D'WX, and have their own noise of covariance phi (D'WD)^-. So with a = (D'WD)^- D'q, the
gradient in the slopes loses a'D'WX, and the variance gains phi a'D'q. That is the delta method on
the model with dummies, in partitioned form.

With few rows a level, the effects of a model of two classes also bias the average. To first order
each level adds (sum h'' - sum q * sum(W mean'' / mean') / sum W) / (2 sum W), which is the bias of
one estimated effect and its variance, carried through h.

The sums are over the rows given, which stand in for the training rows.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array, Sparse
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.matrix import Matrix

_MOST_BIAS = 0.5  # as a share of the true average; the bias is this large at two rows a level
_MOST_STEPS = 500


def predicts_chances(fit: Fit) -> bool:
    """Whether a fit's predictions are probabilities: of classes, or of success in a trial."""
    return fit.family.has_classes or fit.family.weights_are_trials


def dummies_of(fit: Fit, x: Matrix) -> Sparse | None:
    """The sparse dummy matrix D (rows x levels), without the levels that the fit dropped.

    It is None if no standard error rests on absorbed effects.
    """
    if x.members is None or fit.design.effects is None or fit.predictor.vcov_root is None:
        return None
    from scipy import sparse

    numbers = x.members.numbers()
    rows, effects = np.nonzero(numbers >= 0)
    shape = x.rows, sum(fit.design.effects.sizes)
    return sparse.csr_array((np.ones(len(rows)), (rows, numbers[rows, effects])), shape)


class Allowance(NamedTuple):
    """The corrections to one sum over rows, for the absorbed effects having been estimated."""

    gradient: Array  # to add to the gradient in the slopes
    variance: float
    bias: float  # as a share of the true sum


class LevelSums(NamedTuple):
    """The sums by absorbed level that all the averages share."""

    gram: Any  # D'WD, sparse
    terms: Any  # D'W(X - shift), dense or sparse as X is
    skew: Array  # D'W mean'' / mean'
    rows: int  # the number of rows that are not separated

    @classmethod
    def of(cls, fit: Fit, dummies: Sparse, x: Matrix, eta: Array, weights: Array) -> LevelSums:
        """The sums of some rows. A separated row must have a weight of 0."""
        information = weights * fit.family.information(eta)
        first, second = fit.family.link.slopes(eta)
        skew = information * np.divide(second, first, out=np.zeros(x.rows), where=first > 0)
        return cls(
            dummies.T @ (dummies * information[:, None]),
            dummies.T @ x.scaled_rows(fit.predictor.shift, information)[:, 1:],
            dummies.T @ skew,
            int(np.count_nonzero(weights)),
        )

    def merge(self, other: LevelSums) -> LevelSums:
        """The sums of both sets of rows."""
        return LevelSums(*map(operator.add, self, other))

    def allowance(self, fit: Fit, value: float, by_level: Array, sampled: float) -> Allowance:
        """The corrections to a sum whose D'q and D'h'' are the two rows of `by_level`.

        `sampled` is the share of the given rows that the sums were taken over.
        """
        from scipy.sparse import diags_array

        cg = scipy_module("sparse.linalg").cg

        diagonal = self.gram.diagonal()
        inverse = np.divide(1.0, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)
        pulls = by_level[0] * (diagonal > 0)
        moves = cg(self.gram, pulls, rtol=1e-8, maxiter=_MOST_STEPS, M=diags_array(inverse))[0]
        # More rows than the fit had say nothing more of its effects, and fewer bias them no more.
        ratio = self.rows / fit.result.rows.used
        variance = _dispersion(fit) * max(float(moves @ pulls), 0.0) * max(sampled, ratio)
        bias = 0.0
        if predicts_chances(fit) and value:
            first = float((by_level[1] - pulls * self.skew * inverse) @ inverse) / 2
            bias = float(np.clip(first * min(ratio, 1.0) / value, -_MOST_BIAS, _MOST_BIAS))
        return Allowance(-np.asarray(moves @ self.terms), variance, bias)


def _dispersion(fit: Fit) -> float:
    """The dispersion phi.

    Robust errors do not trust a family's fixed dispersion, so they take Pearson's estimate if it is
    over 1.
    """
    errors = fit.result.standard_errors
    if fit.family.estimates_dispersion or errors is None or errors.kind == "classical":
        return fit.predictor.scale**2
    return max(fit.result.statistics.get("dispersion") or 1.0, 1.0)
