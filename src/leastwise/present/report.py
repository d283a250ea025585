"""The HTML report of a model: one page that needs no other file."""

import base64
import io
import threading
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from leastwise._version import __version__
from leastwise.errors import listing
from leastwise.fitting.optimisers.landscape import Landscape
from leastwise.fitting.optimum import Descent
from leastwise.inference.questions.contribution import varied_by_source
from leastwise.inference.questions.explanation import leaders, twins
from leastwise.inference.results.record import Fit, Step
from leastwise.pipeline.compare import Trial
from leastwise.pipeline.story import Story
from leastwise.present import comparison
from leastwise.present.cautions import ranked
from leastwise.present.first_screen import bars_of, caution_of, plain_verdict, thresholds_table
from leastwise.present.html import filled
from leastwise.present.panel.content import panel_of
from leastwise.present.plots.descent import landscape_figure, loss_figure
from leastwise.present.plots.effect import effect_figure
from leastwise.present.plots.figures import figures
from leastwise.present.plots.forecast import forecast_figure
from leastwise.present.questions import answers
from leastwise.present.questions.effects import ASSOCIATION, in_words, outcome, told_once
from leastwise.present.questions.forecasts import (
    backtest_verdict,
    forecast_cells,
    forecast_name,
    forecast_notes,
)
from leastwise.present.summary import quality, wording
from leastwise.present.summary.coefficients import SHOW_ALL, coefficient_tables, per_deviation
from leastwise.present.summary.equation import equation_pieces, equations
from leastwise.present.summary.event_study import event_notes, event_table
from leastwise.present.summary.random_effects import random_table
from leastwise.present.summary.working import working

_CAPTIONS = {
    "forest": "Each point is the ratio for one unit of its term. At 1, it makes no difference.",
    "event_study": "Points before adoption should lie near zero. Later ones are the effect.",
    "loss": "The loss should fall, then flatten.",
    "path": "How each coefficient shrinks as the penalty grows.",
    "cv": "The error on rows that each fit did not see.",
    "time": "A run of misses on one side is a pattern that the model lacks.",
    "curve": "The model's prediction over the rows.",
    "predicted": "The nearer the line, the better the fit.",
    "residuals": "A healthy fit leaves an even band. A funnel or a bend is trouble.",
    "qq": "Normal residuals follow the line.",
    "influence": "Rows far to the right and far from zero pull the fit most.",
    "roc": "The further above the line, the better the classes are ranked.",
    "calibration": "On the line, a predicted probability comes true that often.",
}
_PATHS = {
    True: "From the ring towards the cross, the lowest loss. With scaling, the bowl is rounder.",
    False: "In the columns' own units the bowl can be a narrow valley, along which steps are slow.",
}
_CAUTIONS = 3  # the most findings on the first screen
_BARS = 8  # the most columns in the bar chart of importance
_LEVELS = 12  # the most levels in the plot of a category
_FORECASTS = 60  # the most rows in the table of forecasts
_SETTINGS = threading.Lock()  # Matplotlib's settings belong to the whole process


def embedded(name: str, figure: Figure, caption: str) -> dict[str, str]:
    """A figure as the template takes it: its title, its SVG in base64, and its caption."""
    image = io.BytesIO()
    # Text stays text, so the reader's browser finds fonts for any script.
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name})
    with _SETTINGS, style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=170, metadata={"Date": None, "Creator": None})
    title = figure.axes[0].get_title("left")
    encoded = base64.b64encode(image.getvalue()).decode()
    return {"title": title, "image": encoded, "caption": caption}


def _captions(fit: Fit) -> dict[str, str]:
    """The caption of each kind of plot, adapted to this model."""
    captions = _CAPTIONS | {"coefficients": f"Each point is {per_deviation(fit)}."}
    if any(term.ci_low is not None for term in fit.result.terms):
        captions["coefficients"] += " Lines are 95% intervals."
    shared = (each for columns in varied_by_source(fit.design).values() for each in columns)
    if any(len(each.spans) > 1 for each in shared):
        captions["coefficients"] += " Terms that share a column do not change one at a time."
    errors = fit.result.standard_errors
    if errors is not None and errors.kind != "classical":
        also = "and so do prediction intervals" if fit.scatter else "but not prediction intervals"
        captions["residuals"] = (
            f"A bend is trouble. The standard errors allow for a funnel, {also}."
        )
        captions["qq"] += " The standard errors do not assume that they are normal."
    if errors is not None and errors.time:
        captions["time"] += " The standard errors allow for short runs."
    if (quantile := fit.family.quantile) is not None:
        captions["predicted"] = (
            f"About {100 * quantile:g}% of the rows should lie above the line, where the "
            "prediction is more than the actual value."
        )
        captions["residuals"] = (
            f"About {100 * quantile:g}% of the rows should lie below zero, all along the axis."
        )
    return captions


def _choices(fit: Fit) -> list[str]:
    """Sentences on the choices that the user left to the fit, the standard errors among them."""
    messages = [each.message for each in fit.result.choices]
    errors = fit.result.standard_errors
    if errors and errors.reason and not any(each.topic == "se" for each in fit.result.choices):
        messages.append(f"Standard errors are {wording.kind_of_errors(errors)}: " + errors.reason)
    return messages


def _drivers(story: Story) -> dict[str, Any]:
    """The content of the section "What matters most". It is empty if no column has an effect."""
    if (found := story.explanation) is None:
        return {}
    fit = story.fit
    unclear = [each.name for each in found.columns[:_BARS] if twins(fit, each)]
    clear = [each for each in told_once(leaders(found.columns)) if not twins(fit, each)][:_BARS]
    if not any(each.importance for each in clear):
        return {}
    caveat = "Each shows one column changing while all else stays the same"
    if any(profile.own_rows_of for _, profile in story.curves):
        caveat += ", unless it says otherwise"
    caveat += f". {ASSOCIATION}"
    if unclear:
        caveat += f" Not shown, since other columns nearly repeat them: {listing(unclear)}."
    words = partial(in_words, fit, plain=True)
    return {
        "curves": [
            embedded("effect", effect_figure(fit, profile, _LEVELS), words(driver))
            for driver, profile in story.curves
        ],
        "bars": list(
            zip(
                bars_of(clear, sum(each.importance for each in leaders(found.columns))),
                map(words, clear),
                strict=True,
            )
        ),
        "table": answers.drivers_table(found.columns),
        "notes": answers.explanation_notes(fit, found),
        "caveat": caveat,
        "absorbed": listing([each.name for each in fit.design.groupings]),
    }


def _forecast(story: Story) -> dict[str, Any]:
    """The content of the section "The forecast". It is empty if the rows are no series."""
    fit = story.fit
    tested = fit.result.backtest or None
    if (outlook := story.outlook) is None:
        needs = listing(tested.given) if tested else ""
        return {"needs": needs} if needs else {}
    caption = (
        f"The forecast of {forecast_name(fit)}, with the range that holds about 90% of outcomes."
    )
    return {
        "plot": embedded("forecast", forecast_figure(fit, outlook), caption),
        "table": forecast_cells(fit, outlook.forecast, tested, _FORECASTS),
        "notes": [
            *([] if tested else ["The series is too short or too long for a trial of forecasts."]),
            "A forecast assumes that the pattern of the past goes on.",
        ],
        "details": forecast_notes(fit, outlook.forecast),
    }


def _descent(loss: dict[str, str], landscapes: Sequence[Landscape]) -> list[dict[str, str]]:
    """The figures of a descent: its loss, and then its paths over the contours."""
    return [
        loss,
        *(embedded("path", landscape_figure(each), _PATHS[each.scaling]) for each in landscapes),
    ]


def report(story: Story, see_all: str = SHOW_ALL, **more: Any) -> str:
    """The HTML of the report, with `more` as further variables for the template.

    The first screen can be read with no knowledge of statistics. The details follow it.
    `see_all` is the command or call that lists every term.
    """
    fit = story.fit
    later = story.evaluation
    result = story.fit.result
    verdict = backtest_verdict(fit) or quality.verdict(fit)
    if later is not None:
        rows = f"the {later.rows:,} rows given"
        verdict = backtest_verdict(fit) or quality.verdict_on(
            fit, later.metrics, later.baseline, rows
        )
    leading = story.explanation.columns[:_CAUTIONS] if story.explanation else []
    also = ("near-collinear",) if any(twins(fit, each) for each in leading) else ()
    findings = [*(later.findings if later else ()), *result.findings]
    grave, minor = ranked(findings, result, also=also)
    drawn = figures(fit, story.points, "rows given" if later else "training rows")
    captions = _captions(fit)
    plots = {name: embedded(name, figure, captions[name]) for name, figure in drawn.items()}
    tables = coefficient_tables(fit, see_all=see_all)
    choices = _choices(fit)
    return filled(
        "report.html",
        title=wording.title(fit),
        heading=f"What predicts {outcome(fit)}",
        verdict=verdict and plain_verdict(verdict),
        exact_verdict=verdict,
        descent=_descent(plots.pop("loss"), fit.landscapes or ()) if "loss" in plots else [],
        panel=panel_of(
            fit,
            [each.name for each in leaders(story.explanation.columns)] if story.explanation else [],
        ),
        thresholds=thresholds_table(fit, story.thresholds) if story.thresholds else None,
        steps=working(result.steps or []),
        coefficients=tables,
        choices=choices,
        setting=[line for line in wording.setting(fit) if line not in choices],
        cautions=list(dict.fromkeys(map(caution_of, grave[:_CAUTIONS]))),
        findings=grave + minor,
        has_grave_findings=bool(grave),
        drivers=_drivers(story),
        has_rows=story.points is not None,
        time=plots.pop("time", None),
        plots=list(plots.values()),
        later=answers.evaluation_tables(fit, later) if later else [],
        equations=list(map(equation_pieces, equations(fit, 30)))
        if tables.terms and not tables.folded
        else [],
        all_terms=coefficient_tables(fit, whole=True).terms
        if (tables.folded or result.auto) and len(result.terms) <= 3000
        else [],
        random=random_table(fit),
        events=event_table(fit),
        event_notes=event_notes(fit),
        metrics=quality.metric_tables(fit),
        statistics=[
            *quality.trial_lines(result),
            *(result.auto.choices if result.auto else ()),
            *wording.statistics(fit),
        ],
        method=[*wording.selection(result), wording.solver_line(result)],
        diagnostics=wording.diagnostic_tables(fit),
        forecast=_forecast(story),
        version=__version__,
        **more,
    )


def comparison_report(trials: list[Trial]) -> str:
    """The report of the exact fit, with the table and the loss curves of all the solvers."""
    assert trials[0].fit is not None
    curves = comparison.loss_curves(trials)
    return report(
        Story(trials[0].fit),
        comparison=comparison.comparison_table(trials),
        comparison_notes=comparison.comparison_notes(trials),
        losses=[embedded("loss", loss_figure(curves), _CAPTIONS["loss"])] if curves else [],
    )


def diverged_report(descent: Descent, steps: list[Step], error: str) -> str:
    """The page of a descent that diverged: its figures, any steps, and then its error."""
    loss = embedded("loss", loss_figure({descent.solver.name: descent.history}), _CAPTIONS["loss"])
    return filled(
        "diverged.html",
        title="Gradient descent diverged",
        descent=_descent(loss, descent.landscapes),
        steps=working(steps),
        error=error,
        version=__version__,
    )
