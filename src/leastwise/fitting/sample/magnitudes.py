"""Checks that refuse numbers whose squares float64 cannot hold."""

import numpy as np

from leastwise.design.design import Design
from leastwise.errors import DataError, FitError, quoted
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers.solution import Solution
from leastwise.numerics.system import Columns
from leastwise.passes.batches import Batch

_LARGEST = 1e130
SMALLEST = 1e-130


def _check(design: Design, size: Array, nonzero: Array) -> None:
    """A check that no column's size is too large, or too small without being zero.

    `size` and the mask `nonzero` have an entry for each term, then the target, then perhaps the
    weights.
    """
    for refused, what, remedy in (
        (~(size < _LARGEST), f"large: beyond {_LARGEST:g}", "Divide"),
        (nonzero & (size < SMALLEST), f"small: all below {SMALLEST:g}", "Multiply"),
    ):
        if refused.any():
            names = [*design.names, design.target.name, design.weights or ""]
            raise DataError(
                f"The values of {quoted(names[int(np.argmax(refused))])} are too {what} in size. "
                f"{remedy} the column by a power of ten."
            )


def check_batch(design: Design, batch: Batch) -> None:
    """A check of the magnitudes in a batch's leading rows, before a pass is spent on the table."""
    x = batch.x
    size = np.zeros(batch.x.width + 2)
    columns = [*x.rounded_pieces(), batch.y[:, None], batch.weights_or_ones[:, None]]
    head = np.hstack([piece[:512] for piece in columns])
    size[np.append(x.dense_at, [-2, -1])] = np.abs(head).max(axis=0)
    _check(design, size, size > 0)


def check_moments(design: Design, moments: Moments) -> None:
    """A check of the magnitudes in all the rows, from their Gram matrix."""
    products = moments.products().hi
    size = np.sqrt(np.diag(products)[:-1] / min(moments.weight, 1.0) / moments.rows)
    # Squares of tiny values vanish; their sums, and their products with y, do not.
    _check(design, size, products[-2:, :-1].any(axis=0) & (size < SMALLEST))


def check_columns(design: Design, columns: Columns) -> None:
    """A check of the magnitudes in a wide matrix, from each column's root mean square."""
    _check(design, columns.magnitude, columns.magnitude > 0)


def check_solution(solution: Solution) -> None:
    """A check that the coefficients are finite, as the last guard before they are reported."""
    if not (np.isfinite(solution.coef.hi).all() and np.isfinite(solution.anchor.hi).all()):
        raise FitError(
            f"{solution.name} found no finite coefficients. Rescale the largest and smallest "
            "columns, or use a larger " + option("alpha") + "."
        )
