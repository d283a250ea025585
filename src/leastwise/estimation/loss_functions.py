"""The loss and its gradient, for the gradient solvers."""

import math
import operator
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.estimation.estimate import LinearPredictor
from leastwise.estimation.model_matrix import Sample
from leastwise.families import Family
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.passes.batches import Batch
from leastwise.solvers.descent import Evaluation
from leastwise.solvers.schedule import Curvature
from leastwise.solvers.solution import Penalty


class LossFunction(ABC):
    """Of the weights w of z = (x - centre) * unit, with the intercept as the last of them.

    With `scaling`, z is a z-score. Without, it is x.
    """

    constant_curvature: bool  # if so, the rate past which descent diverges is known

    def __init__(self, family: Family, sample: Sample, penalty: Penalty, scaling: bool) -> None:
        columns = sample.columns
        assert family.steepest is not None
        self.family, self.steepest = family, family.steepest
        self.sample, self.intercept = sample, columns.intercept
        mean = columns.mean[:-1] * columns.intercept
        self.centre = mean * scaling
        self.unit = columns.usable / (columns.sample_scale if scaling else 1.0)
        self.means = np.append((mean - self.centre) * self.unit, columns.intercept)  # of [z, 1]
        # A gradient in raw units must be this much smaller to mean as much as one in z-scores.
        raw = np.min(columns.sample_scale / (1 + np.abs(mean)), initial=1.0, where=columns.usable)
        self.strictness = 1.0 if scaling else float(raw)
        self.ridge = np.append(penalty.l2 * (penalty.scale * self.unit) ** 2, 0.0) / columns.weight
        self.hessian = np.zeros((columns.width + 1, columns.width + 1))  # of z about its mean
        self.hessian[:-1, :-1] = sample.system.gram.hi[:-1, :-1] * np.outer(self.unit, self.unit)
        self.hessian /= columns.weight

    @abstractmethod
    def evaluate(self, w: Array) -> Evaluation:
        """The mean loss at w, and the gradient of the objective."""

    def curvature(self, stochastic: bool) -> Curvature:
        """What a safe learning rate rests on. For a stochastic solver it takes a pass."""
        columns = self.sample.columns
        hessian = self.hessian + np.outer(self.means, self.means)
        values = np.linalg.eigvalsh(self.steepest * hessian + np.diag(self.ridge))
        row = 0.0
        if stochastic:
            task = partial(_longest_row, self.centre, self.unit)
            row = self.sample.rows.reduce(task, max, "Measuring") * columns.rows / columns.weight
        top = max(float(values[-1]), EPSILON)
        return Curvature(
            steepest=top,
            flattest=float(values[values > 1e-12 * top].min(initial=top)),
            typical_row=float(values.sum()),
            steepest_row=self.steepest * row,
            distance=1.0,
            spread=1.0,
        )


class FromSummary(LossFunction):
    """A squared error, whose cost at each step does not depend on the rows."""

    constant_curvature = True

    def __init__(self, family: Family, sample: Sample, penalty: Penalty, scaling: bool) -> None:
        super().__init__(family, sample, penalty, scaling)
        system, columns = sample.system, sample.columns
        self.products = np.append(system.xty * self.unit / columns.weight, 0.0)
        self.variation = system.total_squares / columns.weight
        self.mean = float(columns.mean[-1]) if columns.intercept else 0.0

    def evaluate(self, w: Array) -> Evaluation:
        gradient = self.hessian @ w
        gradient -= self.products
        miss = float(self.means @ w) - self.mean
        loss = max(self.variation + float(w @ (gradient - self.products)), 0.0) + miss * miss
        gradient += self.ridge * w
        if abs(miss) >= 1000 * EPSILON * abs(self.mean):
            gradient += miss * self.means
        residual = math.sqrt(max(loss, 1e-4 * self.variation))
        return Evaluation(float(loss), gradient, residual * self.strictness)

    def curvature(self, stochastic: bool) -> Curvature:
        """Here the weights are in the target's units."""
        columns = self.sample.columns
        distance = float(columns.magnitude[-1]) or 1.0
        spread = float(columns.spread[-1]) or distance
        return replace(super().curvature(stochastic), distance=distance, spread=spread)


class FromRows(LossFunction):
    """Any other deviance, at a pass for each step."""

    constant_curvature = False

    def evaluate(self, w: Array) -> Evaluation:
        predictor = LinearPredictor(self.centre, w[:-1] * self.unit, w[-1])
        task = partial(_gradient_and_loss, self.family, predictor)
        sums = self.sample.rows_for_iterating.reduce(task, operator.add, "Gradient")
        sums /= self.sample.columns.weight
        gradient = sums[:-1] * np.append(self.unit, self.intercept) + self.ridge * w
        return Evaluation(float(sums[-1]), gradient, math.sqrt(self.steepest) * self.strictness)

    def curvature(self, stochastic: bool) -> Curvature:
        """The curvature is below its bound nearly everywhere."""
        bound = super().curvature(stochastic)
        return replace(bound, flattest=bound.flattest / 2)


def _gradient_and_loss(family: Family, predictor: LinearPredictor, batch: Batch) -> Array:
    deviance, score, _ = family.derivatives(predictor(batch.x, family.link.tolerance), batch.y)
    weights = batch.weights_or_ones
    gradients, loss = -weights * score, deviance @ weights * family.loss_per_deviance
    return np.append(batch.x.transposed_dot(gradients, predictor.shift), [gradients.sum(), loss])


def _longest_row(centre: Array, unit: Array, batch: Batch) -> float:
    x, lengths = batch.x, np.zeros(batch.x.rows)
    for rows, tile in x.tiles(centre):
        lengths[rows] = np.square(tile) @ unit[x.dense_at] ** 2
    if x.sparse is not None:
        squares, middle = unit[x.sparse_at] ** 2, centre[x.sparse_at]
        lengths += x.sparse.power(2) @ squares - 2 * (x.sparse @ (middle * squares))
        lengths += middle**2 @ squares
    return float(((lengths + 1) * batch.weights_or_ones).max())
