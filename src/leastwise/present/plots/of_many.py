"""The plot of one coefficient in many fits, with its intervals: across groups, or over time."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from leastwise.errors import listing
from leastwise.numerics.arrays import Array
from leastwise.pipeline.many.result import Many
from leastwise.present.many.keys import Keys
from leastwise.present.many.summary import heading_of
from leastwise.present.plots.style import (
    BLUE,
    GREY,
    dates_along,
    finished,
    legend,
    new_axes,
    plain_numbers,
    text_style,
    wrapped,
)

_NAMED = 30  # the most fits whose keys label the axis
_LINES = 5  # the most series of windows
_POINTS = 2000  # along one line, or across the groups
_FAR = 0.01  # the share of interval ends that may lie off each side of a crowded plot


def variation_figure(many: Many, keys: Keys, term: str, target: int | None) -> Figure:
    """A term's coefficient and its 95% interval in each fit, or in those of one target."""
    figures = np.array([many.of_term(name, term, target) for name in ("coef", "ci_low", "ci_high")])
    draw = _across_groups if many.window is None else _over_time
    axes, shown = draw(many, keys, heading_of(many, term, target), figures)
    has_intervals = np.isfinite(figures[1]).any()
    return finished(axes, ("With 95% intervals. " if has_intervals else "") + shown)


def _thinned(positions: Array) -> Array:
    """At most `_POINTS` of these, evenly spread, with the first and the last."""
    places = np.linspace(0, len(positions) - 1, min(_POINTS, len(positions)))
    return np.asarray(positions[places.round().astype(int)])


def _across_groups(many: Many, keys: Keys, term: str, figures: Array) -> tuple[Any, str]:
    made = np.flatnonzero(np.isfinite(figures[0]))
    order = _thinned(made[np.argsort(figures[0, made])])
    coef, low, high = figures[:, order]
    is_named = len(order) <= _NAMED
    names = listing(keys.names)
    height = max(1.6 + 0.2 * len(order), 2.5) if is_named else 3.5
    axes = new_axes(
        term, "Coefficient", "" if is_named else f"{names}, from least to greatest", height
    )
    places = np.arange(len(order))
    axes.hlines(places, low, high, color=BLUE, alpha=0.7 if is_named else 0.25, linewidth=1.2)
    axes.plot(coef, places, "o", color=BLUE, markersize=4 if is_named else 1.5)
    if is_named:
        labels = [wrapped(", ".join(each), 24) for each in keys.labels(order)]
        axes.set_yticks(places, labels, **text_style())
    else:
        axes.set_yticks([])
        if np.isfinite(low).any():  # so that one wild interval does not flatten the others
            left = min(coef[0], np.nanquantile(low, _FAR))
            right = max(coef[-1], np.nanquantile(high, 1 - _FAR))
            axes.set_xlim(left - (right - left) / 30, right + (right - left) / 30)
    if axes.get_xlim()[0] < 0 < axes.get_xlim()[1]:
        axes.axvline(0, color=GREY, linewidth=0.8)
    some = f"{len(order):,} of " if len(order) < len(made) else ""
    return axes, f"A point for each of {some}{len(made):,} fits."


def _over_time(many: Many, keys: Keys, term: str, figures: Array) -> tuple[Any, str]:
    assert many.ends is not None
    axes = new_axes(
        term, f"{many.time.name if many.time else 'Row'} at the window's end", "Coefficient"
    )
    count = len(many.targets)
    made = np.flatnonzero(np.isfinite(figures[0]))
    series = np.unique(many.groups[made // count] * count + made % count)
    labels = {}
    for at, number in enumerate(series[:_LINES].tolist()):
        group, target = divmod(number, count)
        runs = _thinned(np.arange(*np.searchsorted(many.groups, [group, group + 1])))
        coef, low, high = figures[:, runs * count + target]
        colour = BLUE if len(series) == 1 else f"C{at}"
        [line] = axes.plot(
            many.ends[runs], coef, "-" if len(runs) > 1 else "o", color=colour, linewidth=1.2
        )
        axes.fill_between(many.ends[runs], low, high, color=colour, alpha=0.18, linewidth=0)
        cells = list(keys.labels(runs[:1] * count + target)[0])
        del cells[len(many.by)]  # the window's end
        labels[line] = ", ".join(cells)
    if many.by or many.has_target_key:
        legend(axes, labels)
    if many.window == "all" and len(made) > 20:  # the first windows are wild
        ends = np.nanquantile(
            np.where(np.isfinite(figures), figures, figures[0])[1:, made], [0.02, 0.98], axis=1
        )
        if (room := (ends[1, 1] - ends[0, 0]) / 5) > 0:
            axes.set_ylim(ends[0, 0] - room, ends[1, 1] + room)
    axes.locator_params("x", integer=not (np.nan_to_num(many.ends) % 1).any())
    (dates_along if many.time and many.time.form == "date" else plain_numbers)(axes.xaxis)
    return axes, f"The first {_LINES} of {len(series):,} series." if len(series) > _LINES else ""
