"""Forecasts as a table, and the sentences that go with them."""

from typing import Any

import numpy as np

from leastwise.design.expression import Variable, spelt
from leastwise.errors import counted, listing
from leastwise.inference.forecasting.forecast import Forecast
from leastwise.inference.forecasting.recursion import Recursion, series_for_forecasts
from leastwise.inference.results.record import Backtest, Fit
from leastwise.present.summary.quality import Verdict
from leastwise.present.text import Cells, rounded
from leastwise.present.values import as_text, typed_values

_VALUES = ("prediction", "prediction_lower", "prediction_upper")
_SEASON_BEFORE = {"day": "week", "trading day": "week", "hour": "day"}


def forecast_table(fit: Fit, found: Forecast) -> dict[str, list[Any]]:
    """The forecasts by columns: any units, the time, the forecast and its bounds."""
    series = series_for_forecasts(fit)
    units = np.repeat(np.arange(found.units.size), found.times.shape[1])
    table = {
        each.name: typed_values(found.units.columns[each.name].take(units), each.form)
        for each in series.units
    }
    time = series.time
    in_utc = bool(time.notation and time.notation.zone) and not series.calendar.by_local_clock
    table[time.name] = typed_values(found.times.ravel(), time.form, in_utc)
    values = (each.ravel().tolist() for each in found.values)
    return table | dict(zip(_VALUES, values, strict=False))


def forecast_name(fit: Fit) -> str:
    """The name of what is forecast: sales, for a target of diff(log(sales))."""
    return spelt(Recursion(fit).predicted)


def forecast_notes(fit: Fit, found: Forecast) -> list[str]:
    """The cautions that go with some forecasts."""
    notes = []
    if found.unscored:
        reasons = listing([f"{why} ({count:,})" for why, count in found.unscored.most_common()])
        share = f"{found.unscored.total():,} of {counted(found.times.size, 'period')}"
        notes.append(f"No forecast for {share}: {reasons}.")
    if found.unknown:
        notes.append(f"No forecast for {counted(found.unknown, 'unit')} with no history.")
    notes += [each.message for each in fit.result.findings if each.code == "worse-than-naive"]
    if len(found.values) > 1 and (fit.predictor.vcov_root is None or fit.result.absorbed):
        lacking = "Absorbed effects have" if fit.result.absorbed else "This model has"
        notes.append(
            f"{lacking} no standard errors, so the intervals allow only roughly for the error of "
            "the fit. Judge them by the error of forecasts from past origins."
        )
    return notes


def of_another_quantity(fit: Fit) -> str | None:
    """A sentence that says what is forecast, if that is not the target as it was written."""
    if (
        isinstance(fit.design.target.expression, Variable)
        or forecast_name(fit) == fit.result.target
    ):
        return None
    return f"The forecasts are of {forecast_name(fit)}, not of {fit.result.target}."


def backtest_verdict(fit: Fit) -> Verdict | None:
    """The error of the model's forecasts from past origins, beside that of the naive forecast."""
    if not (found := fit.result.backtest):
        return None
    noun = series_for_forecasts(fit).calendar.noun
    ahead = counted(found.horizon, noun)
    claim = (
        f"Forecasts of {'1 to ' if found.horizon > 1 else ''}{ahead} ahead were typically off by"
    )
    rows = f"from {found.origins} past origins"
    if found.given:
        rows += f", when told the later {listing(found.given, 3)}"
    naive = f"repeating the last {noun}"
    baseline = found.naive_rmse
    if found.season > 1:
        seasonal = f"repeating the {_SEASON_BEFORE.get(noun, 'year')} before (seasonal naive)"
        if found.last_rmse < baseline:
            naive += f" and {rounded(baseline)} for {seasonal}"
            baseline = found.last_rmse
        else:
            naive = seasonal
    return Verdict(claim + " {}", found.rmse, baseline, rows, naive, False)


def forecast_cells(fit: Fit, found: Forecast, tested: Backtest | None, most: int) -> Cells:
    """The first `most` forecasts for a reader, each with the past error at its horizon."""
    table = forecast_table(fit, found)
    keys = [name for name in table if name not in _VALUES]
    header = [*keys, "Forecast", "90% low", "90% high"]
    past = tested.by_horizon if tested and found.units.size == 1 else []
    rows = [[*header, "Past error"] if past else header]
    for at in range(min(found.times.size, most)):
        figures = [table[name][at] for name in _VALUES] + past[at : at + 1]
        cells = ["-" if v is None or v != v else rounded(v, 4) for v in figures]
        rows.append([*(as_text(table[name][at]) for name in keys), *cells])
    return rows
