"""Checks of the residuals in the order of the rows, and over time.

They are Durbin and Watson's test, a check of whether the rows are merely sorted by the target, and
tests of whether the residuals differ by month, weekday or hour.
"""

import math
import operator
from functools import partial

import numpy as np

from leastwise.design import expression
from leastwise.design.design import Design
from leastwise.fitting.estimate import Estimate
from leastwise.inference.diagnostics.residuals import Hat, working
from leastwise.inference.results.record import Figures
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import f_tail, normal_cdf
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.tables.table import Labels

# The share of the steps between neighbouring rows that must go one way, for rows to be sorted.
_WHOLLY_SORTED = 0.99
_SORTED_SHARE = 0.95
_SORTED_IN_GROUPS = 0.9
_MOST_SEARCHED = 200  # predictors
_MOST_KEYS = 30
_LEAST_STRETCH = 3  # rows on average
_LEAST_LUMP = 20  # rows
_MOST_EXACT = 200  # rows
_MOST_CELLS = 2_000_000
_MOST_DATES = 3

Season = tuple[str, str]  # a part of a date, such as "month", and a column of dates


def durbin_watson_p(
    statistic: float, count: int, estimate: Estimate, hat: Hat | None, rows: Dataset
) -> float:
    """The two-sided p-value of d = e'A e / e'e, where e'A e is the sum of squared steps of e.

    With Q a basis of the terms and M = I - Q Q', d is a ratio of quadratic forms in M A M. Up to
    200 rows its distribution is exact. Beyond that it is taken as normal, with its exact mean and
    variance while Q fits in memory (Durbin and Watson, 1950, 1971). Q takes a pass.
    """
    if hat is None or not 0 < count * hat.root.shape[1] <= _MOST_CELLS:
        return float(2 * normal_cdf(np.array(-abs(1 - statistic / 2) * math.sqrt(count))))
    task = partial(_basis, estimate, hat)
    basis = np.linalg.qr(np.concatenate(rows.reduce(task, operator.add, "Checking rows")))[0]
    spare = len(basis) - basis.shape[1]
    if spare < 2:
        return math.nan
    if count <= _MOST_EXACT:
        steps = np.diff(np.eye(count) - basis @ basis.T, axis=0)
        below = _chance_negative(np.linalg.eigvalsh(steps.T @ steps)[-spare:] - statistic)
        return 2 * min(below, 1 - below)
    steps = np.diff(basis, axis=0)
    twice = np.diff(steps, axis=0, prepend=0.0, append=0.0)  # A Q, but for its sign
    gram = steps.T @ steps
    first = 2 * (count - 1) - np.trace(gram)
    second = 2 * (3 * count - 4) - 2 * np.square(twice).sum() + np.square(gram).sum()
    mean = first / spare
    variance = 2 * (second - first * mean) / (spare * (spare + 2))
    return float(2 * normal_cdf(np.array(-abs(statistic - mean) / math.sqrt(variance))))


def _basis(estimate: Estimate, hat: Hat, batch: Batch) -> list[Array]:
    """A batch's rows of Q, an orthonormal basis of the weighted terms."""
    columns = batch.x.dot(hat.root[1:], estimate.predictor.shift) + hat.root[0]
    return [columns * np.sqrt(working(estimate, batch).weights)[:, None]]


def _chance_negative(weights: Array) -> float:
    """P(sum of w z^2 < 0) for independent normal z, by Imhof's (1961) integral over log u."""
    step = 0.02
    scaled = np.exp(np.arange(-30, 30, step))[:, None] * weights
    angles = np.arctan(scaled).sum(axis=1) / 2
    sizes = np.exp(-np.log1p(scaled * scaled).sum(axis=1) / 4)
    return min(max(0.5 - float(np.sin(angles) @ sizes) * step / math.pi, 1e-12), 1 - 1e-12)


def is_sorted_by_target(design: Design, batch: Batch, follows: Array) -> bool:
    """Whether the rows are sorted by the target: as a whole, or within groups of some predictors.

    `follows` masks the pairs of neighbours that count. The groups are the stretches in which the
    predictors that change least often do not change.
    """
    steps = np.zeros((len(follows), min(len(design.inputs), _MOST_SEARCHED)), np.int8)
    for at, each in enumerate(design.inputs[:_MOST_SEARCHED]):
        column = batch.block.columns.get(each.name)
        values = column.codes if isinstance(column, Labels) else batch.block.numbers(each.name)
        steps[:, at] = np.sign(np.nan_to_num(np.diff(values)))
    target = np.sign(np.diff(batch.y))
    if _only_target_is_steady(target[follows], steps[follows], _WHOLLY_SORTED):
        return True
    for value in (batch.y.min(), batch.y.max()):  # as where all the zeros come first
        lump = batch.y == value
        edges = np.diff(lump.astype(np.int8))
        if lump.sum() >= _LEAST_LUMP and np.count_nonzero(edges) == 1:
            return _only_target_is_steady(edges, steps, 1.0)
    changes = np.count_nonzero(steps[follows], axis=0)
    within = follows.copy()
    for column in np.argsort(changes, kind="stable")[:_MOST_KEYS]:
        within &= steps[:, column] == 0
        stretches = np.count_nonzero(follows & ~within) + 1
        if stretches > len(follows) / _LEAST_STRETCH:
            return False
        varies = 2 * np.count_nonzero(target[within]) >= stretches
        if varies and _only_target_is_steady(target[within], steps[within], _SORTED_IN_GROUPS):
            return True
    return False


def runs_one_way(values: Array, follows: Array) -> bool:
    """Whether nearly all the steps between these pairs of neighbours go the same way."""
    return _steadiness(np.sign(np.diff(values))[follows]) >= _SORTED_SHARE


def _steadiness(steps: Array) -> float:
    """The share of the nonzero steps that go the commoner way. Each step is 1, 0 or -1."""
    moves = np.count_nonzero(steps)
    return float((moves + abs(steps.sum())) / 2 / moves) if moves else 1.0


def _only_target_is_steady(target: Array, steps: Array, least: float) -> bool:
    """Whether the share `least` of the target's steps go one way, and no predictor is a series.

    A predictor looks like a series if it goes one way as steadily, or if it keeps its direction
    from step to step. Independent values keep it a third of the time, with a variance of 8 / 45 a
    step.
    """
    steadiness = _steadiness(target)
    if steadiness < least:
        return False
    counts = np.count_nonzero(steps, axis=0)
    rivals = counts >= max(int(np.count_nonzero(target)), len(target) // 2, 1)
    one_way = (counts + np.abs(steps.sum(axis=0))) / 2
    turns = (steps[1:] * steps[:-1])[:, 2 * counts >= len(target)]
    pairs = np.maximum(np.count_nonzero(turns, axis=0), 1)
    kept = np.count_nonzero(turns > 0, axis=0) / pairs
    drifts = kept > 1 / 3 + np.maximum(3.5 * np.sqrt(8 / 45 / pairs), 0.1)
    return not (drifts.any() or np.any(one_way[rivals] >= steadiness * counts[rivals]))


def seasonal_tests(design: Design, estimate: Estimate, rows: Dataset) -> dict[Season, Figures]:
    """An analysis of variance of the residuals, for each part of a date that the model lacks.

    It takes one pass, if the model has a column of dates.
    """
    dates = [each.name for each in design.inputs if each.form == "date"][:_MOST_DATES]
    known = {each.derived for each in design.derived}
    seasons = [(p, name) for name in dates for p in expression.CYCLE_DAYS if (p, name) not in known]
    if not seasons:
        return {}
    sums, spans = rows.reduce(partial(_sum, estimate, seasons), _merge, "Checking seasons")
    return {
        season: test
        for season, by_level, span in zip(seasons, sums, spans[:, 1] + spans[:, 0], strict=True)
        # Within one cycle, a season cannot be told from a bend in the trend.
        if span >= 1.5 * expression.CYCLE_DAYS[season[0]] and (test := _analysis(*by_level))
    }


def _sum(estimate: Estimate, seasons: list[Season], batch: Batch) -> tuple[Array, Array]:
    """A batch's sums in each level of each season, and each date's (-earliest, latest) day.

    The sums are of 1, w, w r and w r^2, for working weights w and working residuals r.
    """
    _, residual, weights = working(estimate, batch)
    sums = []
    spans = []
    for part, name in seasons:
        days = batch.block.on_clock(name)
        codes = np.nan_to_num(expression.date_part(part, days)).astype(np.intp)
        values = np.ones(len(days)), weights, weights * residual, weights * residual**2
        sums.append([np.bincount(codes, each, 24) for each in values])
        spans.append([-days.min(), days.max()])
    return np.array(sums), np.array(spans)


def _merge(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return left[0] + right[0], np.maximum(left[1], right[1])


def _analysis(rows: Array, weights: Array, totals: Array, squares: Array) -> Figures | None:
    """The F test of a one-way analysis of variance, from the sums in each level.

    `effect` is the share of the residual that the levels explain, beyond chance.
    """
    used = rows > 0
    overall = totals.sum() ** 2 / weights.sum()
    between = np.sum(totals[used] ** 2 / weights[used]) - overall
    whole = squares.sum() - overall
    count = int(used.sum()) - 1
    spare = int(rows.sum() - used.sum())
    if count < 1 or spare < 1 or not whole > 0:
        return None
    noise = max(whole - between, 1e-15 * whole) / spare
    p_value = f_tail(between / count / noise, count, spare)
    return {"p_value": p_value, "effect": float((between - count * noise) / whole)}
