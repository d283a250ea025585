"""Residuals and their products with the columns in plain float64, for a mild problem."""

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array, sum_in_pairs
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.matrix import Matrix, cached_height
from leastwise.numerics.split import ExactFit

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
