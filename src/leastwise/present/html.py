"""The filling of HTML templates. Everything that goes into a template is escaped."""

from functools import cache
from typing import Any

import jinja2

from leastwise.present.text import Heading, Lines, Section, safe


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("leastwise.present"),
        autoescape=True,
        finalize=_printable,
    )
    templates.tests["heading"] = lambda piece: isinstance(piece, Heading)
    templates.tests["lines"] = lambda piece: isinstance(piece, Lines)
    return templates


def _printable(value: object) -> object:
    """A template's value, with control characters as escapes unless it is already markup."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return safe(value, keep="\n" if isinstance(value, Lines) else "")
    return value


def filled(template: str, **variables: Any) -> str:
    """The HTML of a template with these variables."""
    return _templates().get_template(template).render(variables)


def of_sections(sections: list[Section]) -> str:
    """The HTML that a notebook shows for sections of paragraphs and tables."""
    return filled("sections.html", sections=sections)
