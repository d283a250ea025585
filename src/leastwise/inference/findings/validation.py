"""Findings about the hold-out and the cross-validation."""

from collections.abc import Iterator

import numpy as np

from leastwise.errors import counted, listing, quoted
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.cross_validation import Validated, rank_of
from leastwise.inference.results.record import Finding
from leastwise.messages import option


def hold_out_findings(held_out: int, scored: int) -> Iterator[Finding]:
    """The findings about held-out rows that the model could not score."""
    if 2 * scored < held_out:
        message = (
            f"The test scores rest on only {scored:,} of the {counted(held_out, 'held-out row')}, "
            "so they say little."
        )
        yield Finding("few-rows", [], message)
    if scored < held_out:
        yield Finding(
            "unseen-levels",
            [],
            f"The test scores leave out {held_out - scored:,} of the "
            f"{counted(held_out, 'held-out row')}, as for a level that no fitted row has.",
        )


def validation_findings(
    fitted: Fitted, validated: Validated, leave_one_out: bool
) -> Iterator[Finding]:
    """The findings about folds that went wrong, and about an alpha at the edge of those tried."""
    yield from _fold_findings(fitted, validated)
    split = fitted.sample.matrix.frame.split
    is_chained = split is not None and split.scheme in ("ordered", "serial")
    if fitted.absorption and not is_chained and validated.totals.rows < 0.95 * fitted.totals.rows:
        yield Finding(
            "unseen-levels",
            [],
            f"The CV error rests on {validated.totals.rows:,} of the "
            f"{counted(fitted.totals.rows, 'row')}. The others have a level whose effect the other "
            "folds cannot estimate.",
        )
    if leave_one_out and not fitted.solution.converged:
        message = "The leave-one-out error is that of the exact answer, not of these coefficients."
        yield Finding("not-converged", [], message)
    alphas = validated.alphas
    chosen = validated.chosen
    if alphas and chosen in (0, len(alphas) - 1):
        meaning = "the predictors add nothing that holds up on unseen rows."
        if chosen:
            meaning = (
                "a penalty does not help here. Try "
                + option("penalty", "none")
                + ", or a smaller "
                + option("alpha")
                + "."
            )
        yield Finding(
            "alpha-at-edge",
            [],
            f"Cross-validation chose the {'smallest' if chosen else 'largest'} alpha that it "
            f"tried, {alphas[chosen]:.3g}: " + meaning,
        )
    if leave_one_out and not np.isfinite(validated.loss[chosen]):
        message = (
            "Some row alone decides a coefficient, so its leave-one-out error is undefined. "
            "Use " + option("cv", 10) + "."
        )
        yield Finding("influential", [], message)


def _classes_of_one_row(fitted: Fitted) -> list[str]:
    """The quoted classes that have a single training row, in a model of several classes."""
    if not fitted.family.by_class:
        return []
    frame = fitted.sample.matrix.frame
    rows = frame.training.levels[frame.plan.required[0]]
    return [quoted(each) for each in fitted.sample.design.target.classes or () if rows[each] == 1]


def _fold_findings(fitted: Fitted, validated: Validated) -> Iterator[Finding]:
    """The findings about folds whose fit did not converge, or lost rank."""
    solution = fitted.solution
    if lone := _classes_of_one_row(fitted):
        message = (
            f"Only one row has the class {listing(lone)}. Its fold was fitted without that class, "
            "so the CV error is unreliable. Join the class to another."
        )
        yield Finding("few-rows", [], message)
    elif (stalled := int(validated.stalled[validated.chosen])) and solution.converged:
        cause = ", as when its rows are separated" if fitted.estimate.family.separation else ""
        message = (
            f"The fit reached no minimum in {counted(stalled, 'fold')}{cause}, so the CV error is "
            "unreliable. Use more folds, or a stronger penalty."
        )
        yield Finding("not-converged", [], message)
    if short := sum(rank < rank_of(fitted.sample, solution) for rank in validated.ranks):
        yield Finding(
            "unseen-levels",
            [],
            f"In {counted(short, 'fold')} the training rows do not settle every coefficient, as "
            "when a rare level falls wholly in the fold. Its rows were predicted without that "
            "term, which raises the CV error. With "
            + option("penalty", "ridge")
            + " every level has one.",
        )
