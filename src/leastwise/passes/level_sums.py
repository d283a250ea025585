"""Sums of rows by level, which merge across batches in bounded memory.

`KeyedSums` knows levels by name, so it needs no list of them beforehand. `LevelSums` knows them by
number, and `Cells` by combinations of numbers. None does Python work for each level. To keep merges
cheap, each lists the pieces that it is given, and adds them up only once the list has grown large.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.errors import quoted
from leastwise.limits import LEVELS, Limit
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.levels import sum_by_level
from leastwise.tables.buffers import from_numpy, to_numpy
from leastwise.tables.table import Labels

_LOOSE_ROWS = 1 << 20  # `KeyedSums` only lists its pieces until they have this many rows
_LOOSE_NUMBERS = 1 << 23  # `Cells` only lists its pieces until they hold this many numbers


@dataclass(frozen=True)
class KeyedSums:
    """Sums by the name of a level, in pieces. A name may occur in several pieces."""

    names: list[Any]  # Arrow arrays
    sums: list[Any]  # a dense or CSR matrix for each, with a row for each name
    limit: Limit
    column: str
    remedy: str = "Leave it out, or join its rare values."  # for more names than the limit
    distinct: int = 0  # how many names there were when the pieces were last joined

    @classmethod
    def of(cls, labels: Labels, values: Any, limit: Limit, column: str) -> KeyedSums:
        """The sums of the rows of `values` by label, or the counts of rows if `values` is None."""
        count = len(labels.dictionary)
        counts = np.bincount(labels.codes + 1, minlength=count + 1)[1:]
        used = np.flatnonzero(counts)
        sums = counts[:, None] if values is None else sum_by(labels.codes, count, values)
        if len(used) == count:
            return cls([labels.dictionary], [sums], limit, column)
        return cls([labels.dictionary.take(from_numpy(used))], [sums[used]], limit, column)

    def merge(self, other: KeyedSums) -> KeyedSums:
        """The sums of both sets of rows, in at most a few times the room of the distinct names."""
        distinct = max(self.distinct, other.distinct)
        both = replace(
            self, names=self.names + other.names, sums=self.sums + other.sums, distinct=distinct
        )
        rows = sum(map(len, both.names))
        width = both.sums[0].shape[1]
        loose = min(_LOOSE_ROWS, 8 * _LOOSE_ROWS // width, 8 * self.limit.most)
        return both.joined() if rows > 2 * distinct + loose or len(both.names) > 256 else both

    def joined(self) -> KeyedSums:
        """The sums in one piece, with each name once. More names than the limit are refused."""
        encoded = pa.concat_arrays(self.names).dictionary_encode()
        count = len(encoded.dictionary)
        remedy = self.remedy
        if self.limit is LEVELS:
            remedy += (
                " To control for it without a coefficient for each level, use "
                + option("absorb")
                + "."
            )
        self.limit.check(count, f"Column {quoted(self.column)}", remedy)
        sums = _stacked(self.sums)
        if count < sums.shape[0]:
            sums = sum_by(to_numpy(encoded.indices, -1), count, sums)
        return replace(self, names=[encoded.dictionary], sums=[sums], distinct=count)

    def counts(self) -> Counter[str]:
        """The number of rows of each level, for sums that were made by counting rows."""
        whole = self.joined()
        numbers = whole.sums[0][:, 0].astype(np.int64).tolist()
        return Counter(dict(zip(whole.names[0].to_pylist(), numbers, strict=True)))


def _stacked(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    from scipy import sparse

    return sparse.vstack(pieces, format="csr")


def sum_by(codes: Array, count: int, values: Any) -> Any:
    """The sums of the rows of a dense or CSR matrix by code, of shape (count, columns)."""
    if isinstance(values, np.ndarray):
        return sum_by_level(codes, count, values)
    from scipy import sparse

    rows = len(codes)
    members = sparse.csc_array((np.ones(rows), codes, np.arange(rows + 1)), shape=(count, rows))
    return members.tocsr() @ values


@dataclass(frozen=True)
class Cells:
    """Sums by cell, which is a combination of numbered levels. A cell may occur more than once.

    Each piece has codes of shape (effects, cells) and sums of shape (cells, columns).
    """

    codes: list[Array]
    sums: list[Array]
    room: int = 0  # how many cells may be listed before repeats are summed again

    def merge(self, other: Cells) -> Cells:
        """The sums of both sets of rows, in at most a few times the room of the distinct cells."""
        both = Cells(self.codes + other.codes, self.sums + other.sums, max(self.room, other.room))
        loose = _LOOSE_NUMBERS // (len(both.codes[0]) + both.sums[0].shape[1])
        if (count := sum(map(len, both.sums))) <= both.room + loose:
            return both
        return both.joined() if both._many_repeat() else replace(both, room=2 * count)

    def _many_repeat(self) -> bool:
        """Whether many cells repeat, judged on a sample that has all copies of its cells."""
        sample = np.concatenate(
            [piece[:, piece.sum(axis=0) % 61 == 0] for piece in self.codes], axis=1
        )
        return bool(len(np.unique(_keys(sample))) <= 0.7 * sample.shape[1])

    def listed(self) -> tuple[Array, Array]:
        """The codes and the sums, each in one piece."""
        return np.concatenate(self.codes, axis=1), np.concatenate(self.sums)

    def joined(self) -> Cells:
        """The sums in one piece, with each cell once."""
        codes, sums = self.listed()
        _, firsts, places = np.unique(_keys(codes), return_index=True, return_inverse=True)
        return Cells([codes[:, firsts]], [sum_by(places, len(firsts), sums)], 2 * len(firsts))


def _keys(codes: Array) -> Array:
    """An integer for each column of `codes`, which is equal only for equal cells."""
    keys = np.zeros(codes.shape[1], np.int64)
    for levels in codes:
        if keys.max(initial=0) >= 1 << 31:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (int(levels.max(initial=0)) + 2) + levels + 1
    return keys


@dataclass(frozen=True)
class LevelSums:
    """Sums by the number of a level, in pieces that are added up once they outgrow the levels."""

    count: int
    pieces: list[tuple[Array | slice, Array]]  # each names a level once; -1 is no level

    def merge(self, other: LevelSums) -> LevelSums:
        """The sums of both sets of rows."""
        both = LevelSums(self.count, self.pieces + other.pieces)
        if sum(len(sums) for _, sums in both.pieces) <= 1.5 * self.count:
            return both
        return LevelSums(self.count, [(slice(self.count), both.whole())])

    def whole(self) -> Array:
        """The sums as one array, of shape (levels, columns)."""
        total = np.full((self.count + 1, self.pieces[0][1].shape[1]), 0.0)
        for levels, sums in self.pieces:
            if isinstance(levels, slice):
                total[levels] += sums
            else:
                sum_by_level(levels % len(total), len(total), sums, onto=total)
        return total[:-1]
