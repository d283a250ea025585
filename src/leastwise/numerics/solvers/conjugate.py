"""Ridge on a wide, sparse matrix by conjugate gradients, which never form the kernel.

With A and b as in `Operator`, and F = diag(1 / scale), the solution is coef = F^2 A' a, where

    (A F^2 A' + l2 I) a = b

If a leaves the residual r, then the error of F^-1 coef is at most |r| / (2 sqrt(l2)), because
s / (s^2 + l2) <= 1 / (2 sqrt(l2)) for every singular value s. A solution is given only where that
bound is small.
"""

import math

import numpy as np

from leastwise.csr import with_values
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.core.sparse import SparseSquare
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers.solution import Penalty, Solution

_LEAST_ROWS = 300  # with fewer rows, the kernel's eigenvectors cost next to nothing
_MOST_STEPS = 500
_LEAST_ACCURACY = 1e-11


def suits(matrix: Operator, penalty: Penalty) -> bool:
    """True for a sparse matrix with many rows, under a ridge, which the error bound needs."""
    return matrix.is_sparse and penalty.l2 > 0 and len(matrix.y) >= _LEAST_ROWS


def solve(
    matrix: Operator, penalty: Penalty, start: Array | None, tolerance: float
) -> Solution | None:
    """The ridge solution, or None if it cannot be shown to be accurate, as with a tiny ridge."""
    iterative = scipy_module("sparse.linalg")

    columns = matrix.columns
    rows = len(matrix.y)
    l2 = penalty.l2
    factor = columns.usable / penalty.scale
    squared = factor**2

    # A F^2 A' = V (X F^2 X' - u 1' - 1 u' + c'F^2 c 1 1') V, for u = X F^2 c and V = sqrt(W).
    square = SparseSquare([matrix.x.T], squared)
    cross = matrix.x @ (squared * matrix.centre)
    corner = squared @ matrix.centre**2

    def kernel_times(weights: Array) -> Array:
        weighted = matrix.sqrt_weights * weights
        total = weighted.sum()
        product = square.product(weighted[:, None])[:, 0] - cross * total
        product += corner * total - cross @ weighted
        return np.asarray(matrix.sqrt_weights * product + l2 * weights)

    # Dividing by the kernel's diagonal evens out rows of unlike length or weight.
    diagonal = matrix.weights * (with_values(matrix.x, matrix.x.data**2) @ squared) + l2
    shape = rows, rows
    kernel = iterative.LinearOperator(shape, kernel_times, dtype=np.float64)
    evening = iterative.LinearOperator(shape, lambda values: values / diagonal, dtype=np.float64)
    target = matrix.target
    weights = None if start is None or not start.any() else (target - matrix.times(start)) / l2
    for goal in (tolerance, tolerance / 100):  # the first is usually enough
        weights, stalled = iterative.cg(
            kernel, target, weights, rtol=goal, maxiter=_MOST_STEPS, M=evening
        )
        coef = matrix.transposed_times(weights) * squared
        residual = np.linalg.norm(target - matrix.times(coef) - l2 * weights)
        residual += 4 * EPSILON * np.linalg.norm(target)
        size = np.abs(coef * columns.scale).max()
        error = residual / (2 * math.sqrt(l2)) * (factor * columns.scale).max()
        error += 100 * EPSILON * size
        if error <= max(tolerance, _LEAST_ACCURACY) * size:
            kept = np.ones(columns.width, bool)
            return Solution(
                "dual", Doubled(coef), columns.anchor(Doubled(coef)), kept, float(error)
            )
        if stalled:
            break
    return None
