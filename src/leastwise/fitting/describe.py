"""Gathers a solved fit, its inference and its findings into the Fit record."""

from dataclasses import dataclass

import numpy as np

from leastwise.errors import counted
from leastwise.fitting import coefficients, fit_findings
from leastwise.fitting.census import Census
from leastwise.fitting.collinearity import collinearity_findings, leak_findings
from leastwise.fitting.data_findings import data_findings
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.inference import infer
from leastwise.fitting.record import (
    Finding,
    Fit,
    Metrics,
    PenaltyPath,
    Predictor,
    Result,
    RowCounts,
    Scores,
    SolverReport,
    Validation,
    finite,
)
from leastwise.fitting.scores import Totals, totals
from leastwise.fitting.solve import path
from leastwise.fitting.split import HELD_OUT
from leastwise.fitting.study import Sample, Study
from leastwise.fitting.validation import Validated
from leastwise.solvers.solution import Path

_PATH_TERMS = 200


@dataclass(frozen=True)
class Candidate:
    degree: int
    study: Study
    alpha: float | None
    estimate: Estimate
    validated: Validated | None


def describe(candidate: Candidate) -> Fit:
    study, estimate = candidate.study, candidate.estimate
    options, design, solution = study.options, study.design, estimate.solution
    train = totals(study.training, Path.of([solution]), with_auc=True)
    assert train is not None
    inference = infer(study, estimate, train)
    counts = _row_counts(study, train)
    test = None
    if counts.held_out:
        test = totals(Sample(study, (HELD_OUT,)), Path.of([solution]), with_auc=True)
    own_digits = coefficients.correct_digits(study, solution, solution.error)
    findings: list[Finding] = [
        *fit_findings.solver_findings(study, estimate, own_digits),
        *data_findings(study.census),
        *collinearity_findings(study, estimate),
        *leak_findings(study),
        *fit_findings.inference_findings(study, inference),
        *fit_findings.vanished_findings(study, coefficients.vanished_errors(study, inference)),
        *fit_findings.unscored_findings(counts.held_out, test.rows if test else 0),
    ]
    result = Result(
        target=design.target.name,
        rows=counts,
        terms=coefficients.term_rows(study, estimate, inference),
        metrics=Metrics(
            _training_scores(study, train), test.scores(study.family) if test else {}, {}
        ),
        residual_sd=inference.residual_sd,
        df_residual=inference.df_residual,
        alpha=finite(candidate.alpha),
        solver=_solver_report(study, estimate, train),
        findings=findings,
        family=options.family,
        positive_class=design.target.classes[1] if design.target.classes else None,
        penalty=options.penalty,
        l1_ratio=float(options.l1_share) if options.penalised else None,
        degree=int(candidate.degree),
        statistics=inference.statistics,
        standard_errors=inference.errors,
        notes=_notes(study.census, counts),
    )
    root = None if estimate.separation else inference.root
    return Fit(
        design,
        Predictor(study.shift[:-1], solution.coef.hi, float(solution.level.hi), root),
        result,
    )


def _row_counts(study: Study, train: Totals) -> RowCounts:
    tally, split = study.census.count(), study.census.split
    held_out = split.rows - split.training if split else 0
    dropped = tally.read - sum(tally.kept)
    return RowCounts(train.rows + held_out + dropped, train.rows, held_out, dropped)


def _training_scores(study: Study, train: Totals) -> Scores:
    scores = train.scores(study.family)
    if not study.design.intercept and study.family.squared_error:
        scores["r2"] = finite(
            1 - train.squared[0] / (train.variation + train.weight * train.mean**2)
        )
    return scores


def _solver_report(study: Study, estimate: Estimate, train: Totals) -> SolverReport:
    solution = estimate.solution
    error = solution.error + coefficients.input_error(study, estimate, float(train.loss[0]))
    return SolverReport(
        solution.name,
        bool(solution.converged) and estimate.separation is None,
        solution.iterations,
        solution.history,
        0 if estimate.separation else coefficients.correct_digits(study, solution, error),
        finite(estimate.learning_rate),
        estimate.batch_size,
        "double-double" if estimate.precise else "float64",
        study.route,
    )


def _notes(census: Census, counts: RowCounts) -> list[str]:
    plan, tally, notes = census.plan, census.count(), census.rows.table.notes()
    if plan.target_assumed:
        notes.append(f"The target is {plan.required[0]}, the last column; choose another with -y")
    if plan.weights is not None:
        deleted = f"; {counted(tally.weightless, 'row')} of weight 0 dropped"
        notes.append(f"Weighted by {plan.weights}{deleted * bool(tally.weightless)}")
    if dates := [name for name in plan.predictors if plan.request[name] == "date"]:
        notes.append(f"Dates count days since 1970-01-01: {', '.join(dates)}")
    if counts.held_out:
        ordered = census.options.split == "ordered"
        split = f"; a group of {plan.groups} may be on both sides" * (plan.groups is not None)
        notes.append(
            f"Held out {'the last rows' if ordered else 'rows at random'} for testing{split}"
        )
    return notes


def add_validation(
    result: Result, candidate: Candidate, validated: Validated, degrees: dict[int, float | None]
) -> None:
    study, alphas = candidate.study, validated.alphas
    result.metrics.cv = validated.totals.scores(study.family, validated.chosen)
    loss, stderr = list(map(finite, validated.loss)), list(map(finite, validated.stderr))
    result.validation = Validation(
        validated.scheme, study.options.rule, alphas, loss, stderr, degrees
    )
    result.findings += fit_findings.validation_findings(study, candidate.estimate, validated)
    if alphas:
        result.path = _penalty_path(study, alphas)


def _penalty_path(study: Study, alphas: list[float]) -> PenaltyPath:
    coef = path(study.training, alphas).coef
    scale, names = study.training.columns.sample_scale, study.design.names
    peak = np.abs(coef).max(axis=1) * scale
    shown = sorted(term for term in np.argsort(-peak)[:_PATH_TERMS] if peak[term] > 0)
    return PenaltyPath(
        alphas,
        np.count_nonzero(coef, axis=0).tolist(),
        {names[term]: coef[term].tolist() for term in shown},
        {names[term]: (coef[term] * scale[term]).tolist() for term in shown},
    )
