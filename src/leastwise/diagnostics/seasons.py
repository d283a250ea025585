"""Whether the residuals differ by month, weekday or hour."""

from functools import partial

import numpy as np

from leastwise.design import calendar
from leastwise.design.design import Design
from leastwise.diagnostics.residuals import working
from leastwise.estimation.estimate import Estimate
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import f_tail
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.results.record import Figures

_MOST_DATES = 3
Season = tuple[str, str]  # a part, and a column of dates


def seasonal_tests(design: Design, estimate: Estimate, rows: Dataset) -> dict[Season, Figures]:
    """An analysis of variance for each part that the model lacks. With a date it takes a pass."""
    dates = [each.name for each in design.inputs if each.form == "date"][:_MOST_DATES]
    known = {each.derived for each in design.derived}
    seasons = [(p, name) for name in dates for p in calendar.CYCLE_DAYS if (p, name) not in known]
    if not seasons:
        return {}
    sums, spans = rows.reduce(partial(_sum, estimate, seasons), _merge, "Checking seasons")
    return {
        season: test
        for season, own, span in zip(seasons, sums, spans[:, 1] + spans[:, 0], strict=True)
        # Within one cycle, a season cannot be told from a bend in the trend.
        if span >= 1.5 * calendar.CYCLE_DAYS[season[0]] and (test := _analysis(*own))
    }


def _sum(estimate: Estimate, seasons: list[Season], batch: Batch) -> tuple[Array, Array]:
    _, residual, weights = working(estimate, batch)
    sums, spans = [], []
    for part, name in seasons:
        days = batch.block.on_clock(name)
        codes = np.nan_to_num(calendar.date_part(part, days)).astype(np.intp)
        values = np.ones(len(days)), weights, weights * residual, weights * residual**2
        sums.append([np.bincount(codes, each, 24) for each in values])
        spans.append([-days.min(), days.max()])
    return np.array(sums), np.array(spans)


def _merge(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return left[0] + right[0], np.maximum(left[1], right[1])


def _analysis(rows: Array, weights: Array, totals: Array, squares: Array) -> Figures | None:
    """`effect` is the share of the residual that the levels explain, beyond chance."""
    used, overall = rows > 0, totals.sum() ** 2 / weights.sum()
    between, whole = np.sum(totals[used] ** 2 / weights[used]) - overall, squares.sum() - overall
    count, spare = int(used.sum()) - 1, int(rows.sum() - used.sum())
    if count < 1 or spare < 1 or not whole > 0:
        return None
    noise = max(whole - between, 1e-15 * whole) / spare
    p_value = f_tail(between / count / noise, count, spare)
    return {"p_value": p_value, "effect": float((between - count * noise) / whole)}
