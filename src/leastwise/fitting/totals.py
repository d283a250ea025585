"""The errors of fits on some rows: sums that merge, and the metrics that follow from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.held_out import as_predicted, is_judged
from leastwise.fitting.sample.model_matrix import ModelMatrix, Sample
from leastwise.numerics.arrays import Array, finite
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers.solution import Path, Solution
from leastwise.passes.batches import Batch, runs_of
from leastwise.passes.dataset import Dataset

# Up to this many rows the AUC is exact; past it, scores within 1 part in 4,000 count as ties.
EXACT_RANKS = 200_000
_ROW_BITS = np.uint64((1 << 40) - 1)
_ETA_CELLS = 1 << 19


@dataclass(frozen=True)
class Totals:
    """Weighted sums over rows. The arrays have an entry for each fit."""

    rows: int
    weight: float
    mean: Any  # of the target; for several classes, the share of each
    variation: float  # the sum of squares about the mean
    loss: Array
    sums: dict[str, Array]  # of `Family.row_metrics`
    # These are for a fit that is reported, and stay empty in cross-validation.
    pearson: float = 0.0
    likelihood_constant: float = 0.0
    null_deviance: float = 0.0
    ranks: Array | None = None  # a column for each score: itself, and each class's weight there
    uncentred: bool = False  # whether R^2 compares with zero, as it does without an intercept

    @property
    def total_squares(self) -> float:
        """The sum of squares that R^2 compares with."""
        return self.variation + (self.weight * self.mean**2 if self.uncentred else 0.0)

    def merge(self, other: Totals) -> Totals:
        """The totals of both sets of rows."""
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        between = float(np.sum(gap * gap)) * self.weight * other.weight / weight
        ranks = None
        if self.ranks is not None and other.ranks is not None:
            score, no, yes = np.hstack([self.ranks, other.ranks])
            order = score.argsort(kind="stable")  # which is quick for two sorted runs
            ranks = _ranked(score, order, no, yes)
        return Totals(
            rows=self.rows + other.rows,
            weight=weight,
            mean=self.mean + gap * other.weight / weight,
            variation=self.variation + other.variation + between,
            loss=self.loss + other.loss,
            sums={name: sums + other.sums[name] for name, sums in self.sums.items()},
            pearson=self.pearson + other.pearson,
            likelihood_constant=self.likelihood_constant + other.likelihood_constant,
            null_deviance=self.null_deviance + other.null_deviance,
            ranks=ranks,
        )

    def metrics(self, family: Family, fit: int = 0) -> dict[str, float | None]:
        """The metrics of one of the fits, by their names in JSON."""
        squares = self.sums["mse"][fit]
        metrics = {
            "mse": squares / self.weight,
            "rmse": math.sqrt(squares / self.weight),
            "r2": 1 - squares / self.total_squares if self.total_squares > 0 else None,
            family.loss_name: self.loss[fit] / self.weight,
        }
        metrics |= {name: sums[fit] / self.weight for name, sums in self.sums.items()}
        if self.ranks is not None:
            _, no, yes = self.ranks
            metrics["auc"] = yes @ (np.cumsum(no) - no / 2) / (yes.sum() * no.sum())
        return {name: finite(value) for name, value in metrics.items()}


@dataclass(frozen=True)
class AbsorbedPath(Path):
    """Fits with absorbed or random effects, which score rows by a design of their own."""

    design: Design  # with the levels that they know, and the values of any random effects
    shift: Array
    effects: Array | None = None  # the absorbed ones: levels x fits

    @classmethod
    def of_effects(cls, path: Path, sample: Sample, design: Design, effects: Array) -> AbsorbedPath:
        """The path of fits to a sample, with the values of the design's levels at each."""
        assert design.effects is not None
        design = structs.replace(design, effects=structs.replace(design.effects, values=None))
        return cls(
            path.coef, path.anchor, path.converged, design, sample.layout.shift[:-1], effects
        )


def unseen_totals(
    family: Family, matrix: ModelMatrix, segment: int, fits: Path, reported: bool = False
) -> Totals | None:
    """The totals of fits on a fold, or on the held-out rows. None if no row can be scored."""
    rows = matrix.rows((segment,))
    predictor = LinearPredictor(matrix.layout.shift[:-1], fits.coef, fits.anchor.hi)
    if isinstance(fits, AbsorbedPath):
        rows = rows.encoded(fits.design)
        predictor = replace(predictor, shift=fits.shift, effects=fits.effects)
    elif is_judged(matrix, rows):
        rows = as_predicted(rows, predictor)
    elif family.quadratic and not (matrix.layout.wide or matrix.layout.design.groupings):
        moments = matrix.moments((segment,))
        return None if moments is None else _of_moments(moments, fits)
    return measure(rows, family, predictor, sum(matrix.counts.kept), reported)


def training_totals(
    family: Family,
    sample: Sample,
    solution: Solution,
    predictor: LinearPredictor,
    residual_squares: float | None,
    null_anchor: float | Array | None,
) -> Totals:
    """The totals of a fit on its own rows. Least squares needs no pass for them."""
    totals: Totals | None
    fits = Path.of([solution])
    if family.quadratic and sample.moments is not None:
        totals = _of_moments(sample.moments, fits)
    else:
        predictor = replace(predictor, coef=fits.coef, anchor=fits.anchor.hi)
        table_rows = (
            sample.columns.rows if sample.design.effects else sum(sample.matrix.counts.kept)
        )
        totals = measure(
            sample.rows_for_iterating, family, predictor, table_rows, True, null_anchor
        )
    assert totals is not None
    if residual_squares is not None:
        exact = np.array([residual_squares])
        totals = replace(totals, loss=exact, sums={"mse": exact}, pearson=residual_squares)
    return replace(totals, uncentred=family.quadratic and not sample.design.has_constant)


def _of_moments(moments: Moments, fits: Path) -> Totals:
    """The squared errors of fits, from the Gram matrix of the rows."""
    squares = moments.dense[-2, -2]
    total = moments.dense[-2, -1]
    weight = moments.dense[-1, -1]
    variation = float((squares - total * total / weight).hi)
    errors = moments.squared_errors(fits.coef, fits.anchor)
    return Totals(
        rows=moments.rows,
        weight=moments.weight,
        mean=float(total.hi / weight.hi + moments.shift[-1]),
        variation=variation if variation > moments.noise * squares.hi else 0.0,
        loss=errors,
        sums={"mse": errors},
        pearson=float(errors[0]),
        likelihood_constant=moments.log_weights,
    )


def measure(
    rows: Dataset,
    family: Family,
    fits: LinearPredictor,
    table_rows: int,
    reported: bool,
    null_anchor: float | Array | None = None,
) -> Totals | None:
    """The totals from one pass; None if no row can be scored. A `reported` fit must be alone."""
    task = partial(_measure, family, fits, reported, null_anchor, table_rows > EXACT_RANKS)
    if family.by_class:  # a path of penalties has a column of eta for each fit and class
        task = partial(_in_runs, task, max(_ETA_CELLS // np.size(fits.anchor), 1))
    return rows.reduce_and_count(task, Totals.merge, "Scoring")[1]


def _in_runs(task: Callable[[Batch], Totals], height: int, batch: Batch) -> Totals:
    return reduce(Totals.merge, map(task, runs_of(batch, height)))


def _measure(
    family: Family,
    fits: LinearPredictor,
    reported: bool,
    null_anchor: float | Array | None,
    binned: bool,
    batch: Batch,
) -> Totals:
    eta = fits(batch.x, family.link.tolerance)
    y = batch.y
    weights = batch.weights
    totals = totals_at(family, eta, y, weights)
    if not reported:
        return totals
    eta = eta if family.by_class else np.ascontiguousarray(eta[:, 0])
    family = family.at_weights(weights)
    weights = batch.weights_or_ones
    ranked = "auc" in family.metrics
    return replace(
        totals,
        pearson=float(family.pearson(eta, y) @ weights),
        likelihood_constant=family.likelihood_constant(y, weights),
        null_deviance=0.0 if null_anchor is None else null_deviance(family, null_anchor, batch),
        ranks=ranks_of(eta - fits.anchor * binned, y, weights, binned) if ranked else None,
    )


def ranks_of(score: Array, y: Array, weights: Array, binned: bool) -> Array:
    """The `Totals.ranks` of some rows of two classes."""
    if binned:  # the cleared bits carry each row's number through a plain sort, which is quick
        score = _binned(score)
        numbered = (score.view(np.uint64) | np.arange(len(y), dtype=np.uint64)).view(float)
        order = (np.sort(numbered).view(np.uint64) & _ROW_BITS).view(np.int64)
    else:
        order = score.argsort()
    return _ranked(score, order, weights * (1 - y), weights * y)


def totals_at(family: Family, eta: Array, y: Array, weights: Array | None) -> Totals:
    """The totals of some rows, where `eta` has a column for each fit."""
    weights = np.ones(len(y)) if weights is None else weights
    family = family.at_weights(weights[:, None])
    outcomes = family.outcomes(y)
    mean = weights @ outcomes / weights.sum()
    return Totals(
        rows=len(y),
        weight=float(weights.sum()),
        mean=mean,
        variation=float(np.sum(weights @ (outcomes - mean) ** 2)),
        loss=weights @ family.deviance(eta, y[:, None]) * family.loss_per_deviance,
        sums={name: weights @ each for name, each in family.row_metrics(eta, y[:, None]).items()},
    )


def null_deviance(family: Family, anchor: float | Array, batch: Batch) -> float:
    """The deviance of a batch under the model with no slopes."""
    if family.has_classes and batch.x.offset is None:  # the rows of a class then lose alike
        totals = np.bincount(batch.y.astype(np.intp), batch.weights)
        eta = np.broadcast_to(anchor, (len(totals), *np.shape(anchor)))
        return float(family.deviance(eta, np.arange(len(totals), dtype=np.float64)) @ totals)
    eta = np.broadcast_to(anchor, (len(batch.y), *np.shape(anchor)))
    eta = eta if batch.x.offset is None else (eta.T + batch.x.offset).T
    return float(family.deviance(eta, batch.y) @ batch.weights_or_ones)


def _binned(values: Array) -> Array:
    """Each value with all but 12 bits of its fraction cleared."""
    bits = np.clip(values, -1e300, 1e300).view(np.uint64)
    return np.asarray((bits & ~_ROW_BITS).view(float))


def _ranked(score: Array, order: Array, no: Array, yes: Array) -> Array:
    """The distinct scores, with the weight of each class there. `order` sorts the scores."""
    score = score.take(order)
    is_new = np.concatenate(([True], score[1:] != score[:-1]))
    places = np.cumsum(is_new) - 1
    return np.array([score[is_new], *(np.bincount(places, each.take(order)) for each in (no, yes))])
