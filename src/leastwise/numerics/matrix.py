"""A block of the design matrix that copies nothing until a tile of it is needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array, Sparse
from leastwise.numerics.doubled import Doubled

# Sums run over this many rows before they are added to others, which bounds their rounding.
RUN_ROWS = 256
_FOLD = 32


def _tile_rows(rows: int, width: int) -> Iterator[slice]:
    """Tiles of whole runs, then what is left over. Taller tiles spend less time in Python."""
    height = 8192 if width <= 32 else 4096 if width <= 2048 else RUN_ROWS
    whole = rows - rows % RUN_ROWS
    for start in range(0, whole, height):
        yield slice(start, min(start + height, whole))
    if whole < rows:
        yield slice(whole, rows)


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
        """The dense pieces, without the low halves of exact powers."""
        return [piece.hi if isinstance(piece, Doubled) else piece for piece in self.pieces]

    def take(self, rows: Array) -> Matrix:
        """A copy of these rows."""
        sparse = None if self.sparse is None else self.sparse[rows]
        return Matrix(len(rows), tuple(piece[rows] for piece in self.pieces), sparse, self.order)

    def with_columns(self, extra: Array) -> Matrix:
        """This matrix with more dense columns, which come last in the model."""
        added = self.width + np.arange(extra.shape[1])
        order = np.concatenate([self.dense_at, added, self.sparse_at])
        return replace(self, pieces=(*self.pieces, extra), order=order)

    def tiles(self, shift: Array, factor: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """Runs of the dense rows, less `shift` and times each row's `factor`.

        A tile is a reused buffer, or the caller's own memory when nothing has to change.
        """
        pieces, width = self.rounded_pieces(), self.dense_width
        only = pieces[0] if len(pieces) == 1 and width > 1 else None
        by_rows = only is not None and abs(only.strides[1]) < abs(only.strides[0])
        usable = only is not None and only.dtype == np.float64 and 8 in only.strides
        runs = list(_tile_rows(self.rows, width))
        buffer = np.empty(
            (max((run.stop - run.start for run in runs), default=0), width),
            order="C" if by_rows else "F",
        )
        dense_shift = shift[self.dense_at]
        shifted = dense_shift.any()
        # Taking many short rows as one long one spares NumPy a loop for each.
        packed = by_rows and pieces[0].flags.c_contiguous
        long_shift = np.tile(dense_shift, _FOLD) if packed else None
        for rows in runs:
            tile = own = buffer[: rows.stop - rows.start]
            if only is not None and (usable or shifted):
                tile = only[rows]
            elif pieces:
                np.concatenate([piece[rows] for piece in pieces], axis=1, out=own)
            if shifted and long_shift is not None and len(own) % _FOLD == 0:
                shape = -1, len(long_shift)
                np.subtract(tile.reshape(shape), long_shift, out=own.reshape(shape))
                tile = own
            elif shifted:
                tile = np.subtract(tile, dense_shift, out=own)
            yield rows, tile if factor is None else np.multiply(tile, factor[rows, None], out=own)

    def dot(self, coef: Array, shift: Array, tolerance: float = 0.0) -> Array:
        """(X - shift) @ coef, for a vector or a matrix of coefficients.

        Taking the shift off afterwards is quicker, and is done if it errs within `tolerance`.
        """
        shift = shift[: self.width]
        early = shift.copy()
        early[self.sparse_at] = 0.0
        if EPSILON * np.max(np.abs(shift) @ np.abs(coef), initial=0.0) < tolerance:
            early[:] = 0.0
        result, dense_coef = np.empty((self.rows, *coef.shape[1:])), coef[self.dense_at]
        for rows, tile in self.tiles(early):
            np.matmul(tile, dense_coef, out=result[rows])
        if self.sparse is not None:
            result += self.sparse @ coef[self.sparse_at]
        if (late := shift - early).any():
            result -= late @ coef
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
