"""`leastwise.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.errors import DataError, UsageError
from leastwise.fitting.fit import fit_table, running
from leastwise.fitting.options import Options, checked
from leastwise.fitting.record import Finding
from leastwise.model.model import Model
from leastwise.tables.opening import open_table
from leastwise.tables.reading import READING_KEYWORDS, read_options
from leastwise.tables.table import ReadOptions


def fit(
    data: Any,
    target: Any = None,
    *,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    formula: str | None = None,
    categorical: str | Sequence[str] | None = None,
    degree: int | Sequence[int] = 1,
    intercept: bool = True,
    weights: Any = None,
    missing: str = "drop",
    skip_bad_rows: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    na_values: str | Sequence[object] | None = None,
    skip_rows: int | None = None,
    header: bool = True,
    encoding: str | None = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
    family: str = "linear",
    positive_class: object = None,
    penalty: str = "none",
    alpha: float | None = None,
    l1_ratio: float | None = None,
    standardize: bool = True,
    cv: int | str | None = None,
    rule: str = "min",
    groups: Any = None,
    test_size: float | None = None,
    split: str = "random",
    seed: int = 0,
    solver: str = "auto",
    learning_rate: float | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    batch_size: int | None = None,
    se: str = "classical",
    cluster: Any = None,
    diagnose: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
) -> Model:
    """Fit a linear or logistic model.

    Parameters
    ----------
    data
        A path, a list of paths, a pandas, Polars, Arrow or Dask table, a dict of columns, or a
        dense or sparse array, whose columns are then called x0, x1, ...
    target, weights, cluster, groups
        A column's name or, for data in memory, the values themselves. The target defaults to the
        last column.
    scheduler
        A Dask scheduler's address, or a Client.

    Every other keyword is the option of `leastwise fit` with that name, less any "no-".

    Raises
    ------
    LeastwiseError
        With the cause and its remedy, when the options, the data or the fit are at fault.

    Examples
    --------
    >>> import leastwise as lw
    >>> model = lw.fit({"area": [50, 70, 80, 120], "price": [110, 150, 170, 250]}, "price")
    >>> dict(model.coef)
    {'intercept': 10.0, 'area': 2.0}
    """
    given = dict(locals())
    del given["data"]
    reading = read_options(**{name: given.pop(name) for name in READING_KEYWORDS})
    beside: dict[str, Any] = {}
    for role in ("target", "weights", "cluster", "groups"):
        given[role] = _column_name(data, given[role], role, beside)
    options = checked(Options(**given))
    with open_table(data, expecting(reading, options), beside) as table, running(options) as runner:
        found = fit_table(table, options, runner, reading.na_values).fit
    if (name := options.target) in beside and name in _names_in(data):
        if not _is_column(data, name, beside[name]):
            message = (
                f"The target took the place of the table's own column {name}, which is therefore "
                "no predictor. To make it one, give the target another name."
            )
            found.result.findings.append(Finding("reading", [name], message))
    return Model(found)


def expecting(reading: ReadOptions, options: Options) -> ReadOptions:
    """Tell the reader which names mark the header."""
    target = options.target or (options.formula or "").partition("~")[0].strip(" `")
    return replace(reading, expected=tuple(name for name in (target, options.weights) if name))


def _column_name(data: Any, column: Any, role: str, beside: dict[str, Any]) -> str | None:
    """Values given in place of a name join the table under a name that it does not have."""
    if column is None or isinstance(column, str | int):
        return None if column is None else str(column)
    if isinstance(column, list | tuple) and 0 < len(column) < 4:
        if all(isinstance(each, str) and each in _names_in(data) for each in column):
            raise UsageError(f"Give one column as the {role}, by its name and not in a list.")
    if _misaligned(data, column):
        raise DataError(
            f"By their index, the rows of the {role} are in another order than the table's, or are "
            "other rows. Align them, or pass plain arrays to match rows by position."
        )
    taken, name = _names_in(data), getattr(column, "name", None)
    if not (isinstance(name, str) and name.strip()):
        name = "y" if role == "target" else role
    elif name in taken and (role == "target" or _is_column(data, name, column)):
        taken.remove(name)  # it is that column, or for the target a transform of it
    while name in taken or name in beside:
        name += "_"
    beside[name] = column
    return name


def _names_in(data: Any) -> set[str]:
    labels = getattr(data, "column_names", getattr(data, "columns", ()))
    return set(map(str, data if isinstance(data, dict) else labels))


def _is_column(data: Any, name: str, values: Any) -> bool:
    if hasattr(values, "iloc") and hasattr(data, "iloc"):
        return bool(data[name].reset_index(drop=True).equals(values.reset_index(drop=True)))
    own, given = np.asarray(data[name]), np.asarray(values)
    return np.array_equal(own, given, equal_nan=own.dtype.kind == given.dtype.kind == "f")


def _misaligned(frame: Any, series: Any) -> bool:
    """Whether the labels of two pandas objects pair the rows otherwise than their positions do."""
    if not all(hasattr(each, "iloc") and not hasattr(each, "dask") for each in (frame, series)):
        return False
    if len(frame) != len(series) or frame.index.equals(series.index):
        return False
    shared = frame.index.isin(series.index)
    # An index of 0, 1, 2, ... may be no more than a default.
    default = any(np.array_equal(each.index, np.arange(len(each))) for each in (frame, series))
    return bool(shared.all() if default else shared.any())
