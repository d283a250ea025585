"""Where a solver stopped, with what is known about how far to trust it."""

from dataclasses import dataclass

from leastwise.numerics.arrays import Array
from leastwise.solvers.solution import Problem, Solution


@dataclass(frozen=True)
class Separation:
    """Some rows are predicted perfectly, so some coefficients have no finite best value."""

    terms: Array  # a mask of those coefficients, with the intercept first
    culprits: list[int]  # terms that suffice to separate
    rows: int
    complete: bool


@dataclass(frozen=True)
class Optimum:
    """A solver's `Solution`, and how a method came by it."""

    solution: Solution
    # The least-squares problem that `solution.root` belongs to; under Newton, the last one.
    problem: Problem
    precise: bool
    separation: Separation | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    residual_squares: float | None = None  # from the rows, where a pass refined the solution
