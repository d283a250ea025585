"""Ridge and minimum-norm fits for few rows and many terms: coef = X'(XX' + l2 I)^-1 y."""

import math

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers.solution import Solution
from leastwise.numerics.spectra import LIKE_SIZE, eigenpairs, graded_svd

MOST_ROWS = 3000


def _tiers(matrix: Operator, factor: Array) -> list[Array]:
    """A copy of `factor` for each tier of columns of like length, with zeros for the others."""
    squares = matrix.squares * factor**2
    tiers = []
    while (largest := squares.max()) > 0:
        members = squares * LIKE_SIZE >= largest
        tiers.append(factor * members)
        squares[members] = 0.0
    return tiers


class Dual:
    """The eigendecomposition of the rows-by-rows kernel XX', which serves every strength l2.

    The dual weights (XX' + l2 I)^-1 y are held in the basis of the eigenvectors. Each entry of
    `_tiers` is for some of the columns. It has their factors 1 / scale, and the matrix that turns
    the dual weights into a weight for each row, from which their coefficients follow.
    """

    def __init__(self, matrix: Operator, scale: Array) -> None:
        self.matrix = matrix
        factor = matrix.columns.usable / scale
        self.values, self.vectors = eigenpairs(matrix.kernel(factor))
        self._tiers = [(factor, self.vectors)]
        self._balanced = self.values
        rank = len(matrix.y) - matrix.intercept
        whole = 0 < rank == len(self.values) and self.values[0] * LIKE_SIZE > self.values[-1]
        if not whole and len(factors := _tiers(matrix, factor)) > 1:
            self._split(factors)

    def _split(self, factors: list[Array]) -> None:
        """A step that decomposes the kernel anew, tier by tier, for columns of unlike length.

        In a single kernel, the short columns are lost in the rounding error of the long ones. So
        each tier gets its own kernel, and then acts as the few columns V sqrt(values). Jacobi's SVD
        of all these side by side finds small singular values to full precision, whatever the tiers'
        sizes.
        """
        pairs = [eigenpairs(self.matrix.kernel(factor)) for factor in factors]
        balanced = np.hstack([vectors * np.sqrt(values / values[-1]) for values, vectors in pairs])
        self._balanced = eigenpairs(balanced @ balanced.T)[0]
        stacked = np.vstack([(vectors * np.sqrt(values)).T for values, vectors in pairs])
        left, sizes, self.vectors = graded_svd(stacked, len(self._balanced))
        self.values = sizes**2
        self._tiers = []
        for factor, (values, vectors) in zip(factors, pairs, strict=True):
            tier_left = left[: len(values)]
            left = left[len(values) :]
            self._tiers.append((factor, (vectors / np.sqrt(values)) @ tier_left * sizes))

    def _primal(self, weights: Array) -> Array:
        """The coefficients that these dual weights give."""
        parts = (self.matrix.transposed_times(rows @ weights) * f**2 for f, rows in self._tiers)
        return np.asarray(sum(parts))

    def coefficients(self, l2: float) -> Array:
        """The coefficients without iterative refinement, which is accurate enough for a path."""
        return self._primal(self.matrix.target @ self.vectors / (self.values + l2))

    def solution(self, l2: float) -> Solution:
        """The solution after iterative refinement, with a bound on its error."""
        matrix = self.matrix
        values = self.values
        weights = np.zeros(len(values))
        coef = np.zeros(matrix.columns.width)
        for _ in range(3):  # the kernel squared the condition; refinement wins the digits back
            residual = (matrix.target - matrix.times(coef)) @ self.vectors - l2 * weights
            correction = self._primal(residual / (values + l2))
            weights = weights + residual / (values + l2)
            coef = coef + correction
        scale = matrix.columns.scale
        condition = 1.0
        if len(values):
            plain = (values.max() + l2) / (values.min() + l2)
            condition = min(plain, self._balanced[-1] / self._balanced[0] * LIKE_SIZE)
        floor = 100 * EPSILON * math.sqrt(condition) * np.abs(coef * scale).max()
        error = float(10 * np.abs(correction * scale).max() + floor)
        anchor = matrix.columns.anchor(Doubled(coef))
        return Solution("dual", Doubled(coef), anchor, np.ones(len(coef), bool), error)

    def left_out_residuals(self, strengths: Array) -> Array:
        """The leave-one-out residuals sqrt(w) e / (1 - h), for leverage h: rows by strengths.

        Both e and 1 - h are summed over the eigenvectors, because subtracting would cancel.
        """
        matrix = self.matrix
        vectors = self.vectors
        lost = strengths / (self.values[:, None] + strengths)
        projections = matrix.target @ vectors
        of_mean = matrix.intercept * matrix.weights / matrix.columns.weight
        outside = 1 - of_mean - (vectors**2).sum(axis=1)
        beyond = outside > 1e-9  # the rows that no coefficients could fit exactly
        residual = ((matrix.target - vectors @ projections) * beyond)[:, None]
        residual = residual + vectors @ (lost * projections[:, None])
        return np.asarray(residual / ((outside * beyond)[:, None] + vectors**2 @ lost))
