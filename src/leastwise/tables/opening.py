"""The choice of a reader that turns whatever a caller passes as data into a Table."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.errors import DataError, UsageError
from leastwise.tables.files.file_table import FileTable
from leastwise.tables.memory.arrays import MatrixTable
from leastwise.tables.memory.frames import SOURCE, FrameTable, column_of, columns_of
from leastwise.tables.memory.kept_columns import Stream
from leastwise.tables.memory.stream import StreamTable, batches_of, in_even_runs
from leastwise.tables.names import array_names
from leastwise.tables.table import ReadOptions, Table

Namer = Callable[[int], Sequence[str]]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def open_table(
    data: Any,
    options: ReadOptions,
    beside: Mapping[str, Any] | None = None,
    name_columns: Namer = array_names,
    client: Any = None,
) -> Table:
    """The table of `data`, with the extra columns in `beside` that were given as values.

    `name_columns` makes the names of a bare array's columns. A Dask frame is computed on the
    `client`, if there is one.
    """
    paths = [data] if _is_path(data) else data
    on_disk = isinstance(paths, list | tuple) and bool(paths) and all(map(_is_path, paths))
    on_dask = hasattr(type(data), "to_delayed") and hasattr(data, "columns")
    if (on_disk or on_dask) and beside:
        raise UsageError(f"With files or Dask, give {next(iter(beside))} as a column's name.")
    if on_disk:
        return FileTable([os.fspath(path) for path in paths], options)
    if on_dask:
        from leastwise.tables.memory.partitions import PartitionedTable

        return PartitionedTable(data, options, client)
    if (batches := batches_of(data)) is not None:
        runs = in_even_runs(batches)
        if not beside:
            return StreamTable(SOURCE, Stream(lambda _: runs), options)
        data = pa.concat_tables(runs)  # the values beside it are in memory too
    extra = {name: _vector(values, name) for name, values in (beside or {}).items()}
    if (columns := _named_columns(data, options.legacy)) is not None:
        return FrameTable(columns | extra, options)
    return _matrix_table(data, options, extra, name_columns)


def _named_columns(data: Any, legacy: bool) -> dict[str, Any] | None:
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif hasattr(data, "to_frame"):
        data = data.to_frame()
    if isinstance(data, Mapping) and not hasattr(data, "tocsr"):
        if all(np.isscalar(value) or np.ndim(value) == 0 for value in data.values()):
            data = {name: [value] for name, value in data.items()}  # one row
        return columns_of(data)
    is_frame = hasattr(data, "iloc") or hasattr(data, "__arrow_c_stream__")
    return columns_of(data, legacy) if is_frame else None


def _vector(values: Any, name: str) -> Any:
    if len(getattr(values, "shape", ())) == 2 and values.shape[1] == 1:
        values = (values if np.ma.isMaskedArray(values) else np.asarray(values))[:, 0]
    return column_of(values, name)


def _matrix(data: Any) -> Any:
    if hasattr(data, "tocsr"):
        from scipy import sparse

        if data.dtype.kind == "c":
            raise DataError("The predictors are complex numbers; they must be real.")
        if hasattr(data, "indptr"):
            _check_indices(data)
        matrix = sparse.csr_array(data, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix
    try:
        if isinstance(data, list | tuple) and data and np.ma.isMaskedArray(data[0]):
            data = np.ma.array(data)
        matrix = _unmasked(data) if np.ma.is_masked(data) else np.asarray(data)
    except ValueError:
        raise DataError("The rows of the predictors differ in length.") from None
    if matrix.ndim not in (1, 2):
        raise UsageError(
            "The data must be a path, a list of paths, a table, or an array of rows by columns; "
            f"this is a {type(data).__name__} with {matrix.ndim} dimensions."
        )
    if matrix.dtype.kind in "US" and not isinstance(data, np.ndarray):
        matrix = np.array(data, dtype=object)  # or NumPy would make text of the numbers too
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _check_indices(matrix: Any) -> None:
    """A check of a compressed matrix's indices, which SciPy would follow without one."""
    try:
        copy(matrix).check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # which SciPy passes over if there is no entry
            raise ValueError("indptr must not fall")
    except ValueError as error:
        raise DataError(f"The sparse matrix is damaged: {error}.") from None


def _unmasked(data: Any) -> Any:
    """A masked array as a plain one, with NaN or None in each masked cell."""
    if data.dtype.kind in "fiub":
        return data.astype(data.dtype if data.dtype.kind == "f" else float).filled(np.nan)
    return np.where(data.mask, np.array(None), data.data)


def _matrix_table(
    data: Any, options: ReadOptions, extra: dict[str, Any], name_columns: Namer
) -> Table:
    matrix = _matrix(data)
    rows, width = matrix.shape
    names = name_columns(width)
    for name, values in extra.items():
        if len(values) != rows:
            raise DataError(f"The predictors have {rows:,} rows, but {name} has {len(values):,}.")
    if isinstance(matrix, np.ndarray) and (matrix.dtype.kind not in "fiub" or options.na_values):
        columns = {name: column_of(matrix[:, at], name) for at, name in enumerate(names)}
        table: Table = FrameTable(columns | extra, options)
    else:
        table = MatrixTable(matrix, names, FrameTable(extra, options), options.legacy)
    table.array_width = width
    return table
