"""A fit as a Python caller should read it."""

from msgspec.structs import replace

from leastwise.design.spec.keywords import as_keywords
from leastwise.inference.results.record import Fit


def with_keywords(fit: Fit) -> Fit:
    """The fit with the options in its findings, notes and choices spelt as keywords."""
    result = fit.result
    findings = [
        replace(finding, message=as_keywords(finding.message, finding.columns))
        for finding in result.findings
    ]
    notes = [as_keywords(note) for note in result.notes]
    chosen = [
        replace(each, message=as_keywords(each.message, each.columns)) for each in result.choices
    ]
    if result.auto:
        choices = [as_keywords(each, fit.design.columns) for each in result.auto.choices]
        result = replace(result, auto=replace(result.auto, choices=choices))
    return replace(fit, result=replace(result, findings=findings, choices=chosen, notes=notes))
