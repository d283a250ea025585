"""Views of SciPy's compressed sparse arrays, which both tables and arithmetic take."""

from typing import Any


def run_of(matrix: Any, start: int, stop: int) -> Any:
    """A run of the rows of a CSR array, as a view. SciPy's own slice would copy them."""
    starts = matrix.indptr[start : stop + 1]
    view = type(matrix)((len(starts) - 1, matrix.shape[1]))
    view.data = matrix.data[starts[0] : starts[-1]]
    view.indices = matrix.indices[starts[0] : starts[-1]]
    view.indptr = starts - starts[0]
    return view


def with_values(pattern: Any, values: Any) -> Any:
    """A sparse matrix that holds these values at the positions where `pattern` has entries."""
    return type(pattern)((values, pattern.indices, pattern.indptr), shape=pattern.shape)
