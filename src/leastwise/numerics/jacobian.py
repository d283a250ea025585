"""Each row's derivatives of its means in its linear predictors, as diagonal plus low rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.kronecker import kronecker_sums
from leastwise.numerics.matrix import Matrix


@dataclass(frozen=True)
class Jacobian:
    """For each of n rows, a matrix J with a row for each of K means and a column for each equation.

    J = D + the sum of left right' over the pairs in `outer`, where `left` is n x K and `right` is
    n x equations. D holds `diagonal`, n x equations, at each equation's own mean. The equations
    belong to the last means, since the first of several classes has none.

    With one equation there is only the diagonal. With K classes, this form takes the memory of a
    few n x K arrays, where the matrices themselves would take n x K x (K - 1).
    """

    means: int
    diagonal: Array
    outer: tuple[tuple[Array, Array], ...] = ()

    def __neg__(self) -> Jacobian:
        return Jacobian(self.means, -self.diagonal, tuple((-a, b) for a, b in self.outer))

    def __sub__(self, other: Jacobian) -> Jacobian:
        return Jacobian(self.means, self.diagonal - other.diagonal, self.outer + (-other).outer)

    def take(self, rows: Array) -> Jacobian:
        """The matrices of these rows."""
        outer = tuple((left[rows], right[rows]) for left, right in self.outer)
        return Jacobian(self.means, self.diagonal[rows], outer)

    def weighted(self, weights: Array) -> Jacobian:
        """Each row's matrix times its weight. A weight of 0 gives 0, even in place of NaN."""
        used = 1.0 * (weights > 0)
        outer = tuple((weighted(a, weights), weighted(b, used)) for a, b in self.outer)
        return Jacobian(self.means, weighted(self.diagonal, weights), outer)

    def times(self, along: Array) -> Array:
        """J @ along for each row: how the means move when the linear predictors move `along`."""
        moves = np.zeros((len(along), self.means))
        moves[:, -along.shape[1] :] = self.diagonal * along
        for left, right in self.outer:
            moves += left * np.einsum("ij,ij->i", right, along)[:, None]
        return moves

    def sums_with(self, x: Matrix, shift: Array) -> Array:
        """The sum over rows of J[k, j] * [1, x - shift], as means by equations by 1 + terms."""
        equations = self.diagonal.shape[1]
        sums = np.zeros((self.means, equations, 1 + x.width))
        for at, column in enumerate(self.diagonal.T):
            sums[self.means - equations + at, at] = x.sums_with(column, shift)
        if self.outer:
            z = x.scaled_rows(shift, np.ones(x.rows))
            for left, right in self.outer:
                sums += kronecker_sums(left, right, z)
        return sums


def weighted(values: Array, weights: Array) -> Array:
    """Each row times its weight. A row of weight 0 gives 0, even where it is not a number."""
    product = values.T * weights
    return np.asarray((product if weights.all() else np.where(weights > 0, product, 0.0)).T)
