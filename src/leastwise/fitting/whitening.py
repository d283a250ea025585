"""Coordinates in which a sample's columns are uncorrelated, and none is redundant.

A method that works in them needs no care of its own for units, shifts or ill condition.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.errors import DataError, counted
from leastwise.fitting.direct import underdetermined
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import EPSILON, Array, row_lengths
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import Columns
from leastwise.passes.batches import Batch


@dataclass(frozen=True)
class Whitening:
    """z = [1, x - shift] @ basis, for which the weighted sum of z z' is the identity."""

    columns: Columns
    basis: Array
    least_squares: Solution  # which says what terms are kept, and why others are not

    @classmethod
    def of(cls, sample: Sample) -> "Whitening":
        """From the sample's summary."""
        columns = sample.columns
        if underdetermined(columns):
            raise DataError(
                f"This model has more terms than its {counted(columns.rows, 'row')}, so no fit is "
                "the best. Use fewer terms, or a family that takes --penalty ridge."
            )
        solution = cholesky.solve(sample.system, Penalty(columns.scale))
        assert solution.root is not None
        return cls(columns, columns.basis(solution.root), solution)

    def rows(self, x: Matrix) -> Array:
        """Each row's z."""
        return np.asarray(x.dot(self.basis[1:], self.columns.shift) + self.basis[0])

    def __call__(self, batch: Batch) -> Batch:
        """The batch with z in place of x."""
        return replace(batch, x=Matrix.of(self.rows(batch.x), batch.x.offset))

    def predictor(self, w: Array) -> LinearPredictor:
        """z @ w, in terms of x."""
        return LinearPredictor(self.columns.shift[:-1], self.basis[1:] @ w, self.basis[0] @ w)

    def solution(
        self, name: str, predictor: LinearPredictor, last_step: Array, noise: float, **run: Any
    ) -> Solution:
        """`last_step` is the change of slopes that was left, and `noise` a typical residual."""
        scale, weight = self.columns.scale, self.columns.weight
        condition = row_lengths(self.basis[1:] * scale[:, None]).max(initial=0.0) * math.sqrt(
            weight
        )
        size = np.linalg.norm(predictor.coef.T * scale) + noise * (
            1 + condition / self.columns.rows**0.5
        )
        error = 2 * np.abs(last_step.T * scale).max(initial=0.0) + 16 * EPSILON * condition * size
        coef, anchor = Doubled(predictor.coef), Doubled(predictor.anchor)
        return replace(
            self.least_squares, name=name, coef=coef, anchor=anchor, error=float(error), **run
        )
