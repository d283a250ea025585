"""The error of each candidate on rows that it has not seen, and the choice among them."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from leastwise.errors import DataError
from leastwise.estimation.method import Method
from leastwise.estimation.model_matrix import Sample
from leastwise.estimation.totals import Totals
from leastwise.numerics.arrays import Array
from leastwise.selection.folds import fit_folds
from leastwise.selection.leave_one_out import leave_one_out
from leastwise.solvers.solution import Path, Solution
from leastwise.spec.model_spec import SplitSpec

GRID_SIZE = 100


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


def alpha_grid(method: Method, sample: Sample) -> list[float]:
    """From where the penalty flattens every coefficient, down to where it hardly matters."""
    columns, family, l1_ratio = sample.columns, method.family, method.penalty.l1_ratio
    scale = method.penalty.scale(columns)
    size = (columns.scale / scale)[columns.usable] if columns.usable.any() else np.ones(1)
    if l1_ratio == 0:
        at_mean = np.array([family.link.eta(float(columns.mean[-1]))])
        curvature = family.steepest or float(family.information(at_mean)[0])
        curvature *= max(columns.width / columns.rows, 1)
        top, bottom = 1e3 * curvature * size.max() ** 2, 1e-6 * curvature * size.min() ** 2
    else:
        largest = method.largest_l1(sample, scale)
        top = (1 + 1e-12) * largest / columns.weight / max(l1_ratio, 1e-3) or 1.0
        wide = columns.width >= columns.rows
        bottom = top * (1e-2 if wide else 1e-4 * max(size.min() / size.max(), 1e-4))
    return [float(alpha) for alpha in np.geomspace(top, bottom, GRID_SIZE)]


def cross_validate(
    method: Method, sample: Sample, spec: SplitSpec, alphas: list[float]
) -> Validated:
    """With no alphas, the one fit that the method describes is refitted by its own solver."""
    if spec.leave_one_out:
        scale = method.penalty.scale(sample.columns)
        pooled, stderr = leave_one_out(sample, scale, alphas or [method.penalty.alpha or 0.0])
        validated = Validated("leave-one-out", alphas, pooled, stderr, np.zeros(len(stderr)), [])
    else:
        validated = _by_folds(method, sample, alphas)
    if alphas and not np.isfinite(validated.loss).any():
        raise DataError("Cross-validation gave no finite error for any alpha. Give --alpha.")
    return replace(validated, chosen=choose(validated.loss, validated.stderr, spec.rule))


def _by_folds(method: Method, whole: Sample, alphas: list[float]) -> Validated:
    split, ranks = whole.matrix.frame.split, []
    assert split is not None
    known = method.paths_together(whole, list(split.folds()), alphas) if alphas else {}

    def fit(sample: Sample) -> Path:
        if alphas:
            return known.get(sample.segments) or method.path(sample, alphas)
        solution = method.solve(sample, method.penalty.alpha).solution
        if not method.penalty.present:
            ranks.append(rank_of(sample, solution))
        return Path.of([solution])

    totals, stalled = [], np.zeros(len(alphas) or 1, int)
    for fold in fit_folds(method, whole.matrix, split.folds(), fit):
        totals.append(fold.totals)
        stalled += ~fold.fits.converged
    pooled = reduce(Totals.merge, totals)
    path = known.get(whole.segments)
    return Validated(split.describe(), alphas, pooled, _stderr(totals), stalled, ranks, path=path)


def rank_of(sample: Sample, solution: Solution) -> int:
    """The number of slopes that the sample settles."""
    return int(sample.columns.usable.sum()) - len(solution.dependencies)


def _stderr(folds: list[Totals]) -> Array:
    """Of the mean of the folds' losses, each weighted as in the pooled loss."""
    weights = np.array([fold.weight for fold in folds])
    losses = np.array([fold.loss / fold.weight for fold in folds])
    deviations = losses - np.average(losses, axis=0, weights=weights)
    return np.asarray(
        np.sqrt(np.average(deviations**2, axis=0, weights=weights) / (len(folds) - 1))
    )
