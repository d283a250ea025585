"""Least squares and ridge by LSMR (Fong and Saunders, 2011), from products with X and X' alone."""

import math

import numpy as np

from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers.solution import Penalty, Solution

_MOST_STEPS = 20_000


def solve(
    matrix: Operator, penalty: Penalty, start: Array | None = None, tolerance: float = 1e-13
) -> Solution:
    """The ridge solution, or without a ridge the least-squares solution of minimum norm.

    A ridge enters as the extra rows sqrt(l2) diag(scale) under X, whose targets are zero.
    """
    iterative = scipy_module("sparse.linalg")

    rows = len(matrix.y)
    columns = matrix.columns
    extra = math.sqrt(penalty.l2) * penalty.scale
    # A unique answer leaves the scaling free, and columns of equal length converge fastest.
    length = or_one(np.sqrt(matrix.squares + extra**2)) if penalty.l2 else penalty.scale
    unit = columns.usable / length
    damping = extra * unit
    operator = iterative.LinearOperator(
        (rows + columns.width, columns.width),
        matvec=lambda w: np.concatenate([matrix.times(w * unit), damping * w]),
        rmatvec=lambda r: matrix.transposed_times(r[:rows]) * unit + damping * r[rows:],
        dtype=np.float64,
    )
    w, stop, steps, *_ = iterative.lsmr(
        operator,
        np.append(matrix.target, np.zeros(columns.width)),
        atol=tolerance,
        btol=tolerance,
        conlim=0,
        maxiter=_MOST_STEPS,
        x0=start * length if start is not None and penalty.l2 else None,
    )
    coef = Doubled(w * unit)
    kept = np.ones(columns.width, bool)
    return Solution(
        "lsmr",
        coef,
        columns.anchor(coef),
        kept,
        math.nan,
        converged=stop < 6,
        iterations=int(steps),
    )
