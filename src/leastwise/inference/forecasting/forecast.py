"""The periods after a series' last, with what is known of them and their forecasts."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design.expression import columns_in, evaluate
from leastwise.design.periods import spelt_date
from leastwise.design.series import Series, last_rows, rows_in_slots, values_in
from leastwise.errors import DataError, counted, listing, quoted
from leastwise.inference.forecasting.recursion import Recursion, series_for_forecasts
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.passes.execution.runner import Runner
from leastwise.passes.lagging import repeated_slots
from leastwise.passes.whole import read_whole
from leastwise.tables.blocks import chosen_rows, gaps, stacked
from leastwise.tables.names import Names
from leastwise.tables.table import Block, Column, Form, Table, missing_in


class Forecast(NamedTuple):
    """The forecasts of some units. Each array is units by horizon."""

    units: Block  # the columns that name each unit
    times: Array  # on the calendar's clock
    values: list[Array]  # the forecast and then any bounds; NaN where there is none
    rows: Array  # the given row of each period, or -1
    unscored: Counter[str]  # the number of periods without a forecast, by reason
    unknown: int  # the given units that have no history


def columns_to_read(fit: Fit) -> dict[str, Form]:
    """The columns of a table that a forecast can use."""
    series = series_for_forecasts(fit)
    lags = {lag.name for lag in series.lags}
    inputs = [each for each in fit.design.inputs if each.name not in lags]
    return {each.name: each.form for each in (*inputs, *series.columns.values())}


def given_periods(fit: Fit, table: Table, runner: Runner) -> Block:
    """The rows that are given for a forecast, with those of its columns that the table has."""
    names = Names(table.names, table.name)
    forms = columns_to_read(fit)
    present = {name: form for name, form in forms.items() if names.matches(name)}
    units = [each.name for each in series_for_forecasts(fit).units]
    # Rows with no target and no unit are the future of every unit.
    telling = {*units, *Recursion(fit).targets}
    needed = forms if not present else units if telling & present.keys() else ()
    if absent := [quoted(name) for name in needed if name not in present]:
        raise DataError(f"{table.name} has no column {listing(absent)}, which a forecast reads.")
    rows, sizes = read_whole(table, present, runner)
    for fault in rows.faults:
        ends = np.cumsum(sizes)
        part = int(np.searchsorted(ends, fault.rows[0], "right"))
        place = table.parts()[part].locate(int(fault.rows[0] - ends[part] + sizes[part]))
        raise DataError(f"{place}: " + fault.detail + ".")
    return chosen_rows(rows)


def forecast(
    fit: Fit, ahead: int, given: Block | None, coverage: float | None, strict: bool = True
) -> Forecast:
    """The forecasts of 1 to `ahead` periods after each unit's last that has a target.

    Given rows with a target are history, and the others give the future of the model's columns. If
    there are any, only their units are forecast. With `strict`, a future value that is needed and
    not given is an error.
    """
    recursion = Recursion(fit, coverage)
    series = recursion.series
    known = _Known(recursion, given)
    reach = series.reach
    cells = len(known.origins) * ahead * (fit.design.width + ahead * bool(recursion.feedback))
    limits.FORECAST_CELLS.check(cells, "The forecast", "Forecast fewer periods or units at once.")
    times, grid = known.grid(np.arange(1 - reach, ahead + 1))
    if strict:
        _check_given(recursion, known, times, grid)
    # The lagged columns of the target, by unit and period, which the forecasts go on to fill.
    paths: dict[str, Any] = {
        n: known.values(n, grid) for n in {lag.column for lag in recursion.feedback}
    }
    steps = []
    unscored = Counter[str]()
    for at in range(reach, reach + ahead):
        columns: dict[str, Column] = {}
        for each in fit.design.inputs:
            if each.name in known.rows.columns:
                columns[each.name] = known.ahead(each.name, grid[:, at])
        for lag in recursion.lags:
            if lag.column in paths:
                columns[lag.name] = np.array(paths[lag.column][:, at - lag.periods])
            elif lag.column == series.time.name:
                columns[lag.name] = times[:, at - lag.periods]
            else:
                columns[lag.name] = known.values(lag.column, grid[:, at - lag.periods])
        weights = np.ones(len(times))
        if (name := fit.design.weights) is not None and name in series.columns and fit.design.noise:
            weights = np.asarray(known.ahead(name, grid[:, at]))
        step = recursion.step(columns, times[:, at], weights)
        for path in paths.values():
            path[:, at] = step.fed_back
        steps.append(step.values)
        if lost := int(np.isnan(step.values[0]).sum()):
            unscored[listing(step.reasons[:2]) or "no finite value"] += lost
    units = {each.name: known.values(each.name, known.origins) for each in series.units}
    rows = np.maximum(grid[:, reach:] - known.saved, -1)
    values = list(np.moveaxis(np.array(steps), 0, -1))
    return Forecast(
        Block(len(times), units), times[:, reach:], values, rows, unscored, known.unknown
    )


def past_of(fit: Fit, given: Block | None, periods: int) -> tuple[Array, Array]:
    """The times and actual values of the periods up to each origin, as units by periods."""
    recursion = Recursion(fit)
    known = _Known(recursion, given)
    times, rows = known.grid(np.arange(1 - periods, 1))
    names = [] if fit.design.target.classes else columns_in(recursion.predicted)
    if not names or not known.rows.columns.keys() >= set(names):
        return times, np.full(times.shape, np.nan)
    block = Block(rows.size, {name: known.values(name, rows.ravel()) for name in names})
    return times, evaluate(recursion.predicted, block).reshape(times.shape)


class _Known:
    """The model's latest rows and then any given rows, and the row that each unit goes on from."""

    def __init__(self, recursion: Recursion, given: Block | None) -> None:
        self.series = series = recursion.series
        forms = columns_to_read(recursion.fit)
        history = series.latest_rows()
        self.saved = history.size
        blocks = [history]
        if given is not None:
            has_times = series.time.name in given.columns
            if series.units and series.units[0].name not in given.columns:
                given = _for_every_unit(series, history, given)
            blocks.append(
                given.replacing({series.time.name: series.times(given)} if has_times else {})
            )
        self.rows = stacked([_with_columns(block, forms) for block in blocks])
        self.units = series.unit_codes(self.rows)
        self.times = self.rows.numbers(series.time.name)
        answered = np.ones(self.rows.size, bool)
        for name in recursion.targets:
            answered &= ~missing_in(self.rows.columns[name])
        answered[: self.saved] = True
        if given is not None and not has_times:
            self._number_the_periods()
        self.slots = slots = series.slots(self.units, self.times)
        self._filled: dict[str, Array] = {}  # by column: for each row, the one that has its value
        self._latest: dict[str, Array] = {}  # by column: each unit's last row with a value
        is_given = np.arange(self.rows.size) >= self.saved
        if len(repeated := np.flatnonzero(repeated_slots(slots[is_given]))):
            period = spelt_time(series, self.times[self.saved + repeated[0]])
            raise DataError(f"Two of the rows given are of {period}. Give one for each period.")
        answered &= slots >= 0
        # A unit goes on from its last given target or, failing that, from its last saved one.
        anew = np.isin(self.units, self.units[answered & is_given])
        wanted = np.isin(self.units, self.units[is_given]) if given and given.size else True
        self.origins = last_rows(self.units, slots, answered & (anew == is_given) & wanted)
        self.unknown = len(np.setdiff1d(self.units[is_given], [-1, *self.units[self.origins]]))
        if not len(self.origins):
            raise DataError("The rows given are of no unit that has a history to go on from.")

    def _number_the_periods(self) -> None:
        """A step that takes given rows with no time for each unit's next periods, in order."""
        slots = self.series.slots(self.units, self.times)
        last = last_rows(self.units, slots, slots >= 0)
        ends = np.full(self.units.max() + 2, np.nan)
        ends[self.units[last]] = self.times[last]
        rows = self.saved + np.argsort(self.units[self.saved :], kind="stable")
        units = self.units[rows]
        periods = np.arange(len(rows)) - np.searchsorted(units, units) + 1
        dated = np.isfinite(ends[units])
        self.times[rows[dated]] = self.series.calendar.shifted(ends[units[dated]], periods[dated])

    def grid(self, offsets: Array) -> tuple[Array, Array]:
        """The times that lie these many periods after each origin, and their rows."""
        times = self.series.calendar.shifted(self.times[self.origins, None], offsets)
        units = np.repeat(self.units[self.origins], len(offsets))
        slots = self.series.slots(np.append(self.units, units), np.append(self.times, times))
        count = self.rows.size
        return times, rows_in_slots(slots[:count], slots[count:]).reshape(times.shape)

    def ahead(self, name: str, rows: Array) -> Column:
        """A column in one future row of each unit. One that is carried on fills its own gaps."""
        series = self.series
        if name not in series.carried and all(each.name != name for each in series.units):
            return self.values(name, rows)
        column = self.rows.columns[name]
        has_value = ~missing_in(column) & (self.slots >= 0)
        if name not in self._latest:
            units = self.units[self.origins]
            ends = np.full(self.units.max() + 1, -1)
            ends[units] = self.slots[self.origins]
            last = last_rows(self.units, self.slots, has_value & (self.slots <= ends[self.units]))
            latest = np.full(len(ends), -1)
            latest[self.units[last]] = last
            self._latest[name] = latest[units]
        return values_in(
            column, np.where(np.append(has_value, False)[rows], rows, self._latest[name])
        )

    def values(self, name: str, rows: Array) -> Column:
        """A column's values in these rows. A given row's gap gives way to a saved row's value."""
        column = self.rows.columns[name]
        if name in self.series.columns and self.rows.size > self.saved:
            if name not in self._filled:
                filled = rows_in_slots(np.where(missing_in(column), -1, self.slots), self.slots)
                self._filled[name] = np.append(filled, np.int64(-1))
            rows = self._filled[name][rows]
        return values_in(column, rows)


def _for_every_unit(series: Series, history: Block, given: Block) -> Block:
    """The given rows once for each unit of the history, with the columns that name it."""
    firsts = np.unique(series.unit_codes(history), return_index=True)[1]
    rows = np.repeat(firsts, given.size)
    names = {each.name: history.columns[each.name].take(rows) for each in series.units}
    return given.take(np.tile(np.arange(given.size), len(firsts))).replacing(names)


def _with_columns(block: Block, forms: dict[str, Form]) -> Block:
    columns = {n: block.columns.get(n, gaps(block.size, form)) for n, form in forms.items()}
    return Block(block.size, columns)


def _check_given(recursion: Recursion, known: _Known, times: Array, grid: Array) -> None:
    """A check that each column which cannot be made has a value in every period that needs one."""
    series = recursion.series
    lacking = {}
    for name in recursion.given:
        nearest = [lag.periods for lag in recursion.lags if lag.column == name]
        nearest += [0] if name in recursion.fit.design.columns else []
        needed = np.s_[:, series.reach : max(grid.shape[1] - min(nearest), series.reach)]
        if (mask := missing_in(known.values(name, grid[needed]))).any():
            lacking[name] = times[needed][mask]
    if not lacking:
        return
    periods = np.unique(np.concatenate(list(lacking.values())))
    span = " to ".join(dict.fromkeys(spelt_time(series, periods[at]) for at in (0, -1)))
    keys: Iterable[str] = (each.name for each in (*series.units, series.time))
    raise DataError(
        f"The forecast needs {listing(list(map(quoted, lacking)), 20)} for {span} "
        f"({counted(len(periods), series.calendar.noun)}), which it cannot make. Give it a table "
        f"of those periods with the columns {listing([*keys, *recursion.given], 20)}. A row that "
        f"has {listing(recursion.targets)} counts as history, and the forecast starts after it."
    )


def spelt_time(series: Series, time: float) -> str:
    """A time as text: a date as ISO 8601, and a number with its column's name."""
    if not series.calendar.dated:
        return f"{series.time.name} {time:.15g}"
    return spelt_date(time)
