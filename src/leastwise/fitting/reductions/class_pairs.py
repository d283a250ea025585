"""Weighted Gram matrices, one for each pair of classes, from which a multinomial Hessian is made.

For classes a < b, the Gram matrix is the sum over rows of v_ab z z'. Here z = [1, x - shift] @
basis, and the row's weight is v_ab = left[a] * right[b] + left[b] * right[a], where `left` and
`right` have a number for each row and class. Pairs come in the order of `numpy.triu_indices`.

Neither way of summing holds a number for each row and pair.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations
from typing import Generic, TypeVar

import numpy as np

from leastwise.numerics.arrays import Array, power_of_two
from leastwise.numerics.core.products import exact_product
from leastwise.numerics.doubled import Doubled, two_sum
from leastwise.numerics.kronecker import kronecker_sums, products_within_rows
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import Moments, summarise

Sums = TypeVar("Sums")

_MOST_ENTRIES = 48  # in a row. With more, one pair's Gram matrix is enough work for a call of BLAS.


@dataclass(frozen=True)
class PairGrams(ABC, Generic[Sums]):
    """A way to sum the Gram matrices over batches of rows."""

    shift: Array
    basis: Array
    precise: bool  # whether the columns are too alike for float64 sums of [1, x - shift]

    @abstractmethod
    def sums(self, x: Matrix, left: Array, right: Array) -> Sums:
        """The sums of one batch."""

    @abstractmethod
    def merge(self, one: Sums, other: Sums) -> Sums:
        """The sums of two sets of rows."""

    @abstractmethod
    def grams(self, sums: Sums) -> Array:
        """The Gram matrices: pairs by the columns of the basis by the columns of the basis."""


class PairByPair(PairGrams[list[Moments]]):
    """One Gram matrix for each pair in turn, which suits many terms and few classes."""

    def sums(self, x: Matrix, left: Array, right: Array) -> list[Moments]:
        zeros = np.zeros(x.rows)
        shift = np.append(self.shift, 0.0)
        summaries = []
        for a, b in combinations(range(left.shape[1]), 2):
            weights = np.maximum(left[:, a] * right[:, b] + left[:, b] * right[:, a], 1e-200)
            summaries.append(summarise(x, zeros, weights, shift, self.precise))
        return summaries

    def merge(self, one: list[Moments], other: list[Moments]) -> list[Moments]:
        return list(map(Moments.merge, one, other))

    def grams(self, sums: list[Moments]) -> Array:
        return np.array([each.in_basis(self.basis) for each in sums])


@dataclass(frozen=True)
class AllPairs(PairGrams[Array]):
    """All pairs at once, as sums of Kronecker products, which suits many classes and short rows.

    The sums hold the upper triangle of each Gram matrix, with a row for each pair. If they are to
    be `precise`, each row is first taken into the basis in double-double. The columns are then
    uncorrelated, so that float64 sums lose nothing to the condition of x.
    """

    entries: int  # the most that a row of [1, x] stores

    @property
    def _width(self) -> int:
        return int(self.basis.shape[1 if self.precise else 0])

    def sums(self, x: Matrix, left: Array, right: Array) -> Array:
        a, b = np.triu_indices(left.shape[1], 1)
        total = np.zeros((len(a), self._width**2))
        for rows, run in x.runs(self.entries * (self.entries + 1) // 2):
            if self.precise:
                z = self._in_basis(run)
            else:
                z = run.scaled_rows(self.shift, np.ones(run.rows))
            products, cells = products_within_rows(z)
            ordered = kronecker_sums(left[rows], right[rows], products)
            total[:, cells] += ordered[a, b] + ordered[b, a]
        return total

    def _in_basis(self, x: Matrix) -> Array:
        """[1, x - shift] @ basis, correctly rounded but for errors of double-double."""
        values = np.column_stack([np.ones(x.rows), x.dense()])
        shifted = Doubled(*two_sum(values, -np.append(0.0, self.shift)))
        size = power_of_two(np.abs(shifted.hi).max(axis=0))[:, None]
        z = exact_product(shifted.T.scaled(1 / size), Doubled(self.basis * size))
        return np.asarray(z.hi)

    def merge(self, one: Array, other: Array) -> Array:
        return np.asarray(one + other)

    def grams(self, sums: Array) -> Array:
        upper = sums.reshape(len(sums), self._width, self._width)
        whole = upper + np.triu(upper, 1).mT
        return np.asarray(whole if self.precise else self.basis.T @ whole @ self.basis)


def pair_grams(
    x: Matrix, classes: int, shift: Array, basis: Array, precise: bool
) -> PairByPair | AllPairs:
    """The quicker way for a matrix that is stored as the batch `x` is."""
    entries = 1 + x.width
    if x.csr is None and not precise:
        entries = 1 + x.dense_width + len(x.groups)
    most = 2 * classes if x.is_dense else classes - 2  # sparse products cost more to form
    if entries <= min(most, _MOST_ENTRIES):
        return AllPairs(shift, basis, precise, entries)
    return PairByPair(shift, basis, precise)
