"""From a table and options to a Fit record. Read this file first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from leastwise.fitting.census import Census, take_census
from leastwise.fitting.describe import Candidate, add_validation, describe
from leastwise.fitting.diagnostics import diagnose
from leastwise.fitting.options import Options
from leastwise.fitting.planner import plan_study
from leastwise.fitting.ranges import check_estimate
from leastwise.fitting.record import (
    Fit,
    finite,
)
from leastwise.fitting.residuals import Points
from leastwise.fitting.runner import Monitor, Runner, one_blas_thread
from leastwise.fitting.solve import solve_training
from leastwise.fitting.study import Study
from leastwise.fitting.validation import alpha_grid, choose, cross_validate
from leastwise.numerics.moments import Moments
from leastwise.tables.table import Table


class Outcome(NamedTuple):
    fit: Fit
    points: Points | None  # a sample of rows to plot, if the fit was diagnosed
    study: Study


@contextmanager
def running(options: Options, monitor: Monitor | None = None) -> Iterator[Runner]:
    if options.scheduler is None:
        runner = Runner(options.threads, monitor or Monitor())
    else:
        from leastwise.fitting.cluster import ClusterRunner

        runner = ClusterRunner(options.scheduler, options.threads, monitor or Monitor())
    try:
        with one_blas_thread():
            yield runner
    finally:
        runner.close()


def fit_table(
    table: Table,
    options: Options,
    runner: Runner,
    na_values: tuple[str, ...] | None = None,
    prior: Moments | None = None,
) -> Outcome:
    census = take_census(table, options, runner, na_values)
    candidates = [_fit_degree(census, degree, prior) for degree in options.degrees]
    best = candidates[0]
    losses = {}
    if len(candidates) > 1:
        scored = [(v.loss[v.chosen], v.stderr[v.chosen]) for c in candidates if (v := c.validated)]
        loss, stderr = np.array(scored).T
        best = candidates[choose(loss, stderr, options.rule)]
        losses = dict(zip(options.degrees, map(finite, loss), strict=True))
    fit = describe(best)
    if best.validated is not None:
        add_validation(fit.result, best, best.validated, losses)
    points = diagnose(fit, best.study.training.rows, options.seed) if options.diagnose else None
    return Outcome(fit, points, best.study)


def _fit_degree(census: Census, degree: int, prior: Moments | None) -> Candidate:
    options, study = census.options, plan_study(census, degree, prior=prior)
    alpha, validated = options.alpha, None
    if options.chooses_alpha:
        validated = cross_validate(study, alpha_grid(study.training))
        alpha = validated.alphas[validated.chosen]
    study, estimate = solve_training(study, degree, alpha)
    check_estimate(estimate)
    if validated is None and (options.folds or options.cv):
        validated = cross_validate(study, [])
    return Candidate(degree, study, alpha, estimate, validated)
