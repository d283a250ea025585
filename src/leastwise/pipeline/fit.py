"""The path from a table and a specification to a Fit record."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from leastwise.design.design import Design
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.cross_validation import Candidate, best_candidate, fit_candidate
from leastwise.fitting.selection.smoothness import smoothed
from leastwise.fitting.totals import Totals, unseen_totals
from leastwise.inference.diagnostics.checks import Checked, check_residuals
from leastwise.inference.diagnostics.classes import check_each_class
from leastwise.inference.diagnostics.residuals import Points
from leastwise.inference.event_study import event_study
from leastwise.inference.instruments import check_instruments
from leastwise.inference.results.record import Fit
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers.solution import Path
from leastwise.passes.batches import Batch
from leastwise.passes.execution.runner import Runner
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import ModelFrame, needs_random_rows
from leastwise.passes.random_rows import random_rows
from leastwise.passes.split import HELD_OUT
from leastwise.pipeline.choices.assessment import keep_blocks_if_needed
from leastwise.pipeline.choices.intervals import for_new_groups, with_intervals
from leastwise.pipeline.choices.mean import with_smearing
from leastwise.pipeline.choices.standard_errors import choose_errors
from leastwise.pipeline.choices.stops import check_stops
from leastwise.pipeline.describe import Evidence, describe, with_baseline
from leastwise.pipeline.mean_offsets import with_mean_offsets
from leastwise.pipeline.settling import settled
from leastwise.pipeline.steps import with_steps
from leastwise.pipeline.typical import with_typical
from leastwise.pipeline.updating.summary import with_every_level, with_summary
from leastwise.tables.table import Block, Table

_MOST_DIAGNOSED_TERMS = 1000


class Outcome(NamedTuple):
    """The record, and three things that a caller may want but that are not saved with it."""

    draft: Fit  # whose long lists may still be `Deferred`
    points: Points | None  # a sample of rows to plot, if the fit was diagnosed
    moments: Moments | None  # of the training rows, to continue from; None for a wide model
    sample: Block | None  # of the training rows, with their gaps filled, if the spec `keeps_sample`

    @property
    def fit(self) -> Fit:
        """The whole record."""
        return self.draft.whole()


def fit_table(
    table: Table, spec: ModelSpec, runner: Runner, prior: Moments | None = None
) -> Outcome:
    """The outcome of fitting a specification to a table.

    `prior` is the `moments` of an earlier fit, whose rows then count too.
    """
    best, spec = settled(table, spec, runner, partial(best_degree, prior))
    return concluded(spec, best)


def best_degree(prior: Moments | None, frame: ModelFrame, spec: ModelSpec) -> Candidate:
    """The best of the fits at each polynomial degree that was asked for."""
    fitter = Fitter.of(spec, frame.plan)
    candidates: list[Candidate] = []
    designs: dict[int, Design] = {}
    for degree in reversed(spec.degrees):  # the widest first, so that no fit precedes a refusal
        designs[degree] = learn_design(frame, spec, degree, fitter.check_size)
        if spec.updatable:  # check that the design is not too wide with its reference levels
            with_every_level(frame, designs[degree], degree)
    for degree in spec.degrees:
        design = designs[degree]
        keep_blocks_if_needed(frame, design)
        sample = fitter.read(frame, design, prior)
        check_stops(spec, sample.matrix)
        judge = candidates[0].judge if candidates else None
        smooth = smoothed(fitter, sample).fitter
        candidates.append(fit_candidate(smooth, sample, spec.split, degree, judge))
    return best_candidate(candidates, spec.split.rule)


def concluded(spec: ModelSpec, best: Candidate) -> Outcome:
    """The outcome for the chosen candidate, after the passes that follow a fit.

    Those passes give the standard errors, the held-out error, the residual checks, and what new
    rows need for their intervals and reasons.
    """
    if (fitted := with_smearing(best.fitted, spec)) is not best.fitted:
        best = replace(best, fitted=fitted)
    errors = choose_errors(best.fitted, spec)
    evidence = Evidence(
        choices=[errors.choice] if errors.choice else [],
        vcov=errors.vcov,
        instruments=check_instruments(best.fitted, errors.covariance),
        study=event_study(best.fitted, errors.covariance, errors.vcov),
        held_out=_test(best.fitted),
        path=_penalty_path(best),
        checked=_diagnose(spec, best.fitted) if _is_diagnosed(spec, best.fitted) else None,
    )
    points = evidence.checked.points if evidence.checked else None
    fit = with_baseline(describe(spec, best, evidence), best.fitted, evidence.held_out)
    sample = None
    if not spec.split.is_trial:
        rows = _random_rows(best.fitted)
        sample = rows.block if rows and spec.keeps_sample else None
        if not needs_random_rows(best.fitted.sample.matrix.frame.plan, spec):
            rows = None
        fit = with_intervals(fit, best.fitted, spec, rows)
        unseen, seen = (
            each.get("rmse") for each in (fit.result.metrics.cv, fit.result.metrics.train)
        )
        if spec.split.scheme == "groups" and unseen and seen:
            fit = for_new_groups(fit, best.fitted, unseen / seen)
        fit = with_mean_offsets(with_typical(fit, rows), best.fitted)
    if spec.steps:
        fit = with_steps(fit.whole(), best.fitted)
    if spec.updatable:
        fit = with_summary(fit.whole(), best.fitted.sample.matrix.frame, spec)
    return Outcome(fit, points, best.fitted.sample.moments, sample)


def _random_rows(fitted: Fitted) -> Batch | None:
    """A random sample of the training rows, with the target as it is; None if none is drawn."""
    sample = fitted.sample
    if not sample.matrix.frame.draws_at_random:
        return None
    rows = sample.rows.changed(steps=())
    batch = rows.reader.batch_of(random_rows(rows, fitted.totals.rows, sample.matrix.at_random))
    return batch if batch.block.size else None


def _test(fitted: Fitted) -> Totals | None:
    matrix = fitted.sample.matrix
    if matrix.frame.split is None or not matrix.frame.split.held_out:
        return None
    return unseen_totals(fitted.family, matrix, HELD_OUT, Path.of([fitted.solution]), reported=True)


def _penalty_path(best: Candidate) -> Path | None:
    if best.validated is None or not best.validated.alphas:
        return None
    return best.validated.path or best.judge.path(best.fitted.sample, best.validated.alphas)


def _is_diagnosed(spec: ModelSpec, fitted: Fitted) -> bool:
    """Whether to check the residuals: if the user asked, or if the checks would be quick."""
    if spec.split.is_trial:
        return False
    if spec.diagnose:
        return True
    quick = fitted.sample.columns.width <= _MOST_DIAGNOSED_TERMS
    return quick and fitted.totals.rows <= spec.diagnosed_rows


def _diagnose(spec: ModelSpec, fitted: Fitted) -> Checked:
    check = partial(
        check_residuals,
        fitted.sample.design,
        training_rows=fitted.totals.rows,
        precise=fitted.precise,
        has_leverage=not (
            spec.penalty.present or fitted.penalty.shrinks_all or fitted.mixed or fitted.imputation
        ),
        smoothing=fitted.penalty.smoothing,
        clusters=fitted.sample.matrix.frame.plan.cluster_columns,
        seed=spec.split.seed,
    )
    return check_each_class(check, fitted.estimate, fitted.sample.rows.changed(steps=()))
