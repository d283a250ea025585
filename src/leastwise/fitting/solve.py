"""The end of a step: the slopes of one least-squares problem, under the whole penalty.

Every fit solves through `Solver`, which chooses the algorithm from the penalty. So no part of a
penalty can be passed over.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.spec.model_spec import SolverSpec
from leastwise.errors import DataError, FitError, counted, listing
from leastwise.messages import option
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers import bounded, cholesky, gauss_jordan, least_squares, svd
from leastwise.numerics.solvers.solution import Path, Penalty, Problem, SingularError, Solution
from leastwise.numerics.system import Columns, System

_DIRECT_SOLVERS: dict[str, Callable[[System, Penalty, Solution], Array]] = {
    "svd": svd.solve,
    "gauss-jordan": gauss_jordan.solve,
}


@dataclass(frozen=True)
class Solver:
    """A penalty, with the user's choice of how to solve under it."""

    spec: SolverSpec
    design: Design
    penalty: Penalty
    tolerance: float | None = None  # of an algorithm that iterates; None for its own
    most_iterations: int | None = None

    @property
    def unpenalised(self) -> "Solver":
        """The solver of plain least squares on the same terms."""
        return Solver(SolverSpec(), self.design, Penalty(self.penalty.scale))

    def __call__(
        self, problem: Problem, among: Array | None = None, start: Array | None = None
    ) -> Solution:
        """The slopes, by the user's solver. `among` masks the terms that are not redundant."""
        penalty = self.penalty
        if isinstance(problem, System) and penalty.is_quadratic:
            return self._directly(problem, among)
        if isinstance(problem, System) and penalty.bounds and not self.spec.minimum_norm:
            found = self.exactly(problem, problem.columns.usable if among is None else among, start)
            return replace(found, kept=found.kept | penalty.shrinks)
        return least_squares.solve(problem, penalty, start, self.tolerance, self.most_iterations)

    def exactly(self, system: System, among: Array, start: Array | None = None) -> Solution:
        """The slopes of the terms `among`, by the default algorithm. The others are left out."""
        limits = self.tolerance, self.most_iterations
        if self.penalty.bounds is not None:
            found = bounded.solve(system, self.penalty, among, start, limits)
        else:
            found = least_squares.solve(system, self.penalty, start, *limits, among)
        return replace(found, kept=found.kept & among)

    def _directly(self, system: System, among: Array | None) -> Solution:
        penalty = self.penalty
        name = self.spec.name
        if penalty.ridge is None and underdetermined(system.columns) and name != "gauss-jordan":
            name = "svd"
        if name not in _DIRECT_SOLVERS:
            exact = cholesky.solve(system, penalty, among)
            every_term = self.spec.minimum_norm or self.spec.by_gradient or penalty.shrinks
            return svd.shortest(system, penalty, exact) if every_term else exact
        exact = cholesky.solve(system, penalty)
        try:
            coef = _DIRECT_SOLVERS[name](system, penalty, exact)
        except SingularError as error:
            names = listing([self.design.names[term] for term in error.terms])
            cause = "is constant" if len(error.terms) == 1 else "depend on each other"
            raise FitError(
                f"Gauss-Jordan elimination found the matrix singular: {names} {cause}, as far as "
                "float64 can tell. Use "
                + option("solver", "svd")
                + " for the minimum-norm answer, or "
                + option("solver", "auto")
                + "."
            ) from None
        return measured_against(svd.shortest(system, penalty, exact), system.columns, name, coef)


def solve_along(problem: Problem, solvers: list[Solver]) -> Path:
    """The slopes under penalties that weaken, closely enough to tell one from the next."""
    bounds = solvers[0].penalty.bounds
    if bounds is not None and np.isfinite(bounds.intercept).any():  # which no path method holds
        return Path.of([solver(problem) for solver in solvers])
    return least_squares.path(problem, [solver.penalty for solver in solvers])


def underdetermined(columns: Columns) -> bool:
    """Whether there are more coefficients to find than rows."""
    room = columns.rows - columns.intercept
    return columns.width > room and int(np.count_nonzero(columns.usable)) > room


def check_determined(columns: Columns) -> None:
    """A check that there are as many rows as coefficients, where no shortest answer is given."""
    if underdetermined(columns):
        raise DataError(
            f"This model has more terms than its {counted(columns.rows, 'row')}, so no fit is "
            "the best. Use fewer terms, or a family that takes " + option("penalty", "ridge") + "."
        )


def measured_against(exact: Solution, columns: Columns, name: str, coef: Array) -> Solution:
    """Another algorithm's coefficients, with their error measured against the exact ones."""
    standardised = np.abs([(exact.coef - coef).hi, EPSILON * coef]) * columns.scale
    error = exact.error + float(standardised.max(initial=0.0))
    anchor = columns.anchor(Doubled(coef))
    return replace(exact, name=name, coef=Doubled(coef), anchor=anchor, error=error)
