"""The border of `source/normal_equations.cpp`: double-double loops over a Gram matrix."""

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.library import WORK_A_CALL, call, floats, require
from leastwise.numerics.doubled import Doubled


def _parts(values: Doubled | Array, *shape: int) -> Array:
    """A copy of the high parts, above the low parts."""
    both = np.empty((2, *shape))
    require(values.shape == shape, "an array of the wrong shape")
    both[0], both[1] = (values.hi, values.lo) if isinstance(values, Doubled) else (values, 0.0)
    return both


def inner(left: Doubled, right: Doubled | Array) -> Doubled:
    """The product left @ right, of a vector or a matrix with a vector."""
    *rows, columns = left.shape
    require(len(rows) <= 1, "an array of the wrong shape")
    result = np.empty((2, *rows))
    matrix = _parts(left, *rows, columns)
    call("apply", matrix, rows[0] if rows else 1, columns, _parts(right, columns), result)
    return Doubled(result[0], result[1])


def quadratic_forms(gram: Doubled, vectors: Doubled) -> Array:
    """The forms v'Gv, rounded to float64, for each row v of `vectors`."""
    count, size = vectors.shape
    result = np.empty(count)
    parts = _parts(gram, size, size), size, _parts(vectors, count, size)
    call("quadratic_forms", *parts, count, result)
    return result


def centred(products: Doubled, shift: Array) -> tuple[Doubled, Doubled, Array]:
    """The products of Z about its means, those means less the shift, and the means in float64.

    `products` is the Gram matrix of [Z - shift, 1].
    """
    size = len(shift) + 1
    work = _parts(products, size, size)
    means = np.empty(size - 1)
    call("centre", work, size, floats(shift, size - 1), means)
    gram = Doubled(work[0, :-1, :-1], work[1, :-1, :-1])
    return gram, Doubled(work[0, -1, :-1].copy(), work[1, -1, :-1].copy()), means


def eliminate(gram: Doubled, limits: Array) -> tuple[Doubled, Array]:
    """The elimination of a Gram matrix, and its pivots, which are zero for redundant columns.

    `limits` has three rows: each column's noise, its rounding, and the most that rounding counts.
    """
    size = gram.shape[0]
    work = _parts(gram, size, size)
    pivots = np.zeros((2, size))
    step = max(WORK_A_CALL // (8 * size * size), 1)
    for first in range(0, size, step):
        call(
            "eliminate", work, size, first, min(first + step, size), floats(limits, 3, size), pivots
        )
    return Doubled(work[0], work[1]), pivots[0]
