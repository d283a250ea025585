"""The plot of adjusted means, with a line for each level of any second column."""

import numpy as np
from matplotlib.figure import Figure
from msgspec import UNSET

from leastwise.inference.contrasts.records import Means
from leastwise.inference.results.record import Fit
from leastwise.present.plots.style import (
    BLUE,
    ORANGE,
    finished,
    legend,
    new_axes,
    of_training,
    text_style,
    wrapped,
)
from leastwise.present.questions.contrasts import response_name, scale_of_means

_COLOURS = (BLUE, ORANGE, "#3a9461", "#8a5fb5", "#c2434d", "#59626d")
_MARKERS = "os^Dv"  # which tell the lines apart in grey too


def means_figure(fit: Fit, found: Means) -> Figure:
    """The figure of each mean with its 95% interval, in the target's own units if it has them."""
    fields = ("mean", "ci_low", "ci_high")
    label = scale_of_means(fit)
    if found.means[0].response is not UNSET:
        fields = ("response", "response_low", "response_high")
        label = response_name(fit)
    axes = new_axes("Adjusted means", found.column, label)
    levels = list(dict.fromkeys(each.name for each in found.means))
    groups = list(dict.fromkeys(each.within for each in found.means))
    lines = {}
    for at, group in enumerate(groups):
        rows = (each for each in found.means if each.within == group)
        mean, low, high = np.array([[getattr(e, name) for name in fields] for e in rows], float).T
        places = np.arange(len(levels)) + (at - (len(groups) - 1) / 2) * min(
            0.08, 0.5 / len(groups)
        )
        colour = _COLOURS[at % len(_COLOURS)]
        axes.vlines(places, low, high, color=colour, linewidth=1.5)
        style = _MARKERS[at % len(_MARKERS)] + ("-" if found.within else "")
        [line] = axes.plot(places, mean, style, color=colour, markersize=5, linewidth=1)
        lines[line] = f"{found.within} {group}"
    slant = {"rotation": 45, "ha": "right"} if sum(map(len, levels)) > 45 else {}
    axes.set_xticks(
        range(len(levels)), [wrapped(each, 24) for each in levels], **slant, **text_style()
    )
    axes.set_xlim(-0.5, len(levels) - 0.5)
    if found.within:
        legend(axes, lines)
    bounded = any(each.ci_low is not None for each in found.means)
    return finished(axes, of_training(fit) + "; lines are 95% intervals" * bounded)
