"""A pass over the residuals: their moments, their order, and a bounded sample of them to plot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.estimation.estimate import Estimate
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.split import scramble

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


def working(estimate: Estimate, batch: Batch) -> Working:
    """The working residuals and weights; for least squares, the ordinary ones."""
    scores = estimate.scores(batch)
    eta = estimate.linear_predictor(batch.x)
    return Working(eta, scores.residual / scores.information, scores.information)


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
    """Sums over the standardised Pearson residuals of consecutive rows, and some of the rows."""

    powers: Array  # sums of the 0th to 4th powers of the scaled residuals
    absolute: float
    weight: float
    steps: float  # the sum of squared differences between neighbours
    ends: tuple[float, float]
    least_y: float
    points: Points

    def merge(self, other: Residuals) -> Residuals:
        """With the rows that come next."""
        return Residuals(
            powers=self.powers + other.powers,
            absolute=self.absolute + other.absolute,
            weight=self.weight + other.weight,
            steps=self.steps + other.steps + (other.ends[0] - self.ends[1]) ** 2,
            ends=(self.ends[0], other.ends[1]),
            least_y=min(self.least_y, other.least_y),
            points=_thinned(np.concatenate([self.points, other.points])),
        )


def examine(
    design: Design, estimate: Estimate, bread_root: Array | None, seed: int, batch: Batch
) -> Residuals:
    """The residuals of one batch; with a `bread_root`, their leverage and influence too."""
    eta, residual, weights = working(estimate, batch)
    scaled = np.sqrt(weights) * residual / (estimate.scale or 1.0)
    points = np.zeros(len(eta), [(field, float) for field in _FIELDS])
    key = int(np.random.SeedSequence([seed, batch.part]).generate_state(1, np.uint64)[0])
    points["lot"] = scramble(batch.origin, key)
    points["part"], points["row"] = batch.part, batch.origin
    points["y"], points["weight"] = batch.y, batch.weights_or_ones
    points["fitted"], points["residual"] = estimate.family.link.mean(eta), scaled
    if len(design.inputs) == 1 and design.inputs[0].levels is None:
        points["input"] = batch.block.numbers(design.inputs[0].name)
    if bread_root is not None:
        leverage = weights * batch.x.variances(bread_root, estimate.predictor.shift)
        slack = np.where(leverage < 1 - 1e-10, 1 - leverage, np.inf)
        points["leverage"], points["residual"] = leverage, scaled / np.sqrt(slack)
        points["cook"] = points["residual"] ** 2 * leverage / slack / max(bread_root.shape[1], 1)
    squares = scaled * scaled
    powers = [len(eta), scaled.sum(), squares.sum(), squares @ scaled, squares @ squares]
    return Residuals(
        powers=np.array(powers),
        absolute=float(np.abs(batch.y - points["fitted"]) @ points["weight"]),
        weight=float(points["weight"].sum()),
        steps=float(np.square(np.diff(scaled)).sum()),
        ends=(float(scaled[0]), float(scaled[-1])),
        least_y=float(batch.y.min()),
        points=_thinned(points),
    )
