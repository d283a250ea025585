"""Checks that refuse numbers whose squares float64 cannot hold."""

import numpy as np

from leastwise.design.design import Design
from leastwise.errors import DataError, FitError, quoted
from leastwise.messages import option
from leastwise.numerics.arrays import Array, all_finite
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers.solution import Solution
from leastwise.numerics.system import Columns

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


def check_head(design: Design, x: Matrix, head: Array) -> None:
    """A check of the `leading_values` of the terms, y and the weights, before a pass is spent."""
    found = np.abs(head).max(axis=1)
    if found.min() >= SMALLEST and found.max() < _LARGEST:
        return
    size = np.zeros(x.width + 2)
    size[x.dense_at], size[-2:] = found[:-2], found[-2:]
    _check(design, size, size > 0)


def check_moments(design: Design, moments: Moments) -> None:
    """A check of the magnitudes in all the rows, from their Gram matrix."""
    products = moments.products().hi
    size = np.sqrt(products.diagonal()[:-1] / min(moments.weight, 1.0) / moments.rows)
    if size.min() >= SMALLEST and size.max() < _LARGEST:
        return
    # Squares of tiny values vanish; their sums, and their products with y, do not.
    _check(design, size, products[-2:, :-1].any(axis=0) & (size < SMALLEST))


def check_columns(design: Design, columns: Columns) -> None:
    """A check of the magnitudes in a wide matrix, from each column's root mean square."""
    _check(design, columns.magnitude, columns.magnitude > 0)


def check_solution(solution: Solution) -> None:
    """A check that the coefficients are finite, as the last guard before they are reported."""
    if not (all_finite(solution.coef.hi) and all_finite(solution.anchor.hi)):
        raise FitError(
            f"{solution.name} found no finite coefficients. Rescale the largest and smallest "
            "columns, or use a larger " + option("alpha") + "."
        )
