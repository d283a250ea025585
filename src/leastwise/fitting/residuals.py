"""A pass over the residuals: their moments, their order, and a bounded sample of them to plot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.fitting.record import Fit, Predictor
from leastwise.fitting.rows import Batch
from leastwise.fitting.split import scramble
from leastwise.numerics.arrays import Array
from leastwise.solvers.families import FAMILIES, Family

SAMPLE_ROWS = 2000
_EXTREME_ROWS = 25

# A record array with these fields. `lot` is a row's seeded draw; `input` is its value of the
# model's first input, for a model that has only one.
Points = Array
_FIELDS = ("lot", "part", "row", "y", "fitted", "residual", "leverage", "cook", "input", "weight")


class Working(NamedTuple):
    """A batch as the weighted least-squares problem that the fit solves."""

    eta: Array
    residual: Array
    weights: Array


def working(family: Family, predictor: Predictor, batch: Batch) -> Working:
    eta = predictor.level + batch.x.dot(predictor.coef, predictor.shift)
    _, residual, curvature = family.expand(eta, batch.y)
    return Working(eta, residual / curvature, batch.weights_or_ones * curvature)


def fair_sample(points: Points) -> Points:
    """The random rows alone, without those that were kept for being extreme."""
    return np.asarray(points[np.argsort(points["lot"])[:SAMPLE_ROWS]])


def _thinned(points: Points) -> Points:
    if len(points) <= SAMPLE_ROWS:
        return points
    keep = [np.argpartition(points["lot"], SAMPLE_ROWS)[:SAMPLE_ROWS]]
    for field in ("cook", "residual", "leverage"):
        keep.append(np.argpartition(-np.abs(points[field]), _EXTREME_ROWS)[:_EXTREME_ROWS])
    return np.asarray(points[np.unique(np.concatenate(keep))])


@dataclass(frozen=True)
class Residuals:
    powers: Array  # sums of the 0th to 4th powers of the scaled residuals
    absolute: float
    weight: float
    steps: float  # the sum of squared differences between neighbours
    ends: tuple[float, float]
    points: Points

    def merge(self, other: Residuals) -> Residuals:
        return Residuals(
            self.powers + other.powers,
            self.absolute + other.absolute,
            self.weight + other.weight,
            self.steps + other.steps + (other.ends[0] - self.ends[1]) ** 2,
            (self.ends[0], other.ends[1]),
            _thinned(np.concatenate([self.points, other.points])),
        )


def examine(fit: Fit, basis: Array | None, deviation: float, seed: int, batch: Batch) -> Residuals:
    family, inputs = FAMILIES[fit.result.family], fit.design.inputs
    eta, residual, weights = working(family, fit.predictor, batch)
    scaled = np.sqrt(weights) * residual / deviation
    points = np.zeros(len(eta), [(field, float) for field in _FIELDS])
    key = int(np.random.SeedSequence([seed, batch.part]).generate_state(1, np.uint64)[0])
    points["lot"], points["part"], points["row"] = (
        scramble(batch.origin, key),
        batch.part,
        batch.origin,
    )
    points["y"], points["fitted"], points["residual"] = batch.y, family.mean(eta), scaled
    points["weight"] = batch.weights_or_ones
    if len(inputs) == 1 and inputs[0].levels is None:
        points["input"] = batch.block.numbers(inputs[0].name)
    if basis is not None:
        leverage = points["leverage"] = weights * batch.x.variances(basis, fit.predictor.shift)
        slack = np.where(leverage < 1 - 1e-10, 1 - leverage, np.inf)
        points["residual"] = scaled / np.sqrt(slack)
        points["cook"] = points["residual"] ** 2 * leverage / slack / max(basis.shape[1], 1)
    squares = scaled * scaled
    return Residuals(
        np.array([len(eta), scaled.sum(), squares.sum(), squares @ scaled, squares @ squares]),
        float(np.abs(batch.y - points["fitted"]) @ points["weight"]),
        float(points["weight"].sum()),
        float(np.square(np.diff(scaled)).sum()),
        (float(scaled[0]), float(scaled[-1])),
        _thinned(points),
    )
