"""A pass over the residuals: their moments, their order, and a bounded sample of them to plot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.fitting.estimate import Estimate
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.tables.cells.labels import labels_in

SAMPLE_ROWS = 2000
_EXTREME_ROWS = 25
_WATCHED_SLOPES = 40

# A record array with these fields. `lot` is a row's seeded random draw. `input` is its value in
# the model's first column of dates or, if the model has a single numeric input, in that column.
Points = Array
_FIELDS = ("lot", "part", "row", "y", "fitted", "residual", "leverage", "cook", "input", "weight")


class Working(NamedTuple):
    """A batch as the weighted least-squares problem that the fit solves."""

    eta: Array
    residual: Array
    weights: Array


class Hat(NamedTuple):
    """The hat matrix, as a root: a row's leverage is its weight times |[1, x - shift] @ root|^2."""

    root: Array
    trace: float  # the sum of all leverages: the coefficients, less what smoothing took


def working(estimate: Estimate, batch: Batch) -> Working:
    """The working residuals and weights; for least squares, the ordinary ones."""
    scores = estimate.scores(batch)
    eta = estimate.linear_predictor(batch.x)
    return Working(eta, scores.residual / scores.information, scores.information)


def date_input(design: Design) -> str | None:
    """The first column that the model reads as dates."""
    return next((each.name for each in design.inputs if each.form == "date"), None)


def fair_sample(points: Points) -> Points:
    """The random rows alone, without those that were kept for being extreme."""
    return np.asarray(points[np.argsort(points["lot"])[:SAMPLE_ROWS]])


def _thinned(points: Points) -> Points:
    """A random sample of the points, and those most extreme in influence, residual or leverage."""
    if len(points) <= SAMPLE_ROWS:
        return points
    keep = [np.argpartition(points["lot"], SAMPLE_ROWS)[:SAMPLE_ROWS]]
    for field in ("cook", "residual", "leverage"):
        keep.append(np.argpartition(-np.abs(points[field]), _EXTREME_ROWS)[:_EXTREME_ROWS])
    return np.asarray(points[np.unique(np.concatenate(keep))])


class TargetValues(NamedTuple):
    """The range and kind of the target's values, which tell what family would suit it."""

    least: float
    greatest: float
    whole: bool
    two_valued: bool

    @classmethod
    def of(cls, y: Array) -> TargetValues:
        """The range and kind of these values."""
        low = float(y.min())
        high = float(y.max())
        return cls(low, high, bool(np.all(y == np.rint(y))), bool(np.all((y == low) | (y == high))))

    def merge(self, other: TargetValues) -> TargetValues:
        """The range and kind of both sets of values together."""
        ends = {self.least, self.greatest, other.least, other.greatest}
        two_valued = self.two_valued and other.two_valued and len(ends) <= 2
        return TargetValues(min(ends), max(ends), self.whole and other.whole, two_valued)


@dataclass(frozen=True)
class Residuals:
    """Sums over the standardised Pearson residuals of consecutive rows, and some of the rows."""

    powers: Array  # sums of the 0th to 4th powers of the scaled residuals
    absolute: float
    weight: float
    steps: float  # the sum of squared differences between neighbours
    across: Array  # the sum, and sum of squares, of products of neighbours in different clusters
    variances: Array  # the first slopes' variances: classical in row 0, and HC2 in row 1
    ends: tuple[float, float]  # the first and the last scaled residual
    target: TargetValues
    points: Points

    def merge(self, other: Residuals) -> Residuals:
        """The sums of these rows together with `other`, whose rows come next."""
        return Residuals(
            powers=self.powers + other.powers,
            absolute=self.absolute + other.absolute,
            weight=self.weight + other.weight,
            steps=self.steps + other.steps + (other.ends[0] - self.ends[1]) ** 2,
            across=self.across + other.across,
            variances=self.variances + other.variances,
            ends=(self.ends[0], other.ends[1]),
            target=self.target.merge(other.target),
            points=_thinned(np.concatenate([self.points, other.points])),
        )


def examine(
    design: Design,
    estimate: Estimate,
    hat: Hat | None,
    clusters: tuple[str, ...],
    seed: int,
    batch: Batch,
) -> Residuals:
    """The residuals of one batch; with a `hat`, their leverage and influence too."""
    eta, residual, weights = working(estimate, batch)
    scaled = np.sqrt(weights) * residual / (estimate.scale or 1.0)
    points = np.zeros(len(eta), [(field, float) for field in _FIELDS])
    points["lot"] = batch.lots(seed)
    points["part"] = batch.part
    points["row"] = batch.origin
    points["y"] = batch.y
    points["weight"] = batch.weights_or_ones
    points["fitted"] = estimate.family.link.mean(eta)
    points["residual"] = scaled
    if date := date_input(design):
        points["input"] = batch.block.numbers(date)
    elif len(design.inputs) == len(design.numeric_inputs) == 1:
        points["input"] = batch.block.numbers(design.inputs[0].name)
    variances = np.zeros((2, 0))
    if hat is not None:
        leverage = weights * batch.x.variances(hat.root, estimate.predictor.shift)
        slack = np.where(leverage < 1 - 1e-10, 1 - leverage, np.inf)
        points["leverage"] = leverage
        points["residual"] = scaled / np.sqrt(slack)
        points["cook"] = points["residual"] ** 2 * leverage / slack / max(hat.trace, 1)
        picks = hat.root @ hat.root[1 : _WATCHED_SLOPES + 1].T
        loadings = np.square(batch.x.dot(picks[1:], estimate.predictor.shift) + picks[0])
        shown = np.where(np.isinf(slack), 1.0, points["residual"] ** 2)
        variances = np.array([weights, weights * shown]) @ loadings
    squares = scaled * scaled
    apart = scaled[1:] * scaled[:-1]
    for name in clusters:
        apart *= np.diff(labels_in(batch.block, name).codes) != 0
    powers = [len(eta), scaled.sum(), squares.sum(), squares @ scaled, squares @ squares]
    return Residuals(
        powers=np.array(powers),
        absolute=float(np.abs(batch.y - points["fitted"]) @ points["weight"]),
        weight=float(points["weight"].sum()),
        steps=float(np.square(np.diff(scaled)).sum()),
        across=np.array([apart.sum(), apart @ apart]),
        variances=variances,
        ends=(float(scaled[0]), float(scaled[-1])),
        target=TargetValues.of(batch.y),
        points=_thinned(points),
    )
