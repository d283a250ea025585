"""Products that are some 20 bits better than float64's, for a few times its cost.

A tile of X - shift is split into a head, which lies on a coarse grid, and the small tail that is
left. Products of heads, and their sums, fit in 53 bits, so BLAS computes them exactly. Only the
products with a tail are rounded, and those are 2^-20 of the whole.

Residuals and their products with the columns in plain float64, for a mild problem.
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

_SQUARE_ROWS, _SQUARE_BITS = 1 << 11, 21  # two heads and a count of rows make 53 bits
# By Cauchy and Schwarz, a sum of products is exact if both grids are this share of a length.
LENGTH_SHARE = 2.0**-25
_FOLD = 256


class _SplitTile(NamedTuple):
    """head + tail is exactly these rows of X - shift. Both are reused for the next tile."""

    rows: slice
    head: Array
    tail: Array


def _coarse_enough(grid: Array, shift: Array) -> Array:
    """No finer than the shift itself can be written."""
    return power_of_two(np.maximum(grid, np.abs(shift) * 2.0**-50))


def _on_grid(values: Array, grid: Array | float) -> Array:
    return np.asarray(np.round(values / grid) * grid)


def _split_tiles(matrix: Matrix, shift: Array, grid: Array, height: int) -> Iterator[_SplitTile]:
    """The dense columns. `shift` and `grid` are those of the dense columns alone."""
    rounder = 1.5 * 2.0**52 * grid  # adding it rounds to the grid
    on_grid = _on_grid(shift, grid)
    constants = np.array([rounder, rounder - on_grid, shift - on_grid])
    folded, buffers = np.tile(constants, _FOLD), None
    for rows, tile in matrix.tiles(np.zeros(matrix.width), height=height):
        if buffers is None:
            buffers = [
                aligned_empty(tile.shape, "C" if tile.flags.c_contiguous else "F") for _ in range(2)
            ]
        head, tail = buffers[0][: len(tile)], buffers[1][: len(tile)]
        if tile.size and tile.flags.c_contiguous and len(tile) % _FOLD == 0:
            # Taking many short rows as one long one spares NumPy a loop for each.
            shape = -1, folded.shape[1]
            _split(tile.reshape(shape), folded, head.reshape(shape), tail.reshape(shape))
        else:
            _split(tile, constants, head, tail)
        _add_low_halves(matrix, rows, tail)
        yield _SplitTile(rows, head, tail)


def _split(values: Array, constants: Array, head: Array, tail: Array) -> None:
    rounder, shifted_rounder, off_grid = constants
    np.add(values, shifted_rounder, out=head)
    np.subtract(head, shifted_rounder, out=tail)  # the values, rounded to the grid
    np.subtract(values, tail, out=tail)
    head -= rounder
    if off_grid.any():
        tail -= off_grid


def _add_low_halves(matrix: Matrix, rows: slice, tail: Array) -> None:
    start = 0
    for piece in matrix.pieces:
        if isinstance(piece, Doubled):
            tail[:, start : start + piece.shape[1]] += piece.lo[rows]
        start += piece.shape[1]


def split_square(matrix: Matrix, shift: Array, plain_noise: float) -> tuple[Doubled, float]:
    """(X - shift)'(X - shift) of a dense matrix, and the bound on its relative error."""
    low, high = np.hstack([column_bounds(piece) for piece in matrix.rounded_pieces()])
    grid = _coarse_enough(np.maximum(high - shift, shift - low) * 2.0**-_SQUARE_BITS, shift)
    total, small = Doubled.zeros(matrix.width, matrix.width), np.zeros((matrix.width,) * 2)
    for _, head, tail in _split_tiles(matrix, shift, grid, _SQUARE_ROWS):
        total = total + head.T @ head
        head *= 2
        head += tail
        small += head.T @ tail
    total = total + (small + small.T) / 2
    size = np.sqrt(np.diag(total.hi) / matrix.rows)
    tails = np.minimum(grid[size > 0] / size[size > 0], 1.0)  # each against its column
    return total, plain_noise * float(tails.max())


class ExactFit(NamedTuple):
    """The residual r = share * y - anchor - (x - shift) @ coef, prepared to be exact."""

    share: float  # 1 for a fit of y, and 0 for a combination of terms that should vanish
    anchor: Doubled
    coef: Array
    head: Array  # the part of `coef` whose products with the heads of a row add up exactly
    spacing: float  # the grid of the weighted residual


def exact_fit(
    coef: Array, anchor: Doubled, share: float, grid: Array, residual_length: float
) -> ExactFit:
    """No value is above its column's length, which bounds every sum along a row."""
    unit = power_of_two(np.abs(coef) @ grid / LENGTH_SHARE) * 2.0**-51
    spacing = float(power_of_two(np.array(residual_length)) * LENGTH_SHARE)
    return ExactFit(share, anchor, coef, _on_grid(coef, unit / grid), spacing)


def length_grid(lengths: Array, shift: Array) -> Array:
    """The grid of each column of X - shift, from its length over all the rows."""
    return _coarse_enough(lengths * LENGTH_SHARE, shift)


def residual_products(
    matrix: Matrix, y: Array, weights: Array | None, shift: Array, grid: Array, fits: list[ExactFit]
) -> Doubled:
    """For each fit, a row of (X - shift)'Wr, then 1'Wr, then r'Wr.

    r is rounded once, at its own size, however much cancels in it.
    """
    at, width = matrix.dense_at, matrix.width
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
            rounder, own = 1.5 * 2.0**52 * fit.spacing, coarse[k, rows]
            np.subtract(weighted + rounder, rounder, out=own)
            by_head[k] += own @ head
            by_tail[k] += np.subtract(weighted, own, out=fine[k, rows]) @ head + weighted @ tail
    exact[:, at], small[:, at] = by_head, by_tail
    exact[:, -2], small[:, -2] = coarse.sum(axis=1), fine.sum(axis=1)
    if sparse is not None:
        heads, tails = sparse
        exact[:, matrix.sparse_at] = [heads.sparse_sums(each) for each in coarse]
        small[:, matrix.sparse_at] = [heads.sparse_sums(each) for each in fine]
        if tails is not None:
            small[:, matrix.sparse_at] += [tails.sparse_sums(each) for each in coarse + fine]
    return Doubled(*two_sum(exact, small))


def _split_sparse(matrix: Matrix, grid: Array) -> tuple[Matrix, Matrix | None]:
    """The sparse columns' heads and tails. Indicators are all head."""
    if matrix.groups and all(group.values is None for group in matrix.groups):
        return matrix, None
    whole: Any = matrix.sparse
    head = _on_grid(whole.data, grid[whole.indices])
    heads, tails = with_values(whole, head), with_values(whole, whole.data - head)
    return replace(matrix, csr=heads, groups=()), replace(matrix, csr=tails, groups=())


def _target(
    fit: ExactFit, y: Array, at: Array, sparse: tuple[Matrix, Matrix | None] | None
) -> Doubled:
    """What is left for the dense columns to explain."""
    if sparse is None:
        high, low = two_sum(y if fit.share else np.zeros(len(y)), -fit.anchor.hi)
        return Doubled(high, low - fit.anchor.lo)
    heads, tails = sparse
    left = Doubled(*two_sum(fit.share * y, -heads.sparse_dot(fit.head[at]))) - fit.anchor
    rest = heads.sparse_dot(fit.coef[at] - fit.head[at])
    if tails is not None:
        rest += tails.sparse_dot(fit.coef[at])
    return Doubled(left.hi, left.lo - rest)


_RUN_ROWS = 64
# Of X'r, against |X| |r|. The runs are short, and the signs of their terms are mixed.
PRODUCT_NOISE = _RUN_ROWS / 16 * EPSILON


def rounded_products(
    matrix: Matrix, y: Array, weights: Array | None, shift: Array, fits: list[ExactFit]
) -> Doubled:
    """As `split.residual_products`, in a third of the time. The matrix must be dense."""
    width, count = matrix.width, -(-matrix.rows // _RUN_ROWS)
    residuals = np.array([fit.share * y - fit.anchor.hi - fit.anchor.lo for fit in fits])
    weighted = residuals if weights is None else np.empty_like(residuals)
    products, coef = np.zeros((count, len(fits), width)), np.array([fit.coef for fit in fits])
    for rows, tile in matrix.tiles(shift, height=cached_height(width)):
        residuals[:, rows] -= coef @ tile.T
        if weights is not None:
            np.multiply(residuals[:, rows], weights[rows], out=weighted[:, rows])
        runs = len(tile) // _RUN_ROWS if len(tile) % _RUN_ROWS == 0 else 1
        by_run, at = weighted[:, rows].reshape(len(fits), runs, -1), rows.start // _RUN_ROWS
        np.matmul(
            by_run.swapaxes(0, 1), tile.reshape(runs, -1, width), out=products[at : at + runs]
        )
    sums = [weighted.sum(axis=1), np.einsum("ij,ij->i", weighted, residuals)]
    return Doubled(np.column_stack([sum_in_pairs(products), *sums]))
