"""The run of stored rows that each group or window has."""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.passes.piles import Piles
from leastwise.pipeline.many.result import Window


class Runs(NamedTuple):
    """Some groups or windows, with an entry for each. Rows count from their pile's first."""

    groups: Array
    starts: Array
    stops: Array
    # The time of a window's last row or, with no column of times, its number in the group from 1.
    # It is NaN for a whole group, and for one that is too short to have a window.
    ends: Array

    def take(self, which: Array | slice) -> "Runs":
        """Some of the runs."""
        return Runs(*(each[which] for each in self))


def runs_in(piles: Piles, pile: int, window: Window, first_stops: Array | None) -> Runs:
    """The runs of a pile's rows.

    `first_stops` is for growing windows, and says where each group's first one ends.
    """
    groups = piles.piles[pile].groups
    bounds = piles.bounds(pile)
    first, last = bounds[:-1], bounds[1:]
    numbers = np.arange(groups.start, groups.stop)
    if window is None:
        return Runs(numbers, first, last, np.full(len(numbers), np.nan))
    if window == "all":
        assert first_stops is not None
        first_stop = first_stops
    else:
        first_stop = first + min(window, last[-1] + 1)
    is_short = first_stop > last
    first_stop = np.minimum(first_stop, last)
    counts = last - first_stop + 1
    stops = np.repeat(first_stop - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    origins = np.repeat(first, counts)
    starts = origins if window == "all" else np.maximum(stops - min(window, last[-1]), origins)
    if (time := piles.order.time) is None:
        ends = (stops - origins).astype(np.float64)
    else:
        ends = piles.times_of(pile).on_clock(time.name)[stops - 1]
    if is_short.any():
        ends[np.repeat(is_short, counts)] = np.nan
    return Runs(np.repeat(numbers, counts), starts, stops, ends)
