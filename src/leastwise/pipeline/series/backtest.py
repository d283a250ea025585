"""The error of a model's forecasts, from a rolling origin (Tashman, 2000).

At each of a few past origins the model is fitted again to the rows up to then, and forecasts the
periods that follow. Its rivals are the naive forecasts, which repeat the last season or value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from msgspec import structs

from leastwise.design.expression import evaluate
from leastwise.design.series import MOST_ROWS, rows_in_slots, values_in
from leastwise.design.spec.model_spec import ErrorsSpec, ModelSpec
from leastwise.errors import LeastwiseError
from leastwise.inference.forecasting.forecast import columns_to_read, forecast
from leastwise.inference.forecasting.recursion import Recursion
from leastwise.inference.results.record import Backtest, Finding, Fit
from leastwise.numerics.arrays import Array, finite
from leastwise.passes.execution.runner import Runner
from leastwise.passes.lagging import usable_slots
from leastwise.passes.whole import read_whole
from leastwise.pipeline.automatic.fit import fit_model
from leastwise.tables.blocks import some_rows
from leastwise.tables.table import Block, Part, Request, Table
from leastwise.tables.wrapping import WrappedPart, WrappedTable

_ORIGINS = 8
_LEAST_ORIGINS = 2
_CLEAR_LOSS = 1.5  # times the error of a naive forecast


def backtest(fit: Fit, table: Table, spec: ModelSpec, runner: Runner) -> Backtest | None:
    """The backtest of a model that forecasts by itself, or whose target is lagged.

    It is None for any other, and for a series that is very long, or too short to be cut.
    """
    if not fit.series or fit.design.target.classes or fit.result.rows.read > MOST_ROWS:
        return None
    try:
        recursion = Recursion(fit)
    except LeastwiseError:
        return None
    if fit.family.quantile or (recursion.given and not recursion.feedback):
        return None
    series = structs.replace(fit.series, history={})
    rows, sizes = read_whole(table, columns_to_read(fit), runner)
    times = series.times(rows)
    chosen = np.ones(rows.size, bool) if rows.chosen is None else rows.chosen
    units = series.unit_codes(rows)
    usable = np.flatnonzero(usable_slots(units, series.slots(units, times), rows.chosen) >= 0)
    actual = np.where(chosen, evaluate(recursion.predicted, rows), np.nan)[usable]
    places = series.calendar.on_scale(times)
    periods = np.unique(places[usable][np.isfinite(actual)])
    season = series.calendar.season if 2 * series.calendar.season <= len(periods) else 1
    horizon = max(min(series.calendar.horizon, len(periods) // 4), 1)
    # A naive forecast looks back at most one season past its horizon.
    slots = series.slots(units[usable], times[usable], horizon + season)
    spec = _for_refits(spec)
    errors = []
    for origin in _origins(periods, horizon):
        is_past = places <= origin
        try:
            past = _Earlier(table, is_past, sizes)
            earlier = structs.replace(fit_model(past, spec, runner).fit, series=series)
            if any(each.code == "underdetermined" for each in earlier.result.findings):
                continue
            told = rows.replacing(
                {name: np.where(is_past, rows.numbers(name), np.nan) for name in recursion.targets}
            )
            found = forecast(earlier, horizon, some_rows(told, usable), None, False)
        except LeastwiseError:  # as when the earlier rows lack a level
            continue
        naive = [_seasonal_naive(slots, actual, found.rows, each) for each in (season, 1)]
        misses = np.stack([found.values[0], *naive]) - values_in(actual, found.rows)
        if (scored := np.isfinite(misses).all(axis=0)).any():
            errors.append(np.where(scored, misses, np.nan))
    if len(errors) < _LEAST_ORIGINS:
        return None
    squares = np.square(np.concatenate(errors, axis=1))  # model and rivals, by unit, by horizon
    counts = np.isfinite(squares[0]).sum(axis=0)
    totals = np.nansum(squares, axis=1)
    rmse, naive_rmse, last_rmse = np.sqrt(totals.sum(axis=1) / counts.sum()).tolist()
    if not np.isfinite(rmse + naive_rmse):
        return None
    by_horizon = list(map(finite, np.sqrt(totals[0] / counts)))
    figures = int(counts.sum()), rmse, naive_rmse, last_rmse, season, by_horizon
    return Backtest(len(errors), horizon, *figures, recursion.given)


def backtest_findings(found: Backtest | None) -> list[Finding]:
    """The finding that a model's forecasts were clearly worse than a naive one."""
    if found is None:
        return []
    naive = min(found.naive_rmse, found.last_rmse)
    if not found.rmse > _CLEAR_LOSS * naive > 0:
        return []
    ratio = found.rmse / naive
    times = f"{ratio:.2g}" if ratio < 99 else "over 99"
    message = (
        f"From past origins, this model's forecasts were {times} times as far off as simply "
        "repeating the past, so do not rely on them. A lag or a difference of the target, on the "
        "scale on which it is modelled, may do better."
    )
    return [Finding("worse-than-naive", [], message)]


def _origins(periods: Array, horizon: int) -> list[float]:
    """Some origins, spread over the second half of the periods, each with a whole horizon."""
    last = len(periods) - 1 - horizon
    first = len(periods) // 2
    places = np.unique(np.linspace(first, last, _ORIGINS).round().astype(int))
    return periods[places].tolist() if first <= last else []


def _for_refits(spec: ModelSpec) -> ModelSpec:
    """The specification without what forecasts do not need: errors, checks and a hold-out."""
    chooses = spec.penalty.chooses_alpha or len(spec.degrees) > 1
    split = replace(spec.split, test_size=0.0, is_trial=True)
    return replace(
        spec,
        rows=replace(spec.rows, where="up to an origin", seeks_totals=False),
        roles=replace(spec.roles, cluster=None),
        errors=ErrorsSpec("classical"),
        split=split if chooses else replace(split, folds=0, leave_one_out=False),
        steps=False,
    )


def _seasonal_naive(slots: Array, actual: Array, ahead: Array, season: int) -> Array:
    """For the rows `ahead` of an origin, units by horizon, the last value whole seasons earlier."""
    back = -(-np.arange(1, ahead.shape[1] + 1) // season) * season
    wanted = np.where(ahead < 0, -1, slots[ahead] - back)
    return np.asarray(values_in(actual, rows_in_slots(slots, wanted)))


@dataclass(frozen=True)
class _EarlierPart(WrappedPart):
    is_past: Array

    def blocks(self, request: Request) -> Iterator[Block]:
        start = 0
        for block in self.inner.blocks(request):
            is_past = self.is_past[start : start + block.size]
            start += block.size
            yield replace(block, chosen=is_past if block.chosen is None else is_past & block.chosen)


class _Earlier(WrappedTable):
    """A table in which only the rows up to an origin are chosen."""

    def __init__(self, inner: Table, is_past: Array, sizes: list[int]) -> None:
        super().__init__(inner)
        self.row_count = inner.row_count
        self._masks = [is_past[a:b] for a, b in pairwise(np.cumsum([0, *sizes]).tolist())]

    def parts(self) -> Sequence[Part]:
        return list(map(_EarlierPart, self._inner.parts(), self._masks))
