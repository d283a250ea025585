"""From a table and a specification to a Fit record. Read this file first."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from leastwise.choices.standard_errors import choose_errors
from leastwise.choices.stops import check_stops
from leastwise.diagnostics.checks import Checked, check_residuals
from leastwise.diagnostics.classes import check_each_class
from leastwise.diagnostics.residuals import Points
from leastwise.estimation.method import Fitted
from leastwise.estimation.methods import method_for
from leastwise.estimation.totals import Totals
from leastwise.inference.instruments import check_instruments
from leastwise.numerics.moments import Moments
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import ModelFrame, make_frame, suited_family
from leastwise.passes.runner import Runner
from leastwise.passes.split import HELD_OUT
from leastwise.pipeline.baseline import with_baseline
from leastwise.pipeline.describe import Evidence, describe
from leastwise.pipeline.steps import with_steps
from leastwise.pipeline.updating.summary import with_summary
from leastwise.results.record import Fit
from leastwise.selection.choice import Candidate, best_candidate, fit_candidate
from leastwise.selection.smoothness import smoothed
from leastwise.solvers.solution import Path
from leastwise.spec.model_spec import ModelSpec
from leastwise.tables.table import Table


class Outcome(NamedTuple):
    """The record, and two things that a caller may want but that are not saved with it."""

    fit: Fit
    points: Points | None  # a sample of rows to plot, if the fit was diagnosed
    moments: Moments | None  # of the training rows, to continue from; None for a wide model


def fit_table(
    table: Table, spec: ModelSpec, runner: Runner, prior: Moments | None = None
) -> Outcome:
    """The whole way. `prior` is the `moments` of an earlier fit, whose rows then count too."""
    frame, spec = frame_and_family(table, spec, runner)
    method = method_for(spec, frame.plan)
    candidates: list[Candidate] = []
    for degree in spec.degrees:
        sample = method.read(frame, learn_design(frame, spec, degree), prior)
        check_stops(spec, sample.matrix)
        judge = candidates[0].judge if candidates else None
        own = smoothed(method, sample).method
        candidates.append(fit_candidate(own, sample, spec.split, degree, judge))
    return concluded(spec, best_candidate(candidates, spec.split.rule))


def concluded(spec: ModelSpec, best: Candidate) -> Outcome:
    """The passes that follow a fit, and its record."""
    errors = choose_errors(best.fitted, spec)
    evidence = Evidence(
        choices=[errors.choice] if errors.choice else [],
        vcov=errors.vcov,
        instruments=check_instruments(best.fitted, errors.covariance),
        held_out=_test(best.fitted),
        path=_penalty_path(best),
        checked=_diagnose(spec, best.fitted) if spec.diagnose else None,
    )
    points = evidence.checked.points if evidence.checked else None
    fit = with_baseline(describe(spec, best, evidence), best.fitted, evidence.held_out)
    if spec.steps:
        fit = with_steps(fit, best.fitted)
    if spec.updatable:
        fit = with_summary(fit, best.fitted.sample.matrix.frame, spec)
    return Outcome(fit, points, best.fitted.sample.moments)


def frame_and_family(table: Table, spec: ModelSpec, runner: Runner) -> tuple[ModelFrame, ModelSpec]:
    """The target's levels settle how many classes there are, or that it holds shares instead."""
    frame = make_frame(table, spec, runner)
    spec = replace(spec, family=suited_family(frame, spec))
    if spec.roles.class_target and not spec.family.has_classes:
        spec = replace(spec, roles=replace(spec.roles, class_target=False))
        frame = make_frame(table, spec, runner)
    return frame, spec


def _test(fitted: Fitted) -> Totals | None:
    matrix = fitted.sample.matrix
    if matrix.frame.split is None or not matrix.frame.split.held_out:
        return None
    fits = Path.of([fitted.optimum.solution])
    return fitted.method.totals(matrix, matrix.rows((HELD_OUT,)), fits, reported=True)


def _penalty_path(best: Candidate) -> Path | None:
    if best.validated is None or not best.validated.alphas:
        return None
    return best.validated.path or best.judge.path(best.fitted.sample, best.validated.alphas)


def _diagnose(spec: ModelSpec, fitted: Fitted) -> Checked:
    check = partial(
        check_residuals,
        fitted.sample.design,
        training_rows=fitted.totals.rows,
        precise=fitted.optimum.precise,
        penalised=spec.penalty.present or fitted.method.penalty.shrinks_all,
        smoothing=fitted.method.penalty.smoothing,
        clusters=fitted.sample.matrix.frame.plan.clusters,
        seed=spec.split.seed,
    )
    return check_each_class(check, fitted.estimate, fitted.sample.rows.changed(steps=()))
