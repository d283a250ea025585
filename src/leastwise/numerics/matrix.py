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

from leastwise.csr import with_values
from leastwise.numerics.arrays import EPSILON, Array, Sparse
from leastwise.numerics.core.matrices import shifted_tiles
from leastwise.numerics.core.residuals import predict, sum_scores
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.groups import Group, Members

_TILE_CELLS = 1 << 16  # the values in a tile that stays in the processor's cache
_LEAST_TILE_ROWS = 256
_WIDE_ROOT = 256  # dense columns
_ROOT_BLOCKS = 4


@dataclass(frozen=True)
class Matrix:
    """Dense pieces side by side, then sparse columns: a CSR array, or categories' codes.

    `order[i]` is the place in the model of the i-th of those columns. Dense columns alone are in
    model order. A piece is a 2-D array of any real type, often a view of the user's own, or a
    Doubled when a power was kept exact.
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

    @property
    def dense_width(self) -> int:
        if self.csr is not None:
            return len(self.order) - int(self.csr.shape[1])
        return len(self.order) - sum([group.width for group in self.groups])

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
        slab = np.empty((self.rows, self.dense_width), order="F")
        for rows, tile in self.tiles(np.zeros(self.width)):
            slab[rows] = tile
        return replace(self, pieces=(slab,))

    def with_columns(self, extra: Array) -> Matrix:
        """This matrix with more dense columns, which come last in the model."""
        added = self.width + np.arange(extra.shape[1])
        order = np.concatenate([self.dense_at, added, self.sparse_at])
        return replace(self, pieces=(*self.pieces, extra), order=order)

    def tiles(self, shift: Array, factor: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """The dense columns less `shift`, times each row's `factor`, as pairs of rows and tile.

        A tile is a buffer that the next tile overwrites.
        """
        height = max(_TILE_CELLS // max(self.dense_width, 1), _LEAST_TILE_ROWS)
        return shifted_tiles(self.rows, self.rounded_pieces(), shift[self.dense_at], factor, height)

    def dot(self, coef: Array, shift: Array, tolerance: float = 0.0) -> Array:
        """The product (X - shift) @ coef, for a vector or a matrix of coefficients.

        X @ coef - shift @ coef can cancel. That form is always used for the sparse columns, and for
        several fits at once if its rounding error is below `tolerance`.
        """
        if coef.ndim == 2 and coef.shape[1] == 1:
            return self.dot(coef[:, 0], shift)[:, None]
        if coef.ndim == 1:
            result = predict(self, shift[self.dense_at], coef[self.order])
        else:
            result = self._dense_dot(coef[self.dense_at], shift, tolerance)
            if not self.is_dense:
                result += self._sparse_dot(coef[self.sparse_at])
        if not self.is_dense and (late := shift[self.sparse_at]).any():
            result -= late @ coef[self.sparse_at]
        return result

    def _dense_dot(self, coef: Array, shift: Array, tolerance: float) -> Array:
        """The product of the dense columns with a matrix of their coefficients, by BLAS."""
        pieces = self.rounded_pieces()
        if len(pieces) == 1 and pieces[0].dtype == np.float64 and 8 in pieces[0].strides:
            late = shift[self.dense_at]
            if not late.any():
                return np.asarray(pieces[0] @ coef)
            if EPSILON * np.max(np.abs(late) @ np.abs(coef), initial=0.0) < tolerance:
                product: Array = pieces[0] @ coef
                product -= late @ coef
                return product
        result = np.empty((self.rows, coef.shape[1]))
        for rows, tile in self.tiles(shift):
            np.matmul(tile, coef, out=result[rows])
        return result

    def sums_with(self, values: Array, shift: Array) -> Array:
        """The product [1, X - shift]' @ values, for a vector with an entry for each row."""
        sums = sum_scores(self, shift, values)
        return np.append(sums.total, sums.by_column)

    def _sparse_dot(self, coef: Array) -> Array:
        """The product of the sparse columns alone with their coefficients."""
        if self.csr is not None:
            return np.asarray(self.csr @ coef)
        ends = list(accumulate(group.width for group in self.groups))
        first, *others = map(Group.dot, self.groups, np.split(coef, ends[:-1]))
        for other in others:
            first += other
        return first

    def runs(self, columns: int) -> Iterator[tuple[Array, Matrix]]:
        """Runs of rows so short that a dense result with that many columns stays small."""
        height = max(64, (1 << 19) // max(columns, 1))
        for start in range(0, self.rows, height):
            rows = np.arange(start, min(start + height, self.rows))
            yield rows, self if height >= self.rows else self.take(rows)

    def variances(self, root: Array, shift: Array) -> Array:
        """The variance |[1, x - shift] @ root|^2 of each row's fit, for covariance root root'."""
        if self.dense_width >= _WIDE_ROOT:
            return self._wide_variances(root, shift)
        result = np.empty(self.rows)
        for rows, run in self.runs(root.shape[1]):
            projected = run.dot(root[1:], shift) + root[0]
            result[rows] = np.einsum("ij,ij->i", projected, projected)
        return result

    def _wide_variances(self, root: Array, shift: Array) -> Array:
        """The `variances` by blocks of the root's columns, which skip the zeros of a triangle."""
        result = np.zeros(self.rows)
        blocks = []
        for block in np.array_split(root, _ROOT_BLOCKS, axis=1):
            dense = block[1:][self.dense_at]
            dense = dense[: np.flatnonzero(dense.any(axis=1)).max(initial=-1) + 1]
            late = block[1:][self.sparse_at]
            blocks.append((dense, late, block[0] - shift[self.sparse_at] @ late))
        for rows, tile in self.tiles(shift):
            others = None if self.sparse is None else self.sparse[rows]
            for dense, late, constant in blocks:
                projected = tile[:, : len(dense)] @ dense + constant
                if others is not None:
                    projected += others @ late
                result[rows] += np.einsum("ij,ij->i", projected, projected)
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

        if not self.pieces and (self.order[1:] > self.order[:-1]).all():
            return self.sparse
        blocks = [] if self.sparse is None else [self.sparse]
        if self.pieces:
            dense = np.hstack(self.rounded_pieces()) - shift[self.dense_at]
            blocks.insert(0, sparse.csr_array(dense))
        return sparse.hstack(blocks, format="csr")[:, np.argsort(self.order)]
