"""The search for levels whose rows say nothing about the slopes, which are dropped.

A singleton's own effect fits it exactly. A level whose targets all lie at one end of their range,
such as all 0, has no finite effect. Dropping either can make more of both.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.design.effects import MARKED, Combination, Dropped, Effects, Marker
from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import Cells


class Pruned(NamedTuple):
    """The effects that are left, and the rows that went."""

    effects: Effects
    singletons: int
    separated: int
    # These have an entry for each level from before the pruning.
    kept: Array
    rounds: Array  # in which it was dropped, from 1; 0 if it is kept, or only lost its rows
    sides: Array  # -1 if it had only zeros then, 1 if only ones, and otherwise 0


def prune(rows: Dataset, effects: Effects, family: Family) -> Pruned:
    """The levels that are left. After one pass, each round works only on the cells it touches."""
    from scipy import sparse

    codes, counts = rows.reduce(partial(_count, family), Cells.merge, "Counting levels").listed()
    count = sum(effects.sizes)
    cells = len(counts)
    starts = np.arange(0, codes.size + 1, len(codes))
    holds = sparse.csc_array((np.ones(codes.size, bool), codes.T.ravel(), starts), (count, cells))
    totals = holds @ counts
    alive = np.ones(cells, bool)
    dropped = [0, 0]  # the singletons, and the separated rows
    touched = np.arange(count)
    by_level = None
    rounds = np.zeros(count)
    sides = np.zeros(count)
    done = 0
    while True:
        done += 1
        sizes, low, high = totals[touched].T
        at_an_end = (sizes > 0) & ((low == sizes) | (high == sizes))
        if not (doomed := at_an_end | (sizes == 1)).any():
            kept = totals[:, 0] > 0
            return Pruned(effects.keeping(kept), dropped[0], dropped[1], kept, rounds, sides)
        by_level = holds.tocsr() if by_level is None else by_level
        separated = bool(at_an_end.any())  # these go first, so that each row has its true cause
        going = at_an_end if separated else doomed
        rounds[touched[going]] = done
        sides[touched[going]] = (1.0 * (high == sizes) - (low == sizes))[going]
        gone = np.unique(by_level[touched[going]].indices)
        gone = gone[alive[gone]]
        alive[gone] = False
        dropped[separated] += int(counts[gone, 0].sum())
        np.subtract.at(totals, codes[:, gone].ravel(), np.tile(counts[gone], (len(codes), 1)))
        touched = np.union1d(codes[:, gone], touched[doomed])


def _count(family: Family, batch: Batch) -> Cells:
    assert batch.x.members is not None
    ends = family.ends(batch.y)
    counts = np.column_stack([np.ones(len(ends)), ends < 0, ends > 0])
    return Cells([batch.x.members.numbers().T], [counts])


class History:
    """The levels that were dropped at each step, by their first numbers, for prediction."""

    def __init__(self, design: Design, scale: Array) -> None:
        assert design.effects is not None
        self._design = design
        self._effects = design.effects
        self._scale = scale  # of each column of the matrix
        count = sum(design.effects.sizes)
        self._kept = np.arange(count)
        self._steps = np.zeros(count)
        self._sides = np.zeros(count)
        self._markers: list[tuple[int, Combination]] = []
        self._done = 0

    def add_pruning(self, pruned: Pruned) -> None:
        """A step that records the rounds of one call of `prune`."""
        self._steps[self._kept] = np.where(pruned.rounds > 0, self._done + pruned.rounds, 0.0)
        self._sides[self._kept] = pruned.sides
        self._kept = self._kept[pruned.kept]
        self._done += int(pruned.rounds.max(initial=0))

    def add_marker(self, marker: Combination) -> None:
        """A step that records a combination, of the kept levels, whose rows are dropped."""
        values = np.zeros(len(self._steps))
        values[self._kept] = marker.values
        self._done += 1
        self._markers.append((self._done, Combination(marker.shift, marker.coef, values)))

    def dropped(self, family: Family) -> Dropped | None:
        """The record to save; None if no row was separated."""
        if not self._markers and not self._sides.any():
            return None
        gone = np.ones(len(self._steps), bool)
        gone[self._kept] = False
        markers = (
            Marker(
                self._cause(each),
                step,
                Combination(each.shift, each.coef, each.values[~gone]),
                each.values[gone],
            )
            for step, each in self._markers
        )
        steps = np.where(self._steps > 0, self._steps, self._done + 1)
        reaches_one = bool(family.ends(np.ones(1))[0] > 0)
        levels = self._effects.keeping(gone).each
        return Dropped(levels, steps[gone], self._sides[gone], tuple(markers), reaches_one)

    def _cause(self, marker: Combination) -> str:
        """The columns that a marker uses or, if it uses none, the effects."""
        terms = np.flatnonzero(np.abs(marker.coef * self._scale) > MARKED / 100).tolist()
        effects = [effect.name for effect in self._effects.each]
        return ", ".join(self._design.sources(terms) or effects)
