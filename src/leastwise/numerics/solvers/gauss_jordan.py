"""The normal equations by Gauss-Jordan elimination with partial pivoting, in plain float64."""

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.solvers.solution import Penalty, SingularError, Solution, involved
from leastwise.numerics.system import System


def solve(system: System, penalty: Penalty, exact: Solution) -> Array:
    """The coefficients, by reducing [X'X | X'y] to [I | coef].

    It raises `SingularError` if terms are linearly dependent, as the Cholesky solution `exact` or a
    vanishing pivot shows.
    """
    if not penalty.shrinks and len(unusable := np.flatnonzero(~system.columns.usable)):
        raise SingularError(unusable.tolist())
    for weights in exact.dependencies.values():
        raise SingularError(involved(weights * system.columns.scale))
    matrix = np.array(system.gram.hi[:-1])
    count = len(matrix)
    if (ridge := penalty.ridge) is not None:
        matrix[np.diag_indices(count)] += ridge
    # With ones on the diagonal, a small pivot means dependence and never small units.
    size = np.sqrt(np.diag(matrix))
    matrix[:, :count] /= size
    matrix /= size[:, None]
    for column in range(count):
        pivot = column + int(np.argmax(np.abs(matrix[column:, column])))
        if abs(matrix[pivot, column]) <= 4 * count * EPSILON:
            raise SingularError(involved(np.append(matrix[:column, column], 1.0)))
        matrix[[column, pivot]] = matrix[[pivot, column]]
        row = matrix[column, column:] / matrix[column, column]
        matrix[:, column:] -= np.outer(matrix[:, column], row)
        matrix[column, column:] = row
    return np.asarray(matrix[:, -1] / size)
