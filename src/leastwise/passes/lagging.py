"""Lags as columns of a table, so that no later step has to look at another row.

One pass reads each row's unit and time, and one the columns that are lagged. Those columns stay in
memory, since the rows may come in any order.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from leastwise.design.series import Series, rows_in_slots, values_in
from leastwise.errors import DataError, listing, quoted
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.execution.runner import Runner
from leastwise.passes.whole import read_whole
from leastwise.tables.blocks import gaps, some_rows, stacked_column
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.names import Names
from leastwise.tables.stored import in_requests, stored_name
from leastwise.tables.table import (
    NUMERIC_FORMS,
    Block,
    Column,
    ColumnInfo,
    Fault,
    Form,
    Part,
    Request,
    Table,
    missing_in,
)
from leastwise.tables.wrapping import WrappedPart, WrappedTable

REPEATED = "in a period that another row has too"


def repeated_slots(slots: Array) -> Array:
    """A mask of the rows whose slot another row has too."""
    _, places, counts = np.unique(slots, return_inverse=True, return_counts=True)
    return np.asarray((counts[places] > 1) & (slots >= 0))


def usable_slots(units: Array, slots: Array, chosen: Array | None) -> Array:
    """The slots of the rows that may give their values to a lag, and -1 for the others.

    A row that a condition leaves out may, unless its unit has some period twice. Such a unit is
    really several series, of which the condition picks one.
    """
    if chosen is None:
        return slots
    is_several = np.isin(units, units[repeated_slots(slots)])
    return np.where(chosen | ~is_several, slots, -1)


@dataclass(frozen=True)
class _LaggedPart(WrappedPart):
    """A part with more columns and faults, which `added` has for all of its rows."""

    added: Block  # its columns have their `stored_name`

    def blocks(self, request: Request) -> Iterator[Block]:
        ours = {
            n: key
            for n, form in request.items()
            if (key := stored_name(n, form)) in self.added.columns
        }
        start = 0
        for block in self.inner.blocks({n: form for n, form in request.items() if n not in ours}):
            more = some_rows(self.added, slice(start, start + block.size))
            start += block.size
            faults = [each for each in more.faults if each.column not in request.keys() - ours]
            yield replace(
                block,
                columns=block.columns | {name: more.columns[key] for name, key in ours.items()},
                faults=block.faults + (faults if ours else []),
            )


class LaggedTable(WrappedTable):
    """A table with a column for each of a series' lags, from its own rows or else the history."""

    def __init__(
        self,
        inner: Table,
        series: Series,
        keys: tuple[Block, list[int]],
        runner: Runner,
        for_a_fit: bool,
    ) -> None:
        """`keys` are the time and the units, from `read_whole`."""
        super().__init__(inner)
        self.row_count = inner.row_count
        self.order_may_change = inner.order_may_change
        self._lags = {lag.name: lag for lag in series.lags}
        self.names = [*(name for name in inner.names if name not in self._lags), *self._lags]
        self._own_names = Names(inner.names, inner.name)
        self._series = series
        self._runner = runner
        self._for_a_fit = for_a_fit
        self._history = series.latest_rows()
        self._sources: dict[tuple[str, Form], Column] = {}
        rows, self._sizes = keys
        self._added = Block(rows.size, {})
        self._find_slots(rows)

    def _find_slots(self, rows: Block) -> None:
        """A step that gives a slot to each row of the history, and then of the table."""
        series = self._series
        history = self._history
        names = [each.name for each in series.units]
        units = {n: stacked_column([labels_in(b, n) for b in (history, rows)]) for n in names}
        codes = series.unit_codes(Block(history.size + rows.size, units))
        self._slots = series.slots(codes, np.append(series.times(history), series.times(rows)))
        own = self._slots[history.size :]
        own[:] = usable_slots(codes[history.size :], own, rows.chosen)
        if len(repeated := np.flatnonzero(repeated_slots(own))):
            own[repeated] = -1
            fault = Fault(repeated, series.lags[0].name, REPEATED, self._clash(), False)
            self._added.faults.append(fault)
        if self._for_a_fit:
            self._added.faults += [each for each in rows.faults if each.column]

    def _clash(self) -> str:
        series = self._series
        shared = listing([quoted(each.name) for each in (*series.units, series.time)])
        return (
            f"another row has the same {shared}, so it is not clear which a lag should take. "
            "Keep one row for each period or, if the table holds several series, name what tells "
            "them apart with " + option("unit")
        )

    def _source_of(self, name: str) -> str | None:
        """The table's own spelling of the column behind a lag; None if the table lacks it."""
        column = self._lags[name].column
        return self._own_names.find(column) if self._own_names.matches(column) else None

    def info(self, name: str) -> ColumnInfo:
        if name not in self._lags:
            return self._inner.info(name)
        source = self._source_of(name)
        if source is None:
            return ColumnInfo(self._series.columns[self._lags[name].column].form)
        return replace(self._inner.info(source), doubts={})

    def set_aside(self, name: str) -> str | None:
        return None if name in self._lags else self._inner.set_aside(name)

    def prepare(self, request: Request) -> None:
        self._inner.prepare({n: form for n, form in request.items() if n not in self._lags})
        new = {
            name: form
            for name, form in request.items()
            if name in self._lags and stored_name(name, form) not in self._added.columns
        }
        behind = dict.fromkeys((self._lags[name].column, form) for name, form in new.items())
        for forms in in_requests(each for each in behind if each not in self._sources):
            self._read(forms)
        for name, form in new.items():
            self._added.columns[stored_name(name, form)] = self._lagged(name, form)

    def _lagged(self, name: str, form: Form) -> Column:
        lag = self._lags[name]
        values = self._sources[lag.column, form]
        own = self._slots[self._history.size :]
        known = np.where(missing_in(values), -1, self._slots)
        return values_in(values, rows_in_slots(known, np.where(own < 0, -1, own - lag.periods)))

    def _read(self, forms: Request) -> None:
        """A pass for some columns behind lags, which are kept below their values in the history."""
        present = {name: form for name, form in forms.items() if self._own_names.matches(name)}
        rows = read_whole(self._inner, present, self._runner)[0] if present else Block(0, {})
        if self._for_a_fit:
            self._added.faults += [each for each in rows.faults if each.column]
        for name, form in forms.items():
            earlier = gaps(self._history.size, form)
            if name in self._history.columns:
                read = Block.numbers if form in NUMERIC_FORMS else labels_in
                earlier = read(self._history, name)
            later = rows.columns[name] if name in present else gaps(self._added.size, form)
            self._sources[name, form] = stacked_column([earlier, later])

    def parts(self) -> Sequence[Part]:
        runs = pairwise(np.cumsum([0, *self._sizes]).tolist())
        return [
            _LaggedPart(part, some_rows(self._added, slice(*run)))
            for part, run in zip(self._inner.parts(), runs, strict=True)
        ]


def key_forms(series: Series) -> Mapping[str, Form]:
    """The columns that say which unit and period a row is of."""
    return {each.name: each.form for each in (*series.units, series.time)}


def with_lags_of(series: Series | None, table: Table, runner: Runner) -> Table:
    """New rows with the lags of a fitted model, unless they have columns of those names."""
    if series is None or all(lag.name in table.names for lag in series.lags):
        return table
    names = Names(table.names, table.name)
    if absent := [quoted(name) for name in key_forms(series) if not names.matches(name)]:
        raise DataError(
            f"{table.name} has no column {listing(absent)}, which the model needs to find its lags."
        )
    keys = read_whole(table, key_forms(series), runner)
    return LaggedTable(table, series, keys, runner, for_a_fit=False)
