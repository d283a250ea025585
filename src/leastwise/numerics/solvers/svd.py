"""The pseudo-inverse solution: of all the least-squares fits, the one of minimum norm."""

from dataclasses import replace

import numpy as np

from leastwise.numerics.arrays import Array, power_of_two
from leastwise.numerics.core.products import exact_product
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import Columns, System


def solve(system: System, penalty: Penalty, exact: Solution) -> Array:
    """The coefficients V S^-1 U' Q'y, where X = QR and R = U S V'.

    R has the singular values of X, and not their squares as X'X has. `exact` is the Cholesky
    solution of the same problem, which supplies R and the rank.
    """
    assert exact.root is not None
    gram = system.gram[:-1].copy()
    if (ridge := penalty.ridge) is not None:
        diagonal = np.diag_indices(len(ridge))
        gram[diagonal] = gram[diagonal] + ridge
    factor = reduced(gram, exact.root)
    scale = np.where(system.columns.usable, system.columns.scale, np.inf)
    left, values, right = np.linalg.svd(factor[:, :-1] / scale, full_matrices=False)
    coef: Array = right.T @ (left.T @ factor[:, -1] / values) / scale
    if np.array_equal(penalty.scale, system.columns.scale):
        return coef
    return _shortened(coef, exact, penalty.scale)


def reduced(gram: Doubled, root: Array) -> Array:
    """The matrix [R, Q'y] of X = QR, from `gram` = [X'X, X'y].

    `root` is the inverse Cholesky factor F. Then Q = X F, so the result is F' gram.
    """
    size = power_of_two(np.sqrt(np.abs(np.diag(gram.hi))))[:, None]
    return np.asarray(exact_product(Doubled(root * size), gram.scaled(1 / size)).hi)


def _shortened(coef: Array, exact: Solution, scale: Array) -> Array:
    """The coefficients less their projection on the null space of X, which changes no fit.

    The projection is orthogonal in the units of coef * scale.
    """
    if not exact.dependencies:
        return coef
    null = np.column_stack(list(exact.dependencies.values())) * scale[:, None]
    basis = np.linalg.qr(null / np.linalg.norm(null, axis=0))[0]
    scaled = coef * scale
    for _ in range(2):
        scaled = scaled - basis @ (basis.T @ scaled)
    return np.asarray(scaled / scale)


def shortest(system: System, penalty: Penalty, exact: Solution) -> Solution:
    """The solution of minimum norm among those with the same fitted values as `exact`."""
    solution = replace(exact, kept=np.ones_like(exact.kept))
    if not exact.dependencies:
        return solution
    coef = Doubled(_shortened(exact.coef.hi, exact, penalty.scale))
    longest = np.abs(exact.coef.hi * system.columns.scale).max()
    error = exact.error + 1e-14 * longest
    return replace(solution, coef=coef, anchor=system.columns.anchor(coef), error=error)


def along_dependencies(columns: Columns, solution: Solution, scale: Array) -> Solution:
    """The solution of minimum norm with the same predictions, for a fit of any family."""
    coef = _shortened(solution.coef.hi, solution, scale)
    anchor = solution.anchor + float(columns.offset.hi[:-1] @ (solution.coef.hi - coef))
    return replace(solution, coef=Doubled(coef), anchor=anchor, kept=np.ones_like(solution.kept))
