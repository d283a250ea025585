"""Ridge and minimum norm for few rows and many terms: coef = X'(XX' + l2 I)^-1 y."""

import math

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.solvers.solution import Solution

MOST_ROWS = 3000


class Dual:
    """One eigendecomposition of the rows-by-rows kernel serves every l2."""

    def __init__(self, matrix: Operator, scale: Array) -> None:
        self.matrix, self.factor = matrix, matrix.columns.usable / scale
        values, vectors = np.linalg.eigh(matrix.kernel(self.factor))
        real = values > len(values) * EPSILON * values[-1]
        self.values, self.vectors = values[real], vectors[:, real]

    def _weights(self, target: Array, l2: float) -> Array:
        return np.asarray(self.vectors @ (target @ self.vectors / (self.values + l2)))

    def _primal(self, weights: Array) -> Array:
        return np.asarray(self.matrix.transposed_times(weights) * self.factor**2)

    def coefficients(self, l2: float) -> Array:
        return self._primal(self._weights(self.matrix.target, l2))

    def solution(self, l2: float) -> Solution:
        matrix = self.matrix
        weights = self._weights(matrix.target, l2)
        coef = correction = self._primal(weights)
        for _ in range(2):  # the kernel squared the condition; refinement wins the digits back
            change = self._weights(matrix.target - matrix.times(coef) - l2 * weights, l2)
            correction = self._primal(change)
            weights, coef = weights + change, coef + correction
        scale = matrix.columns.scale
        condition = (self.values[-1] + l2) / (self.values[0] + l2) if len(self.values) else 1.0
        floor = 100 * EPSILON * math.sqrt(condition) * np.abs(coef * scale).max()
        error = float(10 * np.abs(correction * scale).max() + floor)
        level = matrix.columns.level(Doubled(coef))
        return Solution("dual", Doubled(coef), level, np.ones(len(coef), bool), error)

    def left_out_residuals(self, strengths: Array) -> Array:
        """sqrt(w) times each row's error when it is left out: rows by strengths."""
        matrix = self.matrix
        kept = self.values[:, None] / (self.values[:, None] + strengths)
        fitted = self.vectors @ (kept * (matrix.target @ self.vectors)[:, None])
        of_mean = matrix.intercept * matrix.weights / matrix.columns.weight
        leverage = self.vectors**2 @ kept + of_mean[:, None]
        return np.asarray((matrix.target[:, None] - fitted) / (1 - leverage))
