"""The preparation of a table and a specification for a formula with lag() or diff()."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from leastwise.design.design import Input
from leastwise.design.expression import columns_in
from leastwise.design.parsing import formula
from leastwise.design.periods import Calendar, find_calendar
from leastwise.design.roles import columns_for_parsing
from leastwise.design.series import Series
from leastwise.design.spec.model_spec import ModelSpec, SplitSpec
from leastwise.errors import DataError, UsageError, quoted
from leastwise.messages import option
from leastwise.passes.execution.runner import Runner
from leastwise.passes.lagging import LaggedTable, key_forms
from leastwise.passes.whole import read_whole
from leastwise.tables.names import Names
from leastwise.tables.table import NUMERIC_FORMS, Block, Form, Table

_CALL = re.compile(r"(lag|diff)\s*\(")
_WOULD_LEAK = "a later row's lags hold an earlier row's values"


def with_lags(
    table: Table,
    spec: ModelSpec,
    runner: Runner,
    by: Sequence[str] = (),
    formulas: Sequence[str] = (),
) -> tuple[Table, ModelSpec]:
    """The table with a column for each lag in the formula, and the specification to match.

    Lags stay within the groups of the columns `by`, as they do within units. `formulas` are
    those of several targets, in place of the specification's.
    """
    roles = spec.roles
    if spec.series is not None or not _CALL.search(roles.formula or ""):
        return table, spec
    names = Names(table.names, table.name)
    columns = columns_for_parsing(table, names, names.find_all(roles.numeric))
    texts = formulas or [roles.formula or ""]
    parsed = [formula.parse(text, columns, lambda _: [], ()) for text in texts]
    lags = tuple(dict.fromkeys(lag for each in parsed for lag in each.lags))
    if not lags:
        return table, spec
    if roles.time is None:
        raise UsageError(
            "lag() and diff() follow time, so name the column of dates or periods with "
            + option("time")
            + ". If the table holds several series, also name what tells them apart with "
            + option("unit")
            + "."
        )
    targets = {name for each in parsed for name in columns_in(each.target)}
    split = _split_by_time(spec, names.find(roles.time), any(lag.column in targets for lag in lags))
    series = structs.replace(keys_of(table, spec, names.find(roles.time)), lags=lags)
    of_groups = (Input(name, _unit_form(table, name)) for name in by)
    within = structs.replace(series, units=(*of_groups, *series.units))
    keys = read_whole(table, key_forms(within), runner)
    if (calendar := calendar_of(within, keys[0])) is None:
        raise _no_calendar(within, keys[0])
    table = LaggedTable(table, structs.replace(within, calendar=calendar), keys, runner, True)
    roles = replace(roles, lagged=frozenset(lag.name for lag in lags))
    return table, replace(
        spec, roles=roles, split=split, series=structs.replace(series, calendar=calendar)
    )


def keys_of(table: Table, spec: ModelSpec, time: str) -> Series:
    """A series with just its columns of time and units. Its calendar is still to be found."""
    names = Names(table.names, table.name)
    units = (Input(name, _unit_form(table, name)) for name in names.find_all(spec.roles.unit))
    return Series(Input(time, time_form(table, spec, time)), Calendar("number"), tuple(units))


def time_form(table: Table, spec: ModelSpec, name: str) -> Form:
    """The form in which a column of times is read: as dates or as numbers."""
    names = Names(table.names, table.name)
    info = table.info(name)
    if name in names.find_all(spec.roles.numeric):
        return "number"
    form = info.form if info.form in NUMERIC_FORMS else info.also
    form = "number" if form is None and info.form == "code" else form
    if form is None:
        remedy = "give their " + option("date_format") if info.guessed else "store them as dates"
        raise DataError(
            f"{table.name}: column {quoted(name)} holds text, and "
            + option("time")
            + f" takes numbers or dates. If these are dates, {remedy}."
        )
    return form


def _unit_form(table: Table, name: str) -> Form:
    form = table.info(name).form
    return "key" if form == "number" else form


def calendar_of(series: Series, rows: Block) -> Calendar | None:
    """The calendar of these rows' times; None if they keep to none."""
    units = series.unit_codes(rows)
    name = series.time.name
    known = (units >= 0) & np.isfinite(rows.numbers(name))
    dated = series.time.form == "date"
    calendar = find_calendar(units[known], rows.on_clock(name)[known], dated)
    if name in rows.utc_offsets and not (calendar and calendar.by_local_clock):
        return find_calendar(units[known], rows.numbers(name)[known], dated)
    return calendar


def _no_calendar(series: Series, rows: Block) -> DataError:
    name = quoted(series.time.name)
    units = series.unit_codes(rows)
    pairs = np.unique(np.column_stack([units, rows.numbers(series.time.name)])[units >= 0], axis=0)
    if len(pairs) <= len(np.unique(units[units >= 0])):
        whose = "No unit has" if series.units else "The table does not have"
        return DataError(f"{whose} two periods of {name}, so there is nothing to lag.")
    return DataError(
        f"The times in {name} are not evenly spaced, so there is no period to lag by. Round them "
        "to whole periods or, to take the row before, number the rows and name that column with "
        + option("time")
        + "."
    )


def _split_by_time(spec: ModelSpec, time: str, lags_the_target: bool) -> SplitSpec:
    """The split under which no training row has a lag from a row that tests the fit."""
    split = spec.split
    if split.scheme == "random" or split.leave_one_out:
        if lags_the_target and (split.deals_rows or split.leave_one_out):
            way = option("cv", "loo") if split.leave_one_out else option("split", "random")
            raise UsageError(
                "With a lag of the target, "
                + way
                + f" would train on the rows that test the fit, since {_WOULD_LEAK}. "
                + ("Give " + option("cv") + " a number" if split.leave_one_out else "Leave it out")
                + ", and later periods do the testing."
            )
        return split
    if not split.deals_rows:
        return split
    if spec.roles.groups is not None:
        raise UsageError(
            f"Rows with lags are split by time, since {_WOULD_LEAK}. Leave out "
            + option("groups")
            + "."
        )
    return replace(split, scheme="ordered", time=time, reason=_WOULD_LEAK)
