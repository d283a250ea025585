"""Findings about how the fit itself went."""

from collections.abc import Iterator

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.errors import counted, listing
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.inference import Inference
from leastwise.fitting.record import Finding
from leastwise.fitting.study import Study
from leastwise.fitting.validation import Validated, rank_of
from leastwise.numerics.arrays import Array

_FEW_CLUSTERS = 30
_FEW_DIGITS = 6


def solver_findings(study: Study, estimate: Estimate, digits: int | None) -> Iterator[Finding]:
    solution, options = estimate.solution, study.options
    if (separation := estimate.separation) is not None:
        names = listing([study.design.names[term] for term in separation.culprits])
        rows = "every row" if separation.complete else counted(separation.rows, "row")
        yield Finding(
            "separation",
            study.design.sources(separation.culprits),
            f"The class of {rows} follows without error from {names} "
            f"({'complete' if separation.complete else 'quasi-complete'} separation). The affected "
            "coefficients have no finite best value: their sizes mean nothing, and they get no "
            "p-value. Use --penalty ridge.",
        )
    elif not solution.converged:
        steps = counted(solution.iterations or 0, "epoch" if estimate.batch_size else "iteration")
        remedy = "Use a larger --alpha, or fewer terms."
        if options.by_gradient:
            remedy = "Raise --max-iter, or use --solver auto for the exact answer."
        elif options.max_iter:
            remedy = "Raise --max-iter."
        message = f"{solution.name} stopped after {steps} without reaching the minimum. {remedy}"
        yield Finding("not-converged", [], message)
    elif digits is not None and digits < (1 if options.by_gradient else _FEW_DIGITS):
        remedy = "Use --solver auto."
        if options.solver in ("auto", "cholesky"):
            remedy = "Drop a column that repeats others, or use --penalty ridge."
        yield Finding(
            "ill-conditioned",
            [],
            f"This problem is too ill-conditioned for {solution.name}: only "
            f"{counted(digits, 'digit')} of the coefficients can be trusted. {remedy}",
        )


def inference_findings(study: Study, inference: Inference) -> Iterator[Finding]:
    errors, options = inference.errors, study.options
    if errors and errors.cluster and errors.clusters and errors.clusters < _FEW_CLUSTERS:
        yield Finding(
            "few-clusters",
            [errors.cluster],
            f"{errors.cluster} has only {errors.clusters} clusters. With fewer than "
            f"{_FEW_CLUSTERS}, clustered standard errors tend to be too small, so read borderline "
            "p-values with caution.",
        )
    if inference.lone_rows:
        yield Finding(
            "influential",
            [],
            f"Rows that alone decide a coefficient (leverage 1): {inference.lone_rows:,}. "
            f"{options.se.upper()} is undefined for them and counts them as exact, so those "
            "coefficients' errors are too small. Join rare levels.",
        )
    columns = study.training.columns
    weights, average = study.census.plan.weights, columns.weight / columns.rows
    if weights and errors and not (study.family.squared_error or options.robust):
        if not 0.9 < average < 1.1:
            yield Finding(
                "weights-as-counts",
                [weights],
                f"The standard errors take {weights} to count observations, {average:.3g} a row on "
                "average. If it holds sampling or importance weights, use --se hc1.",
            )
    if study.wide and not options.penalised and columns.width < columns.rows:
        yield Finding(
            "no-standard-errors",
            [],
            f"With {columns.width:,} terms the fit is iterative: it has no standard errors, and "
            "redundant columns share their weight without being named.",
        )


def vanished_findings(study: Study, vanished: Array) -> Iterator[Finding]:
    if len(terms := np.flatnonzero(vanished)):
        names = listing([[INTERCEPT, *study.design.names][term] for term in terms])
        unit = "row" if study.census.plan.cluster is None else "cluster"
        yield Finding(
            "no-standard-errors",
            study.design.sources([int(term) - 1 for term in terms if term]),
            f"There is no standard error for {names}: the model fits the {unit}s concerned "
            "exactly, which leaves nothing to estimate one from.",
        )


def _fold_findings(study: Study, estimate: Estimate, validated: Validated) -> Iterator[Finding]:
    solution = estimate.solution
    if (stalled := int(validated.stalled[validated.chosen])) and solution.converged:
        cause = "" if study.family.squared_error else ", as when its rows' classes are separated"
        message = (
            f"The fit reached no minimum in {counted(stalled, 'fold')}{cause}, so the CV error is "
            "unreliable. Use more folds, or a stronger penalty."
        )
        yield Finding("not-converged", [], message)
    if study.options.cv == "loo" and not solution.converged:
        message = "The leave-one-out error is that of the exact answer, not of these coefficients."
        yield Finding("not-converged", [], message)
    if short := sum(rank < rank_of(study.training, solution) for rank in validated.ranks):
        yield Finding(
            "unseen-levels",
            [],
            f"In {counted(short, 'fold')} the training rows do not settle every coefficient, as "
            "when a rare level falls wholly in the fold. Its rows were predicted without that "
            "term, which raises the CV error. Join rare levels, or use a penalty.",
        )


def validation_findings(
    study: Study, estimate: Estimate, validated: Validated
) -> Iterator[Finding]:
    yield from _fold_findings(study, estimate, validated)
    alphas, chosen = validated.alphas, validated.chosen
    if alphas and chosen in (0, len(alphas) - 1):
        meaning = "the predictors add nothing that holds up on unseen rows."
        if chosen:
            meaning = "a penalty does not help here. Try --penalty none, or a smaller --alpha."
        yield Finding(
            "alpha-at-edge",
            [],
            f"Cross-validation chose the {'smallest' if chosen else 'largest'} alpha that it "
            f"tried, {alphas[chosen]:.3g}: {meaning}",
        )
    if not np.isfinite(validated.loss[chosen]):
        message = (
            "Some row alone decides a coefficient, so its leave-one-out error is undefined. "
            "Use --cv 10."
        )
        yield Finding("influential", [], message)


def unscored_findings(held_out: int, scored: int) -> Iterator[Finding]:
    if scored < held_out:
        yield Finding(
            "unseen-levels",
            [],
            f"The test scores leave out {held_out - scored:,} of the "
            f"{counted(held_out, 'held-out row')}, for a level that no training row has.",
        )
