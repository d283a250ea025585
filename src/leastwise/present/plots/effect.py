"""The plot of one column's effect: a curve with a band, or a point and interval for each level."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from leastwise.design.design import MISSING, OTHER
from leastwise.errors import UsageError, counted, listing
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.contribution import varied_by_source
from leastwise.inference.questions.profiles import Profile
from leastwise.inference.results.record import Fit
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
from leastwise.present.summary.quality import own_name
from leastwise.present.terms import natural

_MOST_LEVELS = 30
_MOST_CLASSES = 10  # past which the colours would repeat
_WIDE_RATIO = 30


def effect_figure(fit: Fit, profile: Profile, most_levels: int = _MOST_LEVELS) -> Figure:
    """The figure of the average prediction at each of a column's values."""
    if not profile.curves:
        raise UsageError(
            f"Other terms repeat {profile.column.name}, so the model predicts no row in which it "
            "changes alone. See the findings."
        )
    result = fit.result
    chances = predicts_chances(fit)
    name = own_name(fit)
    outcome = f"Chance of {name}" if fit.family.has_classes else f"Predicted {name}"
    if result.positive_class:
        outcome += f" = {result.positive_class}"
    if chances:
        curves = [c._replace(low=c.low.clip(0, 1), high=c.high.clip(0, 1)) for c in profile.curves]
        profile = profile._replace(curves=curves)
    notes = [_averaged_over(profile)]
    classes = result.classes or ()
    if len(classes) > _MOST_CLASSES:
        notes.append(f"the {_MOST_CLASSES} of {len(classes):,} classes that move most")
        profile, classes = _moving_most(profile, classes)
    if profile.column.is_number and not profile.two_values:
        axes = _curves(profile, outcome)
        derived = varied_by_source(fit.design)[profile.column.source][1:]
        if seasons := [each.name for each in derived if not each.is_gap_mark]:
            notes.append(f"each row keeps its {listing(seasons)}")
        measured = axes.yaxis
    else:
        axes = _levels(profile, outcome, most_levels)
        measured = axes.xaxis
        shown = len(axes.get_yticks())
        known = 2 if profile.two_values else len(profile.column.levels(fit.design))
        if shown < known:
            which = "the highest and lowest" if shown < len(profile.curves[0].values) else shown
            notes.append(f"{which} of {known:,} levels")
    plain_numbers(measured)
    if chances:
        measured.set_major_formatter(PercentFormatter(1.0))
    labels = list(classes or (curve.label for curve in profile.curves if curve.label))
    if labels:
        legend = axes.legend(
            axes.lines[: len(labels)], ["x"] * len(labels), frameon=False, fontsize=8
        )
        for text, label in zip(legend.get_texts(), labels, strict=False):
            text.set(text=wrapped(label, 26), **text_style())
    return finished(axes, "; ".join(notes))


def _moving_most(profile: Profile, classes: tuple[str, ...]) -> tuple[Profile, tuple[str, ...]]:
    """The profile and names of only the classes whose probabilities have the widest range."""
    ranges = np.ptp(np.vstack([curve.mean for curve in profile.curves]), axis=0)
    kept = np.sort(np.argsort(-ranges, kind="stable")[:_MOST_CLASSES])
    curves = [
        each._replace(mean=each.mean[:, kept], low=each.low[:, kept], high=each.high[:, kept])
        for each in profile.curves
    ]
    return profile._replace(curves=curves), tuple(classes[at] for at in kept)


def _averaged_over(profile: Profile) -> str:
    """The footnote that says which rows the predictions were averaged over."""
    rows = f"{profile.averaged:,} of " if profile.averaged < profile.rows else ""
    text = f"Averaged over {rows}{counted(profile.rows, 'row')}"
    if profile.weights:
        text += f" by {profile.weights}"
    if profile.own_rows_of:
        text += f", each {profile.own_rows_of} over its own"
    bounded = any(np.isfinite(curve.low).any() for curve in profile.curves)
    return f"{text}, with 95% intervals" if bounded else text


def _colour(profile: Profile, curve: int, of_class: int) -> str:
    """The colour of a line: by class if there are several classes, and otherwise by curve."""
    if profile.curves[0].mean.shape[1] > 1:
        return f"C{of_class}"
    return f"C{curve}" if len(profile.curves) > 1 else BLUE


def _curves(profile: Profile, outcome: str) -> Any:
    """The axes for a numeric column: its curves and bands, over a rug of the column's values."""
    axes = new_axes(profile.column.name, profile.column.name, outcome)
    for number, (_, values, means, low, high) in enumerate(profile.curves):
        for at, mean in enumerate(means.T):
            colour = _colour(profile, number, at)
            marker = "o" if len(values) < 15 else ""
            axes.plot(values, mean, color=colour, marker=marker, markersize=4)
            axes.fill_between(values, low[:, at], high[:, at], color=colour, alpha=0.15, lw=0)
    marks = np.quantile(profile.marks, np.linspace(0.01, 0.99, 50), method="nearest")
    axes.vlines(marks, 0, 0.025, transform=axes.get_xaxis_transform(), color=GREY, linewidth=0.7)
    if profile.own_rows_of and 0 < _WIDE_RATIO * marks[0] < marks[-1]:
        axes.set_xscale("log")  # or the curves of the smallest values would be points
    elif profile.column.input.form == "date":
        dates_along(axes.xaxis)
    else:
        plain_numbers(axes.xaxis)
    return axes


def _levels(profile: Profile, outcome: str, most: int) -> Any:
    """The axes for a category: the prediction and its interval at each level.

    Levels that are ordered or numbered keep that order. Others are sorted by their prediction.
    """
    _, values, means, low, high = profile.curves[0]
    names = [each if isinstance(each, str) else f"{each:g}" for each in values]
    usual = [name for name in names if name not in (OTHER, MISSING)]
    numbered = all(any(char.isdigit() for char in name) for name in usual)
    if numbered and len(names) <= _MOST_LEVELS:  # a run such as years must have no holes
        most = len(names)
    shown = sorted(range(len(names)), key=lambda at: means[at, -1])
    shown = sorted(shown if len(shown) <= most else shown[: most // 2] + shown[-most // 2 :])
    if usual == sorted(usual):
        shown.sort(key=lambda at: natural(names[at]) if numbered else [-means[at, -1]])
    labels = [wrapped(names[at], 26) for at in shown]
    height = 1.2 + 0.18 * len(shown) * (1 + 0.8 * max(label.count("\n") for label in labels))
    axes = new_axes(profile.column.name, outcome, "", max(3.5, height))
    count = low.shape[1]
    for at, mean in enumerate(means.T):
        places = np.arange(len(shown)) + 0.6 * (at - (count - 1) / 2) / count
        axes.plot(mean[shown], places, "o", color=_colour(profile, 0, at), markersize=4)
        axes.hlines(places, low[shown, at], high[shown, at], color=_colour(profile, 0, at))
    axes.set_yticks(range(len(shown)), labels, **text_style())
    axes.set_ylim(len(shown) - 0.3, -0.7)
    axes.locator_params(axis="x", nbins=4)
    return axes
