"""Passes over the rows that a model can score, and a seeded sample of their values."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from leastwise.diagnostics.residuals import SAMPLE_ROWS
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.results.prediction import Screened
from leastwise.results.record import Fit
from leastwise.results.rows import all_skipped, no_rows
from leastwise.tables.table import Block, Labels

T = TypeVar("T")


class Scorable(NamedTuple):
    """The rows of a batch that the model can score, with their gaps filled."""

    block: Block
    x: Matrix
    lots: Array


class Scanned(NamedTuple, Generic[T]):
    """The result of a pass, with the rows that it used, and those that it did not by reason."""

    result: T
    rows: int
    skipped: dict[str, int]


def scan(
    fit: Fit,
    rows: Dataset,
    task: Callable[[Scorable], T],
    merge: Callable[[T, T], T],
    last_lot: int | None = None,
) -> Scanned[T]:
    """One pass. With a `last_lot`, it takes only the rows of a sample that ended there."""
    work = partial(_on_batch, fit, task, last_lot)
    counts, found = rows.reduce_and_count(work, partial(_merge, merge), "Explaining")
    results, used, unscored = found or ([], 0, Counter())
    if not results:
        raise no_rows(rows.table, all_skipped(counts, unscored))
    return Scanned(results[0], used, all_skipped(counts, unscored))


_Found = tuple[list[Any], int, Counter[str]]


def _on_batch(
    fit: Fit, task: Callable[[Scorable], Any], last_lot: int | None, batch: Batch
) -> _Found:
    block, lots = batch.block, batch.lots(0)
    if last_lot is not None:
        chosen = np.flatnonzero(lots <= last_lot)
        block, lots = block.take(chosen), lots[chosen]
    if not block.size:
        return [], 0, Counter()
    found = Screened(fit.design, block)
    rows, own = np.flatnonzero(found.status == 0), Scorable(found.block, found.x, lots)
    if len(rows) < block.size:
        own = Scorable(found.block.take(rows), found.x.take(rows), lots[rows])
    return [task(own)] if len(rows) else [], len(rows), found.skipped


def _merge(merge: Callable[[Any, Any], Any], left: _Found, right: _Found) -> _Found:
    both = left[0] + right[0]
    return [merge(*both)] if len(both) > 1 else both, left[1] + right[1], left[2] + right[2]


class Drawn(NamedTuple):
    """Some columns' values in the rows with the lowest lots."""

    lots: Array
    values: dict[str, Array]  # numbers, or the names of levels

    def merge(self, other: "Drawn") -> "Drawn":
        """The sample of both sets of rows."""
        values = {name: np.append(own, other.values[name]) for name, own in self.values.items()}
        lots = np.append(self.lots, other.lots)
        kept = np.argsort(lots)[:SAMPLE_ROWS]
        return Drawn(lots[kept], {name: own[kept] for name, own in values.items()})


def sample_of(names: list[str], rows: Scorable) -> Drawn:
    """A task for `scan`."""
    kept = np.argsort(rows.lots)[:SAMPLE_ROWS]
    block, values = rows.block.take(kept), {}
    for name in names:
        if isinstance(column := block.columns.get(name), Labels):
            values[name] = np.array(column.names, object)[column.codes]
        else:
            values[name] = block.numbers(name)
    return Drawn(rows.lots[kept], values)
