"""The function `leastwise.fit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from leastwise.design.spec.making import make_spec
from leastwise.design.spec.options import (
    ErrorsName,
    FamilyChoice,
    MissingPolicy,
    Options,
    PenaltyName,
    RuleName,
    SolverName,
    SplitName,
    checked,
)
from leastwise.messages import speaking_python
from leastwise.model.beside import column_name, displaced, is_list_of_names
from leastwise.model.model import Model
from leastwise.model.overwriting import Origin, absolute_paths
from leastwise.model.warning import warn_of
from leastwise.passes.execution.running import running
from leastwise.passes.where import rows_where
from leastwise.pipeline.automatic import fit_any
from leastwise.tables.opening import open_table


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
    beside: dict[str, Any] = {}
    for role in ("target", "weights", "exposure", "trials", "cluster", "time", "groups"):
        if given[role] is not None and (role != "cluster" or not is_list_of_names(data, cluster)):
            given[role] = column_name(data, given[role], role, beside)
    options = checked(Options(**given))
    spec = make_spec(options)
    if doubts := displaced(data, options.target, beside):
        spec = replace(spec, roles=replace(spec.roles, doubts=doubts))
    with (
        running(options.threads, options.scheduler) as runner,
        open_table(data, spec.reading, beside, client=runner.client) as table,
    ):
        found = fit_any(rows_where(table, options.where, options.numeric), spec, runner).draft
    warn_of(found.result.findings, found.result)
    return Model(found, Origin(absolute_paths(data)))
