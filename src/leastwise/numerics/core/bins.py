"""The border of `source/bins.cpp`: products of a sparse matrix with a block-diagonal one."""

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.library import call, floats, indices, writable


class Pattern:
    """The entries of a matrix B that has a block of rows for each level.

    Values in this pattern have the shape (rows of a block, entries). A block-diagonal matrix S has
    the shape (height, size), in which each row holds only the part that lies in its own block.
    """

    def __init__(self, counts: Array, columns: Array, height: int, size: int) -> None:
        """`counts` has the number of entries of each level, and `columns` the column of each."""
        counts = indices(counts, len(columns) + 1, len(counts), dtype=np.int64)
        starts = np.append(0, np.cumsum(counts))
        self._entries = int(starts[-1])
        columns = indices(columns, height, self._entries)
        places = indices(columns % size, size, self._entries)
        self._arguments = starts, len(counts), columns, places
        self._shape = height, size

    def subtract(self, a: Array, b: Array, s: Array) -> None:
        """The step S -= A'B."""
        shape = len(b), self._entries
        values = floats(a, *shape), floats(b, *shape)
        result = writable(s, *self._shape)
        call("subtract_in_bins", *self._arguments, len(b), *values, self._shape[1], result)

    def multiply(self, b: Array, s: Array) -> Array:
        """The entries of B S that lie in the pattern, for a symmetric S."""
        product = np.empty((len(b), self._entries))
        values = floats(b, *product.shape), self._shape[1], floats(s, *self._shape)
        call("multiply_in_bins", *self._arguments, len(b), *values, product)
        return product
