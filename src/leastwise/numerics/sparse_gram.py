"""The Gram matrix S'WS of sparse columns, held so that it stays small and merges quickly.

Categories give `CrossTables`, which have one shape in every batch and merge by addition. Any other
sparse columns, and categories whose tables would be mostly empty, give `Entries`.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled, two_sum


@dataclass(frozen=True)
class Entries:
    """The upper triangle's entries that are not zero. Entry (a, b) has the key a * width + b."""

    width: int
    keys: Array
    values: Doubled

    def entries(self) -> Entries:
        """The entries themselves."""
        return self

    def merge(self, other: SparseGram) -> Entries:
        """The Gram matrix of both sets of rows."""
        other = other.entries()
        keys, places = np.unique(np.append(self.keys, other.keys), return_inverse=True)
        own, others = np.split(places, [len(self.keys)])
        values = Doubled.zeros(len(keys))
        values[own] = self.values
        values[others] = values[others] + other.values
        return Entries(self.width, keys, values)


@dataclass(frozen=True)
class CrossTables:
    """For each category its diagonal, and then its cross-table with each later category.

    Each table has a last row and column for the rows that have no entry, as the core fills it.
    """

    widths: list[int]
    values: Doubled

    def entries(self) -> Entries:
        """The cells that are not zero, as entries of the whole matrix."""
        *starts, width = accumulate(self.widths, initial=0)
        spare = -(width**2)  # a column so far out that the key of any cell with it is negative
        columns = [
            np.append(np.arange(at, at + n), spare)
            for at, n in zip(starts, self.widths, strict=True)
        ]
        keys = np.concatenate(
            [
                a * width + a if a is b else np.add.outer(a * width, b).ravel()
                for a, b in combinations_with_replacement(columns, 2)
            ]
        )
        cells = np.flatnonzero((keys >= 0) & (self.values.hi != 0))
        values = self.values[cells]
        return Entries(width, keys[cells], Doubled(*two_sum(values.hi, values.lo)))

    def merge(self, other: SparseGram) -> SparseGram:
        """The Gram matrix of both sets of rows."""
        if isinstance(other, CrossTables):
            return CrossTables(self.widths, self.values.plus(other.values))
        return other.merge(self)


SparseGram = Entries | CrossTables
