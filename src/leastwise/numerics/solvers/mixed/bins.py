"""The layout of the random effects that are left once the largest factor is eliminated.

Their matrix links two levels only if a chain of rows does. So it is block diagonal: one large block
if the factors are crossed, and a small one for each outermost level if they are nested. The blocks
are packed into *bins* of one size. A matrix is held with the shape (bins * size, size).
"""

from typing import NamedTuple

import numpy as np

from leastwise import limits
from leastwise.numerics.arrays import Array
from leastwise.numerics.blas import scipy_module

_LEAST_FOR_LAPACK = 32  # smaller bins are inverted all in one call


class Pair(NamedTuple):
    """The block Z_k'W Z_l of two factors k < l, by the cells in which their levels meet."""

    factors: tuple[int, int]
    levels: Array  # 2 x cells
    sums: Array  # cells x columns of k x columns of l


class Bins:
    """The column of each effect of the later factors, and arithmetic on matrices in that layout."""

    def __init__(self, shapes: list[tuple[int, int]], pairs: list[Pair]) -> None:
        """`shapes` has the levels and the columns of each factor, the eliminated one first."""
        firsts = np.cumsum([0, *(levels for levels, _ in shapes)])
        linked = _components(firsts, pairs)[firsts[1] :]
        widths = np.concatenate([np.full(levels, width) for levels, width in shapes[1:]])
        sizes = np.bincount(linked, widths).astype(np.int64)
        self.size = int(sizes.max())
        remedy = "Give a small group as a term, with C(...), or absorb the groups."
        limits.LINKED_EFFECTS.check(self.size, "The model", remedy)
        starts, end = _packed(sizes.tolist(), self.size)
        self.height = -(-end // self.size) * self.size
        limits.LINKED_BYTES.check(8 * self.height * self.size, "The model", remedy)
        order = np.argsort(linked, kind="stable")
        before = np.empty_like(widths)
        before[order] = np.cumsum(widths[order]) - widths[order]
        columns = before + (starts - (np.cumsum(sizes) - sizes))[linked]
        # For each later factor, the columns of its effects: levels x columns.
        self.places = [
            each[:, None] + np.arange(width)
            for each, (_, width) in zip(
                np.split(columns, firsts[2:-1] - firsts[1]), shapes[1:], strict=True
            )
        ]

    def at(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The index of the blocks with these rows (cells x a) and columns (cells x b)."""
        return rows[:, :, None], columns[:, None, :] % self.size

    def stacked(self, matrix: Array) -> Array:
        """A view of a matrix of `height` rows as bins x size x columns."""
        return matrix.reshape(-1, self.size, matrix.shape[1])

    def transposed(self, matrix: Array) -> Array:
        """The transpose of a block-diagonal matrix."""
        return self.stacked(matrix).transpose(0, 2, 1).reshape(matrix.shape)

    def times(self, matrix: Array, columns: Array) -> Array:
        """The product of a block-diagonal matrix and some dense columns."""
        return np.asarray(self.stacked(matrix) @ self.stacked(columns)).reshape(columns.shape)

    def by_roots(self, roots: list[Array], matrix: Array) -> Array:
        """The product L @ matrix, where L repeats each factor's root for each of its levels."""
        result = np.zeros(matrix.shape)
        for root, places in zip(roots, self.places, strict=True):
            rows = matrix[places]
            result[places] = rows * root if len(root) == 1 else root @ rows
        return result

    def inverse_with_identity(self, matrix: Array) -> tuple[Array, float]:
        """The inverse of I + matrix, and the log of its determinant. `matrix` is overwritten."""
        matrix[np.arange(self.height), np.arange(self.height) % self.size] += 1.0
        blocks = self.stacked(matrix)
        if self.size < _LEAST_FOR_LAPACK:
            log_determinant = float(np.linalg.slogdet(blocks)[1].sum())
            return np.linalg.inv(blocks).reshape(matrix.shape), log_determinant
        lapack = scipy_module("linalg.lapack")
        log_determinant = 0.0
        for block in blocks:
            factor, failed = lapack.dpotrf(block.T, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError
            log_determinant += 2 * float(np.log(factor.diagonal()).sum())
            triangle = lapack.dpotri(factor, overwrite_c=True)[0]
            block[:] = triangle + triangle.T
            block.flat[:: self.size + 1] /= 2
        return matrix, log_determinant


def _components(firsts: Array, pairs: list[Pair]) -> Array:
    """The connected component of every level. `firsts` has the number of each factor's first."""
    from scipy import sparse

    ends = np.hstack([each.levels + firsts[list(each.factors)][:, None] for each in pairs])
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(firsts[-1],) * 2)
    labels = scipy_module("sparse.csgraph").connected_components(graph, directed=False)[1]
    return np.asarray(labels)


def _packed(sizes: list[int], room: int) -> tuple[Array, int]:
    """The first column of each block, and the end of the last. No block straddles two bins."""
    starts = []
    end = 0
    for size in sizes:
        if end % room + size > room:
            end += room - end % room
        starts.append(end)
        end += size
    return np.array(starts), end
