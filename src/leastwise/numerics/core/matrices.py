"""A `Matrix` as the core reads it, which `source/tiles.hpp` declares, and its dense columns."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.numerics.arrays import Array, Sparse
from leastwise.numerics.core.library import (
    Address,
    Arguments,
    Index,
    address,
    call,
    floats,
    floats_or_none,
    indices,
    require,
)
from leastwise.numerics.doubled import Doubled

if TYPE_CHECKING:
    from leastwise.numerics.matrix import Matrix

_PANEL = 512  # columns
_READ_AS_THEY_ARE = {np.dtype(np.float64), np.dtype(np.float32), np.dtype(bool)}


class _Piece(ctypes.Structure):
    _fields_ = (
        *((name, Address) for name in ("values", "lows")),
        *((name, Index) for name in ("columns", "row_stride", "column_stride", "size")),
    )


class _Group(ctypes.Structure):
    _fields_ = (("codes", Address), ("values", Address), ("width", Index))


class Described(Arguments):
    """The addresses and the sizes of a matrix. It keeps the arrays alive."""

    _fields_ = (
        *((name, Index) for name in ("rows", "dense", "sparse", "piece_count", "group_count")),
        *(
            (name, Address)
            for name in ("pieces", "groups", "starts", "columns", "values", "chosen")
        ),
        *((name, Index) for name in ("first", "stop")),
    )

    def __init__(self, rows: int) -> None:
        self.rows = self.stop = rows
        self._alive: list[Any] = []

    def _held(self, values: Array | None) -> int | None:
        self._alive.append(values)
        return address(values)

    def _listed(self, kind: Any, entries: list[tuple[Any, ...]]) -> int:
        self._alive.append((kind * len(entries))(*entries))
        return ctypes.addressof(self._alive[-1])

    def with_pieces(self, pieces: Sequence[Array | Doubled]) -> Described:
        """The description, now with these dense pieces."""
        entries = []
        rows = self.rows
        dense = 0
        for piece in pieces:
            values = piece.hi if isinstance(piece, Doubled) else piece
            require(values.ndim == 2 and len(values) == rows, "columns of the wrong length")
            width = values.shape[1]
            if values.dtype not in _READ_AS_THEY_ARE:
                values = values.astype(np.float64)
            lows = (
                self._held(floats(piece.lo.T, width, rows)) if isinstance(piece, Doubled) else None
            )
            entries.append((self._held(values), lows, width, *values.strides, values.itemsize))
            dense += width
        self.dense = dense
        self.piece_count = len(entries)
        self.pieces = self._listed(_Piece, entries)
        return self

    def with_sparse(self, x: Matrix) -> Described:
        """The description, now with the sparse columns of a matrix."""
        if x.csr is not None:
            return self.with_csr(x.csr)
        if x.groups:
            entries = [
                (
                    self._held(indices(group.codes, group.width + 1, self.rows)),
                    self._held(floats_or_none(group.values, self.rows)),
                    group.width,
                )
                for group in x.groups
            ]
            require(all(group.width >= 0 for group in x.groups), "a negative width")
            self.sparse = sum(group.width for group in x.groups)
            self.group_count = len(entries)
            self.groups = self._listed(_Group, entries)
        return self

    def with_csr(self, csr: Sparse) -> Described:
        """The description, now with the columns of a CSR array."""
        require(csr.format == "csr" and csr.shape[0] == self.rows, "the wrong sparse matrix")
        entries = len(csr.data)
        starts = indices(csr.indptr, entries + 1, self.rows + 1, dtype=np.int64)
        require((starts[1:] >= starts[:-1]).all(), "sparse rows that overlap")
        self.sparse = csr.shape[1]
        self.starts = self._held(starts)
        self.columns = self._held(indices(csr.indices, self.sparse, entries))
        self.values = self._held(floats(csr.data, entries))
        return self

    def choosing(self, rows: Array | None) -> Described:
        """The description, now of these rows alone, or still of all for None."""
        if rows is not None:
            self.chosen = self._held(indices(rows, self.rows, len(rows), dtype=np.int64))
            self.stop = len(rows)
        return self

    def runs(self, height: int) -> Iterator[int]:
        """The sizes of runs of its rows. The core sees only the run that was given last."""
        end = self.stop
        for first in range(0, end, height):
            self.first, self.stop = first, min(first + height, end)
            yield self.stop - first


def described(x: Matrix) -> Described:
    """The description of all the columns of a matrix."""
    return Described(x.rows).with_pieces(x.pieces).with_sparse(x)


def panels(pieces: Sequence[Any]) -> list[tuple[slice, Described]]:
    """The dense pieces in panels of columns, each with its place, so that a tile stays small."""
    if pieces and sum([piece.shape[1] for piece in pieces]) <= _PANEL:
        return [(slice(None), Described(len(pieces[0])).with_pieces(pieces))]
    found = []
    panel: list[Any] = []
    start = width = 0
    for piece in pieces:
        columns = piece.shape[1]
        for at in range(0, columns, _PANEL):
            panel.append(piece if columns <= _PANEL else piece[:, at : at + _PANEL])
            width += min(_PANEL, columns - at)
            if width >= _PANEL:
                found.append(
                    (slice(start, start + width), Described(len(piece)).with_pieces(panel))
                )
                panel, start, width = [], start + width, 0
    if panel:
        found.append((slice(start, start + width), Described(len(panel[0])).with_pieces(panel)))
    return found


def shifted_tiles(
    rows: int, pieces: Sequence[Array], shift: Array, factor: Array | None, height: int
) -> Iterator[tuple[slice, Array]]:
    """Runs of rows of the pieces, less `shift` and times `factor`, each written over the last."""
    width = sum(piece.shape[1] for piece in pieces)
    shift = floats(shift, width)
    factor = floats_or_none(factor, rows)
    each = panels(pieces)
    require(all(matrix.rows == rows for _, matrix in each), "columns of the wrong length")
    buffer = np.empty(min(height, rows) * width)
    for first in range(0, rows, height):
        stop = min(first + height, rows)
        tile = buffer[: width * (stop - first)].reshape(width, stop - first)
        for columns, matrix in each:
            matrix.first, matrix.stop = first, stop
            call("shift_columns", matrix, shift[columns], factor, tile[columns])
        yield slice(first, stop), tile.T


def no_bounds(columns: int) -> Array:
    """The least values and the greatest of columns that have no rows yet: 2 by `columns`."""
    bounds = np.empty((2, columns))
    bounds[0] = np.inf
    bounds[1] = -np.inf
    return bounds


def column_bounds(*pieces: Array) -> Array:
    """The least value of each column, and below it the greatest. NaN is passed over."""
    bounds = no_bounds(sum(piece.shape[1] for piece in pieces))
    for columns, matrix in panels(pieces):
        found = no_bounds(matrix.dense)
        call("measure_columns", matrix, found)
        bounds[:, columns] = found
    return np.where(bounds[0] <= bounds[1], bounds, np.nan)
