"""Coordinates in which a sample's columns are uncorrelated, and none is redundant.

A method that works in these coordinates need not deal with units, shifts or ill-conditioning.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.errors import DataError, counted
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import underdetermined
from leastwise.messages import option
from leastwise.numerics.arrays import EPSILON, Array, row_lengths
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import Columns
from leastwise.passes.batches import Batch


@dataclass(frozen=True)
class Whitening:
    """The coordinates z = [1, x - shift] @ basis, whose weighted Gram matrix is the identity."""

    columns: Columns
    basis: Array
    least_squares: Solution  # says which terms are kept, and how the others depend on them

    @classmethod
    def of(cls, sample: Sample) -> "Whitening":
        """The whitening of a sample, from the Cholesky factor of its Gram matrix."""
        columns = sample.columns
        if underdetermined(columns):
            raise DataError(
                f"This model has more terms than its {counted(columns.rows, 'row')}, so no fit is "
                "the best. Use fewer terms, or a family that takes "
                + option("penalty", "ridge")
                + "."
            )
        solution = cholesky.solve(sample.system, Penalty(columns.scale))
        assert solution.root is not None
        return cls(columns, columns.basis(solution.root), solution)

    def rows(self, x: Matrix) -> Array:
        """The whitened coordinates z of each row."""
        return np.asarray(x.dot(self.basis[1:], self.columns.shift) + self.basis[0])

    def __call__(self, batch: Batch) -> Batch:
        """The batch with z in place of x."""
        return replace(batch, x=Matrix.of(self.rows(batch.x), batch.x.offset))

    def predictor(self, w: Array) -> LinearPredictor:
        """The linear predictor z @ w, expressed in the original columns x."""
        return LinearPredictor(self.columns.shift[:-1], self.basis[1:] @ w, self.basis[0] @ w)

    def solution(
        self, name: str, predictor: LinearPredictor, last_step: Array, noise: float, **run: Any
    ) -> Solution:
        """The `Solution` of a method that ended at this predictor, with a bound on its error.

        `last_step` is the change of the slopes that remained when the method stopped, and `noise`
        is the size of a typical residual. `run` has further fields of the solution.
        """
        scale = self.columns.scale
        weight = self.columns.weight
        condition = row_lengths(self.basis[1:] * scale[:, None]).max(initial=0.0) * math.sqrt(
            weight
        )
        size = np.linalg.norm(predictor.coef.T * scale) + noise * (
            1 + condition / self.columns.rows**0.5
        )
        error = 2 * np.abs(last_step.T * scale).max(initial=0.0) + 16 * EPSILON * condition * size
        coef = Doubled(predictor.coef)
        anchor = Doubled(predictor.anchor)
        return replace(
            self.least_squares, name=name, coef=coef, anchor=anchor, error=float(error), **run
        )
