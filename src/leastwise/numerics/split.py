"""Gram matrices and residual products that are about 20 bits more accurate than float64's.

Each value of X - shift is split into a head and a tail. The head is the value rounded to a multiple
of a power of two, which is called the column's grid. The tail is the small remainder. Products of
heads, and their sums, fit in 53 bits, so BLAS computes them exactly. Only the products with a tail
are rounded, and those are 2^-20 of the whole. The cost is a few times that of plain float64.
`slices` takes the same idea to full double-double precision.

`split_square` gives the Gram matrix. `residual_products` gives X'Wr, for iterative refinement, and
`rounded_products` is its plain float64 counterpart for well-conditioned problems.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.numerics.arrays import (
    EPSILON,
    Array,
    aligned_empty,
    column_bounds,
    power_of_two,
    sum_in_pairs,
)
from leastwise.numerics.doubled import Doubled, two_sum
from leastwise.numerics.matrix import Matrix, cached_height
from leastwise.numerics.slices import with_values

# A sum over 2^11 rows of the products of two 21-bit heads fits in 53 bits.
_SQUARE_ROWS = 1 << 11
_SQUARE_BITS = 21
# By the Cauchy-Schwarz inequality, the inner product of two vectors of heads is exact if the grid
# of each is this share of its Euclidean length.
LENGTH_SHARE = 2.0**-25
_FOLD = 256  # the number of short rows that are viewed as one long row
_RUN_ROWS = 64  # the rows in each partial sum of `rounded_products`
# The rounding error of X'r in `rounded_products`, relative to |X| |r|. It is small because the
# partial sums are short, and their terms have mixed signs.
PRODUCT_NOISE = _RUN_ROWS / 16 * EPSILON


class _SplitTile(NamedTuple):
    """Some rows of X - shift, as head + tail. The next tile overwrites both arrays."""

    rows: slice
    head: Array
    tail: Array


def _coarse_enough(grid: Array, shift: Array) -> Array:
    """The grid raised to a power of two that is no finer than the precision of the shift."""
    return power_of_two(np.maximum(grid, np.abs(shift) * 2.0**-50))


def _on_grid(values: Array, grid: Array | float) -> Array:
    """The values rounded to multiples of `grid`."""
    return np.asarray(np.round(values / grid) * grid)


def _split_tiles(matrix: Matrix, shift: Array, grid: Array, height: int) -> Iterator[_SplitTile]:
    """The dense columns of X - shift, split into heads and tails, `height` rows at a time.

    `shift` and `grid` have an entry for each dense column only.
    """
    rounder = 1.5 * 2.0**52 * grid  # adding it rounds to the grid
    on_grid = _on_grid(shift, grid)
    constants = np.array([rounder, rounder - on_grid, shift - on_grid])
    folded = np.tile(constants, _FOLD)
    buffers = None
    for rows, tile in matrix.tiles(np.zeros(matrix.width), height=height):
        if buffers is None:
            buffers = [
                aligned_empty(tile.shape, "C" if tile.flags.c_contiguous else "F") for _ in range(2)
            ]
        head = buffers[0][: len(tile)]
        tail = buffers[1][: len(tile)]
        if tile.size and tile.flags.c_contiguous and len(tile) % _FOLD == 0:
            # Taking many short rows as one long one spares NumPy a loop for each.
            shape = -1, folded.shape[1]
            _split(tile.reshape(shape), folded, head.reshape(shape), tail.reshape(shape))
        else:
            _split(tile, constants, head, tail)
        _add_low_halves(matrix, rows, tail)
        yield _SplitTile(rows, head, tail)


def _split(values: Array, constants: Array, head: Array, tail: Array) -> None:
    """A step that writes the heads and the tails of values - shift into the given arrays."""
    rounder, shifted_rounder, off_grid = constants
    np.add(values, shifted_rounder, out=head)
    np.subtract(head, shifted_rounder, out=tail)  # the values, rounded to the grid
    np.subtract(values, tail, out=tail)
    head -= rounder
    if off_grid.any():
        tail -= off_grid


def _add_low_halves(matrix: Matrix, rows: slice, tail: Array) -> None:
    """A step that adds the low parts of any double-double columns to their tails."""
    start = 0
    for piece in matrix.pieces:
        if isinstance(piece, Doubled):
            tail[:, start : start + piece.shape[1]] += piece.lo[rows]
        start += piece.shape[1]


def split_square(matrix: Matrix, shift: Array, plain_noise: float) -> tuple[Doubled, float]:
    """The Gram matrix (X - shift)'(X - shift) of a dense X, and a bound on its relative error.

    `plain_noise` is the bound that holds for the same sums in plain float64.
    """
    low, high = np.hstack([column_bounds(piece) for piece in matrix.rounded_pieces()])
    grid = _coarse_enough(np.maximum(high - shift, shift - low) * 2.0**-_SQUARE_BITS, shift)
    total = Doubled.zeros(matrix.width, matrix.width)
    small = np.zeros((matrix.width,) * 2)
    for _, head, tail in _split_tiles(matrix, shift, grid, _SQUARE_ROWS):
        total = total + head.T @ head
        head *= 2
        head += tail
        small += head.T @ tail
    total = total + (small + small.T) / 2
    size = np.sqrt(np.diag(total.hi) / matrix.rows)
    tails = np.minimum(grid[size > 0] / size[size > 0], 1.0)  # relative to each column's size
    return total, plain_noise * float(tails.max())


class ExactFit(NamedTuple):
    """Coefficients split for an accurate residual r = share * y - anchor - (x - shift) @ coef."""

    share: float  # 1 for a fit of y, and 0 for a combination of terms that should vanish
    anchor: Doubled
    coef: Array
    head: Array  # the part of `coef` whose products with the heads of a row add up exactly
    spacing: float  # the grid of the weighted residual


def exact_fit(
    coef: Array, anchor: Doubled, share: float, grid: Array, residual_length: float
) -> ExactFit:
    """The `ExactFit` of these coefficients, for columns with the grids from `length_grid`.

    No value exceeds the length of its column, so the sum of |coef| times those lengths bounds every
    partial sum along a row. That bound sets how many bits the heads of `coef` may keep.
    `residual_length` is the approximate length of the vector of weighted residuals.
    """
    unit = power_of_two(np.abs(coef) @ grid / LENGTH_SHARE) * 2.0**-51
    spacing = float(power_of_two(np.array(residual_length)) * LENGTH_SHARE)
    return ExactFit(share, anchor, coef, _on_grid(coef, unit / grid), spacing)


def length_grid(lengths: Array, shift: Array) -> Array:
    """The grid of each column of X - shift, from the column's Euclidean length over all rows."""
    return _coarse_enough(lengths * LENGTH_SHARE, shift)


def residual_products(
    matrix: Matrix, y: Array, weights: Array | None, shift: Array, grid: Array, fits: list[ExactFit]
) -> Doubled:
    """The products [(X - shift)'Wr, 1'Wr, r'Wr] of each fit's residual r: fits by (terms + 2).

    The rounding error of r is relative to r itself, however much cancels in computing it.
    """
    at = matrix.dense_at
    width = matrix.width
    sparse = None if matrix.is_dense else _split_sparse(matrix, grid[matrix.sparse_at])
    targets = [_target(fit, y, matrix.sparse_at, sparse) for fit in fits]
    coefs = [(fit.head[at], fit.coef[at] - fit.head[at], fit.coef[at]) for fit in fits]
    exact, small = np.zeros((2, len(fits), width + 2))
    by_head, by_tail = np.zeros((2, len(fits), len(at)))
    coarse, fine = np.empty((2, len(fits), matrix.rows))
    for rows, head, tail in _split_tiles(matrix, shift[at], grid[at], cached_height(len(at))):
        for k, (fit, target, (upper, lower, coef)) in enumerate(
            zip(fits, targets, coefs, strict=True)
        ):
            residual = target.hi[rows] - head @ upper
            residual += target.lo[rows] - head @ lower - tail @ coef
            weighted = residual if weights is None else residual * weights[rows]
            small[k, -1] += weighted @ residual
            rounder = 1.5 * 2.0**52 * fit.spacing
            residual_head = coarse[k, rows]
            np.subtract(weighted + rounder, rounder, out=residual_head)
            by_head[k] += residual_head @ head
            by_tail[k] += (
                np.subtract(weighted, residual_head, out=fine[k, rows]) @ head + weighted @ tail
            )
    exact[:, at] = by_head
    small[:, at] = by_tail
    exact[:, -2] = coarse.sum(axis=1)
    small[:, -2] = fine.sum(axis=1)
    if sparse is not None:
        heads, tails = sparse
        exact[:, matrix.sparse_at] = [heads.sparse_sums(each) for each in coarse]
        small[:, matrix.sparse_at] = [heads.sparse_sums(each) for each in fine]
        if tails is not None:
            small[:, matrix.sparse_at] += [tails.sparse_sums(each) for each in coarse + fine]
    return Doubled(*two_sum(exact, small))


def _split_sparse(matrix: Matrix, grid: Array) -> tuple[Matrix, Matrix | None]:
    """The heads and the tails of the sparse columns. The tails are None for plain indicators."""
    if matrix.groups and all(group.values is None for group in matrix.groups):
        return matrix, None
    whole: Any = matrix.sparse
    head = _on_grid(whole.data, grid[whole.indices])
    heads = with_values(whole, head)
    tails = with_values(whole, whole.data - head)
    return replace(matrix, csr=heads, groups=()), replace(matrix, csr=tails, groups=())


def _target(
    fit: ExactFit, y: Array, at: Array, sparse: tuple[Matrix, Matrix | None] | None
) -> Doubled:
    """The part of the target left to the dense columns: share * y - anchor - the sparse terms."""
    if sparse is None:
        high, low = two_sum(y if fit.share else np.zeros(len(y)), -fit.anchor.hi)
        return Doubled(high, low - fit.anchor.lo)
    heads, tails = sparse
    left = Doubled(*two_sum(fit.share * y, -heads.sparse_dot(fit.head[at]))) - fit.anchor
    rest = heads.sparse_dot(fit.coef[at] - fit.head[at])
    if tails is not None:
        rest += tails.sparse_dot(fit.coef[at])
    return Doubled(left.hi, left.lo - rest)


def rounded_products(
    matrix: Matrix, y: Array, weights: Array | None, shift: Array, fits: list[ExactFit]
) -> Doubled:
    """The same products as `residual_products`, in plain float64 and a third of the time.

    The matrix must be dense. `PRODUCT_NOISE` bounds the rounding error.
    """
    width = matrix.width
    count = -(-matrix.rows // _RUN_ROWS)
    residuals = np.array([fit.share * y - fit.anchor.hi - fit.anchor.lo for fit in fits])
    weighted = residuals if weights is None else np.empty_like(residuals)
    products = np.zeros((count, len(fits), width))
    coef = np.array([fit.coef for fit in fits])
    for rows, tile in matrix.tiles(shift, height=cached_height(width)):
        residuals[:, rows] -= coef @ tile.T
        if weights is not None:
            np.multiply(residuals[:, rows], weights[rows], out=weighted[:, rows])
        runs = len(tile) // _RUN_ROWS if len(tile) % _RUN_ROWS == 0 else 1
        by_run = weighted[:, rows].reshape(len(fits), runs, -1)
        at = rows.start // _RUN_ROWS
        np.matmul(
            by_run.swapaxes(0, 1), tile.reshape(runs, -1, width), out=products[at : at + runs]
        )
    sums = [weighted.sum(axis=1), np.einsum("ij,ij->i", weighted, residuals)]
    return Doubled(np.column_stack([sum_in_pairs(products), *sums]))
