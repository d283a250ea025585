"""Cross-validation: the error of each candidate on rows that it has not seen, and the choice."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from leastwise.errors import DataError
from leastwise.fitting.leave_one_out import leave_one_out
from leastwise.fitting.likelihood import Likelihood
from leastwise.fitting.scores import Totals, totals
from leastwise.fitting.solve import path, solve
from leastwise.fitting.study import Sample, Study
from leastwise.fitting.survey import take_survey
from leastwise.numerics.arrays import Array
from leastwise.solvers import least_squares
from leastwise.solvers.solution import Path, Solution

GRID_SIZE = 100


@dataclass(frozen=True)
class Validated:
    scheme: str
    alphas: list[float]
    totals: Totals
    stderr: Array
    stalled: Array  # for each alpha, the folds whose fit reached no minimum
    ranks: list[int]  # of each fold's terms, where there is no penalty
    chosen: int = 0

    @property
    def loss(self) -> Array:
        return np.asarray(self.totals.loss / self.totals.weight)


def choose(loss: Array, stderr: Array, rule: str) -> int:
    """The best of candidates that run from simple to flexible, or the first within one error."""
    best = int(np.argmin(np.nan_to_num(loss, nan=np.inf)))
    return best if rule == "min" else int(np.argmax(loss <= loss[best] + stderr[best]))


def alpha_grid(sample: Sample) -> list[float]:
    """From where the penalty flattens every coefficient, down to where it hardly matters."""
    study, columns = sample.study, sample.columns
    scale, share = sample.penalty(None).scale, study.options.l1_share
    wide = columns.width >= columns.rows
    size = (columns.scale / scale)[columns.usable] if columns.usable.any() else np.ones(1)
    if share == 0:
        curvature = study.family.steepest * max(columns.width / columns.rows, 1)
        top, bottom = 1e3 * curvature * size.max() ** 2, 1e-6 * curvature * size.min() ** 2
    else:
        if study.family.squared_error:
            largest = least_squares.largest_l1(sample.problem, scale)
        else:
            largest = Likelihood(sample).largest_l1(scale)
        top = (1 + 1e-12) * largest / columns.weight / max(share, 1e-3) or 1.0
        bottom = top * (1e-2 if wide else 1e-4 * max(size.min() / size.max(), 1e-4))
    return [float(alpha) for alpha in np.geomspace(top, bottom, GRID_SIZE)]


def _fold_study(study: Study, training: tuple[int, ...]) -> Study:
    """Imputation is learned inside the fold, which costs the fold passes of its own."""
    census = study.census
    if not census.count().filled:
        return study
    survey = take_survey(census.rows.only(training), census.plan, impute=True)[1]
    return replace(study, fills=survey.fills(census.plan))


def cross_validate(study: Study, alphas: list[float]) -> Validated:
    """With no alphas, the one fit that the options describe is refitted by its own solver."""
    options = study.options
    if options.cv == "loo":
        pooled, stderr = leave_one_out(study.training, alphas or [options.alpha or 0.0])
        validated = Validated("leave-one-out", alphas, pooled, stderr, np.zeros(len(stderr)), [])
    else:
        validated = _by_folds(study, alphas)
    if alphas and not np.isfinite(validated.loss).any():
        raise DataError("Cross-validation gave no finite error for any alpha. Give --alpha.")
    return replace(validated, chosen=choose(validated.loss, validated.stderr, options.rule))


def _by_folds(study: Study, alphas: list[float]) -> Validated:
    split, options = study.census.split, study.options
    assert split is not None
    folds, ranks, stalled = [], [], np.zeros(len(alphas) or 1, int)
    for done, (training, fold) in enumerate(split.pairs()):
        study.rows.runner.monitor.passing("Cross-validating", done, split.folds)
        own = _fold_study(study, training)
        sample = Sample(own, training)
        if alphas:
            fits = path(sample, alphas)
        else:
            solution = solve(sample, options.alpha).solution
            fits = Path.of([solution])
            ranks += [] if options.penalised else [rank_of(sample, solution)]
        scored = totals(Sample(own, (fold,)), fits)
        assert scored is not None
        folds.append(scored)
        stalled += ~fits.converged
    pooled = reduce(Totals.merge, folds)
    return Validated(split.describe(), alphas, pooled, _stderr(folds), stalled, ranks)


def rank_of(sample: Sample, solution: Solution) -> int:
    return int(sample.columns.usable.sum()) - len(solution.dependencies)


def _stderr(folds: list[Totals]) -> Array:
    """Of the mean of the folds' losses, each weighted as in the pooled loss."""
    weights = np.array([fold.weight for fold in folds])
    losses = np.array([fold.loss / fold.weight for fold in folds])
    deviations = losses - np.average(losses, axis=0, weights=weights)
    return np.asarray(
        np.sqrt(np.average(deviations**2, axis=0, weights=weights) / (len(folds) - 1))
    )
