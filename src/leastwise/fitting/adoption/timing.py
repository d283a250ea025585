"""The period in which each unit of a panel adopts a treatment."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.effects import Effect, Effects
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.tables.cells import dates
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.table import Table

NEVER = 1 << 30  # the first treated period of a unit that has none
# As in 2020Q1 or wave 3, and not Q12020 or Q120, whose digits are two numbers.
_COUNTED = re.compile(r"(?![HhMmQqSsWw]\W?\d{3})(\D*)(\d{1,4})(?:(\D+)(\d+))?")


def period_ranks(table: Table, effect: Effect) -> Array | None:
    """The place in time of each of an effect's levels, from 0; None if their order is not known."""
    names = effect.levels.names.to_pylist()
    info = table.info(effect.columns[0])
    keys: list[object]
    if all(map(is_plain, names)):
        keys = list(map(float, names))
    elif info.order and set(names) <= set(info.order):
        keys = list(map(info.order.index, names))
    elif "date" in (info.form, info.also):
        pattern = (info.notation and info.notation.date_format) or dates.ISO
        keys = [dates.days(name, pattern) for name in names]
    else:
        found = [_COUNTED.fullmatch(name) for name in names]
        is_year_first = all(each and (not each[4] or len(each[2]) == 4) for each in found)
        if not is_year_first or len({each and each[1] for each in found}) > 1:
            return None
        keys = [each and 1e4 * int(each[2]) + int(each[4] or 0) for each in found]
    return None if None in keys else np.unique(np.array(keys, float), return_inverse=True)[1]


class Rows(NamedTuple):
    """The unit, the period and the treatment of each row of a batch."""

    units: Array
    periods: Array  # by their places in time
    treatment: Array


@dataclass(frozen=True)
class Panel:
    """The way to read `Rows` from a batch."""

    column: int  # of the treatment in the model matrix
    units: Effect
    periods: Effect
    ranks: Array  # of the periods
    absorbed: Effects | None  # the design's, which may hold either or both

    @property
    def period_count(self) -> int:
        return int(self.ranks.max()) + 1

    def rows(self, batch: Batch) -> Rows:
        """The rows of a batch."""
        x = batch.x
        units, periods = (self._numbers(each, batch) for each in (self.units, self.periods))
        treatment = x.dot(1.0 * (np.arange(x.width) == self.column), np.zeros(x.width))
        return Rows(units, self.ranks[periods], treatment)

    def _numbers(self, effect: Effect, batch: Batch) -> Array:
        """The number of each row's level. The matrix has those of an absorbed effect at hand."""
        names = [each.name for each in self.absorbed.each] if self.absorbed else []
        if effect.name not in names:
            return effect.numbers(batch.block)
        assert self.absorbed is not None and batch.x.members is not None
        at = names.index(effect.name)
        return batch.x.members.numbers()[:, at] - sum(self.absorbed.sizes[:at])


class Timing(NamedTuple):
    """The periods in which each unit is treated, as some rows show them."""

    first: Array  # each unit's first treated period
    last: Array  # its last untreated one, or -1
    compared: Array  # a mask of the periods that have an untreated row
    is_binary: bool  # whether the treatment is only ever 0 or 1

    @classmethod
    def of(cls, panel: Panel, batch: Batch) -> Timing:
        """The timing that one batch shows."""
        units, periods, treatment = panel.rows(batch)
        treated = treatment == 1
        first = np.full(len(panel.units.levels), NEVER)
        last = np.full(len(first), -1)
        np.minimum.at(first, units[treated], periods[treated])
        np.maximum.at(last, units[~treated], periods[~treated])
        compared = np.bincount(periods[~treated], minlength=panel.period_count) > 0
        return cls(first, last, compared, bool(np.all(treated | (treatment == 0))))

    def merge(self, other: Timing) -> Timing:
        """The timing of both sets of rows."""
        return Timing(
            np.minimum(self.first, other.first),
            np.maximum(self.last, other.last),
            self.compared | other.compared,
            self.is_binary and other.is_binary,
        )

    @property
    def reverting(self) -> Array:
        """The units that have an untreated row in or after a treated period."""
        return np.flatnonzero(self.last >= self.first)

    @property
    def undated(self) -> Array:
        """A mask of the units that have no row in the period before their first treated one."""
        return np.asarray((self.first < NEVER) & (self.first - self.last > 1))

    @property
    def waves(self) -> int:
        """The fewest periods of adoption that explain the units which are seen to adopt."""
        adopts = (self.last >= 0) & (self.first < NEVER)
        count = 0
        latest = -1
        for first, last in np.unique(np.column_stack([self.first, self.last])[adopts], axis=0):
            if last >= latest:
                count += 1
                latest = first
        return count

    @property
    def starts(self) -> Array:
        """The distinct periods in which some unit is first treated."""
        return np.unique(self.first[self.first < NEVER])


def timing_of(panel: Panel, rows: Dataset) -> Timing:
    """The timing of all the rows, from one pass."""
    return rows.reduce(partial(Timing.of, panel), Timing.merge, "Finding when units adopt")
