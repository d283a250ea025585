"""Names for array types, and small helpers for undefined values."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a scipy.sparse array; SciPy is imported only where one is made

EPSILON = float(np.finfo(np.float64).eps)


def or_one(scale: Array) -> Array:
    """A scale that is safe to divide by: a column with no spread keeps its units."""
    return np.where(scale > 0, scale, 1.0)


def finite(value: Any) -> float | None:
    """The value as a float, or None where it is undefined, as JSON's null will say."""
    return float(value) if value is not None and math.isfinite(value) else None


def row_lengths(rows: Array) -> Array:
    """The Euclidean length of each row, also where its squares would overflow or vanish."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    for at in np.flatnonzero(~((lengths > 1e-140) & (lengths < 1e140))):
        lengths[at] = math.hypot(*rows[at])  # slower, but safe
    return np.asarray(lengths)
