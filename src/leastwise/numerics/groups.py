"""Indicator columns held as one integer code a row, so that their products are sums by group.

A `Group` stands for the columns of one category in the design matrix. `Members` stands for the
dummies of the absorbed effects, which are not columns of the design matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, combinations
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse

# Rows take turns in up to this many lanes, which are copies of a small table of sums. That keeps
# each sum short, which bounds its rounding error.
_LANES = 64
_LANE_CELLS = 4096  # the most cells in all the lanes together
_MOST_CELLS = 1 << 20  # in the cross-table of two categories


class Group(NamedTuple):
    """A block of `width` columns, in which row i has only one entry, in column `codes[i]`.

    The entry is `values[i]`, or 1 if there are no `values`. The code `width` marks a row with no
    entry, such as one at the reference level.
    """

    codes: Array
    width: int
    values: Array | None = None

    def take(self, rows: Array) -> Group:
        """The same columns, for these rows alone."""
        return Group(
            self.codes[rows], self.width, None if self.values is None else self.values[rows]
        )

    def dot(self, coef: Array) -> Array:
        """The product G @ coef of the columns G with a vector or a matrix of coefficients."""
        padded = np.concatenate([coef, np.zeros((1, *coef.shape[1:]))])
        picked = padded.take(self.codes, axis=0)
        return picked if self.values is None else np.asarray((picked.T * self.values).T)

    def sums(self, values: Array) -> Array:
        """The product G' @ values of the columns G with one vector: its sum in each group."""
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
    """True if the cross-table of every two groups is small enough to hold as a dense array."""
    return all(a.width * b.width <= _MOST_CELLS for a, b in combinations(groups, 2))


def group_products(
    groups: Sequence[Group], dense: Array, root: Array | None
) -> tuple[Array, Sparse, int]:
    """The groups' blocks of the Gram matrix, G'WX and G'WG, and the length of the longest sum.

    G is the groups' columns side by side. `root` is the square root of the weights, or None without
    weights, and `dense` is sqrt(W) X. The length of the longest sum bounds the rounding error.
    """
    from scipy import sparse

    rows = len(dense)
    factors = [_product(group.values, root) for group in groups]
    starts = [0, *accumulate(group.width for group in groups)]
    mixed = []
    diagonal = []
    longest = 1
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
        values = table[down, across]
        down = down + starts[i]
        across = across + starts[j]
        entries += [(values, down, across), (values, across, down)]
    values, down, across = map(np.concatenate, zip(*entries, strict=True))
    square = sparse.csr_array((values.astype(np.float64), (down, across)), shape=(starts[-1],) * 2)
    return np.concatenate(mixed), square, longest


def _product(left: Array | None, right: Array | None) -> Array | None:
    """The elementwise product of two vectors, where None stands for a vector of ones."""
    if left is None or right is None:
        return right if left is None else left
    return np.asarray(left * right)


def _in_lanes(codes: Array, cells: int) -> tuple[Array, int]:
    """Codes that deal the rows in turn to copies of a table of sums, and the number of copies."""
    lanes = max(min(_LANES, _LANE_CELLS // cells), 1)
    if lanes == 1:
        return codes, lanes
    offsets = np.tile(np.arange(0, lanes * cells, cells), -(-len(codes) // lanes))
    return codes + offsets[: len(codes)], lanes


def _crossed(left: Group, right: Group, weights: Array | None) -> Array:
    """The cross-table of two groups: the total weight of the rows in each pair of columns."""
    height = left.width + 1
    width = right.width + 1
    keys, lanes = _in_lanes(left.codes * width + right.codes, height * width)
    table = np.bincount(keys, weights, lanes * height * width)
    return np.asarray(table.reshape(lanes, height, width).sum(axis=0)[:-1, :-1])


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
        return np.asarray(self.levels.take(self.codes))

    def dummies(self, weights: Array | None = None) -> Sparse:
        """The CSR matrix W D, where D has a dummy for each of `levels`. Without weights, D."""
        from scipy import sparse

        rows, count = self.codes.shape
        values = np.ones(rows * count) if weights is None else np.repeat(weights, count)
        starts = np.arange(0, rows * count + 1, count, dtype=np.int32)
        return sparse.csr_array((values, self.codes.ravel(), starts), (rows, len(self.levels)))

    def total(self, values: Array) -> Array:
        """Each row's sum of its levels' values. `values` has a row for each level."""
        level_values = values.take(self.levels, axis=0)
        zeros = np.zeros((len(self.codes), *values.shape[1:]))
        return sum((level_values.take(codes, axis=0) for codes in self.codes.T), zeros)
