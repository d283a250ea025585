"""`leastwise.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.errors import DataError
from leastwise.fitting.fit import fit_table, running
from leastwise.fitting.options import Options, checked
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
        return Model(fit_table(table, options, runner, reading.na_values).fit)


def expecting(reading: ReadOptions, options: Options) -> ReadOptions:
    """Tell the reader which names mark the header."""
    target = options.target or (options.formula or "").partition("~")[0].strip(" `")
    return replace(reading, expected=tuple(name for name in (target, options.weights) if name))


def _column_name(data: Any, column: Any, role: str, beside: dict[str, Any]) -> str | None:
    """Values given in place of a name join the table under a name that it does not have."""
    if column is None or isinstance(column, str | int):
        return None if column is None else str(column)
    if _reordered(data, column):
        raise DataError(
            f"The rows of the {role} are in another order than the table's, by their index. "
            "Align them, or pass plain arrays to match rows by position."
        )
    labels = getattr(data, "column_names", getattr(data, "columns", ()))
    taken = set(map(str, data if isinstance(data, dict) else labels))
    name = getattr(column, "name", None)
    if not (isinstance(name, str) and name.strip()):
        name = "y" if role == "target" else role
    elif name in taken and (role == "target" or np.array_equal(data[name], column)):
        taken.remove(name)  # it is that column, or for the target a transform of it
    while name in taken or name in beside:
        name += "_"
    beside[name] = column
    return name


def _reordered(frame: Any, series: Any) -> bool:
    """Whether two pandas objects hold the same rows in different orders."""
    if not all(hasattr(each, "iloc") and not hasattr(each, "dask") for each in (frame, series)):
        return False
    differ = len(frame) == len(series) and not frame.index.equals(series.index)
    return differ and bool(frame.index.isin(series.index).all())
