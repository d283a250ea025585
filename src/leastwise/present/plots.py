"""Matplotlib figures of a fit. They never touch pyplot, so they need no screen."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from leastwise.design.expression import Variable, inverse
from leastwise.diagnostics.residuals import Points, fair_sample
from leastwise.numerics.distributions import normal_quantiles
from leastwise.present.text import safe
from leastwise.results.prediction import in_own_units, score
from leastwise.results.record import Fit
from leastwise.tables.table import Block

BLUE, ORANGE, GREY = "#2563a8", "#d9731a", "#8a929c"
_MOST_TERMS = 25
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC"),
    *("Hiragino Sans GB", "WenQuanYi Zen Hei", "Arial Unicode MS"),
)


@cache
def _text_style() -> dict[str, Any]:
    installed = {font.name for font in fontManager.ttflist}
    fallbacks = [name for name in _WIDE_FONTS if name in installed][:1]
    return {"parse_math": False, "fontfamily": ["DejaVu Sans", *fallbacks, "sans-serif"]}


def _short(text: str, most: int = 40) -> str:
    text = safe(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _axes(title: str, x: str, y: str, height: float = 3.5) -> Any:
    axes = Figure(figsize=(4.8, height), layout="constrained").add_subplot()
    axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
    axes.set_xlabel(_short(x, 60), **_text_style())
    axes.set_ylabel(_short(y), **_text_style())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ed", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)
    axes.locator_params(nbins=5)
    return axes


def _dots(axes: Any, x: Any, y: Any) -> None:
    size, alpha = (18, 0.7) if len(x) < 300 else (8, 0.4)
    axes.scatter(x, y, s=size, alpha=alpha, color=BLUE, linewidths=0, rasterized=True)


def _diagonal(axes: Any, through: float = 0.0) -> None:
    axes.axline((through, through), slope=1, color=ORANGE, linewidth=1.2)


def _coefficients(fit: Fit) -> Any:
    terms = [term for term in fit.result.terms if term.std_coef and term.coef]
    shown = sorted(terms, key=lambda term: abs(term.std_coef or 0))[-_MOST_TERMS:]
    if not shown:
        return None
    title = "Effects" if len(shown) == len(terms) else f"The {len(shown)} largest effects"
    axes = _axes(title, "Change for one standard deviation", "", max(3.5, 1 + 0.22 * len(shown)))
    for place, term in enumerate(shown):
        assert term.std_coef is not None and term.coef is not None
        if term.ci_low is not None and term.ci_high is not None:
            bounds = np.array([term.ci_low, term.ci_high]) * term.std_coef / term.coef
            axes.plot(bounds, [place, place], color=BLUE, linewidth=1.5)
    axes.plot([term.std_coef for term in shown], range(len(shown)), "o", color=BLUE, markersize=4)
    axes.set_yticks(range(len(shown)), [_short(term.name, 24) for term in shown], **_text_style())
    axes.set_ylim(-0.7, len(shown) - 0.3)
    axes.axvline(0, color=GREY, linewidth=1)
    return axes


def loss_figure(curves: Mapping[str, Sequence[float]]) -> Figure:
    """The training loss of one or several solvers, by name."""
    axes = _axes("Training loss", "Iteration or epoch, from 1 at the start", "Loss")
    for name, curve in curves.items():
        steps = np.unique(np.geomspace(1, len(curve), 300).round().astype(int))
        axes.plot(steps, np.array(curve)[steps - 1], label=name, linewidth=1.5)
    axes.set_xscale("log")
    if 0 < 20 * min(map(min, curves.values())) < max(map(max, curves.values())):
        axes.set_yscale("log")
    axes.legend(frameon=False)
    figure: Figure = axes.figure
    return figure


def _loss(fit: Fit) -> Any:
    solver = fit.result.solver
    wanted = solver.learning_rate is not None and len(solver.history) > 1
    return loss_figure({solver.name: solver.history}).axes[0] if wanted else None


def _alpha_axes(fit: Fit, title: str, y: str) -> Any:
    axes = _axes(title, "Alpha (dashed: chosen)", y)
    axes.set_xscale("log")
    axes.axvline(fit.result.alpha, color=GREY, linestyle="--", linewidth=1)
    return axes


def _path(fit: Fit) -> Any:
    if (path := fit.result.path) is None or not path.std_coef:
        return None
    axes = _alpha_axes(fit, "Penalty path", "Standardised coefficient")
    curves = {name: np.array(curve) for name, curve in path.std_coef.items()}
    ranked = sorted(curves, key=lambda name: -np.abs(curves[name]).max())[:40]
    for name in ranked[6:]:
        axes.plot(path.alphas, curves[name], color="#c5cad1", linewidth=0.8)
    lines = [axes.plot(path.alphas, curves[name], linewidth=1.4)[0] for name in ranked[:6]]
    legend = axes.legend(lines, ["x"] * len(lines), frameon=False, fontsize=8)
    for text, name in zip(legend.get_texts(), ranked, strict=False):
        text.set(text=_short(name, 20), **_text_style())
    return axes


def _validation(fit: Fit) -> Any:
    if (validation := fit.result.validation) is None or not validation.alphas:
        return None
    axes = _alpha_axes(fit, "Cross-validation", "Loss, with one standard error")
    loss, error = np.array([validation.loss, validation.stderr], dtype=float)
    axes.fill_between(validation.alphas, loss - error, loss + error, color=BLUE, alpha=0.15, lw=0)
    axes.plot(validation.alphas, loss, color=BLUE)
    return axes


def _curve(fit: Fit, points: Points) -> Any:
    inputs = fit.design.inputs
    if len(inputs) != 1 or inputs[0].levels is not None:
        return None
    grid = np.linspace(points["input"].min(), points["input"].max(), 200)
    axes = _axes("Fitted curve", inputs[0].name, _own_name(fit))
    _dots(axes, points["input"], in_own_units(fit, points["y"]))
    axes.plot(grid, score(fit, Block(len(grid), {inputs[0].name: grid})).values[0], color=ORANGE)
    return axes


def _own_name(fit: Fit) -> str:
    rest = inverse(fit.design.target.expression)[0]
    return rest.name if isinstance(rest, Variable) else fit.result.target


def _predicted(fit: Fit, points: Points) -> Any:
    axes = _axes("Predicted against actual", f"Actual {fit.result.target}", "Predicted")
    _dots(axes, points["y"], points["fitted"])
    _diagonal(axes, float(points["y"].mean()))
    return axes


def _residuals(fit: Fit, points: Points) -> Any:
    axes = _axes("Residuals", "Predicted", "Standardised residual")
    _dots(axes, points["fitted"], points["residual"])
    axes.axhline(0, color=ORANGE, linewidth=1.2)
    return axes


def _quantiles(fit: Fit, points: Points) -> Any:
    residuals = np.sort(fair_sample(points)["residual"])
    axes = _axes("Normal Q-Q", "Normal quantile", "Standardised residual")
    _dots(axes, normal_quantiles((np.arange(len(residuals)) + 0.5) / len(residuals)), residuals)
    _diagonal(axes)
    return axes


def _influence(fit: Fit, points: Points) -> Any:
    if not (fit.result.diagnostics and (rows := fit.result.diagnostics.influential)):
        return None
    axes = _axes("Influence", "Leverage", "Standardised residual")
    _dots(axes, points["leverage"], points["residual"])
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
    rates = [
        np.append(0, np.cumsum(np.bincount(places, rows["weight"] * (rows["y"] == value))))
        for value in (0, 1)
    ]
    axes = _axes("ROC curve", "False positive rate", "True positive rate")
    axes.plot(*(rate / (rate[-1] or 1) for rate in rates), color=BLUE)
    _diagonal(axes)
    return axes


def _calibration(fit: Fit, points: Points) -> Any:
    rows = np.sort(fair_sample(points), order=["fitted", "lot"])
    bins = np.array_split(rows, int(np.clip(len(rows) // 20, 1, 10)))
    means = [[np.average(b[field], weights=b["weight"]) for b in bins] for field in ("fitted", "y")]
    axes = _axes("Calibration", "Predicted probability", "Observed share")
    axes.plot(*means, "o-", color=BLUE, markersize=4)
    _diagonal(axes)
    return axes


_OF_MODEL: dict[str, Callable[[Fit], Any]] = {
    "coefficients": _coefficients,
    "loss": _loss,
    "path": _path,
    "cv": _validation,
}
_OF_ROWS: dict[str, Callable[[Fit, Points], Any]] = {
    "curve": _curve,
    "predicted": _predicted,
    "residuals": _residuals,
    "qq": _quantiles,
    "roc": _roc,
    "calibration": _calibration,
    "influence": _influence,
}


def figures(fit: Fit, points: Points | None) -> dict[str, Figure]:
    """The figures that apply to this fit; without `points`, those that need no rows."""
    drawn = {name: draw(fit) for name, draw in _OF_MODEL.items()}
    if points is not None:
        drawn |= {name: _OF_ROWS[name](fit, points) for name in fit.family.plots}
    return {name: axes.figure for name, axes in drawn.items() if axes is not None}
