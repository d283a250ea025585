"""A table as a series in time: its periods, its units, its lags, and its latest rows."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, field

from leastwise import limits
from leastwise.design.design import Input
from leastwise.design.expression import Lag
from leastwise.design.periods import Calendar, whole_periods
from leastwise.numerics.arrays import Array
from leastwise.records import Record
from leastwise.tables.buffers import from_strings, to_numpy
from leastwise.tables.cells.labels import crossed_labels
from leastwise.tables.table import NUMERIC_FORMS, Block, Column, Labels

# A table with no lags and no units is looked at as a series only up to this many rows.
MOST_ROWS = 200_000
LEAST_PERIODS = 4  # of such a table

Cells = list[float | str | None]


class Series(Record, frozen=True, omit_defaults=True):
    """What a model needs to make its lags, and its future periods."""

    time: Input
    calendar: Calendar
    units: tuple[Input, ...] = ()
    lags: Annotated[tuple[Lag, ...], Meta(max_length=limits.LAGS.most)] = ()
    sources: tuple[Input, ...] = ()  # the columns of the target, of the lags and of `carried`
    # The columns whose last value goes on unless another is given: the weights, and any column
    # that is constant within each unit.
    carried: tuple[str, ...] = ()
    unit_count: Annotated[int, Meta(ge=1)] = 1
    # Of successive residuals, if the standard errors allow for it and the target is not lagged.
    correlation: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    # The last rows of each unit, as far back as the lags reach. Times are on the calendar's clock.
    history: dict[str, Cells] = field(default_factory=dict)

    @property
    def reach(self) -> int:
        """The most periods that any lag looks back."""
        return max((lag.periods for lag in self.lags), default=0)

    @property
    def columns(self) -> dict[str, Input]:
        """The columns of the history, by name."""
        return {each.name: each for each in (*self.sources, *self.units, self.time)}

    def latest_rows(self) -> Block:
        """The history as a block."""
        columns = {
            name: as_column(self.history.get(name, []), each.form in NUMERIC_FORMS)
            for name, each in self.columns.items()
        }
        return Block(len(self.history.get(self.time.name, [])), columns)

    def times(self, block: Block) -> Array:
        """The time of each row, on the calendar's clock."""
        read = block.on_clock if self.calendar.by_local_clock else block.numbers
        return read(self.time.name)

    def unit_codes(self, block: Block) -> Array:
        """A number for the unit of each row, which is -1 if a column of it has a gap."""
        if not self.units:
            return np.zeros(block.size, np.int32)
        return crossed_labels(block, [each.name for each in self.units]).codes

    def slots(self, units: Array, times: Array, reach: int = 0) -> Array:
        """A number for each pair of a unit and a period; -1 for a row that lacks either.

        The period k before that of slot s has the slot s - k, for any k up to `reach` or the
        series' own. Slots of different units lie further apart, as do those of times out of step.
        """
        counts = self.calendar.on_scale(times)
        known = np.flatnonzero((units >= 0) & np.isfinite(counts))
        order = known[np.lexsort((counts[known], units[known]))]
        periods = whole_periods(np.diff(counts[order]), self.calendar.step)
        apart = max(reach, self.reach) + 2
        is_new = (np.diff(units[order]) != 0) | (periods < 0)
        steps = np.where(is_new, apart, np.minimum(periods, apart)).astype(np.int64)
        slots = np.full(len(times), -1)
        slots[order] = np.cumsum(np.append(apart, steps))[: len(order)]
        return slots


def rows_in_slots(slots: Array, wanted: Array) -> Array:
    """The row that has each wanted slot, and -1 where none has. Of several, it is the last."""
    order = np.append(-1, np.argsort(slots, kind="stable"))
    rows = order[np.searchsorted(slots[order[1:]], wanted, "right")]
    return np.asarray(np.where((np.append(slots, -1)[rows] == wanted) & (wanted >= 0), rows, -1))


def last_rows(units: Array, slots: Array, among: Array) -> Array:
    """Each unit's row of the latest period, among the rows of a mask."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(slots[rows], kind="stable")]
    return np.asarray(rows[np.diff(units[rows], append=-1) != 0])


def values_in(column: Column, rows: Array) -> Column:
    """The values in these rows, with a gap for the row -1."""
    if isinstance(column, Labels):
        return Labels(np.append(column.codes, np.int32(-1))[rows], column.dictionary)
    return np.asarray(np.append(column, np.nan)[rows])


def as_cells(column: Column) -> Cells:
    """A column as a list that can be saved, with None for each gap."""
    if isinstance(column, Labels):
        names = [*column.names, None]
        return [names[code] for code in column.codes.tolist()]
    return [value if np.isfinite(value) else None for value in column.tolist()]


def as_column(cells: Sequence[float | str | None], numeric: bool) -> Column:
    """Some cells as a column of numbers or of labels, in which None is a gap."""
    if numeric:
        return np.array(cells, dtype=np.float64)
    coded = from_strings([str(cell) for cell in cells]).dictionary_encode()
    gaps = np.array([cell is None for cell in cells], bool)
    return Labels(np.where(gaps, -1, to_numpy(coded.indices, -1)), coded.dictionary)
