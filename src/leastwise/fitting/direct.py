"""Solves one least-squares problem exactly, by the method that the user chose."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.errors import FitError, listing
from leastwise.fitting.study import Study
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.system import Columns, System
from leastwise.solvers import cholesky, gauss_jordan, least_squares, svd
from leastwise.solvers.solution import Penalty, Problem, SingularError, Solution

_METHODS: dict[str, Callable[[System, Penalty, Solution], Array]] = {
    "svd": svd.solve,
    "gauss-jordan": gauss_jordan.solve,
}


def underdetermined(columns: Columns) -> bool:
    return int(columns.usable.sum()) + columns.intercept > columns.rows


def solve(
    study: Study,
    problem: Problem,
    penalty: Penalty,
    start: Array | None = None,
    among: Array | None = None,
    tolerance: float | None = None,
) -> Solution:
    options = study.options
    if not (isinstance(problem, System) and penalty.smooth):
        if start is None:  # otherwise this is one Newton step, and the options are Newton's
            return least_squares.solve(problem, penalty, None, options.tol, options.max_iter)
        return least_squares.solve(problem, penalty, start, tolerance)
    name = options.solver
    if penalty.absent and underdetermined(problem.columns) and name != "gauss-jordan":
        name = "svd"
    exact = cholesky.solve(problem, penalty, None if name in _METHODS else among)
    if name not in _METHODS:
        every_term = options.minimum_norm or options.by_gradient or not penalty.absent
        return svd.shortest(problem, penalty, exact) if every_term else exact
    try:
        coef = _METHODS[name](problem, penalty, exact)
    except SingularError as error:
        names = listing([study.design.names[term] for term in error.terms])
        cause = "is constant" if len(error.terms) == 1 else "depend on each other"
        raise FitError(
            f"Gauss-Jordan elimination found the matrix singular: {names} {cause}, as far as "
            "float64 can tell. Use --solver svd for the minimum-norm answer, or --solver auto."
        ) from None
    return beside(svd.shortest(problem, penalty, exact), problem.columns, name, coef)


def beside(exact: Solution, columns: Columns, name: str, coef: Array) -> Solution:
    """Another method's coefficients, with their error measured against the exact ones."""
    standardised = np.abs([(exact.coef - coef).hi, EPSILON * coef]) * columns.scale
    error = exact.error + float(standardised.max(initial=0.0))
    level = columns.level(Doubled(coef))
    return replace(exact, name=name, coef=Doubled(coef), level=level, error=error)
