"""Ridge and minimum norm for few rows and many terms: coef = X'(XX' + l2 I)^-1 y."""

import math

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers.solution import Solution
from leastwise.numerics.spectra import LIKE_SIZE, eigenpairs, graded_svd

MOST_ROWS = 3000


def _tiers(matrix: Operator, factor: Array) -> list[Array]:
    """`factor` for each group of columns of like length, and zero for the others."""
    squares, tiers = matrix.squares * factor**2, []
    while (largest := squares.max()) > 0:
        members = squares * LIKE_SIZE >= largest
        tiers.append(factor * members)
        squares[members] = 0.0
    return tiers


class Dual:
    """One eigendecomposition of the rows-by-rows kernel serves every l2.

    Weights are in the basis of its eigenvectors. Each of `_tiers` has some columns' factors, and
    the matrix that turns the weights into the combination of rows that those columns see.
    """

    def __init__(self, matrix: Operator, scale: Array) -> None:
        self.matrix, factor = matrix, matrix.columns.usable / scale
        self.values, self.vectors = eigenpairs(matrix.kernel(factor))
        self._tiers, self._balanced = [(factor, self.vectors)], self.values
        rank = len(matrix.y) - matrix.intercept
        whole = 0 < rank == len(self.values) and self.values[0] * LIKE_SIZE > self.values[-1]
        if not whole and len(factors := _tiers(matrix, factor)) > 1:
            self._split(factors)

    def _split(self, factors: list[Array]) -> None:
        """In one kernel, long columns round short ones away, so each tier gets its own.

        A tier acts as the few columns V sqrt(values). Jacobi's SVD of all these side by side finds
        small singular values to full precision, whatever the tiers' sizes.
        """
        pairs = [eigenpairs(self.matrix.kernel(factor)) for factor in factors]
        balanced = np.hstack([vectors * np.sqrt(values / values[-1]) for values, vectors in pairs])
        self._balanced = eigenpairs(balanced @ balanced.T)[0]
        stacked = np.vstack([(vectors * np.sqrt(values)).T for values, vectors in pairs])
        left, sizes, self.vectors = graded_svd(stacked, len(self._balanced))
        self.values, self._tiers = sizes**2, []
        for factor, (values, vectors) in zip(factors, pairs, strict=True):
            own, left = left[: len(values)], left[len(values) :]
            self._tiers.append((factor, (vectors / np.sqrt(values)) @ own * sizes))

    def _primal(self, weights: Array) -> Array:
        parts = (self.matrix.transposed_times(rows @ weights) * f**2 for f, rows in self._tiers)
        return np.asarray(sum(parts))

    def coefficients(self, l2: float) -> Array:
        """One quick solve, which is enough along a path."""
        return self._primal(self.matrix.target @ self.vectors / (self.values + l2))

    def solution(self, l2: float) -> Solution:
        """The refined answer, with a bound on its error."""
        matrix, values = self.matrix, self.values
        weights, coef = np.zeros(len(values)), np.zeros(matrix.columns.width)
        for _ in range(3):  # the kernel squared the condition; refinement wins the digits back
            residual = (matrix.target - matrix.times(coef)) @ self.vectors - l2 * weights
            correction = self._primal(residual / (values + l2))
            weights, coef = weights + residual / (values + l2), coef + correction
        scale, condition = matrix.columns.scale, 1.0
        if len(values):
            plain = (values.max() + l2) / (values.min() + l2)
            condition = min(plain, self._balanced[-1] / self._balanced[0] * LIKE_SIZE)
        floor = 100 * EPSILON * math.sqrt(condition) * np.abs(coef * scale).max()
        error = float(10 * np.abs(correction * scale).max() + floor)
        anchor = matrix.columns.anchor(Doubled(coef))
        return Solution("dual", Doubled(coef), anchor, np.ones(len(coef), bool), error)

    def left_out_residuals(self, strengths: Array) -> Array:
        """sqrt(w) times each row's error when it is left out: rows by strengths.

        The residual and 1 - leverage are summed from their parts, as subtracting would cancel.
        """
        matrix, vectors = self.matrix, self.vectors
        lost, projections = strengths / (self.values[:, None] + strengths), matrix.target @ vectors
        of_mean = matrix.intercept * matrix.weights / matrix.columns.weight
        outside = 1 - of_mean - (vectors**2).sum(axis=1)
        beyond = outside > 1e-9  # the rows that no coefficients could fit exactly
        residual = ((matrix.target - vectors @ projections) * beyond)[:, None]
        residual = residual + vectors @ (lost * projections[:, None])
        return np.asarray(residual / ((outside * beyond)[:, None] + vectors**2 @ lost))
