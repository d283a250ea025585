"""A block of rows of the design matrix, held as views of its columns and read in tiles.

A tile is a run of rows of the dense columns, less the shift. Nothing is copied until a tile is
needed. The shift is a central value of each column, which is subtracted to save digits.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array, Sparse, aligned_empty
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.groups import Group, Members
from leastwise.numerics.slices import with_values

# Sums run over this many rows before they are added to others, which bounds their rounding error.
RUN_ROWS = 256
_FOLD = 256  # the number of short rows that are viewed as one long row
_CACHED_CELLS = 1 << 16  # the values in a tile that stays in the processor's cache


def cached_height(width: int) -> int:
    """The number of rows in a tile that fits in the processor's cache together with its source."""
    return min(max(_CACHED_CELLS // max(width, 1) // RUN_ROWS, 4), 64) * RUN_ROWS


def _tile_rows(rows: int, width: int, height: int | None) -> Iterator[slice]:
    """The rows of each tile: multiples of `RUN_ROWS`, then any rows that are left over.

    Without a `height`, the tiles are tall, so that less time is spent in Python.
    """
    if not height:
        if width <= 32:
            height = 8192
        elif width <= 2048:
            height = 4096
        else:
            height = RUN_ROWS
    whole = rows - rows % RUN_ROWS
    for start in range(0, whole, height):
        yield slice(start, min(start + height, whole))
    if whole < rows:
        yield slice(whole, rows)


@dataclass(frozen=True)
class Matrix:
    """Dense pieces side by side, then sparse columns: a CSR array, or categories' codes.

    `order[i]` is the place in the model of the i-th of those columns. A piece is a 2-D array of
    any real type, often a view of the user's own, or a Doubled when a power was kept exact.
    """

    rows: int
    pieces: tuple[Array | Doubled, ...]
    csr: Sparse | None
    order: Array
    groups: tuple[Group, ...] = ()
    offset: Array | None = None  # a column whose coefficient is 1, which no product here includes
    members: Members | None = None  # the rows' absorbed levels, which no product includes either

    @classmethod
    def of(cls, values: Array, offset: Array | None = None) -> Matrix:
        """The matrix of one dense array, which is not copied."""
        return cls(len(values), (values,), None, np.arange(values.shape[1]), offset=offset)

    @property
    def width(self) -> int:
        return len(self.order)

    @cached_property
    def dense_width(self) -> int:
        return sum(piece.shape[1] for piece in self.pieces)

    @property
    def is_dense(self) -> bool:
        return self.csr is None and not self.groups

    @cached_property
    def sparse(self) -> Sparse | None:
        """The sparse columns as one CSR array, for work that cannot use the categories' codes."""
        if len(self.groups) <= 1:
            return self.groups[0].compressed() if self.groups else self.csr
        from scipy import sparse

        return sparse.hstack([group.compressed() for group in self.groups], format="csr")

    @property
    def dense_at(self) -> Array:
        return self.order[: self.dense_width]

    @property
    def sparse_at(self) -> Array:
        return self.order[self.dense_width :]

    def rounded_pieces(self) -> list[Array]:
        """The dense pieces as plain arrays, without the low parts of double-double ones."""
        return [piece.hi if isinstance(piece, Doubled) else piece for piece in self.pieces]

    def take(self, rows: Array) -> Matrix:
        """A copy of these rows."""
        pieces = tuple(piece[rows] for piece in self.pieces)
        csr = None if self.csr is None else self.csr[rows]
        groups = tuple(group.take(rows) for group in self.groups)
        offset = None if self.offset is None else self.offset[rows]
        members = None if self.members is None else self.members.take(rows)
        return Matrix(len(rows), pieces, csr, self.order, groups, offset, members)

    def joined(self) -> Matrix:
        """The matrix with its dense pieces copied into one float64 array, for repeated use."""
        if len(self.pieces) < 2:
            return self
        slab = np.empty((self.rows, self.dense_width))
        for rows, tile in self.tiles(np.zeros(self.width)):
            slab[rows] = tile
        return replace(self, pieces=(slab,))

    def with_columns(self, extra: Array) -> Matrix:
        """This matrix with more dense columns, which come last in the model."""
        added = self.width + np.arange(extra.shape[1])
        order = np.concatenate([self.dense_at, added, self.sparse_at])
        return replace(self, pieces=(*self.pieces, extra), order=order)

    def tiles(
        self, shift: Array, factor: Array | None = None, height: int | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """The dense columns less `shift`, times each row's `factor`, as pairs of rows and tile.

        A tile is a buffer that the next tile overwrites. Where nothing has to change, it is a view
        of the original array.
        """
        pieces = self.rounded_pieces()
        width = self.dense_width
        only = pieces[0] if len(pieces) == 1 and width > 1 else None
        by_rows = only is not None and abs(only.strides[1]) < abs(only.strides[0])
        usable = only is not None and only.dtype == np.float64 and 8 in only.strides
        runs = list(_tile_rows(self.rows, width, height))
        tallest = max((run.stop - run.start for run in runs), default=0)
        buffer = aligned_empty((tallest, width), "C" if by_rows else "F")
        dense_shift = shift[self.dense_at]
        shifted = dense_shift.any()
        # Taking many short rows as one long one spares NumPy a loop for each.
        packed = by_rows and pieces[0].flags.c_contiguous
        long_shift = np.tile(dense_shift, _FOLD) if packed else None
        for rows in runs:
            tile = scratch = buffer[: rows.stop - rows.start]
            if only is not None and (usable or shifted):
                tile = only[rows]
            elif pieces:
                np.concatenate([piece[rows] for piece in pieces], axis=1, out=scratch)
            if shifted and long_shift is not None and len(scratch) % _FOLD == 0:
                shape = -1, len(long_shift)
                np.subtract(tile.reshape(shape), long_shift, out=scratch.reshape(shape))
                tile = scratch
            elif shifted:
                tile = np.subtract(tile, dense_shift, out=scratch)
            yield (
                rows,
                tile if factor is None else np.multiply(tile, factor[rows, None], out=scratch),
            )

    def dot(self, coef: Array, shift: Array, tolerance: float = 0.0) -> Array:
        """The product (X - shift) @ coef, for a vector or a matrix of coefficients.

        X @ coef - shift @ coef is faster but can cancel. That form is used if its rounding error is
        below `tolerance`, and always for the sparse columns.
        """
        shift = shift[: self.width]
        early = shift.copy()
        early[self.sparse_at] = 0.0
        if EPSILON * np.max(np.abs(shift) @ np.abs(coef), initial=0.0) < tolerance:
            early[:] = 0.0
        result = np.empty((self.rows, *coef.shape[1:]))
        dense_coef = coef[self.dense_at]
        for rows, tile in self.tiles(early):
            np.matmul(tile, dense_coef, out=result[rows])
        if not self.is_dense:
            result += self.sparse_dot(coef[self.sparse_at])
        if (late := shift - early).any():
            result -= late @ coef
        return result

    def transposed_dot(self, values: Array, shift: Array) -> Array:
        """The product (X - shift)' @ values, for a vector with an entry for each row."""
        result = np.zeros(self.width)
        result[self.dense_at] = sum(values[rows] @ tile for rows, tile in self.tiles(shift))
        if not self.is_dense:
            result[self.sparse_at] = self.sparse_sums(values) - shift[self.sparse_at] * values.sum()
        return result

    def sums_with(self, values: Array, shift: Array, rough: bool = False) -> Array:
        """The product [1, X - shift]' @ values.

        If `rough`, the shift is subtracted after multiplying, which is faster but can cancel.
        """
        if rough:
            late = np.append(0.0, shift) * values.sum()
            return np.asarray(self.sums_with(values, 0 * shift) - late)
        return np.append(values.sum(), self.transposed_dot(values, shift))

    def sparse_dot(self, coef: Array) -> Array:
        """The product of the sparse columns alone with their coefficients."""
        if self.csr is not None:
            return np.asarray(self.csr @ coef)
        ends = list(accumulate(group.width for group in self.groups))
        first, *others = map(Group.dot, self.groups, np.split(coef, ends[:-1]))
        for other in others:
            first += other
        return first

    def sparse_sums(self, values: Array) -> Array:
        """The product S' @ values of the sparse columns S with one vector."""
        if self.csr is not None:
            return np.asarray(self.csr.T @ values)
        return np.concatenate([group.sums(values) for group in self.groups])

    def runs(self, columns: int) -> Iterator[tuple[Array, Matrix]]:
        """Runs of rows so short that a dense result with that many columns stays small."""
        height = max(64, (1 << 19) // max(columns, 1))
        for start in range(0, self.rows, height):
            rows = np.arange(start, min(start + height, self.rows))
            yield rows, self if height >= self.rows else self.take(rows)

    def variances(self, root: Array, shift: Array) -> Array:
        """The variance |[1, x - shift] @ root|^2 of each row's fit, for covariance root root'."""
        result = np.empty(self.rows)
        for rows, run in self.runs(root.shape[1]):
            projected = run.dot(root[1:], shift) + root[0]
            result[rows] = np.einsum("ij,ij->i", projected, projected)
        return result

    def scaled_rows(self, shift: Array, factor: Array) -> Array | Sparse:
        """The rows of [1, X - shift], each times its factor: dense if X is, and else CSR."""
        if self.is_dense:
            scaled = np.empty((self.rows, 1 + self.width))
            scaled[:, 0] = factor
            for rows, tile in self.tiles(shift, factor):
                scaled[rows, 1:] = tile
            return scaled
        from scipy import sparse

        ones = sparse.csr_array(np.ones((self.rows, 1)))
        whole = sparse.hstack([ones, self.compressed(shift)], "csr")
        return with_values(whole, whole.data * np.repeat(factor, np.diff(whole.indptr)))

    def dense(self) -> Array:
        """All columns in model order as float64. A single float64 piece is not copied."""
        pieces = self.rounded_pieces()
        if len(pieces) == 1 and self.is_dense:
            return np.asarray(pieces[0], dtype=np.float64)
        result = np.empty((self.rows, self.width))
        if pieces:
            result[:, self.dense_at] = np.hstack(pieces)
        if self.sparse is not None:
            result[:, self.sparse_at] = self.sparse.toarray()
        return result

    def compressed(self, shift: Array) -> Sparse:
        """All columns in model order as a CSR array, with the dense ones minus `shift`."""
        from scipy import sparse

        blocks = [] if self.sparse is None else [self.sparse]
        if self.pieces:
            dense = np.hstack(self.rounded_pieces()) - shift[self.dense_at]
            blocks.insert(0, sparse.csr_array(dense))
        return sparse.hstack(blocks, format="csr")[:, np.argsort(self.order)]
