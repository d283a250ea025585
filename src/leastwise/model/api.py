"""`leastwise.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from leastwise.errors import DataError, UsageError
from leastwise.families import FamilyName
from leastwise.model.model import Model
from leastwise.passes.running import running
from leastwise.pipeline.fit import fit_table
from leastwise.spec.keywords import speaking_python
from leastwise.spec.making import make_spec
from leastwise.spec.options import (
    ErrorsName,
    MissingPolicy,
    Options,
    PenaltyName,
    RuleName,
    SolverName,
    SplitName,
    checked,
)
from leastwise.tables.opening import open_table


@speaking_python()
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
    missing: MissingPolicy = "drop",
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
    family: FamilyName = "linear",
    positive_class: object = None,
    penalty: PenaltyName | None = "none",
    alpha: float | None = None,
    l1_ratio: float | None = None,
    standardize: bool = True,
    cv: int | Literal["loo"] | None = None,
    rule: RuleName = "min",
    groups: Any = None,
    test_size: float | None = None,
    split: SplitName = "random",
    seed: int = 0,
    solver: SolverName = "auto",
    learning_rate: float | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    batch_size: int | None = None,
    se: ErrorsName = "classical",
    cluster: Any = None,
    diagnose: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
) -> Model:
    """Fit a regression model to a table.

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
    beside: dict[str, Any] = {}
    for role in ("target", "weights", "cluster", "groups"):
        given[role] = _column_name(data, given[role], role, beside)
    options = checked(Options(**given))
    spec = make_spec(options)
    spec = replace(spec, roles=replace(spec.roles, doubts=_displaced(data, options.target, beside)))
    with (
        open_table(data, spec.reading, beside) as table,
        running(options.threads, options.scheduler) as runner,
    ):
        return Model(fit_table(table, spec, runner).fit)


def _displaced(data: Any, target: str | None, beside: dict[str, Any]) -> dict[str, str]:
    """A warning if the target's values have the name of another column of the table."""
    if target not in beside or target not in _names_in(data):
        return {}
    if _is_column(data, target, beside[target]):
        return {}
    return {
        target: "The target took the place of the table's own column of this name, which is "
        "therefore no predictor. To make it one, give the target another name."
    }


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
