"""A fit as HTML. Everything that goes into a template is escaped."""

from functools import cache
from typing import Any

import jinja2

from leastwise.inference.results.record import Fit
from leastwise.present import quality, wording
from leastwise.present.cautions import ranked
from leastwise.present.coefficients import SUMMARY_ALL, coefficient_tables
from leastwise.present.event_study import event_notes, event_table
from leastwise.present.forecasts import backtest_verdict
from leastwise.present.random_effects import random_table
from leastwise.present.text import Section, safe
from leastwise.present.working import working


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("leastwise.present"),
        autoescape=True,
        finalize=_printable,
    )


def _printable(value: object) -> object:
    """A template's value, with control characters as escapes unless it is already markup."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return safe(value)
    return value


def render(template: str, fit: Fit, **more: Any) -> str:
    """The HTML of a template, filled with the fit's sentences and tables and with `more`."""
    grave, minor = ranked(fit.result.findings, fit.result)
    shared = {
        "title": wording.title(fit),
        "setting": wording.setting(fit),
        "verdict": backtest_verdict(fit) or quality.verdict(fit),
        "findings": grave + minor,
        "coefficients": coefficient_tables(fit),
        "random": random_table(fit),
        "events": event_table(fit),
        "event_notes": event_notes(fit),
        "metrics": quality.metric_tables(fit),
        "statistics": quality.automatic_lines(fit.result) + wording.statistics(fit),
    }
    return filled(template, **shared | more)


def filled(template: str, **variables: Any) -> str:
    """The HTML of a template with these variables."""
    return _templates().get_template(template).render(variables)


def of_model(fit: Fit) -> str:
    """The HTML that a notebook shows for a model, with any worked steps."""
    tables = coefficient_tables(fit, see_all=SUMMARY_ALL)
    steps = of_sections(working(fit.result.steps)) if fit.result.steps else ""
    return render("notebook.html", fit, coefficients=tables) + steps


def of_sections(sections: list[Section]) -> str:
    """The HTML that a notebook shows for sections of paragraphs and tables."""
    return filled("sections.html", sections=sections)
