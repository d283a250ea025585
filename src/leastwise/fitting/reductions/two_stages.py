"""Regressions among combinations of a model's terms and instruments, all from one Gram matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.families.linear import Linear
from leastwise.fitting.effects.within import State
from leastwise.fitting.estimate import Bread, Estimate, LinearPredictor, Scores
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class _Residuals(Estimate):
    """An estimate whose residual is `of_y` times y, less the linear predictor."""

    of_y: float
    effects: State | None

    def scores(self, batch: Batch) -> Scores:
        x = batch.x
        y = batch.y
        weights = batch.weights_or_ones
        if self.effects is not None:
            z, _ = self.effects.within(x)
            x = Matrix.of(z[:, :-1])
            y = y - z[:, -1]
        fit = self.predictor
        return Scores(
            x, weights * (self.of_y * y - fit.anchor - x.dot(fit.coef, fit.shift)), weights
        )


class Regression(NamedTuple):
    """A least-squares fit. Its `regressors` and `residual` are combinations of [X, y]."""

    regressors: Array
    system: System
    solution: Solution
    residual: Array


@dataclass(frozen=True)
class Stages:
    """The Gram matrix of the terms, then the instruments, then y; within the effects, if any."""

    system: System
    rows: Dataset
    effects: State | None
    varies: Array  # a mask of the columns of which the constant and the effects leave anything
    # Positions among those columns, of the ones that are not redundant.
    exogenous: list[int]
    endogenous: list[int]
    instruments: list[int]

    def columns(self, positions: list[int]) -> Array:
        """The combinations that are just these columns."""
        picks = np.zeros((self.system.columns.width + 1, len(positions)))
        picks[positions, np.arange(len(positions))] = 1.0
        return picks

    def regress(self, target: Array, *regressors: Array) -> Regression:
        """The fit of one combination to others, without any that earlier ones explain."""
        x = np.column_stack(regressors)
        system = self.system.combined(np.column_stack([x, target]))
        solution = cholesky.solve(system, Penalty(system.columns.scale))
        return Regression(x, system, solution, target - x @ solution.coef.hi)

    def first_stage(self, target: Array) -> Regression:
        """The fit of a combination to the exogenous terms, and then the instruments."""
        return self.regress(target, self.columns(self.exogenous + self.instruments))

    def predicted(self) -> Array:
        """Each endogenous term as its first stage fits it."""
        fits = (self.first_stage(term) for term in self.columns(self.endogenous).T)
        return np.column_stack([fit.regressors @ fit.solution.coef.hi for fit in fits])

    def squares(self, combination: Array) -> float:
        """The sum of squares of a combination."""
        return self.system.combined(combination[:, None]).total_squares

    def estimate(self, fit: Regression, like: Bread) -> Estimate:
        """A regression as the covariances take it. `like` gives the rank of any effects."""
        columns = self.system.columns
        root = fit.solution.root
        of_y = float(fit.residual[-1])
        assert root is not None
        bread = like._replace(
            root=fit.system.columns.basis(root),
            deviance=self.squares(fit.residual),
            instrumented=columns.basis(fit.regressors[:-1] @ root),
        )
        anchor = (columns.offset * fit.residual).sum() + Doubled(of_y * columns.shift[-1])
        predictor = LinearPredictor(columns.shift[:-1], -fit.residual[:-1], float(anchor.hi))
        scale = float(np.sqrt(bread.deviance / max(bread.df_residual, 1)))
        return _Residuals(Linear(), predictor, scale, bread, of_y=of_y, effects=self.effects)
