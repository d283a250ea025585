"""The self-contained report page."""

import base64
import io
import threading
import warnings

import matplotlib
from matplotlib.figure import Figure

from leastwise.diagnostics.residuals import SAMPLE_ROWS, Points
from leastwise.pipeline.compare import Trial
from leastwise.present import plots, summary
from leastwise.present.html import render
from leastwise.results.record import Fit

_CAPTIONS = {
    "coefficients": "Standardised coefficients; lines are 95% intervals.",
    "loss": "The loss should fall, then flatten.",
    "path": "How each coefficient shrinks as the penalty grows.",
    "cv": "The error on rows that each fit did not see.",
    "curve": "The model's prediction over the rows.",
    "predicted": "The nearer the line, the better the fit.",
    "residuals": "A healthy fit leaves an even band. A funnel or a bend is trouble.",
    "qq": "Normal residuals follow the line.",
    "influence": "Rows far to the right and far from zero pull the fit most.",
    "roc": "The further above the line, the better the classes are ranked.",
    "calibration": "On the line, a predicted probability comes true that often.",
}
_SETTINGS = threading.Lock()  # Matplotlib's settings belong to the whole process


def _plot(name: str, figure: Figure) -> dict[str, str]:
    image = io.BytesIO()
    # Text stays text, so the reader's browser finds fonts for any script.
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name})
    with _SETTINGS, style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    title, encoded = figure.axes[0].get_title("left"), base64.b64encode(image.getvalue()).decode()
    return {"title": title, "image": encoded, "caption": _CAPTIONS[name]}


def report(fit: Fit, points: Points | None) -> str:
    """The page for a fit. Without `points` it has no plots of rows."""
    drawn = [_plot(name, figure) for name, figure in plots.figures(fit, points).items()]
    notes = []
    if points is not None and len(points) > SAMPLE_ROWS:
        notes.append(f"Plots show {SAMPLE_ROWS:,} rows drawn at random, and the most extreme.")
    return render("report.html", fit, plots=drawn, plot_notes=notes)


def comparison_report(trials: list[Trial]) -> str:
    """The page of the exact fit, with the table and the loss curves of all the solvers."""
    assert trials[0].fit is not None
    curves = summary.loss_curves(trials)
    return render(
        "report.html",
        trials[0].fit,
        comparison=summary.comparison_table(trials),
        comparison_notes=summary.comparison_notes(trials),
        plots=[_plot("loss", plots.loss_figure(curves))] if curves else [],
        plot_notes=[],
    )
