"""Whether rows are serial: the residuals of neighbours correlate, beyond chance and enough to matter.

Neighbours are those in the order of --time, of a column of dates, or else of the table. Both the
standard errors and the split follow from this.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.diagnostics.assumptions import (
    Correlation,
    group_inflation,
    neighbour_correlation,
)
from leastwise.errors import DataError
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.keyed import sum_by
from leastwise.passes.model_frame import ModelFrame

_CHANCE = 0.015  # that independent rows pass for serial ones
_CHANCE_OF_ALTERNATING = 0.002
_CHANCE_OF_GROUPS = 0.008
_LEAST_CORRELATION = 0.1
_LEAST_INFLATION = 1.21  # of a variance, which is 10% of a standard error
_LEAST_PERIODS = 5
_SORTED_SHARE = 0.95  # of the steps between neighbours, that go one way
_MOST_SEARCHED = 200  # columns, for one of dates that the model does not use


@dataclass(frozen=True)
class Residuals:
    """The rows of an excerpt as a fit sees them. `diagnostics.assumptions` has the notation."""

    batch: Batch
    runs: Array  # as in `Excerpt`
    values: Array  # Pearson's, clipped
    basis: Array
    loadings: Array
    share: float  # of all the training rows, that the excerpt holds


class Serial(NamedTuple):
    """The order in which rows are serial, and the evidence in words."""

    column: str | None  # None for the table's own order
    reason: str


def time_column(frame: ModelFrame) -> str | None:
    """The column of --time, or the first of dates: one that the model uses, if there is one."""
    plan = frame.plan
    table = frame.dataset.table
    if plan.time is not None:
        return plan.time
    for name, form in plan.request.items():
        if form == "date":
            return name
    if table.array_width is not None:
        return None
    for name in table.names[:_MOST_SEARCHED]:
        try:
            if name not in plan.request and table.info(name).form == "date":
                frame.dataset.with_dates(name)
                return name
        except DataError:
            continue  # a column that cannot be read gives no order
    return None


def serial_orders(
    residuals: Residuals, column: str | None, apart: Array | None = None
) -> Iterator[Serial]:
    """The orders in which the rows are serial, with that of the time column first.

    `apart` masks the pairs of neighbours in the table that count.
    """
    follows = np.diff(residuals.runs) == 0
    if column is not None:
        times = residuals.batch.block.numbers(column)
        steps = np.diff(times)
        if not np.isnan(times).any():
            if (steps > 0).all() or (steps < 0).all():
                if reason := _in_table_order(residuals, follows, apart):
                    yield Serial(column, f"{reason} in the order of {column}")
                return
            if reason := _in_time(residuals, times, column):
                yield Serial(column, reason)
    reason = _in_table_order(residuals, follows, apart)
    if reason and not _is_sorted_by_target(residuals.batch, follows):
        yield Serial(None, reason)


def matters(correlation: Correlation) -> bool:
    """Whether a correlation of neighbours is beyond chance, and large enough to act on."""
    if correlation.value > 0:
        return correlation.value > _LEAST_CORRELATION and correlation.p_value < _CHANCE
    strong = correlation.value < -2 * _LEAST_CORRELATION
    return strong and correlation.p_value < _CHANCE_OF_ALTERNATING


def groups_matter(
    residuals: Residuals, groups: Array, sizes: Array | None = None, absorbed: bool = False
) -> bool:
    """Whether the rows of a group err together, by enough to widen some interval by a tenth.

    `sizes` has the rows of each row's group in the whole table, where those are known.
    """
    present = np.bincount(groups)[groups]
    if present.max() < 2:
        return False
    sizes = present / residuals.share if sizes is None else sizes
    shared = 1 / sizes if absorbed else None
    slack = 1 - np.square(residuals.basis).sum() / len(groups) - absorbed * np.mean(1 / sizes)
    found = group_inflation(residuals.values, residuals.loadings, groups, shared, max(slack, 0.05))
    # An excerpt with a part of each group shows that part of the inflation.
    ratios = 1 + (found.ratios - 1) * max((sizes.mean() - 1) / (present.mean() - 1), 1)
    beyond_chance = found.p_values < _CHANCE_OF_GROUPS / len(ratios)
    return bool(np.any(beyond_chance & (ratios > _LEAST_INFLATION)))


def _in_table_order(residuals: Residuals, follows: Array, apart: Array | None) -> str | None:
    first = np.flatnonzero(follows if apart is None else follows & apart)
    found = neighbour_correlation(residuals.values, residuals.basis, (first, first + 1))
    if not matters(found):
        return None
    return f"neighbouring rows err together (correlation {found.value:.2f})"


def _in_time(residuals: Residuals, times: Array, column: str) -> str | None:
    """The tests that each period's rows err together, and that neighbouring periods do."""
    _, periods, rows = np.unique(times, return_inverse=True, return_counts=True)
    count = len(rows)
    if count < _LEAST_PERIODS:
        return None
    both = sum_by(periods, count, np.column_stack([residuals.values, residuals.basis]))
    both /= np.sqrt(rows)[:, None]
    first = np.arange(count - 1)
    found = neighbour_correlation(both[:, 0], both[:, 1:], (first, first + 1))
    if matters(found):
        return f"neighbours in the order of {column} err together (correlation {found.value:.2f})"
    return f"the rows of one {column} err together" if groups_matter(residuals, periods) else None


def _is_sorted_by_target(batch: Batch, follows: Array) -> bool:
    """Whether the target runs one way down the table, and no predictor does so as steadily."""
    block = batch.block
    target = _steadiness(batch.y, follows)
    if target < _SORTED_SHARE:
        return False
    x = batch.x.dense()[:, :_MOST_SEARCHED]
    changes = np.count_nonzero(np.diff(batch.y)[follows])
    for column in x.T:
        moves = np.count_nonzero(np.diff(column)[follows]) >= max(changes, block.size // 2)
        if moves and _steadiness(column, follows) >= target:
            return False
    return True


def _steadiness(values: Array, follows: Array) -> float:
    """Of the steps between neighbours that are not zero, the share that go the commoner way."""
    steps = np.diff(values)[follows]
    rises = np.count_nonzero(steps > 0)
    falls = np.count_nonzero(steps < 0)
    return max(rises, falls) / (rises + falls) if rises + falls else 1.0
