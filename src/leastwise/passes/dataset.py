"""The primitive behind every pass: map a task over rows of a table, and merge the results."""

from __future__ import annotations

import operator
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct, structs

from leastwise.design.design import Design
from leastwise.errors import DataError
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch, BatchReader, Step
from leastwise.passes.execution.runner import Runner, merge_tree
from leastwise.passes.row_filter import FilterCounts, RowError
from leastwise.tables.table import MisalignedError, Part, Place, Request, Table

T = TypeVar("T")
Task = Callable[[Batch], T]
Merge = Callable[[T, T], T]
_ReadPart = tuple[FilterCounts, list[Batch]]


class Dataset(Struct, frozen=True):
    """Some rows of a table, and the way to read them. Making one reads nothing.

    Each call of `reduce`, `sum`, `reduce_and_count` or `by_part` is one pass over the rows.
    """

    table: Table
    runner: Runner
    reader: BatchReader
    memory: dict[int, _ReadPart] | None = None  # by part; see `remembering`

    @property
    def is_own_matrix(self) -> bool:
        """Whether the model matrix is just the columns of a table that is in memory."""
        design = self.reader.design
        return self.table.in_memory and design is not None and design.plain_columns is not None

    def changed(self, **changes: Any) -> Dataset:
        """A dataset of the same table, with these fields of its `BatchReader` changed."""
        return Dataset(
            self.table, self.runner, structs.replace(self.reader, kept_as=None, **changes)
        )

    def subset(self, segments: tuple[int, ...]) -> Dataset:
        """A dataset of only the rows in these segments."""
        return self.changed(segments=segments)

    def unsplit(self) -> Dataset:
        """A dataset of these rows that skips assigning folds, if its rows are all the folds."""
        split = self.reader.split
        segments = self.reader.segments
        if split is None or split.held_out or segments != split.training_segments:
            return self
        return self.changed(split=None)

    def encoded(self, design: Design) -> Dataset:
        """A dataset whose batches have the matrix, target and weights that a design gives."""
        return self.changed(design=design)

    def transformed(self, step: Step) -> Dataset:
        """A dataset that applies one more step to each encoded batch."""
        return self.changed(steps=(*self.reader.steps, step))

    def caching(self) -> Dataset:
        """A dataset whose encoded batches, without the table's columns, are cached for reuse."""
        if self.table.in_memory:
            return self
        reader = structs.replace(self.reader, kept_as=secrets.token_hex(8))
        return structs.replace(self, reader=reader)

    def remembering(self) -> Dataset:
        """A dataset whose first pass keeps the batches in memory for later passes."""
        return structs.replace(self, memory={})

    def reduce(self, task: Task[T], merge: Merge[T], label: str) -> T:
        """The merged results of `task` on every batch. There must be at least one row."""
        result = self.reduce_and_count(task, merge, label)[1]
        assert result is not None
        return result

    def reduce_some(self, task: Task[T | None], merge: Merge[T], label: str) -> T | None:
        """The merged results of a task that may give None for a batch; None if it always does."""
        return self.reduce_and_count(task, partial(either, merge), label)[1]

    def sum(self, task: Task[Array], label: str) -> Array:
        """The sum of the arrays that `task` gives for the batches."""
        return self.reduce(task, operator.add, label)

    def reduce_and_count(
        self, task: Task[T], merge: Merge[T], label: str
    ) -> tuple[FilterCounts, T | None]:
        """The filter's counts, and the merged results of `task`, which are None without rows."""
        if self.memory is None:
            run = partial(_run_part, self.reader, task, merge)
        else:
            run = partial(self._run_remembered, task, merge)
        with self._naming_rows():
            if self.memory is None and (parts := self._few_long_parts()):
                results = (self._run_in_threads(task, merge, *each) for each in enumerate(parts))
                return merge_tree(results, partial(_merge_parts, merge))
            counts, result = self.runner.reduce(
                self.table, run, partial(_merge_parts, merge), label
            )
        return counts, result

    def by_part(self, label: str) -> Iterator[list[Batch]]:
        """The batches of each part, in order and on this machine."""
        with self._naming_rows():
            for _, batches in self.runner.scan(self.table, self._read, label):
                yield batches

    def first(self) -> Batch | None:
        """The first batch, for choices that leading rows can settle; None without rows."""
        return next(iter(self.leading(1)), None)

    def leading(self, rows: int) -> list[Batch]:
        """The first batches that together hold this many rows, or all if there are fewer rows."""
        reader = structs.replace(self.reader, end_parts=frozenset())
        batches = []
        wanted = rows
        try:
            with self._naming_rows():
                for index, part in enumerate(self.table.parts()):
                    found = reader.batches(index, part, FilterCounts())
                    # The cache keeps a part once it has been read to its end.
                    for batch in list(found) if part.is_one_block else found:
                        batches.append(batch)
                        wanted -= batch.block.size
                        if wanted <= 0:
                            return batches
        except MisalignedError:
            self.table.realign()
            return self.leading(rows)
        return batches

    def with_dates(self, name: str, cached: bool = False) -> Dataset:
        """A dataset with one more column, of dates, whose gaps and faults drop no row.

        Set `cached` where many passes follow, so that the parsed blocks are kept.
        """
        rules = self.reader.row_filter
        if name in rules.request:
            return self
        request: Request = {**rules.request, name: "date"}
        self.table.prepare(request)
        rules = replace(rules, request=request, optional=name)
        cache = self.runner.new_cache(spills=not self.table.in_memory) if cached else None
        return self.changed(row_filter=rules, cache=cache, end_parts=frozenset())

    def locate(self, part: int, row: int) -> Place:
        """The place where the user finds a row of a part, such as a line of a file."""
        place = self.table.parts()[part].locate(row)
        return place._replace(source=self.table.short_name(place.source))

    def _few_long_parts(self) -> list[Part]:
        """The parts, if they are too few for the threads and have many blocks each."""
        if not self.runner.local or self.table.in_memory or self.runner.threads == 1:
            return []
        parts = self.table.parts()
        if len(parts) >= self.runner.threads or parts[0].in_threads() is None:
            return []
        return [part.in_threads() or part for part in parts]

    def _run_in_threads(
        self, task: Task[T], merge: Merge[T], index: int, part: Part
    ) -> tuple[FilterCounts, T | None]:
        """The counts and the result of one part, which this thread reads while others work.

        The batches merge in the same order as in `_run_part`, so the result has the same bits.
        """
        counts = FilterCounts()
        result = None
        for each in self.runner.map(task, self.reader.batches(index, part, counts)):
            result = either(merge, result, each)
            self.runner.monitor.passing("Reading", 0, 0)
        return counts, result

    def _read(self, index: int, part: Part) -> _ReadPart:
        counts = FilterCounts()
        batches = self.reader.batches(index, part, counts)
        return counts, [replace(batch, source=batch.block) for batch in batches]

    def _run_remembered(
        self, task: Task[T], merge: Merge[T], index: int, part: Part
    ) -> tuple[FilterCounts, T | None]:
        assert self.memory is not None
        if index not in self.memory:
            self.memory[index] = self._read(index, part)
        counts, batches = self.memory[index]
        return counts, _merged(batches, task, merge)

    @contextmanager
    def _naming_rows(self) -> Iterator[None]:
        """A context that turns a `RowError` into a `DataError` that says where the row is."""
        try:
            yield
        except RowError as error:
            place = self.table.parts()[error.part].locate(error.row)
            raise DataError(f"{place}: " + error.detail) from None


def either(merge: Merge[T], left: T | None, right: T | None) -> T | None:
    """The merge of two results, of which one or both may be None."""
    if left is None or right is None:
        return right if left is None else left
    return merge(left, right)


def _merged(batches: Iterable[Batch], task: Task[T], merge: Merge[T]) -> T | None:
    result = None
    for batch in batches:
        result = either(merge, result, task(batch))
    return result


def _run_part(
    reader: BatchReader, task: Task[T], merge: Merge[T], index: int, part: Part
) -> tuple[FilterCounts, T | None]:
    counts = FilterCounts()
    return counts, _merged(reader.batches(index, part, counts), task, merge)


def _merge_parts(
    merge: Merge[T], left: tuple[FilterCounts, T | None], right: tuple[FilterCounts, T | None]
) -> tuple[FilterCounts, T | None]:
    return left[0].merge(right[0]), either(merge, left[1], right[1])
