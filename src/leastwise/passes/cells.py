"""Sums by numbered levels, or by combinations of them, that merge in bounded memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.passes.keyed import sum_by

_LOOSE_NUMBERS = 1 << 23  # a merge only lists its pieces, until they hold this many


@dataclass(frozen=True)
class Cells:
    """Pieces of codes, with a column for each cell, and of sums, with a row. A cell may repeat."""

    codes: list[Array]
    sums: list[Array]
    room: int = 0  # how many cells may be listed before repeats are summed again

    def merge(self, other: Cells) -> Cells:
        """The sums of both. Their size stays within a few times that of the distinct cells."""
        both = Cells(self.codes + other.codes, self.sums + other.sums, max(self.room, other.room))
        loose = _LOOSE_NUMBERS // (len(both.codes[0]) + both.sums[0].shape[1])
        if (count := sum(map(len, both.sums))) <= both.room + loose:
            return both
        return both.joined() if both._repeat() else replace(both, room=2 * count)

    def _repeat(self) -> bool:
        """Whether many do, judged by a share of the cells that has all or none of each's copies."""
        share = np.concatenate([own[:, own.sum(axis=0) % 61 == 0] for own in self.codes], axis=1)
        return bool(len(np.unique(_keys(share))) <= 0.7 * share.shape[1])

    def listed(self) -> tuple[Array, Array]:
        """The codes and the sums, each in one piece."""
        return np.concatenate(self.codes, axis=1), np.concatenate(self.sums)

    def joined(self) -> Cells:
        """With each cell once."""
        codes, sums = self.listed()
        _, firsts, places = np.unique(_keys(codes), return_index=True, return_inverse=True)
        return Cells([codes[:, firsts]], [sum_by(places, len(firsts), sums)], 2 * len(firsts))


def _keys(codes: Array) -> Array:
    """One number for each cell."""
    keys = np.zeros(codes.shape[1], np.int64)
    for own in codes:
        if keys.max(initial=0) >= 1 << 31:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (int(own.max(initial=0)) + 2) + own + 1
    return keys


@dataclass(frozen=True)
class LevelSums:
    """The same for single levels. Pieces that outgrow a row for every level become one."""

    count: int
    pieces: list[tuple[Array | slice, Array]]  # each names a level once; -1 is no level

    def merge(self, other: LevelSums) -> LevelSums:
        """The sums of both."""
        both = LevelSums(self.count, self.pieces + other.pieces)
        if sum(len(sums) for _, sums in both.pieces) <= 1.5 * self.count:
            return both
        return LevelSums(self.count, [(slice(self.count), both.whole())])

    def whole(self) -> Array:
        """A row for every level."""
        total = np.zeros((self.count + 1, self.pieces[0][1].shape[1]))
        for levels, sums in self.pieces:
            total[levels] += sums
        return total[:-1]
