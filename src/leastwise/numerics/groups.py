"""A category's columns as one code for each row. All its products are then sums by group.

Which level of each absorbed effect a block's rows have.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, combinations
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse

# Rows take turns in up to this many copies of a small table of sums. That keeps each sum short,
# which bounds its rounding, and spares the processor from waiting on one cell.
_LANES, _LANE_CELLS = 64, 4096
_MOST_CELLS = 1 << 20  # of a table that crosses two categories


class Group(NamedTuple):
    """`width` columns, of which row i has `values[i]`, or 1, in column `codes[i]`.

    The code `width` is for a row that is in none of them, as at the reference level.
    """

    codes: Array
    width: int
    values: Array | None = None

    def take(self, rows: Array) -> Group:
        """These rows alone."""
        return Group(
            self.codes[rows], self.width, None if self.values is None else self.values[rows]
        )

    def dot(self, coef: Array) -> Array:
        """The columns times a vector or a matrix of coefficients."""
        padded = np.concatenate([coef, np.zeros((1, *coef.shape[1:]))])
        picked = padded.take(self.codes, axis=0)
        return picked if self.values is None else np.asarray((picked.T * self.values).T)

    def sums(self, values: Array) -> Array:
        """The columns' products with one vector."""
        scaled = values if self.values is None else values * self.values
        return np.bincount(self.codes, scaled, self.width + 1)[:-1]

    def compressed(self) -> Sparse:
        """The columns as a CSR array."""
        from scipy import sparse

        present = self.codes < self.width
        columns = self.codes[present].astype(np.int32)
        data = np.ones(len(columns)) if self.values is None else self.values[present]
        starts = np.zeros(len(self.codes) + 1, np.int32)
        np.cumsum(present, out=starts[1:])
        return sparse.csr_array((data, columns, starts), shape=(len(self.codes), self.width))


def can_cross(groups: Sequence[Group]) -> bool:
    """Whether every two of them make a table that is small enough to hold whole."""
    return all(a.width * b.width <= _MOST_CELLS for a, b in combinations(groups, 2))


def group_products(
    groups: Sequence[Group], dense: Array, root: Array | None
) -> tuple[Array, Sparse, int]:
    """G'W dense and G'WG for the groups' columns G, and the most rows in any one sum.

    `root` is the square root of the weights, and `dense` is already multiplied by it.
    """
    from scipy import sparse

    rows = len(dense)
    factors = [_product(group.values, root) for group in groups]
    starts = [0, *accumulate(group.width for group in groups)]
    mixed, diagonal, longest = [], [], 1
    for group, factor in zip(groups, factors, strict=True):
        keys, lanes = _in_lanes(group.codes, group.width + 1)
        cells = lanes * (group.width + 1)
        data = np.ones(rows) if factor is None else factor
        members = sparse.csc_array((data, keys, np.arange(rows + 1)), shape=(cells, rows))
        mixed.append((members @ dense).reshape(lanes, -1, dense.shape[1]).sum(axis=0)[:-1])
        counts = np.bincount(keys, minlength=cells)
        squares = counts if factor is None else np.bincount(keys, factor * factor, cells)
        diagonal.append(squares.reshape(lanes, -1).sum(axis=0)[:-1])
        longest = max(longest, int(counts.reshape(lanes, -1)[:, :-1].max()) + lanes)
    places = np.arange(starts[-1])
    entries = [(np.concatenate(diagonal), places, places)]
    for i, j in combinations(range(len(groups)), 2):
        table = _crossed(groups[i], groups[j], _product(factors[i], factors[j]))
        down, across = np.nonzero(table)
        values, down, across = table[down, across], down + starts[i], across + starts[j]
        entries += [(values, down, across), (values, across, down)]
    values, down, across = map(np.concatenate, zip(*entries, strict=True))
    square = sparse.csr_array((values.astype(np.float64), (down, across)), shape=(starts[-1],) * 2)
    return np.concatenate(mixed), square, longest


def _product(left: Array | None, right: Array | None) -> Array | None:
    """None stands for ones."""
    if left is None or right is None:
        return right if left is None else left
    return np.asarray(left * right)


def _in_lanes(codes: Array, cells: int) -> tuple[Array, int]:
    lanes = max(min(_LANES, _LANE_CELLS // cells), 1)
    if lanes == 1:
        return codes, lanes
    offsets = np.tile(np.arange(0, lanes * cells, cells), -(-len(codes) // lanes))
    return codes + offsets[: len(codes)], lanes


def _crossed(left: Group, right: Group, weights: Array | None) -> Array:
    height, width = left.width + 1, right.width + 1
    keys, lanes = _in_lanes(left.codes * width + right.codes, height * width)
    table = np.bincount(keys, weights, lanes * height * width)
    return np.asarray(table.reshape(lanes, height, width).sum(axis=0)[:-1, :-1])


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
