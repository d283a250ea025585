"""The period in which each unit of a panel adopts a treatment."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.effects import Effect
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.tables.cells import dates
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.table import Table

NEVER = 1 << 30  # the first treated period of a unit that has none
_COUNTED = re.compile(r"(\D*)(\d+)(?:(\D+)(\d+))?")  # as in 2020Q1, or wave 3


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
    """The way to read `Rows` from a batch whose design has absorbed effects."""

    column: int  # of the treatment in the model matrix
    unit: int  # the place of the units among the effects
    period: int
    sizes: list[int]  # of all the effects
    ranks: Array  # of the periods

    @property
    def period_count(self) -> int:
        return int(self.ranks.max()) + 1

    def rows(self, batch: Batch) -> Rows:
        """The rows of a batch."""
        x = batch.x
        assert x.members is not None
        numbers = x.members.numbers() - np.cumsum([0, *self.sizes[:-1]])
        treatment = x.dot(1.0 * (np.arange(x.width) == self.column), np.zeros(x.width))
        return Rows(numbers[:, self.unit], self.ranks[numbers[:, self.period]], treatment)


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
        first = np.full(panel.sizes[panel.unit], NEVER)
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
    def starts(self) -> Array:
        """The distinct periods in which some unit is first treated."""
        return np.unique(self.first[self.first < NEVER])


def timing_of(panel: Panel, rows: Dataset) -> Timing:
    """The timing of all the rows, from one pass."""
    return rows.reduce(partial(Timing.of, panel), Timing.merge, "Finding when units adopt")
