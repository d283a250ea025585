"""Tests for serial correlation in the residuals.

Rows are *serial* if the residuals of neighbours correlate, beyond chance and by enough to matter.
Neighbours are rows that are adjacent in the order of --time, of a column of dates, or else of the
table. Both the standard errors and the split follow from these tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.errors import DataError
from leastwise.families import Family
from leastwise.fitting.estimate import Scores
from leastwise.fitting.optimum import Fitted
from leastwise.inference.diagnostics.assumptions import (
    Correlation,
    clipped,
    group_inflation,
    neighbour_correlation,
)
from leastwise.inference.diagnostics.order import is_sorted_by_target
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.excerpt import (
    Excerpt,
    drawn_excerpt,
    is_small,
    leading_excerpt,
    whole_excerpt,
)
from leastwise.passes.level_sums import sum_by
from leastwise.passes.model_frame import ModelFrame

_CHANCE = 0.012  # the significance level of the test for serial correlation
# A table's order is seldom that of a series if the table is short, or if a column gives another.
# The evidence must then be stronger.
_SHORT_TABLE = 45
_CHANCE_IF_UNLIKELY = 0.002
_CHANCE_OF_ALTERNATING = 0.002
_CHANCE_OF_GROUPS = 0.006
_LEAST_CORRELATION = 0.1
_LEAST_INFLATION = 1.21  # of a variance, which is 10% of a standard error
_LEAST_PERIODS = 5
_MOST_SEARCHED = 200  # columns searched for dates that the model does not use


@dataclass(frozen=True)
class Residuals:
    """A fit's residuals on an excerpt, in the notation of `inference.diagnostics.assumptions`."""

    design: Design
    batch: Batch
    runs: Array  # as in `Excerpt`
    values: Array  # the Pearson residuals r, clipped
    basis: Array  # Q, an orthonormal basis of the weighted terms, with a row for each row
    loadings: Array  # a column a_j for each coefficient j, whose error is a_j @ r
    share: float  # the excerpt's share of all the training rows


class Serial(NamedTuple):
    """The order in which rows are serial, and the evidence in words."""

    column: str | None  # None for the table's own order
    reason: str
    alike: bool = True  # false if the correlation of neighbours is negative


def time_column(frame: ModelFrame) -> str | None:
    """The column of --time, or else the first date column, preferring one that the model uses."""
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
            if name not in plan.request and table.glance(name) == "date":
                frame.dataset.with_dates(name)
                return name
        except DataError:
            continue  # a column that cannot be read gives no order
    return None


def excerpt_of(fitted: Fitted, time: str | None) -> Excerpt:
    """The training rows that a fit's choices are judged on, with this column of times."""
    sample = fitted.sample
    rows = sample.rows if time is None else sample.rows.with_dates(time)
    if is_small(sample.rows, fitted.totals.rows):
        return whole_excerpt(rows)
    drawn = sample.matrix.drawn
    has_time = time is None or time in sample.matrix.frame.plan.request
    if drawn is None or not drawn.pieces or not has_time:
        return leading_excerpt(rows)
    return drawn_excerpt(drawn)


def plain_residuals(fitted: Fitted, time: str | None) -> Residuals:
    """The residuals of any fit, penalised or not, with the leverage of a constant alone."""
    excerpt = excerpt_of(fitted, time)
    batch = fitted.sample.rows.reader.batch_of(excerpt.block)
    pearson = pearson_residuals(fitted.estimate.scores(batch), fitted.family)[0]
    rows = len(pearson)
    constant = np.full((rows, 1), rows**-0.5)
    return Residuals(
        design=fitted.sample.design,
        batch=batch,
        runs=excerpt.runs[batch.origin],
        values=clipped(pearson - pearson.mean()),
        basis=constant,
        loadings=constant,
        share=min(rows / fitted.totals.rows, 1.0),
    )


def pearson_residuals(scores: Scores, family: Family) -> tuple[Array, Array, int]:
    """The Pearson residuals, scaled to at most 1, their working weights' roots, and their equation.

    With several equations, the one with the most information stands for all, since that of a rare
    class has next to no residuals. Equations that share their slopes also sum their scores.
    """
    information = np.maximum(scores.information.reshape(scores.x.rows, -1), 1e-300)
    residuals = scores.residual.reshape(information.shape)
    equation = int(np.argmax(information.sum(axis=0)))
    used = np.s_[:] if family.unequal_slopes else np.s_[equation : equation + 1]
    pearson = residuals[:, used].sum(axis=1) / np.sqrt(information[:, used].sum(axis=1))
    return pearson / (np.abs(pearson).max() or 1.0), np.sqrt(information[:, equation]), equation


def serial_orders(
    residuals: Residuals, column: str | None, apart: Array | None = None
) -> Iterator[Serial]:
    """The orders in which the rows are serial: first that of the time column, then the table's.

    `apart` is a mask of the pairs of adjacent rows that count.
    """
    follows = np.diff(residuals.runs) == 0
    if column is not None:
        times = residuals.batch.block.numbers(column)
        steps = np.diff(times)
        if not np.isnan(times).any():
            if (steps > 0).all() or (steps < 0).all():
                if matters(found := _in_table_order(residuals, follows, apart)):
                    yield _of_neighbours(column, found)
                return
            if serial := _in_time(residuals, times, column):
                yield serial
    found = _in_table_order(residuals, follows, apart)
    is_unlikely = len(follows) < _SHORT_TABLE or column is not None
    if (is_unlikely and not is_clear(found)) or not matters(found):
        return
    if not is_sorted_by_target(residuals.design, residuals.batch, follows):
        yield _of_neighbours(None, found)


def _of_neighbours(column: str | None, found: Correlation) -> Serial:
    rows = "neighbouring rows" if column is None else f"neighbours in the order of {column}"
    way = "together" if found.value > 0 else "in opposite directions"
    return Serial(column, f"{rows} err {way} (correlation {found.value:.2f})", found.value > 0)


def matters(correlation: Correlation) -> bool:
    """Whether a correlation of neighbours is beyond chance, and large enough to act on."""
    if correlation.value > 0:
        return correlation.value > _LEAST_CORRELATION and correlation.p_value < _CHANCE
    strong = correlation.value < -2 * _LEAST_CORRELATION
    return strong and correlation.p_value < _CHANCE_OF_ALTERNATING


def is_clear(correlation: Correlation, tries: int = 1) -> bool:
    """Whether a positive correlation passes the stricter test for an order that is seldom a series.

    The significance level is divided by the number of orders that were tried (Bonferroni).
    """
    strong = correlation.value > _LEAST_CORRELATION
    return strong and correlation.p_value < _CHANCE_IF_UNLIKELY / tries


def groups_matter(
    residuals: Residuals, groups: Array, sizes: Array | None = None, absorbed: bool = False
) -> bool:
    """Whether residuals correlate within groups, by enough to widen some interval by a tenth.

    `sizes` gives the size of each row's group in the whole table, where that is known.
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


def _in_table_order(residuals: Residuals, follows: Array, apart: Array | None) -> Correlation:
    first = np.flatnonzero(follows if apart is None else follows & apart)
    return neighbour_correlation(residuals.values, residuals.basis, (first, first + 1))


def _in_time(residuals: Residuals, times: Array, column: str) -> Serial | None:
    """The evidence, if any, that residuals correlate between neighbouring periods or within one."""
    _, periods, rows = np.unique(times, return_inverse=True, return_counts=True)
    count = len(rows)
    if count < _LEAST_PERIODS:
        return None
    both = sum_by(periods, count, np.column_stack([residuals.values, residuals.basis]))
    both /= np.sqrt(rows)[:, None]
    first = np.arange(count - 1)
    found = neighbour_correlation(both[:, 0], both[:, 1:], (first, first + 1))
    if matters(found):
        return _of_neighbours(column, found)
    if groups_matter(residuals, periods):
        return Serial(column, f"the rows of one {column} err together")
    return None
