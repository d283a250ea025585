"""Names for array types, and small helpers on NumPy arrays."""

import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a scipy.sparse array; SciPy is imported only where one is made

EPSILON = float(np.finfo(np.float64).eps)


def or_one(scale: Array) -> Array:
    """A scale that is safe to divide by: 1 wherever the given one is not positive."""
    return np.where(scale > 0, scale, 1.0)


def frozen(values: Array) -> Array:
    """The array, made read-only because it is cached and shared."""
    values.setflags(write=False)
    return values


def appended(values: Array, last: Any) -> Array:
    """A vector with one more value at its end. `np.append` takes several times as long."""
    return np.concatenate((values, (last,)))


def all_finite(values: Array) -> bool:
    """Whether an array has no NaN and no infinity."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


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
    for at in (~((lengths > 1e-140) & (lengths < 1e140))).nonzero()[0]:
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


def spans_of(widths: Iterable[int]) -> list[slice]:
    """The slice of each run of columns, if runs of these widths are laid side by side."""
    return [slice(*ends) for ends in pairwise([0, *accumulate(widths)])]
