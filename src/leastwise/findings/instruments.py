"""Findings about instruments."""

from collections.abc import Iterator

from leastwise.errors import listing
from leastwise.estimation.method import Fitted
from leastwise.estimation.methods.two_stage import TwoStageFit
from leastwise.results.record import Finding, Instruments

_WEAK = 10.0  # Staiger and Stock's rule for the first-stage F


def instrument_findings(fitted: Fitted, checks: Instruments | None) -> Iterator[Finding]:
    """Instruments that are weak, or that add nothing."""
    if checks is None or not isinstance(fitted, TwoStageFit):
        return
    stages, design = fitted.stages, fitted.stages.rows.reader.design
    assert design is not None
    remedy = "Look for stronger instruments."
    if checks.anderson_rubin is not None:
        remedy = "Report the Anderson-Rubin interval, which holds however weak they are."
    for term, stage in zip(stages.endogenous, checks.first_stage, strict=True):
        if stage.conditional_f is not None and stage.conditional_f < _WEAK:
            apart = " apart from the other endogenous terms" if len(stages.endogenous) > 1 else ""
            yield Finding(
                "weak-instrument",
                design.sources([term, *stages.instruments]),
                f"The instruments barely move {stage.name}{apart} (F = {stage.conditional_f:.3g}, "
                f"where {_WEAK:g} is the least to trust). Its coefficient may be far off, and its "
                f"usual interval and p-value are too sure of themselves. {remedy}",
            )
    all_instruments = range(fitted.sample.columns.width, len(design.names))
    if idle := [at for at in all_instruments if at not in stages.instruments]:
        yield Finding(
            "collinear",
            design.sources(idle),
            "These instruments add nothing to the other terms, instruments and effects, and were "
            f"left out: {listing([design.names[at] for at in idle])}.",
        )
