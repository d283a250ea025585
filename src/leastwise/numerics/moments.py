"""The weighted Gram matrix of [X, y, 1], which is all that least squares needs of the rows.

The Gram matrices of two sets of rows add up to that of both. `summarise` computes one for a block
of rows, in float64 or in double-double, and `summarise_split` at a precision in between.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leastwise.numerics import slices
from leastwise.numerics.arrays import EPSILON, Array, Sparse, power_of_two, sum_in_pairs
from leastwise.numerics.doubled import DOUBLED_EPSILON, Doubled, two_sum
from leastwise.numerics.groups import can_cross, group_products
from leastwise.numerics.matrix import RUN_ROWS, Matrix, cached_height
from leastwise.numerics.split import split_square

# Bounds on the relative error of a sum of products. BLAS adds runs of a few hundred terms, whose
# errors line up when a column repeats few values; the accuracy tests hold that worst case.
_PLAIN_NOISE = RUN_ROWS / 4 * EPSILON
_PRECISE_NOISE = 16 * DOUBLED_EPSILON
_SLICED_ROWS = 1024  # the rows in one double-double product
_NARROW = 48  # the most dense columns for which `_narrow` is used

_Blocks = tuple[Doubled, Doubled | None, Doubled | None]  # dense, mixed and sparse, as in Moments


@dataclass(frozen=True)
class Moments:
    """The Gram matrix Z'WZ of Z = [X - shift, y - shift, 1].

    It is held in three blocks, so that the products of sparse columns stay sparse.
    """

    rows: int
    shift: Array  # for each term, then for y; zero for sparse columns
    order: Array  # the place in the model of each column, dense ones first, as in Matrix
    dense: Doubled  # the dense columns, y and the ones, by themselves
    mixed: Doubled | None  # sparse columns by dense ones: the group sums of a category
    sparse: Doubled | None  # sparse columns by themselves
    noise: float  # a bound on the relative rounding error of the sums
    precise: bool  # whether the sums were made to more digits than float64 has
    log_weights: float = 0.0  # the sum of log(w), where a likelihood will need it

    def merge(self, other: Moments) -> Moments:
        """The moments of both sets of rows, which must share one shift."""
        return replace(
            self,
            rows=self.rows + other.rows,
            dense=self.dense.plus_by_rows(other.dense),
            mixed=self.mixed and other.mixed and self.mixed + other.mixed,
            sparse=self.sparse and other.sparse and self.sparse + other.sparse,
            noise=max(self.noise, other.noise),
            log_weights=self.log_weights + other.log_weights,
        )

    @classmethod
    def of_products(cls, rows: int, shift: Array, products: Doubled, log_weights: float) -> Moments:
        """The moments of a whole Gram matrix that was summed in double-double."""
        order = np.arange(len(shift) - 1)
        return cls(rows, shift, order, products, None, None, _PRECISE_NOISE, True, log_weights)

    @property
    def finite(self) -> bool:
        sparse_part = 0.0 if self.sparse is None else self.sparse.hi.diagonal().sum()
        return bool(np.isfinite(self.dense.hi.trace() + sparse_part))

    @property
    def weight(self) -> float:
        return float(self.dense.hi[-1, -1])

    def products(self) -> Doubled:
        """The whole Gram matrix, with the terms in model order, then y, then the ones."""
        if self.mixed is None or self.sparse is None:
            return self.dense
        width = len(self.order)
        dense_width = self.dense.shape[0] - 2
        dense_at = np.append(self.order[:dense_width], [width, width + 1])
        sparse_at = self.order[dense_width:]
        whole = Doubled.zeros(width + 2, width + 2)
        whole[np.ix_(dense_at, dense_at)] = self.dense
        whole[np.ix_(sparse_at, dense_at)] = self.mixed
        whole[np.ix_(dense_at, sparse_at)] = self.mixed.T
        for target, source in ((whole.hi, self.sparse.hi), (whole.lo, self.sparse.lo)):
            entries = source.tocoo()  # type: ignore[union-attr]
            target[sparse_at[entries.row], sparse_at[entries.col]] = entries.data
        return whole

    def in_basis(self, basis: Array) -> Array:
        """The weighted Gram matrix of the columns [1, X - shift] @ basis."""
        ones_first = np.append(-1, np.arange(len(self.order)))
        products = self.products()[np.ix_(ones_first, ones_first)]
        if not self.precise:
            return np.asarray(basis.T @ products.hi @ basis)
        size = power_of_two(np.sqrt(np.diag(products.hi)))[:, None]
        scaled = Doubled(basis * size)
        balanced = products.scaled(1 / (size * size.T))
        return np.asarray(slices.product(scaled, slices.product(balanced, scaled)).hi)

    def squared_errors(self, coef: Array, anchor: Doubled) -> Array:
        """The sum of w (y - anchor - (x - shift) @ coef)^2, for each column of `coef`."""
        products = self.products()
        count = coef.shape[1]
        offset = -(anchor - self.shift[-1])
        mix = Doubled(np.vstack([-coef, np.ones(count), offset.hi]))
        mix.lo[-1] = offset.lo
        if self.precise:
            size = power_of_two(np.sqrt(np.diag(products.hi)))[:, None]
            mix = mix.scaled(size)
            products = products.scaled(1 / (size * size.T))
            errors = (slices.product(products, mix) * mix).sum().hi
        else:
            errors = np.einsum("ij,ij->j", products.hi @ mix.hi, mix.hi)
        return np.asarray(np.maximum(errors, 0.0))


def choose_shift(matrix: Matrix, y: Array) -> Array:
    """A central value for each dense column and for y, judged from the leading rows.

    Each value has few significant bits, so integers stay integers when it is subtracted. It is zero
    where the mean is within the spread, since centring would then gain nothing.
    """
    head = np.column_stack([*(piece[:512] for piece in matrix.rounded_pieces()), y[:512]])
    head = head.astype(np.float64)
    deviation = head - head[0]
    mean = head[0] + deviation.mean(axis=0)
    spread = deviation.std(axis=0)
    grid = power_of_two(spread) / 2
    centre = np.where(spread > 0, np.round(mean / grid) * grid, mean)
    shift = np.zeros(matrix.width + 1)
    shift[np.append(matrix.dense_at, -1)] = np.where(np.abs(mean) > spread, centre, 0.0)
    return shift


def summarise(
    matrix: Matrix, y: Array, weights: Array | None, shift: Array, precise: bool
) -> Moments:
    """The moments of a block of rows: in double-double if `precise`, and otherwise in float64."""
    if precise:
        dense, mixed, sparse = _precise(matrix, y, weights, shift)
        return Moments(matrix.rows, shift, matrix.order, dense, mixed, sparse, _PRECISE_NOISE, True)
    return _plain(matrix, y, weights, shift)


def summarise_each(
    matrix: Matrix,
    y: Array,
    weights: Array | None,
    shift: Array,
    precise: bool,
    subsets: list[Array],
) -> list[Moments]:
    """The moments of each of several subsets of a block's rows, such as folds.

    For a small subset, the Python calls cost more than the arithmetic. So dense rows are shifted
    and weighted once, for all the subsets.
    """
    if precise or not matrix.is_dense or len(subsets) == 1:
        return [summarise(*_taken(matrix, y, weights, rows), shift, precise) for rows in subsets]
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    z = np.empty((len(y), matrix.width + 2))
    for rows, tile in matrix.tiles(shift, None if weights is None else root):
        z[rows, :-2] = tile
    z[:, -2] = (y - shift[-1]) * root
    z[:, -1] = root
    squares = (Doubled(_square(z, rows)) for rows in subsets)
    return [
        Moments(len(rows), shift, matrix.order, square, None, None, _PLAIN_NOISE, False)
        for rows, square in zip(subsets, squares, strict=True)
    ]


def _taken(
    matrix: Matrix, y: Array, weights: Array | None, rows: Array
) -> tuple[Matrix, Array, Array | None]:
    """The matrix, target and weights of these rows, without a copy if they are all the rows."""
    if len(rows) == len(y):
        return matrix, y, weights
    return matrix.take(rows), y[rows], None if weights is None else weights[rows]


def _square(z: Array, rows: Array) -> Array:
    """The Gram matrix z[rows]' z[rows], summed in short runs to limit its rounding error."""
    total = np.zeros((z.shape[1],) * 2)
    for start in range(0, len(rows), 4 * RUN_ROWS):
        run = z.take(rows[start : start + 4 * RUN_ROWS], axis=0)
        total += run.T @ run
    return total


def summarise_split(matrix: Matrix, y: Array, shift: Array) -> Moments:
    """The moments of dense rows without weights, to about 21 digits, by the method of `split`."""
    whole = matrix.with_columns(np.column_stack([y, np.ones(len(y))]))
    dense, noise = split_square(whole, np.append(shift, 0.0), _PLAIN_NOISE)
    return Moments(matrix.rows, shift, matrix.order, dense, None, None, noise, precise=True)


def _by_runs(left: Array, right: Array) -> Array:
    """The product left' right, for a `left` with few columns, as a sum over short runs of rows.

    BLAS would add up so thin a product in one long sum, with a larger rounding error. The columns
    of `left` go one at a time, because a matrix product would first copy all of `right`.
    """
    runs = max(len(left) // RUN_ROWS, 1)
    height = len(left) // runs
    vectors = left.reshape(runs, 1, height, left.shape[1]).transpose(0, 3, 1, 2)
    return np.asarray((vectors @ right.reshape(runs, 1, height, right.shape[1])).sum(axis=0)[:, 0])


def _plain(matrix: Matrix, y: Array, weights: Array | None, shift: Array) -> Moments:
    """The moments of a block of rows, in float64."""
    width = matrix.dense_width
    root = None if weights is None else np.sqrt(weights)
    edge = np.empty((matrix.rows, 2), order="F")  # the columns y - shift and 1
    np.subtract(y, shift[-1], out=edge[:, 0])
    edge[:, 1] = 1.0 if root is None else root
    if root is not None:
        edge[:, 0] *= root
    whole = None if matrix.is_dense else np.empty((matrix.rows, width + 2))
    if 1 < width <= _NARROW:
        total = _narrow(matrix, shift, root, edge, whole)
    else:
        total = _by_syrk(matrix, shift, root, edge, whole)
    target, ones = edge.T
    total[-2, -2] = np.sum(target * target)
    total[-1, -2] = np.sum(target if root is None else target * ones)
    total[-1, -1] = matrix.rows if root is None else np.sum(ones * ones)
    total[:-2, -2:] = total[-2:, :-2].T
    total[-2, -1] = total[-1, -2]
    if whole is not None:
        whole[:, -2:] = edge
    moments = Moments(
        matrix.rows, shift, matrix.order, Doubled(total), None, None, _PLAIN_NOISE, False
    )
    if whole is None:
        return moments
    if matrix.groups and can_cross(matrix.groups):
        mixed, square, longest_sum = group_products(matrix.groups, whole, root)
    else:
        mixed, square, longest_sum = _sparse_products(matrix.sparse, whole, root)
    noise = _PLAIN_NOISE * max(1.0, longest_sum / RUN_ROWS)
    return replace(moments, mixed=Doubled(mixed), sparse=Doubled(square, square * 0.0), noise=noise)


def _by_syrk(
    matrix: Matrix, shift: Array, root: Array | None, edge: Array, whole: Array | None
) -> Array:
    """The products of the dense columns with each other and with `edge`, by BLAS's syrk.

    `edge` is sqrt(W) [y - shift, 1]. The result is (columns + 2) square, and its last two columns
    are left at zero. If `whole` is given, the shifted and weighted dense columns are copied to it.
    """
    total = np.zeros((matrix.dense_width + 2,) * 2)
    for rows, tile in matrix.tiles(shift, root):
        total[:-2, :-2] += tile.T @ tile  # NumPy sees the symmetry and calls syrk
        total[-2:, :-2] += _by_runs(edge[rows], tile)
        if whole is not None:
            whole[rows, :-2] = tile
    return total


def _narrow(
    matrix: Matrix, shift: Array, root: Array | None, edge: Array, whole: Array | None
) -> Array:
    """The same result as `_by_syrk`, by many small general products: faster for few columns."""
    width = matrix.dense_width
    count = -(-matrix.rows // RUN_ROWS)
    squares = np.empty((count, width, width))
    edges = np.empty((count, 2, width))
    for rows, tile in matrix.tiles(shift, root, cached_height(width)):
        runs = max(len(tile) // RUN_ROWS, 1)
        at = rows.start // RUN_ROWS
        x = tile.reshape(runs, -1, width)
        tile_runs = slice(at, at + runs)
        # Without its first column the product is not symmetric, so NumPy does not call syrk.
        np.matmul(x.mT, x[:, :, 1:], out=squares[tile_runs, :, 1:])
        np.matmul(x.mT[:, :1], x[:, :, :1], out=squares[tile_runs, :1, :1])
        np.matmul(edge[rows].reshape(runs, -1, 2).mT, x, out=edges[tile_runs])
        if whole is not None:
            whole[rows, :-2] = tile
    squares[:, 1:, 0] = 0.0
    total = np.zeros((width + 2, width + 2))
    upper = np.triu(sum_in_pairs(squares))
    total[:-2, :-2] = upper + np.triu(upper, 1).T
    total[-2:, :-2] = sum_in_pairs(edges)
    return total


def _sparse_products(sparse: Sparse, dense: Array, root: Array | None) -> tuple[Array, Sparse, int]:
    """The blocks S'WX and S'WS for CSR columns S, and the length of the longest sum.

    `dense` is sqrt(W) X, as in `group_products`.
    """
    if root is not None:
        sparse = slices.with_values(sparse, sparse.data * np.repeat(root, np.diff(sparse.indptr)))
    longest_sum = int(np.bincount(sparse.indices, minlength=1).max())
    return sparse.T @ dense, (sparse.T @ sparse).tocsr(), longest_sum


def _precise(matrix: Matrix, y: Array, weights: Array | None, shift: Array) -> _Blocks:
    """The dense, mixed and sparse blocks of the Gram matrix, in double-double."""
    root = None if weights is None else Doubled(weights).sqrt()
    width = matrix.dense_width + 2
    if (sparse := matrix.sparse) is None:
        total = Doubled.zeros(width, width)
        for start in range(0, matrix.rows, _SLICED_ROWS):
            tile = _exact_rows(matrix, y, root, shift, slice(start, start + _SLICED_ROWS))
            total = total + slices.square(slices.dense_slices(tile))
        return total, None, None
    values = Doubled(sparse.data)
    if root is not None:
        values = root[np.repeat(np.arange(matrix.rows), np.diff(sparse.indptr))] * sparse.data
    left = slices.sparse_slices(sparse, values)
    right = slices.dense_slices(_exact_rows(matrix, y, root, shift, slice(None)))
    return slices.square(right), slices.cross(left, right), slices.square(left)


def _exact_rows(
    matrix: Matrix, y: Array, root: Doubled | None, shift: Array, rows: slice
) -> Doubled:
    """Some rows of sqrt(W) [X - shift, y - shift, 1] in double-double, for the dense columns X."""
    target = y[rows, None]
    columns = [*(piece[rows] for piece in matrix.rounded_pieces()), target, np.ones_like(target)]
    values = np.empty((len(target), matrix.dense_width + 2), order="F")
    np.concatenate(columns, axis=1, out=values)
    dense_shift = np.concatenate([shift[matrix.dense_at], [shift[-1], 0.0]])
    if dense_shift.any():
        tile = Doubled(*two_sum(values, -dense_shift))
    else:
        tile = Doubled(values, np.zeros_like(values))
    start = 0
    for piece in matrix.pieces:
        place = np.s_[:, start : start + piece.shape[1]]
        if isinstance(piece, Doubled):
            tile[place] = tile[place] + piece.lo[rows]
        start += piece.shape[1]
    return tile if root is None else tile * root[rows, None]
