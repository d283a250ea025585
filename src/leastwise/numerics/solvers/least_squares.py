"""The choice of the exact method that suits a least-squares problem and its penalty."""

from dataclasses import replace

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import cholesky, conjugate, dual, lsmr, ridge
from leastwise.numerics.solvers.coordinate import descent
from leastwise.numerics.solvers.solution import Path, Penalty, Problem, Solution
from leastwise.numerics.system import System

_TOLERANCE = 1e-13
# Enough to tell one alpha from the next; the chosen alpha is solved again to full precision.
_PATH_TOLERANCE = 1e-9
_MATRIX_PATH_TOLERANCE = 1e-7


def suits_dual(matrix: Operator) -> bool:
    """True if the rows-by-rows kernel is no larger than the Gram matrix, and small enough."""
    return len(matrix.y) <= min(dual.MOST_ROWS, matrix.columns.width)


def largest_l1(problem: Problem, scale: Array) -> float:
    """The smallest l1 at which every coefficient is zero."""
    return float(np.abs(problem.xty * problem.columns.usable / scale).max(initial=0.0))


def solve(
    problem: Problem,
    penalty: Penalty,
    start: Array | None = None,
    tolerance: float | None = None,
    most_iterations: int | None = None,
    among: Array | None = None,
) -> Solution:
    """The solution for one penalty.

    `start`, `tolerance` and `most_iterations` matter only to the methods that iterate.
    """
    tolerance = tolerance or _TOLERANCE
    if not penalty.is_quadratic:
        solver = descent(problem, start, among)
        if most_iterations is not None:
            solver.most_iterations = most_iterations
        elif start is None and penalty.l1:  # warm starts from a large l1 keep the support small
            top = largest_l1(problem, penalty.scale)
            for l1 in top / 2.0 ** np.arange(1, 14):
                if l1 > 2 * penalty.l1:
                    solver.coefficients(replace(penalty, l1=l1), 1e-4)
        return solver.solution(penalty, tolerance)
    if isinstance(problem, System):
        return cholesky.solve(problem, penalty, among)
    if suits_dual(problem):
        quick = conjugate.suits(problem, penalty) and conjugate.solve(
            problem, penalty, start, tolerance
        )
        return quick or dual.Dual(problem, penalty.scale).solution(penalty.l2)
    return lsmr.solve(problem, penalty, start, tolerance)


def path(problem: Problem, penalties: list[Penalty]) -> Path:
    """The solutions for penalties of one kind and one scale, which come strongest first."""
    scale = penalties[0].scale
    strengths = np.array([penalty.l2 for penalty in penalties])
    tolerance = _PATH_TOLERANCE if isinstance(problem, System) else _MATRIX_PATH_TOLERANCE
    converged = np.ones(len(penalties), bool)
    if not all(penalty.is_quadratic for penalty in penalties):
        solver = descent(problem)
        coef = np.empty((len(penalties), len(scale))).T
        for at, penalty in enumerate(penalties):
            coef[:, at] = solver.coefficients(penalty, tolerance)
            converged[at] = solver.reached(tolerance)
    elif isinstance(problem, System):
        coef = ridge.spectrum(problem.with_ridge(penalties[0].smoothing), scale).coefficients(
            strengths
        )
    elif suits_dual(problem):
        kernel = dual.Dual(problem, scale)
        coef = np.array([kernel.coefficients(l2) for l2 in strengths]).T
    else:
        fits: list[Solution] = []
        for penalty in penalties:
            fits.append(lsmr.solve(problem, penalty, fits[-1].coef.hi if fits else None, tolerance))
        return Path.of(fits)
    return Path(coef, problem.columns.anchors(coef), converged)
