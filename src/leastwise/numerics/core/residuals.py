"""The border of `source/residuals.cpp`: linear predictors, a family's terms and sums of scores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.library import (
    Address,
    Arguments,
    Index,
    Real,
    address,
    call,
    floats,
    floats_or_none,
    require,
    zeros,
)
from leastwise.numerics.core.matrices import Described, described, panels
from leastwise.numerics.doubled import Doubled

if TYPE_CHECKING:
    from leastwise.numerics.matrix import Matrix

# In the order of `source/losses.hpp`. Only stochastic descent has the last.
Loss: TypeAlias = Literal["squared", "logistic", "poisson", "probit"]
LOSSES: tuple[Loss, ...] = get_args(Loss)
FUSED_LOSSES = LOSSES[:-1]


class Point(NamedTuple):
    """A loss at eta = anchor + (x - shift) @ coef, plus any offset. `coef` is in model order."""

    loss: Loss
    coef: Array
    anchor: float
    with_deviance: bool = True  # it is left at zero otherwise, which saves time


class DescribedPoint(Arguments):
    """A `Point` on the rows of one matrix, as the core reads it."""

    _fields_ = (
        ("loss", Index),
        ("with_deviance", Index),
        ("anchor", Real),
        ("coef", Address),
        ("offset", Address),
    )

    def __init__(self, point: Point, x: Matrix, matrix: Described, shift: Array) -> None:
        coef = _with_spare(matrix, point.coef[x.order])
        offset = floats_or_none(x.offset, matrix.rows)
        anchor = point.anchor
        if matrix.sparse:
            anchor -= shift[x.sparse_at] @ point.coef[x.sparse_at]
        loss = FUSED_LOSSES.index(point.loss), point.with_deviance
        super().__init__(*loss, anchor, address(coef), address(offset))
        self._alive = coef, offset


def _with_spare(matrix: Described, coef: Array) -> Array:
    """The coefficients, and a zero for the spare column."""
    padded = np.zeros(matrix.dense + matrix.sparse + 1)
    padded[:-1] = floats(coef, len(padded) - 1)
    return padded


def predict(x: Matrix, shift: Array, coef: Array) -> Array:
    """The product (X - shift) @ coef, with the dense columns first. Only they have a shift."""
    result = zeros(x.rows)
    width = x.dense_width
    shift, coef = floats(shift, width), floats(coef, x.width)
    for columns, panel in panels(x.rounded_pieces()):
        require(panel.rows == x.rows, "columns of the wrong length")
        call("predict", panel, shift[columns], coef[columns], result)
    if not x.is_dense:
        sparse = Described(x.rows).with_sparse(x)
        call("predict", sparse, None, _with_spare(sparse, coef[width:]), result)
    return result


def derivatives(loss: Loss, eta: Array, y: Array) -> Array:
    """The deviances, the scores and the curvatures, stacked, for arrays that broadcast."""
    if np.shape(eta) != np.shape(y):
        eta, y = np.broadcast_arrays(eta, y)
    shape = np.shape(eta)
    result = np.empty((3, *shape))
    rows = floats(eta, *shape), floats(y, *shape)
    call("derivatives", FUSED_LOSSES.index(loss), *rows, rows[0].size, result)
    return result


class ScoreSums(NamedTuple):
    """The weighted sums of the rows' scores r, and of their deviances."""

    by_column: Array  # (X - shift)'Wr
    total: float  # 1'Wr
    deviance: float


def sum_scores(
    x: Matrix, shift: Array, y: Array, weights: Array | None = None, point: Point | None = None
) -> ScoreSums:
    """The sums at a point or, without one, those that have y itself for the scores.

    Here `shift` and the result are in model order, and any column may have a shift.
    """
    matrix = described(x)
    at = None if point is None else DescribedPoint(point, x, matrix, shift)
    sums = np.zeros(matrix.dense + matrix.sparse + 3)
    rows = floats(y, x.rows), floats_or_none(weights, x.rows)
    call("sum_scores", matrix, floats(shift[x.dense_at], matrix.dense), *rows, at, sums)
    by_column = np.empty(x.width)
    by_column[x.order] = sums[:-3]
    if matrix.sparse:
        by_column[x.sparse_at] -= shift[x.sparse_at] * sums[-2]
    return ScoreSums(by_column, sums[-2], sums[-1])


def sum_residuals(
    x: Matrix, y: Array | None, weights: Array | None, coef: Array, intercept: Doubled
) -> Doubled:
    """The sums [X'Wr, 1'Wr, r'Wr] of the residuals r = y - intercept - X @ coef, in model order.

    The sums are in double-double, and so is r until it is rounded once. Without y, the target is 0.
    """
    matrix = described(x)
    sums = np.zeros((2, matrix.dense + matrix.sparse + 3))
    rows = floats_or_none(y, x.rows), floats_or_none(weights, x.rows)
    fit = _with_spare(matrix, coef[x.order]), float(intercept.hi), float(intercept.lo)
    call("sum_residuals", matrix, *rows, *fit, sums)
    return Doubled(*sums[:, np.append(np.argsort(x.order), [-2, -1])])
