"""Indicator columns held as one integer code a row, so that their products are sums by group.

A `Group` stands for the columns of one category in the design matrix. `Members` stands for the
dummies of the absorbed effects, which are not columns of the design matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse


class Group(NamedTuple):
    """A block of `width` columns, in which row i has only one entry, in column `codes[i]`.

    The entry is `values[i]`, or 1 if there are no `values`. The code `width` marks a row with no
    entry, such as one at the reference level.
    """

    codes: Array
    width: int
    values: Array | None = None

    def take(self, rows: Array) -> Group:
        """The group of these rows alone."""
        return Group(
            self.codes[rows], self.width, None if self.values is None else self.values[rows]
        )

    def dot(self, coef: Array) -> Array:
        """The product G @ coef of the columns G with a vector or a matrix of coefficients."""
        padded = np.concatenate([coef, np.zeros((1, *coef.shape[1:]))])
        picked = padded.take(self.codes, axis=0)
        return picked if self.values is None else np.asarray((picked.T * self.values).T)

    def compressed(self) -> Sparse:
        """The columns as a CSR array."""
        from scipy import sparse

        present = self.codes < self.width
        columns = self.codes[present].astype(np.int32)
        data = np.ones(len(columns)) if self.values is None else self.values[present]
        starts = np.zeros(len(self.codes) + 1, np.int32)
        np.cumsum(present, out=starts[1:])
        return sparse.csr_array((data, columns, starts), shape=(len(self.codes), self.width))


class Members(NamedTuple):
    """The level of each absorbed effect, for each row of a block.

    `codes` is rows by effects, and its entries are positions in `levels`.
    """

    codes: Array
    levels: Array  # the numbers of the levels that the block has; -1 for an unknown one

    def take(self, rows: Array) -> Members:
        """The levels of these rows alone."""
        return Members(self.codes.take(rows, axis=0), self.levels)

    def numbers(self) -> Array:
        """The number of each row's level of each effect: rows by effects."""
        return np.asarray(self.levels.take(self.codes.T, mode="wrap")).T

    def total(self, values: Array) -> Array:
        """Each row's sum of its levels' values. `values` has a row for each level."""
        level_values = values.take(self.levels, axis=0)
        zeros = np.zeros((len(self.codes), *values.shape[1:]))
        return sum((level_values.take(codes, axis=0) for codes in self.codes.T), zeros)
