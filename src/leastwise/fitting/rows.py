"""The one primitive: map a task over chosen rows of a table, and merge the results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from leastwise.design.design import Design
from leastwise.design.encode import encode, target_values
from leastwise.design.screen import filled, inspect, unseen_levels
from leastwise.errors import DataError
from leastwise.fitting.gate import Gate, RowError, Tally
from leastwise.fitting.runner import Runner, merge_tree
from leastwise.fitting.split import Split
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block, MisalignedError, Part, Place, Table

T = TypeVar("T")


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
class Reader:
    """Turns a part into batches. It is all that a worker needs besides the part."""

    gate: Gate
    design: Design | None = None
    split: Split | None = None
    groups: str | None = None
    before: Sequence[int] = ()  # for each part, the rows that earlier parts keep
    chosen: tuple[int, ...] | None = None  # segments
    screened: bool = True  # off once the table is known to have no row to drop or fill
    exact: bool = False
    foreign: bool = False  # whether the rows may hold levels or classes that the design lacks
    fills: Mapping[str, float | str] | None = None  # a fold's own, in place of the design's

    def batches(self, index: int, part: Part, tally: Tally) -> Iterator[Batch]:
        kept = 0
        for source in part.blocks(self.gate.request):
            block = source.renamed(self.gate.renamed)
            origin = np.arange(tally.read, tally.read + source.size)
            mask, gaps = None, dict[str, Array]()
            if self.screened:
                mask, gaps = self.gate.admit(block, tally, index, tally.read)
            tally.read += block.size
            if self.design is not None and gaps:
                block = filled(block, self.design.fills if self.fills is None else self.fills, gaps)
                self._check_fills(block, mask, index, origin)
            if self.foreign:
                mask = self._known(block) & (True if mask is None else mask)
            segments = None
            count = block.size if mask is None else int(mask.sum())
            if self.split is not None:
                mask = np.ones(block.size, bool) if mask is None else mask
                segments = self._segments(block, mask, self.before[index] + kept)
            kept += count
            if mask is not None and not mask.all():
                rows = np.flatnonzero(mask)
                block, origin = block.take(rows), origin[rows]
                segments = None if segments is None else segments[rows]
            yield self._encoded(Batch(block, index, origin, segments, source))
        tally.kept.append(kept)

    def _check_fills(self, block: Block, kept: Array | None, part: int, origin: Array) -> None:
        """A mean can fall outside a transform's domain, as in log(a - b)."""
        for fault in inspect(block, self.gate.transforms)[1] if self.gate.transforms else ():
            if len(rows := fault.rows if kept is None else fault.rows[kept[fault.rows]]):
                detail = f"{fault.column} is undefined once the gap is filled. Use --missing drop."
                raise RowError(part, int(origin[rows[0]]), detail)

    def _segments(self, block: Block, mask: Array, first: int) -> Array:
        """Each row's segment. Rows that were not chosen are struck from `mask`."""
        assert self.split is not None
        rows, segments = np.flatnonzero(mask), np.zeros(block.size, np.int32)
        groups = None if self.groups is None else labels_in(block, self.groups)[rows]
        segments[rows] = self.split.segments(first + np.arange(len(rows)), groups)
        if self.chosen is not None:
            mask &= np.isin(segments, self.chosen)
        if self.design is not None and self.split.training < self.split.rows:
            mask &= self._known(block)  # a held-out row may have a level that training lacks
        return segments

    def _known(self, block: Block) -> Array:
        assert self.design is not None
        known: Array = ~np.isnan(target_values(self.design, block))
        for unseen in unseen_levels(self.design, block).values():
            known &= ~unseen
        return known

    def _encoded(self, batch: Batch) -> Batch:
        if (design := self.design) is not None and batch.block.size:
            batch.x = encode(design, batch.block, self.exact)
            batch.y = target_values(design, batch.block)
            batch.weights = None if design.weights is None else batch.block.numbers(design.weights)
        return batch


def _either(merge: Callable[[T, T], T], left: T | None, right: T | None) -> T | None:
    return left if right is None else right if left is None else merge(left, right)


def _fold(batches: Any, task: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T | None:
    result = None
    for batch in batches:
        if batch.block.size:
            result = _either(merge, result, task(batch))
    return result


def _run_part(reader: Reader, task: Any, merge: Any, index: int, part: Part) -> tuple[Tally, Any]:
    tally = Tally()
    return tally, _fold(reader.batches(index, part, tally), task, merge)


def _merge_parts(merge: Any, left: tuple[Tally, Any], right: tuple[Tally, Any]) -> Any:
    return left[0].merge(right[0]), _either(merge, left[1], right[1])


@dataclass(frozen=True)
class Rows:
    table: Table
    runner: Runner
    reader: Reader
    held: list[list[Batch]] | None = None  # each part's batches, when they are kept in memory

    def changed(self, **changes: Any) -> Rows:
        return Rows(self.table, self.runner, replace(self.reader, **changes))

    def only(self, segments: tuple[int, ...]) -> Rows:
        return self.changed(chosen=segments)

    def counted(
        self, task: Callable[[Batch], T], merge: Callable[[T, T], T], label: str
    ) -> tuple[Tally, T | None]:
        run = partial(_run_part, self.reader, task, merge)
        with self._naming_rows():
            tally, result = self.runner.reduce(self.table, run, partial(_merge_parts, merge), label)
        return tally, result

    def reduce(self, task: Callable[[Batch], T], merge: Callable[[T, T], T], label: str) -> T:
        """There must be at least one row."""
        if self.held is None:
            result = self.counted(task, merge, label)[1]
        else:
            results = self.runner.map(lambda batches: _fold(batches, task, merge), self.held)
            result = merge_tree(results, partial(_either, merge))
        assert result is not None
        return result

    def by_part(self, label: str) -> Iterator[list[Batch]]:
        """The batches themselves, in order and on this machine."""
        if self.held is not None:
            yield from self.held
            return
        with self._naming_rows():
            yield from self.runner.scan(self.table, self._read, label)

    def _read(self, index: int, part: Part) -> list[Batch]:
        batches = self.reader.batches(index, part, Tally())
        return [replace(batch, source=batch.block) for batch in batches if batch.block.size]

    def holding(self) -> Rows:
        return replace(self, held=list(self.by_part("Reading")))

    def first(self) -> Batch | None:
        try:
            with self._naming_rows():
                for index, part in enumerate(self.table.parts()):
                    for batch in self.reader.batches(index, part, Tally()):
                        if batch.block.size:
                            return batch
        except MisalignedError:
            self.table.realign()
            return self.first()
        return None

    def locate(self, part: int, row: int) -> Place:
        return self.table.parts()[part].locate(row)

    @contextmanager
    def _naming_rows(self) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            raise DataError(f"{self.locate(error.part, error.row)}: {error.detail}") from None
