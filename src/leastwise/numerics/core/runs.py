"""The border of `source/runs.cpp`: least squares on each of many runs of rows."""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.library import call, floats, floats_or_none, indices, require


class Solved(NamedTuple):
    """Many least-squares fits with classical standard errors, a row or an entry for each.

    The first three have a column for the intercept, and then one for each column of X. They are NaN
    for a term that is zero throughout or constant beside an intercept, and for the intercept if
    there is none.
    """

    coef: Array
    stderr: Array
    std_coef: Array
    r2: Array
    df: Array  # the residual degrees of freedom
    amplification: Array  # of a relative error in the Gram matrix; infinite if it is singular


def solve_runs(
    columns: Array, weights: Array | None, starts: Array, stops: Array, intercept: bool
) -> Solved:
    """The fits to the rows from each start up to its stop. Neither may ever go back.

    `columns` has a row for each column of X, and then one for y.
    """
    width, rows = columns.shape
    runs = len(starts)
    first, last = (indices(each, rows + 1, runs, dtype=np.int64) for each in (starts, stops))
    in_order = (np.diff(first) >= 0).all() and (np.diff(last) >= 0).all()
    require(width and in_order and (first <= last).all(), "runs that are out of order")
    by_term = np.empty((3, runs, width))
    by_run = np.empty((3, runs))
    data = floats(columns, width, rows), rows, width, floats_or_none(weights, rows)
    call("solve_runs", *data, first, last, runs, bool(intercept), by_term, by_run)
    return Solved(*by_term, *by_run)
