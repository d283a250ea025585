"""Names for array types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a scipy.sparse array; SciPy is imported only where one is made

EPSILON = float(np.finfo(np.float64).eps)


def or_one(scale: Array) -> Array:
    """A scale that is safe to divide by: a column with no spread keeps its units."""
    return np.where(scale > 0, scale, 1.0)
