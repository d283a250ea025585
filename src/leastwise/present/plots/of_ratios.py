"""The forest plot of a model's odds or rate ratios."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from leastwise.design.design import has_spline
from leastwise.errors import UsageError
from leastwise.inference.results.record import Fit, TermRow
from leastwise.present.labels import Labels, against_class
from leastwise.present.plots.style import (
    BLUE,
    GREY,
    finished,
    new_axes,
    of_training,
    text_style,
    wrapped,
)
from leastwise.present.terms import chosen, terms_in_order
from leastwise.present.text import rounded

_MOST_TERMS = 40


def forest(fit: Fit) -> Any:
    """The axes of every slope's ratio, or None if there are no ratios, or too many to show."""
    if fit.family.ratio is None or fit.predictor.vcov_root is None:
        return None
    curves = [span for term, span in fit.design.spans if has_spline(term)]
    constants = {
        t.name for t, at in zip(fit.result.terms, fit.listing.columns, strict=True) if not at
    }
    names = [term.name for term in terms_in_order(fit, curves) if term.name not in constants]
    return _axes(fit, names) if 0 < len(names) <= _MOST_TERMS else None


def chosen_ratios(fit: Fit, wanted: str | Sequence[str]) -> Figure:
    """The forest plot of the named terms, with any reference level at 1."""
    if fit.family.ratio is None:
        raise UsageError('This model has no odds or rate ratios. Use plot("coefficients").')
    return finished(_axes(fit, chosen(fit, wanted)), of_training(fit))


def _axes(fit: Fit, names: list[str]) -> Any:
    ratio = fit.family.ratio
    assert ratio is not None
    terms = {term.name: term for term in fit.result.terms}
    shown = Labels([fit], {}).of_terms(fit)
    labels = [wrapped(shown.get(name, name), 30) for name in names]
    height = 1.3 + 0.26 * len(names) * (1 + 0.6 * max(label.count("\n") for label in labels))
    title = f"{ratio.heading}s{against_class(fit)}"
    axes = new_axes(title, f"{ratio.heading}, with its 95% interval", "", height, 6.4)
    axes.set_xscale("log")
    axes.axvline(1, color=GREY, linewidth=1)
    figures = []
    for place, name in enumerate(names):
        if (term := terms.get(name)) is None:
            axes.plot(1, place, "s", color=GREY, markerfacecolor="white", markersize=5)
            figures.append("reference")
        else:
            figures.append(_drawn(axes, place, term, getattr(term, ratio.key)))
    axes.set_yticks(range(len(names)), labels, **text_style())
    axes.set_ylim(len(names) - 0.4, -0.6)
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(names)), figures, fontsize=9)
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    return axes


def _drawn(axes: Any, place: int, term: TermRow, value: float | None) -> str:
    """The figures of one ratio, after its point and its interval have been drawn."""
    if not value:
        return "no estimate"
    axes.plot(value, place, "s", color=BLUE, markersize=5)
    if not (term.ratio_low and term.ratio_high):
        return rounded(value)
    axes.plot([term.ratio_low, term.ratio_high], [place, place], color=BLUE, linewidth=1.5)
    return f"{rounded(value)} ({rounded(term.ratio_low)} to {rounded(term.ratio_high)})"
