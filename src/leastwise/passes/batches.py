"""Batches: the rows of one part of a table that a pass uses, filtered, split and encoded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from leastwise.design.design import Design
from leastwise.design.encode import encode, target_values, with_effects
from leastwise.design.levels import with_derived
from leastwise.design.screen import inspect, ready, unseen_levels
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.execution.cache import BlockCache
from leastwise.passes.row_filter import FilterCounts, RowError, RowFilter
from leastwise.passes.split import Split, rows_by_segment, scramble
from leastwise.passes.totals_row import Ends
from leastwise.tables.table import Block, Part

_CLASS_CELLS = 1 << 18  # rows times classes in one batch
_CURVE_CELLS = 1 << 23  # and rows times columns, where curves make many columns of few
_MANY_CURVE_COLUMNS = 256


@dataclass
class Batch:
    """The rows of one block that a pass uses. `x`, `y` and `weights` need a design to be set."""

    block: Block
    part: int
    origin: Array  # each row's number in its part
    segments: Array | None
    source: Block  # the block before any row was left out
    x: Matrix = None  # type: ignore[assignment]
    y: Array = None  # type: ignore[assignment]
    weights: Array | None = None

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(self.block.size) if self.weights is None else self.weights

    def lots(self, seed: int) -> Array:
        """A seeded random 64-bit number for each row, which is the same in every pass."""
        key = np.random.SeedSequence([seed, self.part]).generate_state(1, np.uint64)[0]
        return scramble(self.origin, int(key))

    def take(self, rows: Array) -> "Batch":
        """A batch of the rows at these positions.

        If there are as many positions as rows, it is this batch itself, in its present order.
        """
        if len(rows) == self.block.size:
            return self
        taken = replace(
            self,
            block=self.block.take(rows),
            origin=self.origin[rows],
            segments=None if self.segments is None else self.segments[rows],
        )
        if self.x is None:
            return taken
        return replace(
            taken,
            x=self.x.take(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    def rows_by_segment(self) -> dict[int, Array]:
        """The rows of each segment. Rows that are not split are all in segment 0."""
        if self.segments is None:
            return {0: np.arange(self.block.size)}
        return rows_by_segment(self.segments)


Step = Callable[[Batch], Batch]


def most_rows(design: Design) -> int | None:
    """The most rows to work on at once, in a model of several classes or of many curves.

    None for any other model, whose blocks are small enough as they are read.
    """
    if (classes := len(design.target.classes or ())) > 2:
        return max(_CLASS_CELLS // classes, 1)
    if design.has_splines and design.width > _MANY_CURVE_COLUMNS:
        return _CURVE_CELLS // design.width
    return None


def runs_of(batch: Batch, height: int | None) -> Iterator[Batch]:
    """The batch in runs of at most `height` rows, or whole for None."""
    size = batch.block.size
    if height is None or size <= height:
        yield batch
        return
    for start in range(0, size, height):
        yield batch.take(np.arange(start, min(start + height, size)))


def less_offset(batch: Batch) -> Batch:
    """The batch with its offset subtracted from y: the same model under the identity link."""
    if batch.x.offset is None:
        return batch
    return replace(batch, x=replace(batch.x, offset=None), y=batch.y - batch.x.offset)


class BatchReader(Struct, frozen=True):
    """The way to read, filter, split and encode rows: all that a worker needs besides a part."""

    row_filter: RowFilter
    design: Design | None = None
    split: Split | None = None
    before: Sequence[int] = ()  # for each part, the rows that earlier parts keep
    segments: tuple[int, ...] | None = None  # the segments to read, or None for all
    filters: bool = True  # off once the table is known to have no row to drop or fill
    exact: bool = False  # whether powers and products keep the digits that float64 would lose
    foreign: bool = False  # whether the rows may hold levels or classes that the design lacks
    fills: Mapping[str, float | str] | None = None  # a fold's, in place of the design's
    end_parts: frozenset[int] = frozenset()  # the parts in which to look for a row of totals
    cache: BlockCache | None = None
    steps: tuple[Step, ...] = ()  # what a method does to each encoded batch
    kept_as: str | None = None  # the name under which the cache keeps the encoded batches too
    height: int | None = None  # the most rows in a batch, in place of the design's `most_rows`

    def batches(self, index: int, part: Part, counts: FilterCounts) -> Iterator[Batch]:
        """The batches of the part with this index.

        What the filter does is added to `counts`, unless the batches come ready from the cache.
        """
        if self.kept_as is None or self.cache is None:
            return self._read(index, part, counts)
        return self.cache.remember(
            part, self.kept_as, lambda: map(_compact, self._read(index, part, counts)), _sized
        )

    def batch_of(self, block: Block) -> Batch:
        """A batch of rows that an earlier pass kept and filled, encoded by this reader's design."""
        assert self.design is not None
        absent = (each for each in self.design.derived if each.name not in block.columns)
        block = with_derived(block, absent)
        batch = Batch(block, 0, np.arange(block.size), None, block)
        for step in (self._encoded, *self.steps):
            batch = step(batch)
        return batch

    def _read(self, index: int, part: Part, counts: FilterCounts) -> Iterator[Batch]:
        kept = 0
        request = self.row_filter.request
        height = self.height
        if height is None and self.design is not None:
            height = most_rows(self.design)
        for source in self.cache.blocks(part, request) if self.cache else part.blocks(request):
            origin = np.arange(counts.read, counts.read + source.size)
            block, mask = self._filtered(source.renamed(self.row_filter.renamed), counts, index)
            if index in self.end_parts and block.size:
                ends = Ends.of(source, request, index, counts.read, mask, len(self.end_parts))
                counts.ends[1:] = [ends]  # only a part's first and last blocks matter
            counts.read += block.size
            segments = None
            admitted = block.size if mask is None else int(np.count_nonzero(mask))
            if self.split is not None:
                mask = np.ones(block.size, bool) if mask is None else mask
                segments = self._segments(self.split, block, mask, self.before[index] + kept)
            kept += admitted
            if mask is not None and not mask.all():
                rows = np.flatnonzero(mask)
                block = block.take(rows)
                origin = origin[rows]
                segments = None if segments is None else segments[rows]
            for batch in runs_of(Batch(block, index, origin, segments, source), height):
                for step in () if self.design is None else (self._encoded, *self.steps):
                    batch = step(batch) if batch.block.size else batch
                if batch.block.size:
                    yield batch
        counts.kept.append(kept)

    def _filtered(
        self, block: Block, counts: FilterCounts, part: int
    ) -> tuple[Block, Array | None]:
        """The block with its gaps filled, and the mask of rows to keep, or None for all."""
        mask, gaps = self.row_filter.admit(block, counts, part) if self.filters else (None, {})
        if self.design is None:
            return with_derived(block, self.row_filter.derived), mask
        block = ready(self.design, block, gaps, self.fills)
        if gaps:
            self._check_fills(block, mask, part, counts.read)
        if self.foreign:
            mask = self._known(block) if mask is None else mask & self._known(block)
        return block, mask

    def _check_fills(self, block: Block, kept: Array | None, part: int, first: int) -> None:
        """A check that no imputed value falls outside a transform's domain, as in log(a - b)."""
        if not self.row_filter.transforms:
            return
        for fault in inspect(block, self.row_filter.transforms)[1]:
            if len(rows := fault.rows if kept is None else fault.rows[kept[fault.rows]]):
                detail = (
                    f"{fault.column} is undefined once the gap is filled. Use "
                    + option("missing", "drop")
                    + "."
                )
                raise RowError(part, first + int(rows[0]), detail)

    def _segments(self, split: Split, block: Block, mask: Array, first: int) -> Array:
        """The segment of each row of a block. Rows that are not wanted are struck from `mask`."""
        rows = np.flatnonzero(mask)
        segments = np.zeros(block.size, np.int32)
        segments[rows] = split.segments(first + np.arange(len(rows)), block, rows)
        if self.segments is not None:
            wanted = np.zeros(split.fold_count + 3, bool)  # with HELD_OUT, which is -1, at the end
            wanted[list(self.segments)] = True
            mask &= wanted[segments]
        if self.design is not None and split.held_out:
            mask &= self._known(block)  # a held-out row may have a level that training lacks
        return segments

    def _known(self, block: Block) -> Array:
        """A mask of the rows whose class and levels are all known to the design."""
        assert self.design is not None
        known: Array = ~np.isnan(target_values(self.design, block))
        for unseen in unseen_levels(self.design, block).values():
            known &= ~unseen
        return known

    def _encoded(self, batch: Batch) -> Batch:
        """The batch with its x, y and weights, less the rows that the design cannot score."""
        design = self.design
        assert design is not None
        batch.x, unscored = with_effects(
            design, batch.block, encode(design, batch.block, self.exact)
        )
        batch.y = target_values(design, batch.block)
        batch.weights = None if design.weights is None else batch.block.numbers(design.weights)
        if not unscored:
            return batch
        return batch.take(np.flatnonzero(~np.any(list(unscored.values()), axis=0)))


def _compact(batch: Batch) -> Batch:
    """A batch for the cache: its dense columns in one piece, and the table's columns dropped."""
    empty = Block(batch.block.size, {})
    return replace(batch, block=empty, source=empty, x=batch.x.joined())


def _sized(batch: Batch) -> tuple[Batch, int]:
    """A batch, with an estimate of its size in bytes."""
    return batch, 8 * batch.x.rows * (batch.x.dense_width + len(batch.x.groups) + 4)
