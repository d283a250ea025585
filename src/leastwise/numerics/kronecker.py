"""Sums over rows of Kronecker products, which are never formed for more than one column at once."""

from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array


def kronecker_sums(left: Array, right: Array, z: Any) -> Array:
    """The array S[k, j, c] = sum over rows i of left[i, k] * right[i, j] * z[i, c].

    `left` is n x K, `right` is n x J, and `z` is n x C, dense or CSR. The loop runs over the
    shorter of K and C, with one matrix product a turn. So the work beside S takes the memory of
    `left` or of `right`, and not that of n x K x J.
    """
    sums = np.empty((left.shape[1], right.shape[1], z.shape[1]))
    if z.shape[1] < left.shape[1]:
        dense = z if isinstance(z, np.ndarray) else z.toarray()
        for at, column in enumerate(dense.T):
            sums[:, :, at] = (left * column[:, None]).T @ right
    else:
        for at, column in enumerate(left.T):
            sums[at] = (z.T @ (right * column[:, None])).T
    return sums


def products_within_rows(z: Any) -> tuple[Any, Array]:
    """The products z[i, c] * z[i, d] for c <= d, with a column for each cell (c, d); and the cells.

    A cell is numbered c * C + d, for the C columns of `z`. The products are dense or CSR, as `z`
    is. If they are CSR, only the cells that some row has get a column.
    """
    width = z.shape[1]
    if isinstance(z, np.ndarray):
        first, second = np.triu_indices(width)
        return z[:, first] * z[:, second], first * width + second
    z = z.sorted_indices()
    counts = np.diff(z.indptr).astype(np.int64)
    entries = np.arange(z.nnz)
    partners = np.repeat(z.indptr[1:], counts) - entries  # itself, and the later ones of its row
    first = np.repeat(entries, partners)
    second = first + np.arange(len(first)) - np.repeat(np.cumsum(partners) - partners, partners)
    numbers = z.indices[first].astype(np.int64) * width + z.indices[second]
    cells, columns = np.unique(numbers, return_inverse=True)
    starts = np.append(0, np.cumsum(counts * (counts + 1) // 2))
    values = z.data[first] * z.data[second]
    return type(z)((values, columns, starts), shape=(z.shape[0], len(cells))), cells
