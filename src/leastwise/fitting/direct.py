"""Solves one least-squares problem exactly, by the method that the user chose."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.spec.model_spec import SolverSpec
from leastwise.errors import FitError, listing
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers import cholesky, gauss_jordan, svd
from leastwise.numerics.solvers.solution import Penalty, SingularError, Solution
from leastwise.numerics.system import Columns, System

_METHODS: dict[str, Callable[[System, Penalty, Solution], Array]] = {
    "svd": svd.solve,
    "gauss-jordan": gauss_jordan.solve,
}


def underdetermined(columns: Columns) -> bool:
    """Whether there are more coefficients to find than rows."""
    return int(columns.usable.sum()) + columns.intercept > columns.rows


def solve(
    solver: SolverSpec, design: Design, system: System, penalty: Penalty, among: Array | None = None
) -> Solution:
    """The normal equations under a smooth penalty, with only the terms `among` if it is given."""
    name = solver.name
    if penalty.ridge is None and underdetermined(system.columns) and name != "gauss-jordan":
        name = "svd"
    exact = cholesky.solve(system, penalty, None if name in _METHODS else among)
    if name not in _METHODS:
        every_term = solver.minimum_norm or solver.by_gradient or not penalty.absent
        return svd.shortest(system, penalty, exact) if every_term else exact
    try:
        coef = _METHODS[name](system, penalty, exact)
    except SingularError as error:
        names = listing([design.names[term] for term in error.terms])
        cause = "is constant" if len(error.terms) == 1 else "depend on each other"
        raise FitError(
            f"Gauss-Jordan elimination found the matrix singular: {names} {cause}, as far as "
            "float64 can tell. Use --solver svd for the minimum-norm answer, or --solver auto."
        ) from None
    return beside(svd.shortest(system, penalty, exact), system.columns, name, coef)


def beside(exact: Solution, columns: Columns, name: str, coef: Array) -> Solution:
    """Another method's coefficients, with their error measured against the exact ones."""
    standardised = np.abs([(exact.coef - coef).hi, EPSILON * coef]) * columns.scale
    error = exact.error + float(standardised.max(initial=0.0))
    anchor = columns.anchor(Doubled(coef))
    return replace(exact, name=name, coef=Doubled(coef), anchor=anchor, error=error)
