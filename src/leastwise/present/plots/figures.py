"""The set of plots that a model gets."""

from matplotlib.figure import Figure

from leastwise.errors import UsageError
from leastwise.inference.diagnostics.residuals import SAMPLE_ROWS, Points
from leastwise.inference.results.record import Fit
from leastwise.present.plots.of_model import OF_MODEL
from leastwise.present.plots.of_rows import OF_ROWS
from leastwise.present.plots.style import finished, of_training


def figures(fit: Fit, points: Points | None, rows: str) -> dict[str, Figure]:
    """The figures that apply to this model, by name.

    Without `points`, only the plots that need no rows are drawn. `rows` is a phrase for the rows
    that the points come from, such as "training rows".
    """
    found = {name: (draw(fit), of_training(fit)) for name, draw in OF_MODEL.items()}
    if points is not None:
        shown = f"{len(points):,} {rows}"
        if len(points) > SAMPLE_ROWS:
            shown = f"A sample of {SAMPLE_ROWS:,} {rows}, and in scatter plots the most extreme"
        found |= {name: (OF_ROWS[name](fit, points), shown) for name in ("time", *fit.family.plots)}
    return {name: finished(axes, text) for name, (axes, text) in found.items() if axes is not None}


def main_figure(fit: Fit) -> Figure:
    """The one figure of a model for a paper: its event study, its ratios, or its coefficients."""
    for draw in OF_MODEL.values():
        if (axes := draw(fit)) is not None:
            return finished(axes, of_training(fit))
    raise UsageError("The model has no slope to draw.")
