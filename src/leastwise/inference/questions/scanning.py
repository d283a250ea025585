"""Passes over the rows that a model can score, and a seeded sample of them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from leastwise.design.design import Design
from leastwise.inference.diagnostics.residuals import SAMPLE_ROWS
from leastwise.inference.results.prediction import Screened
from leastwise.inference.results.record import Fit
from leastwise.inference.results.rows import all_skipped, no_rows
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.excerpt import joined
from leastwise.tables.buffers import from_strings
from leastwise.tables.table import Block, Column, Labels

T = TypeVar("T")


class Scorable(NamedTuple):
    """The rows of a batch that the model can score."""

    given: Block  # with their gaps
    block: Block  # with their gaps filled, and with the derived columns
    x: Matrix
    sides: Array  # -1 or 1 in a separated row, whose mean is fixed at 0 or 1; otherwise 0
    weights: Array
    lots: Array  # a seeded random number for each row, by which the sample is drawn

    def take(self, rows: Array) -> "Scorable":
        """A copy of these rows."""
        blocks = self.given.take(rows), self.block.take(rows)
        numbers = self.sides[rows], self.weights[rows], self.lots[rows]
        return Scorable(*blocks, self.x.take(rows), *numbers)


class Scanned(NamedTuple, Generic[T]):
    """The result of a pass, with the number of rows used, and the numbers skipped by reason."""

    result: T
    rows: int
    skipped: dict[str, int]


def scan(
    fit: Fit, rows: Dataset, task: Callable[[Scorable], T], merge: Callable[[T, T], T]
) -> Scanned[T]:
    """The merged results of a task, from one pass."""
    work = partial(_on_batch, fit, task, rows.reader.row_filter.weights)
    counts, found = rows.reduce_and_count(work, partial(_merge, merge), "Explaining")
    results, used, unscored = found or ([], 0, Counter())
    if not results:
        raise no_rows(rows.table, all_skipped(counts, unscored))
    return Scanned(results[0], used, all_skipped(counts, unscored))


_Found = tuple[list[Any], int, Counter[str]]


def _on_batch(
    fit: Fit, task: Callable[[Scorable], Any], weights: str | None, batch: Batch
) -> _Found:
    given = batch.block
    found = Screened(fit.design, given)
    values = np.ones(given.size) if weights is None else given.numbers(weights)
    scorable = Scorable(given, found.block, found.x, found.sides, values, batch.lots(0))
    rows = np.flatnonzero(found.status == 0)
    if len(rows) < given.size:
        scorable = scorable.take(rows)
    return [task(scorable)] if len(rows) else [], len(rows), found.skipped


def _merge(merge: Callable[[Any, Any], Any], left: _Found, right: _Found) -> _Found:
    both = left[0] + right[0]
    return [merge(*both)] if len(both) > 1 else both, left[1] + right[1], left[2] + right[2]


class Drawn(NamedTuple):
    """A seeded random sample: the rows with the lowest lots."""

    lots: Array
    weights: Array
    values: dict[str, Array]  # of each input: numbers, or the names of levels with None for a gap
    stored: Block  # no columns, but their float types and their offsets from UTC

    @classmethod
    def of(cls, design: Design, rows: Scorable) -> "Drawn":
        """The sample of one batch. This is a task for `scan`."""
        kept = np.argsort(rows.lots)[:SAMPLE_ROWS]
        given = rows.given.take(kept)
        return cls(
            rows.lots[kept],
            rows.weights[kept],
            {each.name: values_in(given, each.name) for each in design.inputs},
            replace(given, columns={}, slab=None, slab_names={}),
        )

    def merge(self, other: "Drawn") -> "Drawn":
        """The sample of both sets of rows."""
        lots = np.append(self.lots, other.lots)
        kept = np.argsort(lots)[:SAMPLE_ROWS]
        values = {name: np.append(v, other.values[name])[kept] for name, v in self.values.items()}
        stored = joined([self.stored, other.stored]).take(kept)
        return Drawn(lots[kept], np.append(self.weights, other.weights)[kept], values, stored)

    def scorable(self, design: Design) -> Scorable:
        """The sample as one batch."""
        given = self.stored.replacing({name: _column(v) for name, v in self.values.items()})
        found = Screened(design, given)
        return Scorable(given, found.block, found.x, found.sides, self.weights, self.lots)


def values_in(block: Block, name: str) -> Array:
    """A column's numbers, or the names of its levels with None for a gap."""
    if not isinstance(column := block.columns.get(name), Labels):
        return block.numbers(name)
    return np.asarray(np.array([*column.names, None], object)[column.codes])


def _column(values: Array) -> Column:
    if values.dtype != object:
        return values
    names = sorted({each for each in values.tolist() if each is not None})
    places = {name: at for at, name in enumerate(names)}
    codes = [places.get(each, -1) for each in values.tolist()]
    return Labels(np.array(codes, np.int32), from_strings(names))
