"""A fit as HTML. Everything that goes into a template is escaped."""

from functools import cache
from typing import Any

import jinja2

from leastwise._version import __version__
from leastwise.present import wording
from leastwise.present.text import safe
from leastwise.results.record import Fit


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("leastwise.present"),
        autoescape=True,
        finalize=lambda value: safe(value) if type(value) is str else value,
    )


def render(template: str, fit: Fit, **more: Any) -> str:
    """Fill a template with the fit's sentences and tables, and with anything `more`."""
    result = fit.result
    coefficients, notes = wording.coefficient_table(fit)
    return (
        _templates()
        .get_template(template)
        .render(
            title=wording.title(fit),
            setting=wording.setting(fit),
            findings=result.findings,
            equation=wording.equation_pieces(wording.equation(fit, most_terms=30)),
            coefficients=coefficients,
            coefficient_notes=notes,
            metrics=wording.metric_table(fit),
            statistics=wording.statistics(fit) + wording.method(result),
            diagnostics=wording.diagnostic_tables(result),
            version=__version__,
            **more,
        )
    )
