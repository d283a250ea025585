"""The Fit record, built once from all that was computed.

`describe` reads no rows. `with_baseline` then adds what the errors are read against: the errors in
the target's own units, and those of always predicting the mean.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from leastwise.design.plan import Plan
from leastwise.design.series import Series
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import counted, listing
from leastwise.families import Family
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import ModelMatrix, Sample
from leastwise.fitting.selection.cross_validation import Candidate
from leastwise.fitting.totals import Totals
from leastwise.inference.coefficients import reported_digits, term_rows
from leastwise.inference.covariances.covariance import Vcov
from leastwise.inference.curves import curves
from leastwise.inference.diagnostics.checks import Checked
from leastwise.inference.event_study import EventStudy
from leastwise.inference.findings.adoption import adoption_findings
from leastwise.inference.findings.collinearity import collinearity_findings
from leastwise.inference.findings.data import data_findings
from leastwise.inference.findings.effects import effect_findings
from leastwise.inference.findings.instruments import instrument_findings
from leastwise.inference.findings.leaks import leak_findings
from leastwise.inference.findings.random_effects import random_findings
from leastwise.inference.findings.remedies import Remedies
from leastwise.inference.findings.residuals import residual_findings
from leastwise.inference.findings.solver import solver_findings
from leastwise.inference.findings.standard_errors import error_findings
from leastwise.inference.findings.support import support_findings
from leastwise.inference.findings.validation import hold_out_findings, validation_findings
from leastwise.inference.findings.values import value_findings
from leastwise.inference.random_effects import random_blocks
from leastwise.inference.results.errors import errors_on, is_transformed, own_family
from leastwise.inference.results.record import (
    AbsorbedEffects,
    Baseline,
    Centres,
    Choice,
    Figures,
    Finding,
    Fit,
    Instruments,
    Metrics,
    PenaltyPath,
    Predictor,
    Ranges,
    Result,
    RowCounts,
    SolverReport,
    Validation,
)
from leastwise.inference.statistics import model_statistics
from leastwise.messages import option
from leastwise.numerics.arrays import Array, all_finite, finite
from leastwise.numerics.solvers.solution import Path
from leastwise.passes.split import HELD_OUT
from leastwise.pipeline.choices.lines import choices_made
from leastwise.tables.table import Table

_PATH_TERMS = 200
_ANALYSED_TERMS = 300


@dataclass(frozen=True)
class Evidence:
    """The results of the passes after the fit. Each is None if not asked for or not possible."""

    choices: list[Choice]
    vcov: Vcov | None
    instruments: Instruments | None
    study: EventStudy | None
    held_out: Totals | None
    path: Path | None
    checked: Checked | None


def describe(spec: ModelSpec, best: Candidate, evidence: Evidence) -> Fit:
    """The record of the chosen candidate."""
    fitted = best.fitted
    vcov = evidence.vcov
    estimate = fitted.estimate
    design = fitted.sample.design
    rows = _row_counts(fitted)
    statistics = model_statistics(fitted, vcov) | (
        evidence.study.pretrend if evidence.study else {}
    )
    classes = design.target.classes
    solver = _solver_report(fitted)
    result = Result(
        target=design.target.name,
        rows=rows,
        where=spec.rows.where or UNSET,
        bounds=list(map(str, spec.penalty.bounds)) or UNSET,
        terms=term_rows(fitted, vcov),
        metrics=_metrics(best, evidence.held_out),
        residual_sd=statistics.pop("residual_sd", None),
        df_residual=estimate.bread.df_residual if estimate.bread else None,
        alpha=finite(fitted.alpha),
        solver=solver,
        findings=list(_findings(spec, best, evidence, rows, solver)),
        choices=[*choices_made(spec, fitted), *evidence.choices],
        family=estimate.family.name,
        positive_class=classes[1] if classes and not estimate.family.by_class else None,
        classes=classes if classes and estimate.family.by_class else UNSET,
        smearing=design.target.smearing if design.target.smearing != 1 else UNSET,
        root_variance=design.target.root_variance or UNSET,
        penalty=spec.penalty.kind,
        l1_ratio=float(spec.penalty.l1_ratio) if spec.penalty.present else None,
        degree=int(best.degree),
        statistics=statistics,
        standard_errors=vcov.errors if vcov else None,
        absorbed=_absorbed(fitted),
        random=random_blocks(fitted) or UNSET,
        event_study=evidence.study.times if evidence.study else UNSET,
        instruments=evidence.instruments or UNSET,
        curves=curves(fitted, vcov) or UNSET,
        validation=_validation(best, spec.split.rule),
        path=_penalty_path(fitted.sample, best, evidence.path),
        diagnostics=evidence.checked.diagnostics if evidence.checked else None,
        notes=_notes(estimate.family, fitted.sample.matrix, spec.series),
    )
    separation = fitted.separation
    predictor = Predictor(
        shift=estimate.predictor.shift,
        coef=estimate.predictor.coef,
        anchor=np.asarray(estimate.predictor.anchor).tolist(),
        scale=estimate.scale,
        vcov_root=vcov.root if vcov and not (separation and separation.complete) else None,
        limits=estimate.predictor.limits or UNSET,
        satterthwaite=(vcov and vcov.satterthwaite) or UNSET,
        classical_root=_classical_root(fitted, vcov),
    )
    extremes = fitted.sample.matrix.extremes
    count = len(design.numeric_inputs)
    ranges = Ranges(extremes.low[:count], extremes.high[:count])
    columns = fitted.sample.columns
    numbers = fitted.sample.matrix.number_means or UNSET
    centres = Centres(columns.mean[:-1], columns.spread[:-1], numbers=numbers)
    landscapes = (fitted.descent.landscapes if fitted.descent else None) or UNSET
    fit = Fit(
        design,
        estimate.family,
        predictor,
        result,
        ranges,
        centres,
        landscapes=landscapes,
        labels=_labels(fitted),
    )
    if evidence.checked is None:
        return fit
    remedies = Remedies(fitted, spec, serial=bool(vcov and vcov.errors.time))
    findings = [*result.findings, *residual_findings(fit, evidence.checked, remedies)]
    return replace(fit, result=replace(result, findings=findings))


def _labels(fitted: Fitted) -> dict[str, str] | UnsetType:
    """The label of each column that the fit read, where its file gave one."""
    frame = fitted.sample.matrix.frame
    if frame.plan.matrix:
        return UNSET
    labels = {name: frame.dataset.table.info(name).label for name in frame.plan.request}
    return {name: label for name, label in labels.items() if label} or UNSET


def _classical_root(fitted: Fitted, vcov: Vcov | None) -> Array | UnsetType:
    """The root that an analysis of variance takes its sums of squares from, unless it is saved."""
    bread = fitted.estimate.bread
    if vcov is None or vcov.errors.kind == "classical" or not fitted.family.quadratic:
        return UNSET
    if bread is None or bread.instrumented is not None or bread.width > _ANALYSED_TERMS:
        return UNSET
    return bread.root * fitted.estimate.scale


def _findings(
    spec: ModelSpec, best: Candidate, evidence: Evidence, rows: RowCounts, solver: SolverReport
) -> Iterator[Finding]:
    fitted = best.fitted
    vcov = evidence.vcov
    matrix = best.fitted.sample.matrix
    yield from solver_findings(fitted, spec.solver, solver.digits)
    yield from data_findings(spec, matrix.frame, matrix.counts)
    yield from value_findings(spec, matrix)
    yield from effect_findings(fitted)
    yield from random_findings(fitted)
    yield from adoption_findings(fitted, evidence.study)
    yield from instrument_findings(fitted, evidence.instruments)
    yield from support_findings(fitted)
    yield from collinearity_findings(fitted, spec.diagnose)
    yield from leak_findings(fitted)
    yield from error_findings(fitted, vcov, spec.penalty.present)
    yield from hold_out_findings(rows.held_out, evidence.held_out.rows if evidence.held_out else 0)
    if best.validated is not None:
        yield from validation_findings(fitted, best.validated, spec.split.leave_one_out)


def _row_counts(fitted: Fitted) -> RowCounts:
    """The numbers of rows read, used, held out and dropped.

    `used` comes from the totals, since a continued fit also has the rows of earlier calls.
    """
    counts = fitted.sample.matrix.counts
    split = fitted.sample.matrix.frame.split
    used = fitted.totals.rows
    held_out = split.held_out if split else 0
    dropped = counts.read - sum(counts.kept) + fitted.rows_left_out
    excluded = UNSET if fitted.sample.matrix.frame.policy.where is None else counts.excluded
    return RowCounts(used + held_out + dropped, used, held_out, dropped, excluded)


def _absorbed(fitted: Fitted) -> AbsorbedEffects | UnsetType:
    found = fitted.absorption
    effects = fitted.sample.design.effects
    if found is None or effects is None:
        return UNSET
    levels = {effect.name: len(effect.levels) for effect in effects.each}
    return AbsorbedEffects(levels, found.rank, found.groups, found.singletons, found.separated)


def _metrics(best: Candidate, held_out: Totals | None) -> Metrics:
    family = best.fitted.estimate.family
    validated = best.validated
    return Metrics(
        train=best.fitted.totals.metrics(family),
        test=held_out.metrics(family) if held_out else {},
        cv=validated.totals.metrics(family, validated.chosen) if validated else {},
    )


def _solver_report(fitted: Fitted) -> SolverReport:
    solution = fitted.solution
    return SolverReport(
        name=solution.name,
        converged=bool(solution.converged) and fitted.separation is None,
        iterations=solution.iterations,
        history=solution.history,
        digits=reported_digits(fitted),
        learning_rate=finite(fitted.descent.learning_rate) if fitted.descent else None,
        batch_size=fitted.descent.batch_size if fitted.descent else None,
        precision="double-double" if fitted.precise else "float64",
        route=fitted.sample.layout.route,
    )


def opening_notes(table: Table, plan: Plan, condition: str | None) -> list[str]:
    """Lines on how a table was read, on a target that was assumed, and on the rows chosen."""
    notes = table.notes()
    if plan.target_assumed:
        assumed = f"The target is {plan.required[0]}, the last column"
        notes.append(assumed + "; choose another with " + option("target"))
    if condition is not None:
        notes.append(f"Only the rows where {condition}")
    return notes


def _notes(family: Family, matrix: ModelMatrix, series: Series | None) -> list[str]:
    plan = matrix.frame.plan
    split = matrix.frame.split
    notes = opening_notes(matrix.frame.dataset.table, plan, matrix.frame.policy.where)
    if plan.weights is not None:
        trials = family.weights_are_trials
        notes.append(f"{'Trials are counted' if trials else 'Weighted'} by {plan.weights}")
        if matrix.counts.weightless:
            notes[-1] += f"; {counted(matrix.counts.weightless, 'row')} of weight 0 dropped"
    if series is not None:
        within = listing([each.name for each in series.units])
        notes.append(
            f"Lags count periods of {series.time.name}, each {series.calendar.length}"
            + (f", within each {within}" if within else "")
        )
        if unlagged := matrix.counts.unlagged:
            notes[-1] += f"; {counted(unlagged, 'row')} with no earlier value dropped"
    if plan.adoption is not None:
        term, unit, period, _ = plan.adoption
        notes.append(
            f"{term} is the average effect on the treated rows, against a fit to the untreated "
            f"ones; the units are {unit}, and the periods {period}"
        )
    if plan.offsets and family.link.additive:
        notes.append("R² is that of the target less its offset")
    notes += family.notes
    if dates := [] if plan.matrix else [n for n in plan.predictors if plan.request[n] == "date"]:
        notes.append(f"Dates count days since 1970-01-01: {', '.join(dates)}")
    if split is not None and split.held_out and split.scheme in ("auto", "random", "ordered"):
        if split.time is None:  # a split by time is told among the choices
            which = "the last rows" if split.scheme == "ordered" else "rows at random"
            notes.append(f"Held out {which} for testing")
        if plan.groups is not None:
            notes[-1] += f"; a group of {plan.groups} may be on both sides"
    return notes


def _validation(best: Candidate, rule: str) -> Validation | None:
    if (validated := best.validated) is None:
        return None
    return Validation(
        scheme=validated.scheme,
        rule=rule,
        alphas=validated.alphas,
        loss=list(map(finite, validated.loss)),
        stderr=list(map(finite, validated.stderr)),
        degrees=best.rivals,
    )


def _penalty_path(sample: Sample, best: Candidate, path: Path | None) -> PenaltyPath | None:
    if path is None or best.validated is None:
        return None
    equations = np.size(best.fitted.estimate.predictor.anchor)
    listed = best.fitted.family.link.listing(equations, 1, intercept=False)
    with_slopes = np.isin(
        np.arange(path.coef.shape[1]) % equations, listed.equations[listed.columns > 0]
    )
    coef = path.coef if with_slopes.all() else path.coef[:, with_slopes]
    scale = sample.columns.sample_scale
    names = sample.design.names
    peak = np.abs(coef).max(axis=1) * scale
    shown = sorted(term for term in np.argsort(-peak)[:_PATH_TERMS] if peak[term] > 0)
    return PenaltyPath(
        alphas=best.validated.alphas,
        nonzero=np.count_nonzero(coef, axis=0).tolist(),
        coef={names[term]: coef[term].tolist() for term in shown},
        std_coef={names[term]: (coef[term] * scale[term]).tolist() for term in shown},
    )


def with_baseline(fit: Fit, fitted: Fitted, test: Totals | None) -> Fit:
    """The fit with the errors of always predicting the mean, and any errors in original units.

    It takes a pass only if the fit's totals are of a transformed target, or of one less an offset.
    """
    train: Totals | None = fitted.totals
    family = own_family(fit)
    result = fit.result
    matrix = fitted.sample.matrix
    if is_transformed(fit) or (fit.design.offsets and fit.family.link.additive):
        if result.rows.read > matrix.counts.read:  # a continued fit, whose first rows are gone
            return fit
        train = errors_on(fit, fitted.sample.rows)
        test = errors_on(fit, matrix.rows((HELD_OUT,))) if test else None
    if train is None or not all_finite(np.asarray(train.mean)):
        return fit
    if is_transformed(fit):
        untransformed = Metrics(train.metrics(family), test.metrics(family) if test else {}, {})
        result = replace(result, own_units=untransformed)
    mean = np.asarray(train.mean)
    errors = [_of_constant(family, each, mean) if each else {} for each in (train, test)]
    return replace(fit, result=replace(result, baseline=Baseline(mean.tolist(), *errors)))


def _of_constant(family: Family, rows: Totals, mean: Array) -> Figures:
    """The metrics of predicting `mean` for every row, from the rows' own mean and variation."""
    variance = np.float64(rows.variation / rows.weight)
    mse = variance + np.square(rows.mean - mean).sum()
    figures = {"mse": mse, "rmse": np.sqrt(mse), "r2": 1 - mse / variance if variance else None}
    if family.has_classes:
        seen, guess = (np.array(p if family.by_class else [1 - p, p]) for p in (rows.mean, mean))
        figures["accuracy"] = seen[guess.argmax()]
        figures["log_loss"] = -seen @ np.log(np.maximum(guess, 1e-300))
    return {name: finite(value) for name, value in figures.items()}
