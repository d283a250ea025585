"""One column's curve or levels, with a band."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from leastwise.design.design import MISSING, OTHER
from leastwise.errors import counted
from leastwise.present.plots.style import (
    BLUE,
    GREY,
    dates_along,
    finished,
    new_axes,
    plain_numbers,
    text_style,
    wrapped,
)
from leastwise.present.quality import own_name
from leastwise.present.terms import natural
from leastwise.questions.profiles import Profile
from leastwise.results.record import Fit

_MOST_LEVELS = 30


def effect_figure(fit: Fit, profile: Profile, most_levels: int = _MOST_LEVELS) -> Figure:
    """The average prediction at each of the column's values."""
    result, name = fit.result, own_name(fit)
    outcome = f"Predicted {name}"
    if fit.design.target.classes:
        outcome = f"Chance of {name}" + (
            f" = {result.positive_class}" * bool(result.positive_class)
        )
    low, high = profile.mean - profile.margin, profile.mean + profile.margin
    if fit.design.target.classes:
        low, high = np.maximum(low, 0.0), np.minimum(high, 1.0)
    if profile.column.is_number:
        axes, rows = _curve(profile, outcome, low, high), ""
        measured = axes.yaxis
    else:
        axes = _levels(profile, outcome, low, high, most_levels)
        shown, known = len(axes.get_yticks()), len(profile.column.levels(fit.design))
        measured, rows = (
            axes.xaxis,
            f"; the highest and lowest of {known:,} levels" * (shown < known),
        )
    plain_numbers(measured)
    if fit.design.target.classes:
        measured.set_major_formatter(PercentFormatter(1.0))
    if result.classes:
        legend = axes.legend(axes.lines, ["x"] * len(result.classes), frameon=False, fontsize=8)
        for text, label in zip(legend.get_texts(), result.classes, strict=False):
            text.set(text=wrapped(label, 26), **text_style())
    drawn = f"{len(profile.sample):,} of " * (len(profile.sample) < profile.rows)
    band = ", with 95% intervals" * bool(np.isfinite(low).any())
    return finished(axes, f"Averaged over {drawn}{counted(profile.rows, 'row')}{band}{rows}")


def _colour(profile: Profile, at: int) -> str:
    return BLUE if profile.mean.shape[1] == 1 else f"C{at}"


def _curve(profile: Profile, outcome: str, low: Any, high: Any) -> Any:
    axes, values = new_axes(profile.column.name, profile.column.name, outcome), profile.values
    for at, mean in enumerate(profile.mean.T):
        colour = _colour(profile, at)
        axes.plot(values, mean, color=colour, marker="o" if len(values) < 15 else "", markersize=4)
        axes.fill_between(values, low[:, at], high[:, at], color=colour, alpha=0.15, linewidth=0)
    marks = np.quantile(profile.sample, np.linspace(0.01, 0.99, 50), method="nearest")
    axes.vlines(marks, 0, 0.025, transform=axes.get_xaxis_transform(), color=GREY, linewidth=0.7)
    (dates_along if profile.column.input.form == "date" else plain_numbers)(axes.xaxis)
    return axes


def _levels(profile: Profile, outcome: str, low: Any, high: Any, most: int) -> Any:
    """Levels that have an order of their own keep it. Others go by their prediction."""
    names = list(map(str, profile.values))
    usual = [name for name in names if name not in (OTHER, MISSING)]
    numbered = all(any(char.isdigit() for char in name) for name in usual)
    if numbered and len(names) <= _MOST_LEVELS:  # a run such as years must have no holes
        most = len(names)
    shown = sorted(range(len(names)), key=lambda at: profile.mean[at, -1])
    shown = sorted(shown if len(shown) <= most else shown[: most // 2] + shown[-most // 2 :])
    if usual == sorted(usual):
        shown.sort(key=lambda at: natural(names[at]) if numbered else [-profile.mean[at, -1]])
    labels = [wrapped(names[at], 26) for at in shown]
    height = 1.2 + 0.18 * len(shown) * (1 + 0.8 * max(label.count("\n") for label in labels))
    axes, count = new_axes(profile.column.name, outcome, "", max(3.5, height)), low.shape[1]
    for at, mean in enumerate(profile.mean.T):
        places = np.arange(len(shown)) + 0.6 * (at - (count - 1) / 2) / count
        axes.plot(mean[shown], places, "o", color=_colour(profile, at), markersize=4)
        axes.hlines(places, low[shown, at], high[shown, at], color=_colour(profile, at))
    axes.set_yticks(range(len(shown)), labels, **text_style())
    axes.set_ylim(len(shown) - 0.3, -0.7)
    axes.locator_params(axis="x", nbins=4)
    return axes
