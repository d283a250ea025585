"""The weighted Gram matrix of [X, y, 1], which is all that least squares needs of the rows.

The Gram matrices of two sets of rows add up to that of both. `summarise` computes one for a block
of rows, in float64 or in double-double.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array, Sparse, power_of_two
from leastwise.numerics.core.normal_equations import quadratic_forms
from leastwise.numerics.core.products import (
    BLAS_COLUMNS,
    accumulate,
    exact_product,
    is_small_job,
    table_cells,
)
from leastwise.numerics.core.residuals import Point
from leastwise.numerics.core.sparse import sparse_product
from leastwise.numerics.doubled import DOUBLED_EPSILON, Doubled
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.sparse_gram import CrossTables, Entries, SparseGram

# Bounds on the relative error of a sum of products. The core adds runs of up to 64 terms, and BLAS
# of a few hundred. Their errors line up when a column repeats few values; the accuracy tests hold
# that worst case.
_PLAIN_NOISE = 16 * EPSILON
_BLAS_NOISE = 64 * EPSILON
_PRECISE_NOISE = 1024 * DOUBLED_EPSILON
_SMALL_JOB_NOISE = 16 * DOUBLED_EPSILON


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
    sparse: SparseGram | None  # sparse columns by themselves
    noise: float  # a bound on the relative rounding error of the sums
    precise: bool  # whether the sums were made to more digits than float64 has
    log_weights: float = 0.0  # the sum of log(w), where a likelihood will need it
    deviance: float = 0.0  # of the rows, for the sums of a Newton step

    def merge(self, other: Moments) -> Moments:
        """The moments of both sets of rows, which must share one shift."""
        return replace(
            self,
            rows=self.rows + other.rows,
            dense=self.dense.plus(other.dense),
            mixed=self.mixed and other.mixed and self.mixed.plus(other.mixed),
            sparse=self.sparse and other.sparse and self.sparse.merge(other.sparse),
            noise=max(self.noise, other.noise),
            log_weights=self.log_weights + other.log_weights,
            deviance=self.deviance + other.deviance,
        )

    @classmethod
    def of_products(cls, rows: int, shift: Array, products: Doubled, log_weights: float) -> Moments:
        """The moments of a whole Gram matrix that was summed in double-double."""
        order = np.arange(len(shift) - 1)
        return cls(rows, shift, order, products, None, None, _PRECISE_NOISE, True, log_weights)

    @property
    def finite(self) -> bool:
        sparse_part = 0.0 if self.sparse is None else np.abs(self.sparse.values.hi).sum()
        return math.isfinite(sum(self.dense.hi.diagonal().tolist()) + sparse_part)

    @property
    def weight(self) -> float:
        return float(self.dense.hi[-1, -1])

    def products(self) -> Doubled:
        """The whole Gram matrix, with the terms in model order, then y, then the ones."""
        if self.mixed is None or self.sparse is None:
            return self.dense
        width = len(self.order)
        dense_width = self.dense.shape[0] - 2
        count = dense_width + 2
        whole = Doubled.zeros(width + 2, width + 2)  # with the sparse columns last, at first
        whole[:count, :count] = self.dense
        whole[count:, :count] = self.mixed
        whole[:count, count:] = self.mixed.T
        entries = self.sparse.entries()
        down, across = (count + each for each in np.divmod(entries.keys, entries.width))
        whole[down, across] = whole[across, down] = entries.values
        order = np.argsort(np.insert(self.order, dense_width, [width, width + 1]))
        return Doubled(*(each.take(order, 0).take(order, 1) for each in (whole.hi, whole.lo)))

    def in_basis(self, basis: Array) -> Array:
        """The weighted Gram matrix of the columns [1, X - shift] @ basis."""
        ones_first = np.append(-1, np.arange(len(self.order)))
        products = self.products()[np.ix_(ones_first, ones_first)]
        if not self.precise:
            return np.asarray(basis.T @ products.hi @ basis)
        size = power_of_two(np.sqrt(np.diag(products.hi)))[:, None]
        scaled = Doubled(basis * size)
        balanced = products.scaled(1 / (size * size.T))
        return np.asarray(exact_product(scaled, exact_product(balanced, scaled)).hi)

    def squared_errors(self, coef: Array, anchor: Doubled) -> Array:
        """The sum of w (y - anchor - (x - shift) @ coef)^2, for each column of `coef`."""
        products = self.products()
        mix = Doubled.zeros(coef.shape[1], len(coef) + 2)
        mix.hi[:, :-2] = -coef.T
        mix.hi[:, -2] = 1.0
        mix[:, -1] = -(anchor - self.shift[-1])
        if self.precise:
            errors = quadratic_forms(products, mix)
        else:
            errors = np.einsum("ij,ij->i", mix.hi @ products.hi, mix.hi)
        return np.asarray(np.maximum(errors, 0.0))


def leading_values(matrix: Matrix, *columns: Array) -> Array:
    """The first rows of the dense columns and of some more, in float64 and transposed."""
    pieces = [piece[:512].T for piece in matrix.rounded_pieces()]
    return np.concatenate([*pieces, *(each[None, :512] for each in columns)], dtype=np.float64)


def choose_shift(matrix: Matrix, head: Array) -> Array:
    """A central value for each dense column and for y, judged from their `leading_values`.

    Each value has few significant bits, so integers stay integers when it is subtracted. It is zero
    where the mean is within the spread, since centring would then gain nothing.
    """
    share = np.full(head.shape[1], 1 / head.shape[1])
    first = head[:, 0]
    head = head - first[:, None]
    moved = head @ share
    head *= head
    spread = np.sqrt(np.maximum(head @ share - moved * moved, 0.0))
    mean = first + moved
    grid = power_of_two(spread) / 2
    centre = np.where(spread > 0, np.rint(mean / grid) * grid, mean) * (np.abs(mean) > spread)
    shift = np.zeros(matrix.width + 1)
    shift[matrix.dense_at], shift[-1] = centre[:-1] + 0.0, centre[-1] + 0.0  # never -0.0
    return shift


def summarise(
    matrix: Matrix,
    y: Array,
    weights: Array | None,
    shift: Array,
    precise: bool,
    *,
    rows: Array | None = None,
    point: Point | None = None,
    bounds: Array | None = None,
    unpaired: int = 0,
) -> Moments:
    """The moments of a block's rows: in double-double if `precise`, and otherwise in float64.

    The keywords are those of `core.products.accumulate`.
    """
    count = matrix.rows if rows is None else len(rows)
    rows = None if count == matrix.rows else rows
    assert point is None or can_fuse(matrix, precise)
    with_tables = _has_tables(matrix, matrix.rows if point else count)
    found = accumulate(
        matrix,
        y,
        weights,
        shift,
        exact=precise,
        with_tables=with_tables,
        rows=rows,
        point=point,
        bounds=bounds,
        unpaired=unpaired,
    )
    sparse: SparseGram | None = None
    if found.tables is not None:
        sparse = CrossTables([group.width for group in matrix.groups], found.tables)
    elif found.mixed is not None:
        whole: Sparse = matrix.sparse
        if rows is not None:
            whole, weights = whole[rows], None if weights is None else weights[rows]
        sparse = Entries(whole.shape[1], *sparse_product(whole, weights))
    noise = _BLAS_NOISE if matrix.dense_width > BLAS_COLUMNS + unpaired else _PLAIN_NOISE
    if precise:
        is_small = is_small_job(count, (matrix.dense_width + 2) ** 2)
        noise = _SMALL_JOB_NOISE if is_small else _PRECISE_NOISE
    blocks = found.dense, found.mixed, sparse
    return Moments(count, shift, matrix.order, *blocks, noise, precise, deviance=found.deviance)


def can_fuse(matrix: Matrix, precise: bool) -> bool:
    """Whether `summarise` can take a `point`: in float64, with every sum made in one pass."""
    return not precise and (matrix.is_dense or _has_tables(matrix, matrix.rows))


def _has_tables(matrix: Matrix, rows: int) -> bool:
    """Whether a matrix has categories whose cross-tables cost little beside this many rows."""
    widths = [group.width for group in matrix.groups]
    return bool(widths) and table_cells(widths) <= sum(widths) + 4 * rows * len(widths) + 4096
