"""Where a solver stopped, with what is known about how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from leastwise.design.design import Separated
from leastwise.families import Family
from leastwise.fitting.estimate import Bread
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.descent import Point
from leastwise.numerics.solvers.smooth import Smooth
from leastwise.numerics.solvers.solution import Problem, Solution


@dataclass(frozen=True)
class Separation:
    """Some rows are predicted perfectly, so some coefficients have no finite best value."""

    terms: Array  # a mask of those coefficients, with the intercept first; a row for each equation
    culprits: list[int]  # terms that suffice to separate
    rows: int
    complete: bool
    examples: list[tuple[int, int]] = field(default_factory=list)  # each one's part and row
    marker: Separated | None = None  # tells these rows from others, if they are to be left out
    # Combinations of [1, x - shift], one a column, that are zero in every other row. None if the
    # separation is complete, or if the rows cannot be told apart.
    null: Array | None = None


@dataclass(frozen=True)
class Likelihood:
    """Minus a log-likelihood, for tests that profile it. The coefficients are basis @ w."""

    function: Smooth
    basis: Array
    least: Array  # the w of the fit
    longest: float  # the longest step in w that is safe


@dataclass(frozen=True)
class Correction:
    """How a logistic model's slopes were freed of the bias of short groups."""

    conditioned: int | None  # the effect that was conditioned away; None for an analytic correction
    weights: str  # their meaning, as in `effects.weighting`
    rows_each: float  # the rows, or the trials, for each degree of freedom of the effects
    deviance: float | None = None  # of the conditional likelihood
    dummies: int = 0  # the rank of the other effects, which that likelihood estimates


@dataclass(frozen=True)
class Absorption:
    """What absorbing the effects took, and what it left out."""

    singletons: int
    separated: int
    rank: int
    groups: int  # disconnected ones, of the first two effects
    explained: list[int]  # the terms that the effects explain
    partners: dict[int, Array]  # for those that they explain with other terms, as in Cholesky
    solved: bool
    squares: float  # of the target within the effects, for least squares
    # For some columns to cluster by: the effects that lie within those clusters, and their rank.
    nesting: Callable[[tuple[str, ...]], tuple[list[int], int]]
    correction: Correction | None = None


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
    points: list[Point] = field(default_factory=list)  # of a descent
    residual_squares: float | None = None  # from the rows, where a pass refined the solution
    left_out: Separation | None = None  # separated rows that the fit was made without
    family: Family | None = None  # with the parameters that were estimated beside the coefficients
    likelihood: Likelihood | None = None  # where Wald's tests are not to be trusted
    absorption: Absorption | None = None
    tied: float = 0.0  # the share of rows tied at a quantile's fit, if they are too many for tests
    unique: bool = True  # whether a quantile's loss has no other minimum

    @property
    def rows_left_out(self) -> int:
        """Of the sample that the method was given."""
        separated = self.left_out.rows if self.left_out else 0
        found = self.absorption
        return separated + (found.singletons + found.separated if found else 0)

    def of_likelihood(self, bread: Bread) -> Bread:
        """The bread, with the deviance and the rank of the likelihood that was maximised."""
        correction = self.absorption.correction if self.absorption else None
        if correction is None or correction.deviance is None:
            return bread
        return bread._replace(deviance=correction.deviance, absorbed=correction.dummies)
