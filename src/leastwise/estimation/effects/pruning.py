"""Drops the levels whose rows say nothing about the slopes, until none is left.

A singleton's own effect fits it exactly. A level whose targets all lie at one end of their range,
such as all 0, has no finite effect. Dropping either can make more of both.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.effects import Effects
from leastwise.families import Family
from leastwise.passes.batches import Batch
from leastwise.passes.cells import Cells
from leastwise.passes.dataset import Dataset


class Pruned(NamedTuple):
    """The effects that are left, and the rows that went."""

    effects: Effects
    singletons: int
    separated: int


def prune(rows: Dataset, effects: Effects, family: Family) -> Pruned:
    """One pass. The rest is work on the cells, and in each round only on those that it touches."""
    from scipy import sparse

    codes, counts = rows.reduce(partial(_count, family), Cells.merge, "Counting levels").listed()
    count, cells = sum(effects.sizes), len(counts)
    starts = np.arange(0, codes.size + 1, len(codes))
    holds = sparse.csc_array((np.ones(codes.size, bool), codes.T.ravel(), starts), (count, cells))
    totals, alive, dropped = holds @ counts, np.ones(cells, bool), [0, 0]
    touched, by_level = np.arange(count), None
    while True:
        own, low, high = totals[touched].T
        at_an_end = (own > 0) & ((low == own) | (high == own))
        if not (doomed := at_an_end | (own == 1)).any():
            return Pruned(effects.keeping(totals[:, 0] > 0), *dropped)
        by_level = holds.tocsr() if by_level is None else by_level
        separated = bool(at_an_end.any())  # these go first, so that each row has its true cause
        gone = np.unique(by_level[touched[at_an_end if separated else doomed]].indices)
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
