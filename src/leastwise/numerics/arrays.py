"""Names for array types, and small helpers on NumPy arrays."""

import math
from contextlib import suppress
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a scipy.sparse array; SciPy is imported only where one is made

EPSILON = float(np.finfo(np.float64).eps)
_TILE_CELLS = 1 << 17  # the values in one tile of `column_bounds`
_LONG_ROW = 2048  # the length of the row that `column_bounds` makes of many short ones


def or_one(scale: Array) -> Array:
    """A scale that is safe to divide by: 1 wherever the given one is not positive."""
    return np.where(scale > 0, scale, 1.0)


def finite(value: Any) -> float | None:
    """The value as a float, or None if it is missing, NaN or infinite."""
    return float(value) if value is not None and math.isfinite(value) else None


def add_each(left: list[Any], right: list[Any]) -> list[Any]:
    """The elementwise sum of two lists, which merges the results of a pass that gives a list."""
    return [one + other for one, other in zip(left, right, strict=True)]


def effective_count(weights: Array) -> Array:
    """The effective sample size of each column of weights.

    It is (sum of w)^2 / (sum of w^2), as in Kish (1965), and 0 for a column of zeros.
    """
    return np.asarray(weights.sum(axis=0) ** 2 / or_one(np.square(weights).sum(axis=0)))


def row_lengths(rows: Array) -> Array:
    """The Euclidean length of each row, also where its squares would overflow or vanish."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    for at in np.flatnonzero(~((lengths > 1e-140) & (lengths < 1e140))):
        lengths[at] = math.hypot(*rows[at])  # slower, but safe
    return np.asarray(lengths)


def inverse_root(matrix: Array) -> Array:
    """An upper triangular R for which R R' is the inverse of a positive definite matrix."""
    return np.triu(np.linalg.inv(np.linalg.cholesky(matrix).T))


def positive_definite(matrix: Array) -> Array:
    """A semi-definite matrix, with its diagonal raised if rounding has left it singular.

    A matrix whose Cholesky pivots all stand clear of rounding comes back as it is. Otherwise the
    diagonal grows by the first of the shares 1e-13, 1e-12, ... that makes them do so, as in
    Marquardt (1963). That changes the inverse only in the directions that were lost. The columns
    must be in like units, since no entry counts as less than a thousandth of the largest.
    """
    diagonal = np.diag(matrix)
    diagonal = np.maximum(diagonal, 1e-3 * diagonal.max(initial=1e-200))
    raised = matrix
    for exponent in range(-13, 1):
        with suppress(np.linalg.LinAlgError):
            if np.all(np.diag(np.linalg.cholesky(raised)) ** 2 > 1e-14 * diagonal):
                break
        raised = matrix + np.diag(10.0**exponent * diagonal)
    return raised


def power_of_two(values: Array) -> Array:
    """The next power of two above each value; 1 for zero."""
    return np.asarray(np.ldexp(1.0, np.frexp(values)[1]))


def column_bounds(matrix: Array) -> tuple[Array, Array]:
    """The least and the greatest value of each column, ignoring NaN.

    The matrix is read in tiles that stay in the cache for both reductions. Many short rows are
    viewed as one long row, which saves NumPy a loop for each.
    """
    rows, width = matrix.shape
    if not matrix.flags.c_contiguous:
        step = max(_TILE_CELLS // rows, 1) if matrix.strides[0] < matrix.strides[1] else width
        tiles = (matrix[:, at : at + step] for at in range(0, width, step))
        low, high = np.hstack([(np.fmin.reduce(tile), np.fmax.reduce(tile)) for tile in tiles])
        return low, high
    fold = max(_LONG_ROW // width, 1)
    whole = rows - rows % fold
    folded = matrix[:whole].reshape(-1, fold * width)
    height = max(_TILE_CELLS // (fold * width), 16)
    lows = [matrix[whole:]]
    highs = [matrix[whole:]]
    for start in range(0, len(folded), height):
        tile = folded[start : start + height]
        lows.append(np.fmin.reduce(tile).reshape(fold, width))
        highs.append(np.fmax.reduce(tile).reshape(fold, width))
    return np.fmin.reduce(np.concatenate(lows)), np.fmax.reduce(np.concatenate(highs))


def sum_in_pairs(values: Array) -> Array:
    """The pairwise sum along the first axis, whose error grows only as the log of the length.

    It works in place, and so overwrites `values`.
    """
    count = len(values)
    while count > 1:
        half = count // 2
        values[:half] += values[count - half : count]
        count -= half
    return np.asarray(values[0])


def aligned_empty(shape: tuple[int, int], order: Literal["C", "F"]) -> Array:
    """An empty array that starts on a cache line, which vector instructions fill much faster."""
    size = shape[0] * shape[1]
    memory = np.empty(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape, order=order)
