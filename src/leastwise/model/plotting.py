"""The work of `Model.plot`. Matplotlib is imported only when a figure is drawn."""

from typing import Any, Literal, NamedTuple

from leastwise.design.spec.options import Names
from leastwise.errors import UsageError
from leastwise.inference.forecasting.forecast import given_periods
from leastwise.inference.questions.profiles import profiles
from leastwise.inference.results.record import Fit
from leastwise.inference.results.rows import given_rows
from leastwise.model.new_rows import Reading, opened, opened_if_given
from leastwise.pipeline.story import outlook_of, revisit

PlotKind = Literal[
    "effect",
    "means",
    "coefficients",
    "forest",
    "event_study",
    "loss",
    "path",
    "cv",
    "time",
    "curve",
    "predicted",
    "residuals",
    "qq",
    "influence",
    "roc",
    "calibration",
    "forecast",
]


class Request(NamedTuple):
    """The arguments of `Model.plot`."""

    kind: PlotKind | None
    data: Any
    terms: Names
    column: str | None
    within: str | None
    weights: Any
    reading: Reading


def plotted(fit: Fit, request: Request) -> Any:
    """The figure of the kind that was asked for, or a dict of all that apply."""
    from leastwise.present.plots.figures import figures

    kind = request.kind
    if not isinstance(kind, str | None):
        raise UsageError("Give the rows to plot by keyword: model.plot(data=...).")
    if request.terms is not None:
        return _of_terms(fit, kind, request.terms)
    if kind == "means" or request.within is not None:
        return _of_means(fit, request)
    if kind == "effect" or request.column is not None:
        return _of_effect(fit, request)
    if kind == "forecast":
        return _of_forecast(fit, request)
    points = None
    if request.data is not None:
        with opened(fit, request.data, request.weights, request.reading) as (table, runner):
            fit, points = revisit(fit, table, runner)
    drawn = figures(fit, points, "rows given")
    if kind is not None and kind not in drawn:
        hint = " Plots of rows need data=." if request.data is None else ""
        raise UsageError(f"This model's plots are {', '.join(drawn)}, not {kind!r}.{hint}")
    return drawn if kind is None else drawn[kind]


def _of_terms(fit: Fit, kind: str | None, terms: Any) -> Any:
    from leastwise.present.plots.of_model import chosen_terms
    from leastwise.present.plots.of_ratios import chosen_ratios

    if kind not in ("coefficients", "forest"):
        raise UsageError('terms= is for plot("coefficients") and plot("forest").')
    return chosen_ratios(fit, terms) if kind == "forest" else chosen_terms(fit, terms)


def _of_means(fit: Fit, request: Request) -> Any:
    from leastwise.inference.contrasts.means import adjusted_means
    from leastwise.present.plots.of_means import means_figure

    if request.kind != "means" or request.column is None:
        raise UsageError('Write model.plot("means", column="name"), with within= for a second.')
    return means_figure(fit, adjusted_means(fit, request.column, request.within))


def _of_effect(fit: Fit, request: Request) -> Any:
    from leastwise.present.plots.effect import effect_figure

    kind, data, _, column, _, weights, reading = request
    if kind != "effect" or data is None or not isinstance(column, str):
        raise UsageError('Write model.plot("effect", data=rows, column="name").')
    with opened(fit, data, weights, reading, needs_weights=False) as (table, runner):
        rows = given_rows(fit, table, runner, labelled=False)
        return effect_figure(fit, profiles(fit, rows, [column])[0])


def _of_forecast(fit: Fit, request: Request) -> Any:
    from leastwise.present.plots.forecast import forecast_figure

    with opened_if_given(fit, request.data, request.reading) as rows:
        given = given_periods(fit, *rows) if rows else None
    return forecast_figure(fit, outlook_of(fit, given))
