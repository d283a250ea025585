"""Plots of a sample of rows and their residuals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leastwise.design.expression import inverse, of_predictor
from leastwise.families.robust import Robust
from leastwise.inference.diagnostics.residuals import Points, date_input, fair_sample
from leastwise.inference.results.prediction import in_own_units, score
from leastwise.inference.results.record import Fit
from leastwise.numerics.distributions import normal_quantiles
from leastwise.present.plots.style import (
    BLUE,
    ORANGE,
    dates_along,
    diagonal,
    dots,
    new_axes,
    plain_numbers,
)
from leastwise.present.summary.quality import own_name
from leastwise.tables.cells.zones import utc_offsets
from leastwise.tables.table import Block

_TIME_BINS = 150


def _curve(fit: Fit, points: Points) -> Any:
    """The axes of the rows and the fitted curve, for a model with one numeric input."""
    inputs = fit.design.inputs
    if not len(inputs) == len(fit.design.numeric_inputs) == 1 or fit.design.groupings:
        return None
    grid = np.linspace(points["input"].min(), points["input"].max(), 200)
    two_points = bool(np.isin(points["input"], (0, 1)).all())
    if two_points:
        grid = np.unique(points["input"])
    axes = new_axes("Fitted curve", inputs[0].name, own_name(fit))
    dots(axes, points["input"], _actual(fit, points))
    block = Block(len(grid), {inputs[0].name: grid})
    if (notation := inputs[0].notation) and notation.zone:
        block.utc_offsets[inputs[0].name] = utc_offsets(grid, notation.zone)
    predicted = score(fit, block).values[0]
    axes.plot(grid, predicted, "o" if two_points else "-", color=ORANGE)
    if inputs[0].form == "date":
        dates_along(axes.xaxis)
    else:
        plain_numbers(axes.xaxis)
    return axes


def _actual(fit: Fit, points: Points) -> Any:
    """The rows' targets, with any transform undone."""
    return of_predictor(inverse(fit.design.target.expression)[1], points["y"])


def _time(fit: Fit, points: Points) -> Any:
    """The axes of the actual and predicted values over time, for a model with a date.

    Rows that share a date are averaged. If there are many dates, runs of dates are averaged too.
    """
    if (name := date_input(fit.design)) is None or fit.family.by_class:
        return None
    rows = fair_sample(points)
    days, places = np.unique(rows["input"], return_inverse=True)
    if len(days) > 2 * _TIME_BINS or (len(days) > 20 and fit.family.has_classes):
        places = places * (20 if fit.family.has_classes else _TIME_BINS) // len(days)
    weight = np.bincount(places, rows["weight"])
    values = rows["input"], _actual(fit, rows), in_own_units(fit, rows["fitted"])
    time, actual, predicted = (np.bincount(places, rows["weight"] * v) / weight for v in values)
    label = f"Mean {own_name(fit)}" if len(time) < len(rows) else own_name(fit)
    axes = new_axes("Over time", name, label)
    axes.plot(time, actual, ".-", color=BLUE, linewidth=0.8, markersize=3, label="Actual")
    axes.plot(time, predicted, color=ORANGE, linewidth=1.4, label="Predicted")
    axes.legend(frameon=False, fontsize=9)
    dates_along(axes.xaxis)
    plain_numbers(axes.yaxis)
    return axes


def _predicted(fit: Fit, points: Points) -> Any:
    axes = new_axes("Predicted against actual", f"Actual {fit.result.target}", "Predicted")
    dots(axes, points["y"], points["fitted"])
    diagonal(axes, float(points["y"].mean()))
    plain_numbers(axes.xaxis)
    plain_numbers(axes.yaxis)
    return axes


def _residuals(fit: Fit, points: Points) -> Any:
    # A robust fit's standardised residuals are clipped, which would hide the outliers.
    raw = isinstance(fit.family, Robust)
    axes = new_axes("Residuals", "Predicted", "Residual" if raw else "Standardised residual")
    dots(axes, points["fitted"], points["y"] - points["fitted"] if raw else points["residual"])
    axes.axhline(0, color=ORANGE, linewidth=1.2)
    return axes


def _quantiles(fit: Fit, points: Points) -> Any:
    residuals = np.sort(fair_sample(points)["residual"])
    axes = new_axes("Normal Q-Q", "Normal quantile", "Standardised residual")
    dots(axes, normal_quantiles((np.arange(len(residuals)) + 0.5) / len(residuals)), residuals)
    diagonal(axes)
    return axes


def _influence(fit: Fit, points: Points) -> Any:
    if not (fit.result.diagnostics and (rows := fit.result.diagnostics.influential)):
        return None
    axes = new_axes("Influence", "Leverage", "Standardised residual")
    dots(axes, points["leverage"], points["residual"])
    ranked = sorted(rows[:3], key=lambda row: row.residual or 0.0)
    for row, lift in zip(ranked, (-11, -3, 5), strict=False):  # neighbours' labels stay apart
        place = row.leverage or 0.0, row.residual or 0.0
        axes.plot(*place, "o", color=ORANGE, markersize=5)
        label = f"{row.unit} {row.number}"
        axes.annotate(label, place, (-5, lift), textcoords="offset points", ha="right", fontsize=8)
    axes.margins(0.1)
    return axes


def _roc(fit: Fit, points: Points) -> Any:
    rows = fair_sample(points)
    places = np.unique(-rows["fitted"], return_inverse=True)[1]
    rates = [  # with trials, a row's target is a share, and it counts in both classes
        np.append(0, np.cumsum(np.bincount(places, rows["weight"] * share)))
        for share in (1 - rows["y"], rows["y"])
    ]
    axes = new_axes("ROC curve", "False positive rate", "True positive rate")
    axes.plot(*(rate / (rate[-1] or 1) for rate in rates), color=BLUE)
    diagonal(axes)
    return axes


def _calibration(fit: Fit, points: Points) -> Any:
    rows = np.sort(fair_sample(points), order=["fitted", "lot"])
    bins = np.array_split(rows, int(np.clip(len(rows) // 20, 1, 10)))
    means = [[np.average(b[field], weights=b["weight"]) for b in bins] for field in ("fitted", "y")]
    axes = new_axes("Calibration", "Predicted probability", "Observed share")
    axes.plot(*means, "o-", color=BLUE, markersize=4)
    diagonal(axes)
    return axes


OF_ROWS: dict[str, Callable[[Fit, Points], Any]] = {
    "curve": _curve,
    "time": _time,
    "predicted": _predicted,
    "residuals": _residuals,
    "qq": _quantiles,
    "roc": _roc,
    "calibration": _calibration,
    "influence": _influence,
}
