"""The border of `source/accumulate.cpp`: products of columns."""

from __future__ import annotations

import ctypes
import math
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, appended
from leastwise.numerics.core.library import (
    WORK_A_CALL,
    Address,
    Arguments,
    Index,
    Real,
    address,
    aligned_zeros,
    call,
    floats,
    floats_or_none,
    require,
    writable,
    zeros,
)
from leastwise.numerics.core.matrices import Described, described
from leastwise.numerics.core.residuals import DescribedPoint, Point
from leastwise.numerics.doubled import Doubled, two_sum

if TYPE_CHECKING:
    from leastwise.numerics.matrix import Matrix

BLAS_COLUMNS = 160  # past this many dense columns, BLAS multiplies float64 tiles faster
_BLAS_ROWS = 2048  # in one of its products


class _Pass(Arguments):
    _fields_ = (
        *((name, Address) for name in ("y", "weights", "shift", "point")),
        *((name, Index) for name in ("exact", "is_small_job", "unpaired")),
        *((name, Address) for name in ("bounds", "dense", "mixed", "tables", "kept")),
        *((name, Index) for name in ("size", "cells")),
        ("deviance", Real),
    )


class Products(NamedTuple):
    """The blocks of a Gram matrix. Z is the dense columns, y and the ones, and S the others."""

    dense: Doubled  # Z'WZ
    mixed: Doubled | None  # S'WZ
    tables: Doubled | None  # S'WS of groups, if asked for, with the cells of `table_cells`
    deviance: float


def is_small_job(rows: int, products: int) -> bool:
    """Whether exact products are so few that they can take the slower and more exact way."""
    return rows <= 1 << 14 and rows * products <= 1 << 22


def table_cells(widths: list[int]) -> int:
    """The cells of each group's diagonal and each pair's cross-table, with spares for no entry."""
    pairs = sum((a + 1) * (b + 1) for a, b in combinations(widths, 2))
    return sum(widths) + len(widths) + pairs


def accumulate(
    x: Matrix,
    y: Array,
    weights: Array | None,
    shift: Array,
    *,
    exact: bool,
    with_tables: bool,
    rows: Array | None = None,
    point: Point | None = None,
    bounds: Array | None = None,
    unpaired: int = 0,
) -> Products:
    """The products of a block's rows, or of the chosen `rows`. `shift` is in model order, then y's.

    At a `point`, they are those of a Newton step: W holds the curvature, and score / curvature
    takes the place of y. `bounds` is widened in place to hold the dense columns and y. The last
    `unpaired` of those columns are all targets, and their products with each other are left out.
    """
    matrix = described(x).choosing(rows)
    width = matrix.dense + 2
    # A block of products may reach two rows past the edge, and a row is read in whole vectors.
    size = math.ceil((width + 2) / 8) * 8
    at = None if point is None else DescribedPoint(point, x, matrix, shift)
    require(point is None or not (exact or shift[-1]), "a Newton step that is exact or shifted")
    cells = table_cells([group.width for group in x.groups]) if with_tables else 0
    by_blas = matrix.dense > BLAS_COLUMNS + unpaired and not exact
    require(0 <= unpaired < width, "more targets than columns")
    inputs = (
        floats(y, x.rows),
        floats_or_none(weights, x.rows),
        floats(appended(shift[x.dense_at], shift[-1]), width - 1),
    )
    results = dense, mixed, tables, kept = (
        None if by_blas else zeros(2, size, size),
        aligned_zeros(2, matrix.sparse + 1, size) if matrix.sparse else None,
        zeros(2, cells) if cells else None,
        np.empty(width * min(matrix.stop, _BLAS_ROWS)) if by_blas else None,
    )
    arguments = _Pass(
        *map(address, inputs),
        None if at is None else ctypes.addressof(at),
        bool(exact),
        is_small_job(matrix.stop, width**2),
        unpaired,
        address(None if bounds is None else writable(bounds, 2, width - 1)),
        *map(address, results),
        size,
        cells,
    )
    height = _BLAS_ROWS if by_blas else 128 * max(WORK_A_CALL // (64 * width**2), 1)
    square = np.zeros((width, width) if by_blas else 0)
    for count in matrix.runs(height):
        call("accumulate", matrix, arguments)
        if kept is not None:
            z = kept[: width * count].reshape(width, -1)
            square += z @ z.T  # NumPy sees the symmetry and calls syrk
    return Products(
        Doubled(square)
        if dense is None
        else Doubled(dense[0, :width, :width], dense[1, :width, :width]),
        None if mixed is None else Doubled(*two_sum(*mixed[:, :-1, :width])),
        None if tables is None else Doubled(*tables),
        arguments.deviance,
    )


def exact_product(a: Doubled, b: Doubled) -> Doubled:
    """The product A'B of dense matrices, to about 1e-30 of the product of the columns' lengths."""
    height, width = a.shape[1], b.shape[1]
    if not (height and width):
        return Doubled.zeros(height, width)
    pitch = (width + 3) // 4 * 4
    product = zeros(2, height, pitch)
    matrix = Described(a.shape[0]).with_pieces((a, b))
    is_small = is_small_job(matrix.rows, height * width)
    no_shift = zeros(matrix.dense)
    step = 128 * max(WORK_A_CALL // (128 * height * width), 1)
    for _ in matrix.runs(step):
        call("multiply_exactly", matrix, height, is_small, no_shift, product, height, pitch)
    return Doubled(*two_sum(*product[:, :, :width]))
