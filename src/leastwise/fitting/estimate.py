"""A solver's answer, with what is known about how far to trust it."""

from dataclasses import dataclass

from leastwise.numerics.arrays import Array
from leastwise.solvers.solution import Problem, Solution


@dataclass(frozen=True)
class Separation:
    """Some rows are predicted perfectly, so some coefficients have no finite best value."""

    terms: Array  # mask, with the intercept first
    culprits: list[int]  # terms that suffice to separate
    rows: int
    complete: bool


@dataclass(frozen=True)
class Estimate:
    solution: Solution
    # The least-squares problem that `solution.root` belongs to; under Newton, the last one.
    problem: Problem
    precise: bool
    separation: Separation | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
