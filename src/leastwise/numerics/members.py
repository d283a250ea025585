"""Which level of each absorbed effect a block's rows have."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse


class Members(NamedTuple):
    """The levels of a block's rows. `codes` has a column for each effect, and indexes `levels`."""

    codes: Array
    levels: Array  # the numbers of the levels that the block has; -1 for an unknown one

    def take(self, rows: Array) -> Members:
        """Those of these rows."""
        return Members(self.codes.take(rows, axis=0), self.levels)

    def numbers(self) -> Array:
        """Each row's level of each effect."""
        return np.asarray(self.levels.take(self.codes))

    def dummies(self, weights: Array | None = None) -> Sparse:
        """A sparse column for each of `levels`, which holds the weights of its rows."""
        from scipy import sparse

        rows, count = self.codes.shape
        values = np.ones(rows * count) if weights is None else np.repeat(weights, count)
        starts = np.arange(0, rows * count + 1, count, dtype=np.int32)
        return sparse.csr_array((values, self.codes.ravel(), starts), (rows, len(self.levels)))

    def total(self, values: Array) -> Array:
        """For each row, the sum of its levels' values."""
        own = values.take(self.levels)
        return sum((own.take(codes) for codes in self.codes.T), np.zeros(len(self.codes)))
