"""Plots drawn from the saved model alone, which need no rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from leastwise.design.design import has_spline, width_of
from leastwise.inference.results.record import Fit
from leastwise.present.labels import Labels
from leastwise.present.plots.descent import loss_figure
from leastwise.present.plots.of_ratios import forest
from leastwise.present.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    finished,
    new_axes,
    of_training,
    text_style,
    wrapped,
)
from leastwise.present.summary.coefficients import predictor_name
from leastwise.present.terms import chosen
from leastwise.present.text import safe
from leastwise.tables.cells.numerals import is_plain

_MOST_TERMS = 25
_MOST_LEVELS = 4


def _coefficients(fit: Fit) -> Any:
    """The axes of the largest standardised coefficients, or None if there are none.

    Curves and large categories are left out if there are other terms. The size of a level's
    coefficient depends on which level is the reference.
    """
    design = fit.design
    columns = fit.listing.columns
    large = [False] + [
        width_of(term) > _MOST_LEVELS or has_spline(term) for term in design.column_terms
    ]
    usable = [(at, term) for at, term in enumerate(fit.result.terms) if term.std_coef and term.coef]
    terms = [term for at, term in usable if not large[columns[at]]] or [term for _, term in usable]
    shown = sorted(terms, key=lambda term: abs(term.std_coef or 0))[-_MOST_TERMS:]
    if not shown:
        return None
    title = "Coefficients" if len(shown) == len(terms) else f"The {len(shown)} largest coefficients"
    labels = [wrapped(term.name, 26) for term in shown]
    height = 1.2 + 0.2 * len(shown) * (1 + 0.8 * max(label.count("\n") for label in labels))
    note = "\n(without curves and large categories)" if len(terms) < len(usable) else ""
    axes = new_axes(title, "", "", max(3.5, height))
    label = wrapped(f"Change in {predictor_name(fit)} for one standard deviation", 45)
    axes.set_xlabel(f"{label}{note}", **text_style())
    for place, term in enumerate(shown):
        assert term.std_coef is not None and term.coef is not None
        if term.ci_low is not None and term.ci_high is not None:
            bounds = np.array([term.ci_low, term.ci_high]) * term.std_coef / term.coef
            axes.plot(bounds, [place, place], color=BLUE, linewidth=1.5)
    axes.plot([term.std_coef for term in shown], range(len(shown)), "o", color=BLUE, markersize=4)
    axes.set_yticks(range(len(shown)), labels, **text_style())
    axes.set_ylim(-0.7, len(shown) - 0.3)
    axes.axvline(0, color=GREY, linewidth=1)
    return axes


def chosen_terms(fit: Fit, wanted: str | Sequence[str]) -> Figure:
    """The figure of the named coefficients, not standardised, with any reference level at zero."""
    names = chosen(fit, wanted)
    terms = {term.name: term for term in fit.result.terms}
    columns = {name.partition("[")[0] for name in names}
    levels = len(columns) == 1 and all(name.endswith("]") for name in names)
    labels = [name.partition("[")[2][:-1] if levels else name for name in names]
    bounded = any(terms[name].ci_low is not None for name in names if name in terms)
    label = "With 95% intervals" if bounded else "Coefficient"
    axes = new_axes("Coefficients", columns.pop() if levels else "", label)
    spaced = levels and all(map(is_plain, labels))
    places = list(map(float, labels)) if spaced else list(map(float, range(len(names))))
    for place, name in zip(places, names, strict=True):
        if (term := terms.get(name)) is None:
            axes.plot(place, 0.0, "o", color=GREY, markerfacecolor="white", markersize=5)
        elif term.coef is not None:
            axes.plot(place, term.coef, "o", color=BLUE, markersize=4)
            if term.ci_low is not None:
                axes.plot([place, place], [term.ci_low, term.ci_high], color=BLUE, linewidth=1.5)
    if not spaced or len(names) <= 15:
        slant = {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 45 else {}
        axes.set_xticks(places, list(map(safe, labels)), **slant, **text_style())
    axes.axhline(0, color=GREY, linewidth=1)
    return finished(axes, of_training(fit))


def _event_study(fit: Fit) -> Any:
    if not (times := fit.result.event_study):
        return None
    target = Labels([fit], {}).of(fit.result.target)
    axes = new_axes(
        "Event study", "Periods since adoption", f"Effect on {target}, with 95% interval"
    )
    axes.axhline(0, color=GREY, linewidth=1)
    axes.axvline(-0.5, color=GREY, linestyle="--", linewidth=1)
    for each in times:
        colour = ORANGE if each.time < 0 else BLUE
        axes.plot(each.time, each.coef, "o", color=colour, markersize=4)
        if each.ci_low is not None:
            axes.plot([each.time] * 2, [each.ci_low, each.ci_high], color=colour, linewidth=1.5)
    axes.locator_params("x", nbins=12, integer=True)
    return axes


def _loss(fit: Fit) -> Any:
    solver = fit.result.solver
    wanted = solver.learning_rate is not None and len(solver.history) > 1
    return loss_figure({solver.name: solver.history}).axes[0] if wanted else None


def _alpha_axes(fit: Fit, title: str, y: str) -> Any:
    axes = new_axes(title, "Alpha (dashed: chosen)", y)
    axes.set_xscale("log")
    axes.axvline(fit.result.alpha, color=GREY, linestyle="--", linewidth=1)
    return axes


def _path(fit: Fit) -> Any:
    if (path := fit.result.path) is None or not path.std_coef:
        return None
    axes = _alpha_axes(fit, "Penalty path", "Coefficient for one standard deviation")
    curves = {name: np.array(curve) for name, curve in path.std_coef.items()}
    ranked = sorted(curves, key=lambda name: -np.abs(curves[name]).max())[:40]
    for name in ranked[6:]:
        axes.plot(path.alphas, curves[name], color="#c5cad1", linewidth=0.8)
    lines = [axes.plot(path.alphas, curves[name], linewidth=1.4)[0] for name in ranked[:6]]
    legend = axes.legend(lines, ["x"] * len(lines), frameon=False, fontsize=8)
    for text, name in zip(legend.get_texts(), ranked, strict=False):
        text.set(text=wrapped(name, 26), **text_style())
    return axes


def _validation(fit: Fit) -> Any:
    if (validation := fit.result.validation) is None or not validation.alphas:
        return None
    axes = _alpha_axes(fit, "Cross-validation", "Loss, with one standard error")
    loss, error = np.array([validation.loss, validation.stderr], dtype=float)
    axes.fill_between(validation.alphas, loss - error, loss + error, color=BLUE, alpha=0.15, lw=0)
    axes.plot(validation.alphas, loss, color=BLUE)
    return axes


OF_MODEL: dict[str, Callable[[Fit], Any]] = {
    "event_study": _event_study,
    "forest": forest,
    "coefficients": _coefficients,
    "loss": _loss,
    "path": _path,
    "cv": _validation,
}
