"""How well fits predict a sample of rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.fitting.record import Scores, finite
from leastwise.fitting.rows import Batch
from leastwise.fitting.study import Sample
from leastwise.numerics.arrays import Array
from leastwise.solvers.families import Family
from leastwise.solvers.solution import Path

# Up to this many rows the AUC is exact; past it, scores within 1 part in 4,000 count as ties.
_EXACT_RANKS = 200_000
_BIN_SHIFT = np.uint64(40)


@dataclass(frozen=True)
class Totals:
    """Weighted sums over rows. The arrays have an entry for each fit."""

    rows: int
    weight: float
    mean: float
    variation: float
    loss: Array
    squared: Array
    correct: Array
    ranks: Array | None = None  # a column for each score: itself, and each class's weight there

    def merge(self, other: Totals) -> Totals:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = gap * gap * self.weight * other.weight / weight
        both = self.ranks is not None and other.ranks is not None
        return Totals(
            self.rows + other.rows,
            weight,
            self.mean + gap * other.weight / weight,
            self.variation + other.variation + between,
            self.loss + other.loss,
            self.squared + other.squared,
            self.correct + other.correct,
            _ranked(*np.hstack([self.ranks, other.ranks])) if both else None,  # type: ignore[list-item]
        )

    def scores(self, family: Family, fit: int = 0) -> Scores:
        mse = float(self.squared[fit] / self.weight)
        r2 = 1 - self.squared[fit] / self.variation if self.variation > 0 else None
        scores = {"mse": mse, "rmse": math.sqrt(mse), "r2": r2}
        if not family.squared_error:
            scores[family.loss_name] = self.loss[fit] / self.weight
        if family.binary:
            scores["accuracy"] = self.correct[fit] / self.weight
        if self.ranks is not None:
            _, no, yes = self.ranks
            scores["auc"] = yes @ (np.cumsum(no) - no / 2) / (yes.sum() * no.sum())
        return {name: finite(value) for name, value in scores.items()}


def _ranked(score: Array, no: Array, yes: Array) -> Array:
    distinct, places = np.unique(score, return_inverse=True)
    return np.array([distinct, np.bincount(places, no), np.bincount(places, yes)])


def _totals(family: Family, shift: Array, fits: Path, ranks: str, batch: Batch) -> Totals:
    eta = batch.x.dot(fits.coef, shift, family.tolerance) + fits.level.hi
    y, weights = batch.y, batch.weights_or_ones
    mean = float(y @ weights / weights.sum())
    totals = Totals(
        len(y),
        float(weights.sum()),
        mean,
        float((y - mean) ** 2 @ weights),
        weights @ family.loss(eta, y[:, None]),
        weights @ (y[:, None] - family.mean(eta)) ** 2,
        weights @ ((eta >= 0) == y[:, None]),
    )
    if not ranks:
        return totals
    score = np.ascontiguousarray(eta[:, 0])
    if ranks == "binned":  # keep 12 bits of each score's distance from the fit's level
        score = ((score - fits.level.hi[0]).view(np.uint64) >> _BIN_SHIFT << _BIN_SHIFT).view(float)
    return replace(totals, ranks=_ranked(score, weights * (1 - y), weights * y))


def totals(sample: Sample, fits: Path, with_auc: bool = False) -> Totals | None:
    """None when the sample has no row that can be scored."""
    study = sample.study
    if study.family.squared_error and not study.wide:
        return _from_moments(sample, fits) if sample.segments[0] in study.summaries else None
    ranks = ""
    if with_auc and study.family.binary:
        ranks = "exact" if sum(study.census.count().kept) <= _EXACT_RANKS else "binned"
    task = partial(_totals, study.family, study.shift, fits, ranks)
    if sample is study.training and not study.wide:
        return sample.rows_for_iterating.reduce(task, Totals.merge, "Scoring")
    return sample.rows.counted(task, Totals.merge, "Scoring")[1]


def _from_moments(sample: Sample, fits: Path) -> Totals:
    moments = sample.moments
    squares, total, weight = (moments.dense[i, j] for i, j in ((-2, -2), (-2, -1), (-1, -1)))
    variation = float((squares - total * total / weight).hi)
    variation *= variation > moments.noise * squares.hi
    mean = float(total.hi / weight.hi + moments.shift[-1])
    squared = moments.squared_errors(fits.coef, fits.level)
    return Totals(moments.rows, moments.weight, mean, variation, squared, squared, 0 * squared)
