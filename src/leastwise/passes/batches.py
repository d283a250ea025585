"""Turns one part of a table into batches of chosen rows, ready for arithmetic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design
from leastwise.design.encode import encode, target_values
from leastwise.design.screen import filled, inspect, unseen_levels
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.cache import BlockCache
from leastwise.passes.row_filter import FilterCounts, RowError, RowFilter
from leastwise.passes.split import Split
from leastwise.passes.totals_row import Ends
from leastwise.tables.table import Block, Part


@dataclass
class Batch:
    """Chosen rows of one block. `x`, `y` and `weights` are there once the design is known."""

    block: Block
    part: int
    origin: Array  # each row's number in its part
    segments: Array | None
    source: Block  # before any row was left out
    x: Matrix = None  # type: ignore[assignment]
    y: Array = None  # type: ignore[assignment]
    weights: Array | None = None

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(self.block.size) if self.weights is None else self.weights


@dataclass(frozen=True)
class BatchReader:
    """Reads, filters, splits and encodes. It is all that a worker needs besides the part."""

    row_filter: RowFilter
    design: Design | None = None
    split: Split | None = None
    before: Sequence[int] = ()  # for each part, the rows that earlier parts keep
    segments: tuple[int, ...] | None = None  # those wanted, or None for all
    filters: bool = True  # off once the table is known to have no row to drop or fill
    exact: bool = False  # whether powers and products keep the digits that float64 would lose
    foreign: bool = False  # whether the rows may hold levels or classes that the design lacks
    fills: Mapping[str, float | str] | None = None  # a fold's own, in place of the design's
    end_parts: frozenset[int] = frozenset()  # whose end rows are kept, to look for totals
    cache: BlockCache | None = None

    def batches(self, index: int, part: Part, counts: FilterCounts) -> Iterator[Batch]:
        """The batches of the part with this index, counted into `counts` as they go."""
        kept, request = 0, self.row_filter.request
        for source in self.cache.blocks(part, request) if self.cache else part.blocks(request):
            origin = np.arange(counts.read, counts.read + source.size)
            block, mask = self._filtered(source.renamed(self.row_filter.renamed), counts, index)
            if index in self.end_parts and block.size:
                ends = Ends.of(source, self.row_filter.request, index, counts.read, mask)
                counts.ends[1:] = [ends]  # only a part's first and last blocks matter
            counts.read += block.size
            segments = None
            admitted = block.size if mask is None else int(mask.sum())
            if self.split is not None:
                mask = np.ones(block.size, bool) if mask is None else mask
                segments = self._segments(self.split, block, mask, self.before[index] + kept)
            kept += admitted
            if mask is not None and not mask.all():
                rows = np.flatnonzero(mask)
                block, origin = block.take(rows), origin[rows]
                segments = None if segments is None else segments[rows]
            if block.size:
                yield self._encoded(Batch(block, index, origin, segments, source))
        counts.kept.append(kept)

    def _filtered(
        self, block: Block, counts: FilterCounts, part: int
    ) -> tuple[Block, Array | None]:
        """The block with its gaps filled, and the mask of rows to keep, or None for all."""
        if not self.filters:
            return block, None
        mask, gaps = self.row_filter.admit(block, counts, part)
        if self.design is not None and gaps:
            block = filled(block, self.design.fills if self.fills is None else self.fills, gaps)
            self._check_fills(block, mask, part, counts.read)
        if self.foreign:
            mask = self._known(block) if mask is None else mask & self._known(block)
        return block, mask

    def _check_fills(self, block: Block, kept: Array | None, part: int, first: int) -> None:
        """A mean can fall outside a transform's domain, as in log(a - b)."""
        if not self.row_filter.transforms:
            return
        for fault in inspect(block, self.row_filter.transforms)[1]:
            if len(rows := fault.rows if kept is None else fault.rows[kept[fault.rows]]):
                detail = f"{fault.column} is undefined once the gap is filled. Use --missing drop."
                raise RowError(part, first + int(rows[0]), detail)

    def _segments(self, split: Split, block: Block, mask: Array, first: int) -> Array:
        """Each row's segment. Rows that are not wanted are struck from `mask`."""
        rows, segments = np.flatnonzero(mask), np.zeros(block.size, np.int32)
        segments[rows] = split.segments(first + np.arange(len(rows)), block, rows)
        if self.segments is not None:
            wanted = np.zeros(split.fold_count + 3, bool)  # with HELD_OUT, which is -1, at the end
            wanted[list(self.segments)] = True
            mask &= wanted[segments]
        if self.design is not None and split.held_out:
            mask &= self._known(block)  # a held-out row may have a level that training lacks
        return segments

    def _known(self, block: Block) -> Array:
        assert self.design is not None
        known: Array = ~np.isnan(target_values(self.design, block))
        for unseen in unseen_levels(self.design, block).values():
            known &= ~unseen
        return known

    def _encoded(self, batch: Batch) -> Batch:
        if (design := self.design) is not None:
            batch.x = encode(design, batch.block, self.exact)
            batch.y = target_values(design, batch.block)
            batch.weights = None if design.weights is None else batch.block.numbers(design.weights)
        return batch
