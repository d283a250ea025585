"""A bounded sample of a table's rows, on which a fit's choices are judged.

A small table is its own excerpt. A large one gives runs of neighbouring rows from all over, or
whole levels of an absorbed effect. They are set aside by a pass that runs anyway.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.split import scramble
from leastwise.tables.buffers import from_numpy, to_numpy
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block, Column, Labels

_RUN_ROWS = 128
_RUNS = 32
_LEVEL_ROWS = 16_384  # the size of an excerpt that is drawn by whole levels
_LARGEST_LEVEL = 200  # the most rows in an average level for levels to be drawn whole
WHOLE_ROWS = 20_000
_WHOLE_CELLS = 4_000_000


class Excerpt(NamedTuple):
    """Rows in the table's order, with their gaps filled."""

    block: Block
    runs: Array  # the number of each row's run of rows that are neighbours in the table


class _Piece(NamedTuple):
    lot: int  # a seeded draw, of which the lowest are kept
    block: Block
    follows: Array  # a mask of the rows that come right after the one before them


@dataclass(frozen=True)
class Drawn:
    """The pieces that a pass has set aside so far."""

    pieces: list[_Piece]
    most: int | None

    def merge(self, other: Drawn) -> Drawn:
        """The pieces of both draws, in order, keeping at most `most` with the lowest lots."""
        pieces = self.pieces + other.pieces
        if self.most is not None and len(pieces) > self.most:
            last = sorted(piece.lot for piece in pieces)[self.most - 1]
            pieces = [piece for piece in pieces if piece.lot <= last]
        return Drawn(pieces, self.most)


@dataclass(frozen=True)
class Drawing:
    """The rule by which a pass sets rows aside."""

    parts: int
    effect: int | None = None  # the absorbed effect whose levels are drawn whole
    share: float = 0.0  # the share of that effect's levels to draw

    @classmethod
    def of(cls, rows: Dataset, count: int | None) -> Drawing:
        """The rule for an encoded dataset. `count` is its number of rows, if that is known."""
        design = rows.reader.design
        parts = len(rows.table.parts())
        if design is None or design.effects is None or not count:
            return cls(parts)
        sizes = design.effects.sizes
        if count > _LARGEST_LEVEL * max(sizes):
            return cls(parts)
        return cls(parts, int(np.argmax(sizes)), _LEVEL_ROWS / count)

    def draw(self, batch: Batch) -> Drawn:
        """The pieces that one batch offers."""
        if self.effect is not None:
            return Drawn(self._levels(batch, self.effect), None)
        size = batch.block.size
        starts = np.arange(0, size, _RUN_ROWS)
        lots = scramble(batch.origin[starts], (batch.part + 1) << 40)
        offered = np.sort(np.argsort(lots)[: -(-_RUNS // self.parts)])
        pieces = []
        for at in offered.tolist():
            rows = np.arange(starts[at], min(starts[at] + _RUN_ROWS, size))
            pieces += _pieces(batch, rows, int(lots[at]))
        return Drawn(pieces, _RUNS)

    def _levels(self, batch: Batch, effect: int) -> list[_Piece]:
        members = batch.x.members
        assert members is not None
        drawn = scramble(members.levels, 1) / 2.0**64 < self.share
        return _pieces(batch, np.flatnonzero(drawn[members.codes[:, effect]]), 0)


def _pieces(batch: Batch, rows: Array, lot: int) -> list[_Piece]:
    """A list of one piece with the training rows among `rows`, or an empty list without any."""
    follows = np.append(False, np.diff(rows) == 1)[: len(rows)]
    if batch.segments is not None:
        training = batch.segments[rows] >= 0
        rows = rows[training]
        follows = follows[training]
    if not len(rows):
        return []
    follows[0] = False
    return [_Piece(lot, batch.block.take(rows), follows)]


def is_small(rows: Dataset, count: int) -> bool:
    """Whether this many rows are few enough to be their own excerpt."""
    columns = len(rows.reader.row_filter.request)
    return count <= _rows_that_fit(columns)


def is_surely_small(rows: Dataset) -> bool:
    """Whether a table is known to be its own excerpt before its rows are counted."""
    return rows.table.row_count is not None and is_small(rows, rows.table.row_count)


def _rows_that_fit(columns: int) -> int:
    return min(max(_WHOLE_CELLS // columns, _RUNS * _RUN_ROWS), WHOLE_ROWS)


def whole_excerpt(rows: Dataset) -> Excerpt:
    """All the training rows of a small table, from one pass."""
    return _without_held_out(_every_segment(rows).reduce(_listed, operator.add, "Checking rows"))


def leading_excerpt(rows: Dataset) -> Excerpt:
    """An excerpt of the first training rows, as many as a small table has. It takes no pass."""
    wanted = _rows_that_fit(len(rows.reader.row_filter.request))
    for source in (_every_segment(rows), rows):  # the second, if the first rows are held out
        found = _without_held_out([_listed(batch)[0] for batch in source.leading(wanted)])
        if 2 * found.block.size >= wanted:
            break
    first = np.arange(min(wanted, found.block.size))
    return Excerpt(found.block.take(first), found.runs[first])


def _every_segment(rows: Dataset) -> Dataset:
    """The dataset with its held-out rows too, which show where runs of training rows break."""
    split = rows.reader.split
    return rows.changed(segments=None) if split is not None and split.held_out else rows


def _listed(batch: Batch) -> list[tuple[Block, Array]]:
    """A batch's columns, and the mask of its training rows."""
    block = batch.block
    bare = replace(block, faults=[], original=None, lines=None, chosen=None)
    return [(bare, np.ones(block.size, bool) if batch.segments is None else batch.segments >= 0)]


def _without_held_out(listed: list[tuple[Block, Array]]) -> Excerpt:
    block = joined([block for block, _ in listed])
    training = np.concatenate([mask for _, mask in listed])
    runs = np.cumsum(~training)[training]
    return Excerpt(block if training.all() else block.take(np.flatnonzero(training)), runs)


def drawn_excerpt(drawn: Drawn) -> Excerpt:
    """The rows that a pass set aside."""
    follows = np.concatenate([piece.follows for piece in drawn.pieces])
    return Excerpt(joined([piece.block for piece in drawn.pieces]), np.cumsum(~follows))


def joined(blocks: list[Block]) -> Block:
    """The rows of several blocks with the same columns, as one block."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    # A column of an array stands apart from the slab only where its gaps were filled.
    names = dict.fromkeys(name for block in blocks for name in block.columns)
    columns = {name: _joined_column(blocks, name) for name in names}
    slab = None if first.slab is None else _stacked([block.slab for block in blocks])
    size = sum(block.size for block in blocks)
    whole = Block(size, columns, slab=slab, slab_names=first.slab_names)
    whole.float_types = first.float_types
    for name in {name for block in blocks for name in block.utc_offsets}:
        offsets = (block.utc_offsets.get(name, np.zeros(block.size)) for block in blocks)
        whole.utc_offsets[name] = np.concatenate(list(offsets))
    return whole


def _joined_column(blocks: list[Block], name: str) -> Column:
    if not any(isinstance(block.columns.get(name), Labels) for block in blocks):
        return np.concatenate([block.numbers(name) for block in blocks])
    pieces = [labels_in(block, name) for block in blocks]
    names = []
    for labels in pieces:
        names.append(labels.dictionary.take(from_numpy(labels.codes, valid=labels.codes >= 0)))
    encoded = pa.concat_arrays(names).dictionary_encode()
    return Labels(to_numpy(encoded.indices, -1), encoded.dictionary)


def _stacked(slabs: list[Any]) -> Any:
    if isinstance(slabs[0], np.ndarray):
        return np.concatenate(slabs)
    from scipy import sparse

    return sparse.vstack(slabs, format="csr")
