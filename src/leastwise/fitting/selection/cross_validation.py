"""Cross-validation, and the choice of alpha and of the degree by it.

Each candidate is fitted on every fold's training rows, and measured on the rest. With several
degrees, each gets its own best alpha, and the best of those fits is kept.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise.design.spec.model_spec import SplitSpec
from leastwise.errors import DataError
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import ModelMatrix, Sample, draw_sample, read_matrix
from leastwise.fitting.selection.fold_paths import fold_paths, shares_passes
from leastwise.fitting.selection.leave_one_out import leave_one_out
from leastwise.fitting.totals import Totals, unseen_totals
from leastwise.messages import option
from leastwise.numerics.arrays import Array, finite
from leastwise.numerics.solvers.solution import Path, Solution
from leastwise.passes.profile import profile_columns
from leastwise.passes.split import Fold

GRID_SIZE = 100


class FoldResult(NamedTuple):
    """The candidates as one fold fitted them, and their totals on the rows that it did not see."""

    fits: Path
    totals: Totals
    sample: Sample


def fit_folds(
    fitter: Fitter, matrix: ModelMatrix, folds: Iterable[Fold], fit: Callable[[Sample], Path]
) -> Iterator[FoldResult]:
    """The result of each fold that has rows to score. `fit` gives one model, or a path of them."""
    count = matrix.frame.split.fold_count if matrix.frame.split else 0
    for done, fold in enumerate(folds):
        matrix.frame.dataset.runner.monitor.passing("Cross-validating", done, count)
        sample = draw_sample(_imputed_within(matrix, fold), fold.training)
        fits = fit(sample)
        if (totals := unseen_totals(fitter.family, sample.matrix, fold.checked, fits)) is not None:
            yield FoldResult(fits, totals, sample)


def _imputed_within(matrix: ModelMatrix, fold: Fold) -> ModelMatrix:
    """The matrix with its gaps filled as the fold's training rows would, from two more passes."""
    frame = matrix.frame
    if not matrix.counts.filled:
        return matrix
    profile = profile_columns(frame.dataset.subset(fold.training), frame.plan, impute=True)[1]
    return read_matrix(frame, replace(matrix.layout, fills=profile.fills(frame.plan, frame.policy)))


@dataclass(frozen=True)
class Validated:
    """The outcome of a cross-validation. The arrays have an entry for each alpha, or just one."""

    scheme: str
    alphas: list[float]  # empty where none was to be chosen
    totals: Totals
    stderr: Array
    stalled: Array  # the folds whose fit reached no minimum
    ranks: list[int]  # of each fold's terms, where there is no penalty
    chosen: int = 0
    path: Path | None = None  # of all the training rows, if it was found on the way

    @property
    def loss(self) -> Array:
        return np.asarray(self.totals.loss / self.totals.weight)


def choose(loss: Array, stderr: Array, rule: str) -> int:
    """The best of candidates that run from simple to flexible, or the first within one error."""
    best = int(np.argmin(np.nan_to_num(loss, nan=np.inf)))
    return best if rule == "min" else int(np.argmax(loss <= loss[best] + stderr[best]))


def alpha_grid(fitter: Fitter, sample: Sample) -> list[float]:
    """Alphas from where the penalty flattens every coefficient, down to where it hardly matters."""
    columns = sample.columns
    family = fitter.family
    l1_ratio = fitter.penalty.l1_ratio
    scale = fitter.penalty.scale(columns)
    size = (columns.scale / scale)[columns.usable] if columns.usable.any() else np.ones(1)
    if l1_ratio == 0:
        at_mean = np.array([family.link.eta(float(columns.mean[-1]))])
        curvature = family.steepest or float(family.information(at_mean)[0])
        curvature *= max(columns.width / columns.rows, 1)
        top = 1e3 * curvature * size.max() ** 2
        bottom = 1e-6 * curvature * size.min() ** 2
    else:
        top = (1 + 1e-12) * fitter.largest_l1(sample) / max(l1_ratio, 1e-3) or 1.0
        wide = columns.width >= columns.rows
        bottom = top * (1e-2 if wide else 1e-4 * max(size.min() / size.max(), 1e-4))
    return [float(alpha) for alpha in np.geomspace(top, bottom, GRID_SIZE)]


def cross_validate(
    fitter: Fitter, sample: Sample, spec: SplitSpec, alphas: list[float]
) -> Validated:
    """The errors at each alpha. With none, they are those of the one fit that the fitter makes."""
    if spec.leave_one_out:
        scale = fitter.penalty.scale(sample.columns)
        pooled, stderr = leave_one_out(sample, scale, alphas or [fitter.penalty.alpha or 0.0])
        validated = Validated("leave-one-out", alphas, pooled, stderr, np.zeros(len(stderr)), [])
    else:
        validated = _by_folds(fitter, sample, alphas)
    if alphas and not np.isfinite(validated.loss).any():
        raise DataError(
            "Cross-validation gave no finite error for any alpha. Give " + option("alpha") + "."
        )
    return replace(validated, chosen=choose(validated.loss, validated.stderr, spec.rule))


def _by_folds(fitter: Fitter, whole: Sample, alphas: list[float]) -> Validated:
    split = whole.matrix.frame.split
    ranks = []
    assert split is not None
    known = {}
    if alphas and shares_passes(fitter, whole):
        known = fold_paths(fitter, whole, list(split.folds()), alphas)

    def fit(sample: Sample) -> Path:
        if alphas:
            return known.get(sample.segments) or fitter.path(sample, alphas)
        optimum = fitter.solve(sample, fitter.penalty.alpha)
        if not fitter.penalty.present:
            ranks.append(rank_of(optimum.sample, optimum.solution))
        return optimum.path

    totals = []
    stalled = np.zeros(len(alphas) or 1, int)
    for fold in fit_folds(fitter, whole.matrix, split.folds(), fit):
        totals.append(fold.totals)
        stalled += ~fold.fits.converged
    if len(totals) < 2:
        groups = whole.matrix.frame.plan.groups
        remedy = "Leave out " + option("groups") if groups else "Use " + option("split", "random")
        raise DataError(
            "Cross-validation can score too few rows, since the levels of a fold are in no other. "
            + (remedy if groups or split.scheme != "random" else "Absorb coarser effects")
            + "."
        )
    pooled = reduce(Totals.merge, totals)
    path = known.get(whole.segments)
    return Validated(split.describe(), alphas, pooled, _stderr(totals), stalled, ranks, path=path)


def rank_of(sample: Sample, solution: Solution) -> int:
    """The number of slopes that the sample settles."""
    return int(sample.columns.usable.sum()) - len(solution.dependencies)


def _stderr(folds: list[Totals]) -> Array:
    """The standard error of the mean of the folds' losses, each weighted as in the pooled loss."""
    weights = np.array([fold.weight for fold in folds])
    losses = np.array([fold.loss / fold.weight for fold in folds])
    deviations = losses - np.average(losses, axis=0, weights=weights)
    return np.asarray(
        np.sqrt(np.average(deviations**2, axis=0, weights=weights) / (len(folds) - 1))
    )


@dataclass(frozen=True)
class Candidate:
    """The fit at one degree, and how it fared under cross-validation, if there was any."""

    degree: int
    fitted: Fitted
    validated: Validated | None
    judge: Fitter  # whose loss the folds were scored by
    rivals: dict[int, float | None] = field(default_factory=dict)  # the loss of each degree tried


def fit_candidate(
    fitter: Fitter, sample: Sample, spec: SplitSpec, degree: int, judge: Fitter | None = None
) -> Candidate:
    """The fit at the given alpha, or at the one that cross-validation chooses.

    A loss may rest on an estimate, such as theta. Losses compare only at one value of it, so the
    first candidate's `judge` serves the rest.
    """
    if fitter.penalty.chooses_alpha:
        alphas = alpha_grid(fitter, sample)
        judge = judge or fitter.calibrated(sample, alphas[len(alphas) // 2])
        alphas = alphas if judge is fitter else alpha_grid(judge, sample)
        validated = cross_validate(judge, sample, spec, alphas)
        return Candidate(degree, fitter.fit(sample, alphas[validated.chosen]), validated, judge)
    fitted = fitter.fit(sample, fitter.penalty.alpha)
    judge = judge or replace(fitter, family=fitted.family)
    if not spec.cross_validates:
        return Candidate(degree, fitted, None, judge)
    if fitted.absorption is None:  # each fold drops levels of its own
        sample = fitted.sample
    return Candidate(degree, fitted, cross_validate(judge, sample, spec, []), judge)


def best_candidate(candidates: list[Candidate], rule: str) -> Candidate:
    """The candidate with the best cross-validated loss, among some of rising degree."""
    if len(candidates) == 1:
        return candidates[0]
    outcomes = [each.validated for each in candidates if each.validated is not None]
    loss = np.array([each.loss[each.chosen] for each in outcomes])
    stderr = np.array([each.stderr[each.chosen] for each in outcomes])
    rivals = {each.degree: finite(value) for each, value in zip(candidates, loss, strict=True)}
    return replace(candidates[choose(loss, stderr, rule)], rivals=rivals)
