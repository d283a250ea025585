"""Separation through the effects, found from where Newton's steps keep going.

Rows are separated if some combination of the terms and effects is zero in all others, and in them
points to the end of the range at which their target lies. Recent steps are nearly such a one. So
they are made exactly zero in the rows that have settled, by least squares, and the signs of what
is left are checked. Only that proof ever drops a row.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.effects import MARKED, Combination
from leastwise.families import Family
from leastwise.fitting.effects.within import Within
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch

_MOVED = 1.5  # in three steps. A separated row moves by about 1 in each, or more.
_ZERO = MARKED / 100
_MOST_TRIES = 5


class Found(NamedTuple):
    """A combination that marks separated rows, and how many they are."""

    marker: Combination
    rows: int


class _Suspects(NamedTuple):
    family: Family
    now: Combination
    move: Combination
    typical_eta: float
    failed: tuple[Combination, ...] = ()  # a row where one of these had the wrong sign is cleared

    def __call__(self, batch: Batch) -> Array:
        ends, eta = self.family.ends(batch.y), self.now.of(batch.x)
        eta = eta if batch.x.offset is None else eta + batch.x.offset
        mask = self.family.at_boundary(eta, batch.y, self.typical_eta)
        mask |= ends * self.move.of(batch.x) > _MOVED
        for each in self.failed:
            mask &= ends * each.of(batch.x) > -_ZERO
        return mask


def find_marker(
    family: Family, within: Within, earlier: Combination, now: Combination
) -> Found | None:
    """One pass where no row is suspect, and otherwise a few."""
    sample, rows = within.sample, within.sample.rows_for_iterating
    move = Combination(now.shift, now.coef - earlier.coef, now.values - earlier.values)
    suspects = _Suspects(family, now, move, family.link.eta(float(sample.columns.mean[-1])))
    for _ in range(_MOST_TRIES):
        if not (count := rows.sum(partial(_count, suspects), "Checking for separation")):
            return None
        marker = move if count == sample.columns.rows else _zero_elsewhere(within, suspects)
        marked, wrong, stray = rows.sum(partial(_check, suspects, marker), "Separating rows")
        if stray or not marked:
            return None
        if not wrong:
            return Found(marker, int(marked))
        suspects = suspects._replace(failed=(*suspects.failed, marker))
    return None


def _zero_elsewhere(within: Within, suspects: _Suspects) -> Combination:
    """The move, less its least-squares fit on the rows that are not suspect."""
    own, move = Within(within.sample, within.among), suspects.move
    fit = own.settle(own.origin(), partial(_settled_rows, suspects)).state().combination
    return Combination(move.shift, move.coef - fit.coef, move.values - fit.values)


def _settled_rows(suspects: _Suspects, batch: Batch, eta: Array) -> tuple[float, Array, Array]:
    return 0.0, suspects.move.of(batch.x) - eta, 1.0 - suspects(batch)


def _count(suspects: _Suspects, batch: Batch) -> Array:
    return np.asarray(suspects(batch).sum())


def _check(suspects: _Suspects, marker: Combination, batch: Batch) -> Array:
    values, suspect = marker.of(batch.x), suspects(batch)
    towards = suspects.family.ends(batch.y) * values
    masks = towards > MARKED, suspect & (towards < -_ZERO), ~suspect & (np.abs(values) > _ZERO)
    return np.asarray(np.count_nonzero(masks, axis=1))
