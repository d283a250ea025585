"""From a table and a specification to a Fit record. Read this file first."""

from typing import NamedTuple

from leastwise.diagnostics.checks import Checked, check_residuals
from leastwise.diagnostics.residuals import Points
from leastwise.estimation.method import Fitted, Method
from leastwise.estimation.methods import method_for
from leastwise.estimation.totals import Totals
from leastwise.inference.kinds import estimate_vcov
from leastwise.numerics.moments import Moments
from leastwise.passes.model_frame import learn_design, make_frame
from leastwise.passes.runner import Runner
from leastwise.passes.split import HELD_OUT
from leastwise.pipeline.describe import Evidence, describe
from leastwise.results.record import Fit
from leastwise.selection.choice import Candidate, best_candidate, fit_candidate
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
    frame = make_frame(table, spec, runner)
    method = method_for(spec)
    candidates = []
    for degree in spec.degrees:
        sample = method.read(frame, learn_design(frame, spec, degree), prior)
        candidates.append(fit_candidate(method, sample, spec.split, degree))
    best = best_candidate(candidates, spec.split.rule)
    evidence = Evidence(
        vcov=estimate_vcov(best.fitted, spec.errors),
        held_out=_test(method, best.fitted),
        path=_penalty_path(method, best),
        checked=_diagnose(spec, best.fitted) if spec.diagnose else None,
    )
    points = evidence.checked.points if evidence.checked else None
    return Outcome(describe(spec, best, evidence), points, best.fitted.sample.moments)


def _test(method: Method, fitted: Fitted) -> Totals | None:
    matrix = fitted.sample.matrix
    if matrix.frame.split is None or not matrix.frame.split.held_out:
        return None
    fits = Path.of([fitted.optimum.solution])
    return method.totals(matrix, matrix.rows((HELD_OUT,)), fits, reported=True)


def _penalty_path(method: Method, best: Candidate) -> Path | None:
    if best.validated is None or not best.validated.alphas:
        return None
    return best.validated.path or method.path(best.fitted.sample, best.validated.alphas)


def _diagnose(spec: ModelSpec, fitted: Fitted) -> Checked:
    return check_residuals(
        fitted.sample.design,
        fitted.estimate,
        fitted.sample.rows,
        training_rows=fitted.totals.rows,
        precise=fitted.optimum.precise,
        penalised=spec.penalty.present,
        seed=spec.split.seed,
    )
