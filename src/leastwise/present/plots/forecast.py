"""The plot of a series and its forecast."""

import numpy as np
from matplotlib.figure import Figure

from leastwise.inference.forecasting.recursion import series_for_forecasts
from leastwise.inference.results.record import Fit
from leastwise.pipeline.story import Outlook
from leastwise.present.plots.style import (
    BLUE,
    ORANGE,
    dates_along,
    finished,
    legend,
    new_axes,
    plain_numbers,
)
from leastwise.present.questions.forecasts import forecast_name
from leastwise.present.values import as_text, typed_values

_MOST_UNITS = 5
_HORIZONS_SHOWN = 7  # of the past


def forecast_figure(fit: Fit, outlook: Outlook) -> Figure:
    """The latest periods and their forecast with its 90% interval, for the largest units."""
    series = series_for_forecasts(fit)
    found = outlook.forecast
    axes = new_axes("Forecast", series.time.name, forecast_name(fit), width=8)
    shown = np.argsort(-np.nan_to_num(np.abs(found.values[0]).mean(axis=1)))[:_MOST_UNITS]
    names = [typed_values(found.units.columns[each.name], each.form) for each in series.units]
    labels = {}
    for at, unit in enumerate(shown.tolist()):
        past, ahead = (f"C{at}", f"C{at}") if names else (BLUE, ORANGE)
        latest = np.s_[unit, -max(_HORIZONS_SHOWN * found.times.shape[1], 60) :]
        style = {"linewidth": 1.2, "markersize": 3}
        [line] = axes.plot(outlook.times[latest], outlook.past[latest], ".-", color=past, **style)
        mean, low, high = (each[unit] for each in found.values)
        [dashes] = axes.plot(found.times[unit], mean, ".--", color=ahead, **style)
        band = axes.fill_between(found.times[unit], low, high, color=ahead, alpha=0.18, linewidth=0)
        if names:
            labels[line] = ", ".join(as_text(each[unit]) for each in names)
        else:
            labels = {line: "Actual", dashes: "Forecast", band: "90% range"}
    legend(axes, labels)
    (dates_along if series.calendar.dated else plain_numbers)(axes.xaxis)
    plain_numbers(axes.yaxis)
    units = found.units.size
    which = f" The {len(shown)} largest of {units:,} units." if units > len(shown) else ""
    return finished(axes, f"A band should hold the actual value 9 times in 10.{which}")
