"""A target, weights, clusters or groups that are given as values, and not by a column's name."""

import numbers
import re
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise import limits
from leastwise.errors import DataError, UsageError


def displaced(data: Any, target: str | None, beside: dict[str, Any]) -> dict[str, str]:
    """A caution, by column name, if the target's values replace a different column of that name."""
    if target not in beside or target not in _names_in(data):
        return {}
    if _is_column(data, target, beside[target]):
        return {}
    return {
        target: "The target took the place of the table's own column of this name, which is "
        "therefore no predictor. To make it one, give the target another name."
    }


def with_index(data: Any, wanted: list[Any]) -> Any:
    """A pandas frame, with any level of its index that `wanted` names as a column too."""
    if not hasattr(data, "iloc") or hasattr(data, "dask") or data.ndim != 2:
        return data
    lists = (each.split(",") if isinstance(each, str) else each for each in wanted)
    named = {
        n for each in lists if isinstance(each, list | tuple) for n in each if isinstance(n, str)
    }
    levels = [name for name in data.index.names if name in named and name not in data.columns]
    return (
        data.assign(**{name: data.index.get_level_values(name) for name in levels})
        if levels
        else data
    )


def is_list_of_names(data: Any, given: Any) -> bool:
    """Whether `given` is a short list of column names, rather than a column of text values."""
    if not isinstance(given, list | tuple) or not 0 < len(given) <= limits.CLUSTER_WAYS.most:
        return False
    known = _names_in(data)  # empty for a path, which takes no values beside it
    texts = all(isinstance(each, str) for each in given)
    columns = [*given, *(name for each in given for name in re.split("[:^]", str(each)))]
    return texts and (not known.isdisjoint(columns) or not (known or hasattr(data, "shape")))


def are_names(data: Any, given: Any) -> bool:
    """Whether `given` lists any number of columns by name, rather than the values of one."""
    if not isinstance(given, list | tuple) and type(given).__name__ != "Index":
        return False
    if not all(isinstance(each, str) for each in given) or len(set(given)) < len(given):
        return False
    known = _names_in(data)
    if known or not hasattr(data, "shape"):
        return not (known and len(given) and known.isdisjoint(given))
    return all(re.fullmatch(r"x\d+", each) for each in given)


def column_name(data: Any, column: Any, role: str, beside: dict[str, Any]) -> str | None:
    """The name of the column for a role, such as the target, given as a name or as values.

    Values are added to `beside`, under a name that clashes with no other column of the table.
    """
    if column is None or isinstance(column, str | int):
        return None if column is None else str(column)
    if is_list_of_names(data, column):
        several = " For several, use fit_each." if role == "target" else ""
        raise UsageError(f"Give one column as the {role}, by its name and not in a list.{several}")
    if len(getattr(column, "shape", ())) == 2 and hasattr(column, "columns"):
        column = _only_column(column, role)
    if _misaligned(data, column):
        raise _other_rows(role)
    taken = _names_in(data)
    name = _name_of_values(data, column, role)
    if not (isinstance(name, str) and name.strip()):
        name = "y" if role == "target" else role
    elif name in taken and (role == "target" or _is_column(data, name, column)):
        taken.remove(name)  # it is that column, or for the target a transform of it
    while name in taken or name in beside:
        name += "_"
    beside[name] = column
    return name


def target_columns(data: Any, targets: Any) -> dict[str, Any] | None:
    """Several targets that are given as a table or as a 2-D array, by name; None for any other.

    An array's columns are called y0, y1, and so on.
    """
    if isinstance(targets, list | tuple) and targets and np.ndim(targets[0]) == 1:
        targets = np.asarray(targets)
    if len(getattr(targets, "shape", ())) != 2:
        return None
    if _misaligned(data, targets):
        raise _other_rows("targets")
    if _names_in(targets):
        return {name: _column(targets, name) for name in map(str, _labels(targets))}
    prefix = "y"
    while not _names_in(data).isdisjoint(f"{prefix}{at}" for at in range(targets.shape[1])):
        prefix += "_"
    return {f"{prefix}{at}": column for at, column in enumerate(targets.T)}


def _other_rows(role: str) -> DataError:
    return DataError(
        f"By their index, the rows of the {role} are in another order than the table's, or are "
        "other rows. Align them, or pass plain arrays to match rows by position."
    )


def _only_column(frame: Any, role: str) -> Any:
    """The single column of a table, such as frame[["y"]]."""
    if frame.shape[1] != 1:
        raise UsageError(f"Give one column as the {role}; this table has {frame.shape[1]}.")
    return _column(frame, next(iter(_names_in(frame))))


def _name_of_values(data: Any, column: Any, role: str) -> object:
    """The name that some values carry, or None.

    A target with no name takes the name of the table's column that it is, if there is one.
    """
    name = getattr(column, "name", None)
    if isinstance(name, numbers.Integral) and str(name) in _names_in(data):
        return str(name) if _is_column(data, str(name), column) else None
    if name is None and role == "target" and not hasattr(data, "dask") and not _is_lazy(data):
        return next((str(n) for n in _labels(data) if _is_same(data[n], column)), None)
    return name


def _is_same(column: Any, given: Any) -> bool:
    """Whether the given values are this very column of a table, and not merely equal to it."""
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return column is given or (type(column) is type(given) and bool(column.equals(given)))
    if isinstance(given, np.ndarray) and isinstance(getattr(column, "dtype", None), np.dtype):
        column = np.asarray(column)
        alike = (column.shape, column.strides, column.dtype) == (
            given.shape,
            given.strides,
            given.dtype,
        )
        return alike and column.ctypes.data == given.ctypes.data
    return column is given


def _column(data: Any, name: str) -> Any:
    """A table's column, found by its label as text, since a frame's labels may be numbers."""
    return data[next(label for label in _labels(data) if str(label) == name)]


def _is_lazy(data: Any) -> bool:
    """Whether a table knows its columns' names, but cannot give one column."""
    return hasattr(type(data), "collect_batches") or not hasattr(data, "__getitem__")


def _labels(data: Any) -> Any:
    """The column labels of any kind of table, or none for a path or an array."""
    if isinstance(data, dict):
        return data
    if hasattr(type(data), "collect_batches"):
        return data.collect_schema().names()
    if isinstance(schema := getattr(data, "schema", None), pa.Schema):
        return schema.names
    return getattr(data, "column_names", getattr(data, "columns", ()))


def _names_in(data: Any) -> set[str]:
    return set(map(str, _labels(data)))


def _is_column(data: Any, name: str, values: Any) -> bool:
    """Whether the values equal those in the table's column of this name."""
    if _is_lazy(data):
        return False
    if hasattr(values, "iloc") and hasattr(data, "iloc"):
        return bool(
            _column(data, name).reset_index(drop=True).equals(values.reset_index(drop=True))
        )
    column = np.asarray(_column(data, name))
    given = np.asarray(values)
    return np.array_equal(column, given, equal_nan=column.dtype.kind == given.dtype.kind == "f")


def _misaligned(frame: Any, series: Any) -> bool:
    """Whether two pandas objects pair their rows differently by index than by position."""
    if not all(hasattr(each, "iloc") and not hasattr(each, "dask") for each in (frame, series)):
        return False
    if len(frame) != len(series) or frame.index.equals(series.index):
        return False
    shared = frame.index.isin(series.index)
    # An index of 0, 1, 2, ... may be no more than a default.
    default = any(np.array_equal(each.index, np.arange(len(each))) for each in (frame, series))
    return bool(shared.all() if default else shared.any())
