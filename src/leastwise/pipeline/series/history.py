"""The series that a fit saves: its calendar, and the latest rows of each unit."""

import numpy as np
from msgspec import structs

from leastwise.design.design import Input
from leastwise.design.encode import target_values
from leastwise.design.expression import columns_in
from leastwise.design.series import (
    LEAST_PERIODS,
    MOST_ROWS,
    Series,
    as_cells,
    last_rows,
    rows_in_slots,
    values_in,
)
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.inference.results.prediction import Screened
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.passes.execution.runner import Runner
from leastwise.passes.lagging import repeated_slots, usable_slots
from leastwise.passes.whole import read_whole
from leastwise.pipeline.series.lags import calendar_of, keys_of
from leastwise.tables.blocks import chosen_rows, some_rows
from leastwise.tables.names import Names
from leastwise.tables.table import (
    NUMERIC_FORMS,
    Block,
    Column,
    Form,
    Labels,
    Notation,
    Table,
    missing_in,
)

_LEADING_ROWS = 2000
_MOST_CELLS = 20_000_000  # of the inputs that are searched for constant ones
_MOST_CORRELATION = 0.97
_LEAST_FILLED = 0.5  # the share of rows that follow a row of the period before


def series_of(fit: Fit, table: Table, spec: ModelSpec, runner: Runner) -> Series | None:
    """The series of a fit's rows, if they are one for each period and unit. It takes a pass."""
    series = spec.series or _candidate(fit, table, spec)
    if series is None:
        return None
    series = _with_carried(_with_columns(series, fit, table), fit, table, runner)
    rows = read_whole(table, {n: each.form for n, each in series.columns.items()}, runner)[0]
    if not series.lags:
        rows = chosen_rows(rows)
        if (calendar := calendar_of(series, rows)) is None:
            return None
        series = structs.replace(series, calendar=calendar)
    units = series.unit_codes(rows)
    times = series.times(rows)
    slots = usable_slots(units, series.slots(units, times), rows.chosen)
    if not series.lags and not _is_regular(slots):
        return None
    slots[repeated_slots(slots)] = -1
    answered = (slots >= 0) & (True if rows.chosen is None else rows.chosen)
    for name in series.columns.keys() & columns_in(fit.design.target.expression):
        answered &= ~missing_in(rows.columns[name])
    origins = np.full(units.max() + 2, -1)
    last = last_rows(units, slots, answered)
    origins[units[last]] = slots[last]
    before = origins[units] - slots
    kept = np.flatnonzero((slots >= 0) & (before >= 0) & (before < max(series.reach, 1)))
    kept = kept[np.argsort(slots[kept])]
    latest = some_rows(rows, kept).replacing({series.time.name: times[kept]})
    history = {name: as_cells(column) for name, column in latest.columns.items()}
    series = structs.replace(series, history=history, unit_count=max(len(last), 1))
    errors = fit.result.standard_errors
    lags_the_target = any(
        lag.column in columns_in(fit.design.target.expression) for lag in series.lags
    )
    if errors is None or not errors.time or lags_the_target or fit.design.target.classes:
        return series
    return structs.replace(series, correlation=_correlation(fit, series, table, runner))


def _with_carried(series: Series, fit: Fit, table: Table, runner: Runner) -> Series:
    """The series with the columns that a forecast carries on. For a panel it takes a pass."""
    design = fit.design
    carried = []
    if design.weights is not None and design.noise is not None and design.noise.by_weight:
        carried.append(design.columns.get(design.weights) or Input(design.weights, "number"))
    made = {*series.columns, *(lag.name for lag in series.lags), *(each.name for each in carried)}
    others = [each for each in design.inputs if each.name not in made] if series.units else []
    if others and len(others) * fit.result.rows.read <= _MOST_CELLS:
        rows = read_whole(
            table, {each.name: each.form for each in (*series.units, *others)}, runner
        )[0]
        units = series.unit_codes(rows)
        carried += [each for each in others if _is_constant(rows.columns[each.name], units)]
    # Weights that are also a term have to be given.
    names = tuple(
        each.name
        for each in carried
        if each.name != design.weights or each.name not in design.columns
    )
    sources = (Input(each.name, each.form, notation=each.notation) for each in carried)
    return structs.replace(series, sources=(*series.sources, *sources), carried=names)


def _is_constant(column: Column, units: Array) -> bool:
    """Whether a column has one value in each unit, and some unit has it more than once."""
    known = ~missing_in(column) & (units >= 0)
    values = (column.codes if isinstance(column, Labels) else column)[known]
    one = np.zeros(units.max() + 1, values.dtype)
    one[units[known]] = values
    return bool((one[units[known]] == values).all()) and len(values) > len(np.unique(units[known]))


def _correlation(fit: Fit, series: Series, table: Table, runner: Runner) -> float:
    """The correlation of the residuals of successive periods, or 0 if it is negative."""
    inputs = {each.name: each.form for each in fit.design.inputs}
    forms = inputs | {name: each.form for name, each in series.columns.items()}
    rows = chosen_rows(read_whole(table, forms, runner)[0])
    screened = Screened(
        fit.design,
        Block(rows.size, {n: rows.columns[n] for n in inputs}, utc_offsets=rows.utc_offsets),
    )
    means = fit.family.link.mean(fit.estimate.linear_predictor(screened.x))
    residuals = np.where(screened.status == 0, target_values(fit.design, rows) - means, np.nan)
    slots = series.slots(series.unit_codes(rows), series.times(rows))
    before = values_in(residuals, rows_in_slots(slots, slots - 1))
    ratio = np.nansum(residuals * before) / np.nansum(residuals**2)
    return float(np.clip(np.nan_to_num(ratio), 0.0, _MOST_CORRELATION))


def _candidate(fit: Fit, table: Table, spec: ModelSpec) -> Series | None:
    """The time and units of a model without lags, unless the first rows rule out a series."""
    if spec.updatable or (fit.result.rows.read > MOST_ROWS and spec.roles.unit is None):
        return None
    if spec.roles.time is not None:
        time = Names(table.names, table.name).find(spec.roles.time)
    else:
        inputs = () if table.array_width is not None else fit.design.inputs
        if len(times := [each.name for each in inputs if each.is_time]) != 1:
            return None
        [time] = times
    series = keys_of(table, spec, time)
    if not series.units and spec.rows.where is None:
        for block in table.leading_blocks({time: series.time.form}, 1):
            leading = block.numbers(time)[:_LEADING_ROWS]
            if len(np.unique(leading, equal_nan=False)) < len(leading):
                return None
    return series


def _is_regular(slots: Array) -> bool:
    steps = np.diff(np.sort(slots[slots >= 0]))
    is_long = len(steps) + 1 >= LEAST_PERIODS
    return bool(is_long and steps.all() and np.mean(steps == 1) >= _LEAST_FILLED)


def _with_columns(series: Series, fit: Fit, table: Table) -> Series:
    """The series with its sources, and with each column read as the model reads it."""
    design = fit.design
    lagged = {lag.name: lag.column for lag in series.lags}
    target = [name for name in columns_in(design.target.expression) if name not in lagged]
    forms: dict[str, Form] = dict.fromkeys(target, design.target.form)
    notations = {target[0]: design.target.notation} if target else {}
    for name, column in lagged.items():
        lag = design.columns.get(name) or Input(name, "number")  # of the target, or an instrument
        if forms.get(column) not in NUMERIC_FORMS:
            forms[column] = lag.form if name in design.columns else table.info(column).form
            notations.setdefault(column, lag.notation)

    def as_read(each: Input, notation: Notation | None) -> Input:
        used = design.columns.get(each.name)
        if used is not None and (used.form in NUMERIC_FORMS or each.form not in NUMERIC_FORMS):
            return Input(each.name, used.form, notation=used.notation)
        return Input(each.name, each.form, notation=notation)

    return structs.replace(
        series,
        time=as_read(series.time, table.info(series.time.name).notation),
        units=tuple(as_read(each, table.info(each.name).notation) for each in series.units),
        sources=tuple(as_read(Input(n, form), notations.get(n)) for n, form in forms.items()),
    )
