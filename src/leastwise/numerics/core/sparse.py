"""The border of `source/sparse.cpp`: products of CSR matrices with themselves."""

import ctypes

import numpy as np

from leastwise.numerics.arrays import Array, Sparse
from leastwise.numerics.core.library import aligned_zeros, call, floats, floats_or_none
from leastwise.numerics.core.matrices import Described
from leastwise.numerics.doubled import Doubled


def sparse_product(csr: Sparse, weights: Array | None) -> tuple[Array, Doubled]:
    """The upper triangle of S'WS in double-double, with the key a * columns + b for (a, b)."""
    rows, width = csr.shape
    by_row = Described(rows).with_csr(csr)
    by_column = Described(width).with_csr(csr.tocsc().T)
    lengths = np.diff(csr.indptr).astype(np.float64)
    room = int(min(lengths @ lengths, width * (width + 1) / 2))
    keys = np.empty(room, np.int64)
    values = np.empty((2, room))
    count = np.zeros(1, np.int64)
    weights = floats_or_none(weights, rows)
    call("multiply_sparse", by_row, by_column, weights, keys, values, room, count)
    return keys[: count[0]].copy(), Doubled(*values[:, : count[0]].copy())


class SparseSquare:
    """The matrix B' diag(inverse) B, which is never formed, for some CSR tables B side by side."""

    def __init__(self, tables: list[Sparse], inverse: Array) -> None:
        self._levels = len(inverse)
        self._inverse = floats(inverse, self._levels)
        self._tables = [Described(self._levels).with_csr(table) for table in tables]
        self._addresses = np.array([ctypes.addressof(each) for each in self._tables], np.uintp)

    def product(self, x: Array, levels: slice = slice(None)) -> Array:
        """The part of B' diag(inverse) B x that comes from a run of the rows of B, or from all."""
        height = sum(table.sparse for table in self._tables)
        columns = x.shape[1]
        pitch = (columns + 3) // 4 * 4 if columns > 1 else 1
        padded, result = aligned_zeros(2, height, pitch)
        padded[:, :columns] = floats(x, height, columns)
        first, stop, _ = levels.indices(self._levels)
        tables = self._addresses, len(self._tables)
        call("apply_square", *tables, first, stop, self._inverse, padded, pitch, result)
        return np.asarray(result[:, :columns])
