"""The functions `leastwise.fit` and `leastwise.fit_each`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from leastwise.design.spec.making import also_reading, make_spec
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.design.spec.options import (
    DEFAULTS,
    ErrorsName,
    FamilyChoice,
    MissingPolicy,
    Names,
    Options,
    PenaltyName,
    RuleName,
    SolverName,
    SplitName,
    checked,
)
from leastwise.errors import UsageError, did_you_mean
from leastwise.messages import for_python, speaking_python
from leastwise.model.beside import (
    are_names,
    column_name,
    displaced,
    is_list_of_names,
    target_columns,
    with_index,
)
from leastwise.model.model import Model
from leastwise.model.models import Models
from leastwise.model.overwriting import Origin, absolute_paths
from leastwise.model.warning import warn, warn_of
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.passes.where import rows_where
from leastwise.pipeline.entry import fit_any
from leastwise.pipeline.many.fit import fit_many
from leastwise.pipeline.many.planning import Each
from leastwise.present.many.keys import Keys
from leastwise.present.many.summary import cautions
from leastwise.present.summary.what_matters import with_what_matters
from leastwise.tables.memory.frames import row_runs
from leastwise.tables.names import array_names
from leastwise.tables.opening import open_table
from leastwise.tables.table import Table


@speaking_python()
def fit(
    data: Any,
    target: Any = None,
    *,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    formula: str | None = None,
    where: str | None = None,
    categorical: str | Sequence[str] | None = None,
    numeric: str | Sequence[str] | None = None,
    degree: int | Sequence[int] = 1,
    intercept: bool = True,
    weights: Any = None,
    exposure: Any = None,
    trials: Any = None,
    absorb: str | Sequence[str] | None = None,
    missing: MissingPolicy = "auto",
    min_count: int | None = None,
    allow: str | Sequence[str] | None = None,
    auto: bool = False,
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
    family: FamilyChoice = "auto",
    power: float | None = None,
    quantile: float | None = None,
    classes: str | Sequence[object] | None = None,
    firth: bool = False,
    ml: bool = False,
    positive_class: object = None,
    penalty: PenaltyName | None = "none",
    alpha: float | None = None,
    l1_ratio: float | None = None,
    standardize: bool = True,
    bounds: str | Sequence[str] | None = None,
    updatable: bool = False,
    cv: int | Literal["loo"] | None = None,
    rule: RuleName = "min",
    groups: Any = None,
    test_size: float | None = None,
    split: SplitName = "auto",
    seed: int = 0,
    solver: SolverName = "auto",
    learning_rate: float | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    batch_size: int | None = None,
    scaling: bool = True,
    steps: bool = False,
    se: ErrorsName = "auto",
    cluster: Any = None,
    time: Any = None,
    unit: str | Sequence[str] | None = None,
    lags: int | None = None,
    diagnose: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
) -> Model:
    """A regression model, fitted to a table.

    Parameters
    ----------
    data
        A path, a list of paths, a pandas, Polars, Arrow or Dask table, a dict of columns, or a
        dense or sparse array, whose columns are then called x0, x1, ...
    target, weights, exposure, trials, cluster, time, groups
        A column's name or, for data in memory, the values themselves. The target defaults to the
        last column. `cluster` also takes a list of names.
    scheduler
        A Dask scheduler's address, or a Client.

    Every other keyword is the option of `leastwise fit` with that name. A switch that starts with
    "no-" there is a keyword without that prefix here, set to False.

    Raises
    ------
    LeastwiseError
        With the cause and its remedy, when the options, the data or the fit are at fault.

    Warns
    -----
    LeastwiseWarning
        For each kind of finding that may change the conclusion.

    Examples
    --------
    >>> import leastwise as lw
    >>> model = lw.fit({"area": [50, 70, 80, 120], "price": [110, 150, 170, 250]}, "price")
    >>> dict(model.coef)
    {'intercept': 10.0, 'area': 2.0}
    """
    given = dict(locals())
    del given["data"]
    data = with_index(data, [time, unit])
    beside: dict[str, Any] = {}
    options, spec = _specified(data, given, beside)
    if spec.diagnose or spec.auto:  # a plain fit is too quick to wait for the summary's sentences
        spec = replace(spec, keeps_sample=True)
    with (
        running(options.threads, options.scheduler) as runner,
        open_table(data, spec.reading, beside, client=runner.client) as table,
    ):
        outcome = fit_any(rows_where(table, options.where, options.numeric), spec, runner)
        found = with_what_matters(outcome) if spec.keeps_sample else outcome.draft
    warn_of(found.result.findings, found.result)
    return Model(found, Origin(absolute_paths(data)))


def _specified(
    data: Any, given: dict[str, Any], beside: dict[str, Any]
) -> tuple[Options, ModelSpec]:
    """The keywords as options and as a specification. Columns given as values go into `beside`."""
    for role in ("target", "weights", "exposure", "trials", "cluster", "time", "groups"):
        column = given.get(role)
        if column is not None and (role != "cluster" or not is_list_of_names(data, column)):
            given[role] = column_name(data, column, role, beside)
    options = checked(Options(**given))
    spec = make_spec(options)
    if doubts := displaced(data, options.target, beside):
        spec = replace(spec, roles=replace(spec.roles, doubts=doubts))
    return options, spec


@speaking_python()
def fit_each(
    data: Any,
    target: Any = None,
    *,
    by: Any = None,
    window: int | Literal["all"] | None = None,
    **options: Any,
) -> Models:
    """A model for each group of rows, each window of rows, or each of several targets.

    Parameters
    ----------
    data
        Any table that `fit` takes.
    target
        As in `fit` or, for several targets, a list of names, a table or a 2-D array.
    by
        The column or columns whose values make the groups or, for data in memory, those values.
    window
        The number of successive rows in each window, or "all" for all the rows so far. Rows are in
        the order of `time` or else of the table, within each group.

    Every other keyword is that of `fit`. With se="classical", many least-squares fits are solved
    together, which is far quicker than letting each choose its kind of standard errors.

    Warns
    -----
    LeastwiseWarning
        If some fits could not be made, and for each kind of finding that may change a conclusion.

    Examples
    --------
    >>> import leastwise as lw
    >>> rows = {"shop": list("aaabbb"), "x": [1, 2, 3] * 2, "y": [2, 4, 6, 3, 6, 9]}
    >>> models = lw.fit_each(rows, "y", by="shop")
    >>> models.keys(), models.coef[:, 1].tolist()
    (['a', 'b'], [2.0, 3.0])
    """
    if unknown := options.keys() - DEFAULTS.keys():
        name = min(unknown)
        raise TypeError(f"fit_each() has no keyword {name!r}.{did_you_mean(name, DEFAULTS)}")
    data = with_index(data, [by, options.get("time"), options.get("unit")])
    beside: dict[str, Any] = {}
    if not (by is None or isinstance(by, str | int) or are_names(data, by)):
        by = column_name(data, by, "group", beside)
    targets: Names = target if isinstance(target, str) else None
    columns = target_columns(data, target)
    if columns is not None or are_names(data, target):
        targets = list(map(str, target if columns is None else columns))
    given = options | {"target": targets[0] if isinstance(targets, list) and targets else target}
    named: list[Any] = [by, targets]
    more = [str(name) for each in named if each is not None for name in np.ravel(each)]
    checked_options, spec = _specified(data, given, beside)
    spec = also_reading(spec, more)
    with (
        running(checked_options.threads, checked_options.scheduler) as runner,
        _opened(data, target, columns or {}, beside, spec, runner) as whole,
    ):
        table = rows_where(whole, checked_options.where, checked_options.numeric)
        each = Each.of(table, by, window, targets, spec.roles.formula)
        if not each.is_many:
            if checked_options.target is None:
                raise UsageError(
                    "fit_each needs by=, window= or several targets. For one model, use fit."
                )
            each = Each.of(table, by, window, [checked_options.target], None)
        many = fit_many(table, spec, each, runner)
    for finding in cautions(many, Keys(many))[0]:
        warn(f"{finding.code}: {for_python(finding.message)}")
    return Models(many, Origin(absolute_paths(data)))


def _opened(
    data: Any,
    target: Any,
    columns: dict[str, Any],
    beside: dict[str, Any],
    spec: ModelSpec,
    runner: Runner,
) -> Table:
    """The table of the data, with the targets' `columns` and the others that are `beside` it.

    Arrays of predictors and of targets become one, whose rows are read without a stride.
    """
    arrays = [each for each in (data, target) if type(each) is np.ndarray and each.ndim == 2]
    if len(arrays) < 2 or not data.dtype == target.dtype == np.float64 or len(data) != len(target):
        return open_table(data, spec.reading, columns | beside, client=runner.client)
    names = [*array_names(data.shape[1]), *columns]
    both = np.empty((len(data), len(names)))

    def copy(run: tuple[int, int]) -> None:
        np.concatenate([each[slice(*run)] for each in arrays], axis=1, out=both[slice(*run)])

    list(runner.map(copy, row_runs(*both.shape)))
    table = open_table(both, spec.reading, beside, lambda _: names)
    table.array_width = data.shape[1]
    table.owns_rows = not beside
    return table
