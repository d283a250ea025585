"""The normal equations X'X coef = X'y, by Cholesky's factorisation."""

import math

from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import System


def solve(system: System, penalty: Penalty, among: Array | None = None) -> Solution:
    """The least-squares or ridge solution, without the terms that earlier ones explain."""
    factor = factorise(system, penalty.ridge, among)
    error = factor.error / math.sqrt(system.columns.weight)
    anchor = system.columns.anchor(factor.coef)
    return Solution(
        "cholesky", factor.coef, anchor, factor.kept, error, factor.root, factor.dependencies
    )
