"""Sums over rows of Kronecker products, as models of several equations need them.

The products are never formed for more than one column at once. `Jacobian` holds the derivatives of
each row's means in its linear predictors, in a form that can be summed in this way.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix


def kronecker_sums(left: Array, right: Array, z: Any) -> Array:
    """The array S[k, j, c] = sum over rows i of left[i, k] * right[i, j] * z[i, c].

    `left` is n x K, `right` is n x J, and `z` is n x C, dense or CSR. The loop runs over the
    shorter of K and C, with one matrix product a turn. So the work beside S takes the memory of
    `left` or of `right`, and not that of n x K x J.
    """
    sums = np.empty((left.shape[1], right.shape[1], z.shape[1]))
    if z.shape[1] < left.shape[1]:
        dense = z if isinstance(z, np.ndarray) else z.toarray()
        for at, column in enumerate(dense.T):
            sums[:, :, at] = (left * column[:, None]).T @ right
    else:
        for at, column in enumerate(left.T):
            sums[at] = (z.T @ (right * column[:, None])).T
    return sums


def products_within_rows(z: Any) -> tuple[Any, Array]:
    """The products z[i, c] * z[i, d] for c <= d, with a column for each cell (c, d); and the cells.

    A cell is numbered c * C + d, for the C columns of `z`. The products are dense or CSR, as `z`
    is. If they are CSR, only the cells that some row has get a column.
    """
    width = z.shape[1]
    if isinstance(z, np.ndarray):
        first, second = np.triu_indices(width)
        return z[:, first] * z[:, second], first * width + second
    z = z.sorted_indices()
    counts = np.diff(z.indptr).astype(np.int64)
    entries = np.arange(z.nnz)
    partners = np.repeat(z.indptr[1:], counts) - entries  # itself, and the later ones of its row
    first = np.repeat(entries, partners)
    second = first + np.arange(len(first)) - np.repeat(np.cumsum(partners) - partners, partners)
    numbers = z.indices[first].astype(np.int64) * width + z.indices[second]
    cells, columns = np.unique(numbers, return_inverse=True)
    starts = np.append(0, np.cumsum(counts * (counts + 1) // 2))
    values = z.data[first] * z.data[second]
    return type(z)((values, columns, starts), shape=(z.shape[0], len(cells))), cells


@dataclass(frozen=True)
class Jacobian:
    """For each of n rows, a matrix J with a row for each of K means and a column for each equation.

    J = D + the sum of left right' over the pairs in `outer`, where `left` is n x K and `right` is
    n x equations. D holds `diagonal`, n x equations, at each equation's own mean. The equations
    belong to the last means, since the first of several classes has none. D may also hold
    `before`, of the same shape, at the mean before each equation's own.

    With one equation there is only the diagonal. With K classes, this form takes the memory of a
    few n x K arrays, where the matrices themselves would take n x K x (K - 1).
    """

    means: int
    diagonal: Array
    outer: tuple[tuple[Array, Array], ...] = ()
    before: Array | None = None

    def __neg__(self) -> Jacobian:
        outer = tuple((-left, right) for left, right in self.outer)
        before = None if self.before is None else -self.before
        return Jacobian(self.means, -self.diagonal, outer, before)

    def __sub__(self, other: Jacobian) -> Jacobian:
        before = None if self.before is None or other.before is None else self.before - other.before
        outer = self.outer + (-other).outer
        return Jacobian(self.means, self.diagonal - other.diagonal, outer, before)

    def take(self, rows: Array) -> Jacobian:
        """The matrices of these rows."""
        outer = tuple((left[rows], right[rows]) for left, right in self.outer)
        before = None if self.before is None else self.before[rows]
        return Jacobian(self.means, self.diagonal[rows], outer, before)

    def weighted(self, weights: Array) -> Jacobian:
        """Each row's matrix times its weight. A weight of 0 gives 0, even in place of NaN."""
        used = 1.0 * (weights > 0)
        outer = tuple((weighted(a, weights), weighted(b, used)) for a, b in self.outer)
        before = None if self.before is None else weighted(self.before, weights)
        return Jacobian(self.means, weighted(self.diagonal, weights), outer, before)

    def times(self, along: Array) -> Array:
        """J @ along for each row: how the means move when the linear predictors move `along`."""
        moves = np.zeros((len(along), self.means))
        moves[:, -along.shape[1] :] = self.diagonal * along
        if self.before is not None:
            moves[:, :-1] += self.before * along
        for left, right in self.outer:
            moves += left * np.einsum("ij,ij->i", right, along)[:, None]
        return moves

    def sums_with(self, x: Matrix, shift: Array) -> Array:
        """The sum over rows of J[k, j] * [1, x - shift], as means by equations by 1 + terms."""
        equations = self.diagonal.shape[1]
        sums = np.zeros((self.means, equations, 1 + x.width))
        for at, column in enumerate(self.diagonal.T):
            sums[self.means - equations + at, at] = x.sums_with(column, shift)
        for at, column in enumerate(() if self.before is None else self.before.T):
            sums[at, at] = x.sums_with(column, shift)
        if self.outer:
            z = x.scaled_rows(shift, np.ones(x.rows))
            for left, right in self.outer:
                sums += kronecker_sums(left, right, z)
        return sums


def weighted(values: Array, weights: Array) -> Array:
    """Each row times its weight. A row of weight 0 gives 0, even where it is not a number."""
    product = values.T * weights
    return np.asarray((product if weights.all() else np.where(weights > 0, product, 0.0)).T)
