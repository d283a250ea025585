"""Plots of gradient descent: the loss at each iteration, and the path over the loss's contours."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from leastwise.errors import counted
from leastwise.fitting.optimisers.landscape import RADII, Landscape
from leastwise.present.plots.style import BLUE, GREY, ORANGE, finished, new_axes, plain_numbers
from leastwise.present.text import number

_CONTOURS = 7
_RISE = 1e3  # beside a run that falls, a loss is shown up to this many times its start
_MARKED = 30  # the first iterations of a path, which each get a dot


def loss_figure(curves: Mapping[str, Sequence[float]]) -> Figure:
    """The figure of the training loss of one or several runs, which are given by name."""
    axes = new_axes("Training loss", "Iteration or epoch, from 1 at the start", "Loss")
    for name, curve in curves.items():
        steps = np.unique(np.geomspace(1, len(curve), 300).round().astype(int))
        axes.plot(steps, np.array(curve)[steps - 1], label=name, linewidth=1.5)
    axes.set_xscale("log")
    low = min(map(min, curves.values()))
    high = max(map(max, curves.values()))
    if 0 < 20 * low < high:
        axes.set_yscale("log")
    ceiling = _RISE * max(curve[0] for curve in curves.values())
    if high > ceiling and low > 0 and any(curve[-1] < curve[0] for curve in curves.values()):
        axes.set_ylim(low / 2, ceiling)
    axes.legend(frameon=False)
    figure: Figure = axes.figure
    return figure


def landscape_figure(landscape: Landscape) -> Figure:
    """The figure of one run's path over the contours of the loss."""
    title = "With scaling" if landscape.scaling else "Without scaling"
    axes = new_axes(title, *landscape.names)
    x, y = landscape.grid()
    losses = landscape.losses
    rings = np.linspace(0, len(RADII) - 2, _CONTOURS + 1).round().astype(int)[1:]
    levels = np.unique(losses.min(axis=0)[rings])
    x, y, losses = (
        np.vstack([each, each[:1]]) for each in (x, y, losses)
    )  # which closes each ring
    axes.contour(x, y, losses, levels, colors=GREY, linewidths=0.7, linestyles="solid")
    path = landscape.path
    axes.plot(*path.T, color=BLUE, linewidth=1.2)
    axes.plot(*path[:_MARKED].T, "o", color=BLUE, markersize=3)
    axes.plot(*landscape.minimum, "x", color=ORANGE, markersize=8, markeredgewidth=2)
    axes.plot(*path[0], "o", color=BLUE, markerfacecolor="white", markersize=7)
    for limit, axis, ring, own in zip(
        (axes.set_xlim, axes.set_ylim), (axes.xaxis, axes.yaxis), (x, y), path.T, strict=True
    ):
        reach = np.ptp(ring) / 2
        shown = np.append(ring, np.clip(own, ring.min() - reach, ring.max() + reach))
        limit(shown.min() - reach / 20, shown.max() + reach / 20)
        plain_numbers(axis)
    rate = number(landscape.learning_rate, 3)
    ending = f"{counted(landscape.iterations, 'iteration')} at a rate of {rate}"
    return finished(axes, f"{ending}, {landscape.ending}")
