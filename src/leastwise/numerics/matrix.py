"""A block of the design matrix that copies nothing until a tile of it is needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.numerics.arrays import Array, Sparse
from leastwise.numerics.doubled import Doubled

# A tile of 100 columns stays in cache, and its sums are short enough for exact slices.
TILE_ROWS = 2048


@dataclass(frozen=True)
class Matrix:
    """Dense pieces side by side, then sparse columns.

    `order[i]` is the place in the model of the i-th of those columns. A piece is a 2-D array of
    any real type, often a view of the user's own, or a Doubled when a power was kept exact.
    """

    rows: int
    pieces: tuple[Array | Doubled, ...]
    sparse: Sparse | None
    order: Array

    @property
    def width(self) -> int:
        return len(self.order)

    @property
    def dense_width(self) -> int:
        return self.width - (0 if self.sparse is None else int(self.sparse.shape[1]))

    @property
    def dense_at(self) -> Array:
        return self.order[: self.dense_width]

    @property
    def sparse_at(self) -> Array:
        return self.order[self.dense_width :]

    def rounded_pieces(self) -> list[Array]:
        return [piece.hi if isinstance(piece, Doubled) else piece for piece in self.pieces]

    def take(self, rows: Array) -> Matrix:
        sparse = None if self.sparse is None else self.sparse[rows]
        return Matrix(len(rows), tuple(piece[rows] for piece in self.pieces), sparse, self.order)

    def with_columns(self, extra: Array) -> Matrix:
        """This matrix with more dense columns, which come last in the model."""
        added = self.width + np.arange(extra.shape[1])
        order = np.concatenate([self.dense_at, added, self.sparse_at])
        return replace(self, pieces=(*self.pieces, extra), order=order)

    def tiles(self, shift: Array, spare: int = 0) -> Iterator[tuple[slice, Array]]:
        """Runs of the dense rows minus `shift`, in one reused buffer with spare columns."""
        pieces, width = self.rounded_pieces(), self.dense_width
        by_rows = len(pieces) == 1 and abs(pieces[0].strides[1]) < abs(pieces[0].strides[0])
        height = min(self.rows, TILE_ROWS)
        buffer = np.zeros((height, width + spare), order="C" if by_rows else "F")
        dense_shift = np.append(shift[self.dense_at], np.zeros(spare))
        shifted = dense_shift.any()
        for start in range(0, self.rows, TILE_ROWS):
            rows = slice(start, min(start + TILE_ROWS, self.rows))
            tile = buffer[: rows.stop - start]
            if pieces:
                np.concatenate([piece[rows] for piece in pieces], axis=1, out=tile[:, :width])
            if shifted:
                tile -= dense_shift
            yield rows, tile

    def dot(self, coef: Array, shift: Array) -> Array:
        """(X - shift) @ coef, for a vector or a matrix of coefficients."""
        dense_coef = coef[self.dense_at]
        pieces = self.rounded_pieces()
        if len(pieces) == 1 and pieces[0].dtype == np.float64 and not shift.any():
            result: Array = pieces[0] @ dense_coef
        else:
            result = np.empty((self.rows, *coef.shape[1:]))
            for rows, tile in self.tiles(shift):
                np.matmul(tile, dense_coef, out=result[rows])
        if self.sparse is not None:
            sparse_coef = coef[self.sparse_at]
            result += self.sparse @ sparse_coef - shift[self.sparse_at] @ sparse_coef
        return result

    def transposed_dot(self, values: Array, shift: Array) -> Array:
        """(X - shift)' @ values."""
        result = np.zeros(self.width)
        result[self.dense_at] = sum(values[rows] @ tile for rows, tile in self.tiles(shift))
        if self.sparse is not None:
            result[self.sparse_at] = self.sparse.T @ values - shift[self.sparse_at] * values.sum()
        return result

    def runs(self, columns: int) -> Iterator[tuple[Array, Matrix]]:
        """Runs of rows so short that a dense result with that many columns stays small."""
        height = max(64, (1 << 19) // max(columns, 1))
        for start in range(0, self.rows, height):
            rows = np.arange(start, min(start + height, self.rows))
            yield rows, self if height >= self.rows else self.take(rows)

    def variances(self, root: Array, shift: Array) -> Array:
        """|[1, x - shift] @ root|^2 for each row."""
        result = np.empty(self.rows)
        for rows, run in self.runs(root.shape[1]):
            projected = run.dot(root[1:], shift) + root[0]
            result[rows] = np.einsum("ij,ij->i", projected, projected)
        return result

    def dense(self) -> Array:
        """All columns in model order as float64: the caller's own array where it is one."""
        pieces = self.rounded_pieces()
        if len(pieces) == 1 and self.sparse is None:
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
