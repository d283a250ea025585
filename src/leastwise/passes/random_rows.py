"""A bounded random sample of the training rows, for prediction intervals and typical values.

An `Excerpt` keeps neighbours together, which makes it a poor sample of a sorted table. Here every
row has the same chance. Each holds a random lot between 0 and 1, and the lowest lots are kept. A
batch draws only its own lowest few, so the work does not grow with its rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.excerpt import is_small, joined, whole_excerpt
from leastwise.tables.table import Block

_MOST_ROWS = 8192
_LEAST_ROWS = 2048
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class RandomRows:
    """Some rows with their lots. They include every row whose lot is below `reach`."""

    pieces: list[tuple[Array, Block]]
    reach: float
    most: int

    @classmethod
    def drawing(cls, rows: Dataset) -> partial[RandomRows]:
        """The task that draws from each batch of a dataset."""
        columns = len(rows.reader.row_filter.request)
        most = int(np.clip(_MOST_CELLS // columns, _LEAST_ROWS, _MOST_ROWS))
        return partial(cls._of, most, 1 + most // len(rows.table.parts()))

    @classmethod
    def _of(cls, most: int, offered: int, batch: Batch) -> RandomRows:
        size = batch.block.size
        count = min(offered, size)
        random = np.random.default_rng([batch.part, int(batch.origin[0])])
        rows = np.sort(random.choice(size, count, replace=False, shuffle=False))
        if batch.segments is not None:
            rows = rows[batch.segments[rows] >= 0]
        return cls(
            [(random.random(len(rows)) * count / size, batch.block.take(rows))], count / size, most
        )

    def merge(self, other: RandomRows) -> RandomRows:
        """The rows of both draws, which are thinned once they are twice as many as are wanted."""
        both = RandomRows(self.pieces + other.pieces, min(self.reach, other.reach), self.most)
        return (
            both._thinned() if sum(len(lots) for lots, _ in both.pieces) > 2 * self.most else both
        )

    def _thinned(self) -> RandomRows:
        every = np.sort(np.concatenate([lots for lots, _ in self.pieces]))
        reach = min(self.reach, every[self.most]) if len(every) > self.most else self.reach
        pieces = []
        for lots, block in self.pieces:
            if len(kept := np.flatnonzero(lots < reach)):
                pieces.append((lots[kept], block if len(kept) == len(lots) else block.take(kept)))
        return RandomRows(pieces, reach, self.most)

    def block(self) -> Block:
        """The sample, in the table's order."""
        return joined([block for _, block in self._thinned().pieces])


def random_rows(rows: Dataset, count: int, drawn: RandomRows | None) -> Block:
    """All the `count` training rows of a small table, or a sample of a large one.

    A large one takes a pass, unless an earlier pass has `drawn` them.
    """
    if is_small(rows, count):
        return whole_excerpt(rows).block
    if drawn is None or not any(len(lots) for lots, _ in drawn.pieces):
        drawn = rows.reduce(RandomRows.drawing(rows), RandomRows.merge, "Sampling rows")
    return drawn.block()
