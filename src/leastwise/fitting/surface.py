"""The loss and its gradient in standardised units, for the gradient solvers."""

import math
import operator
from functools import partial

import numpy as np

from leastwise.fitting.rows import Batch
from leastwise.fitting.study import Sample
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.solvers.descent import Reading
from leastwise.solvers.families import Family
from leastwise.solvers.schedule import Landscape
from leastwise.solvers.solution import Penalty


def _slope(family: Family, centre: Array, coef: Array, level: float, batch: Batch) -> Array:
    loss, residual, _ = family.expand(level + batch.x.dot(coef, centre, family.tolerance), batch.y)
    weights = batch.weights_or_ones
    residual *= -weights
    return np.append(batch.x.transposed_dot(residual, centre), [residual.sum(), loss @ weights])


def _longest_row(centre: Array, unit: Array, batch: Batch) -> float:
    x, lengths = batch.x, np.zeros(batch.x.rows)
    for rows, tile in x.tiles(centre):
        lengths[rows] = np.square(tile) @ unit[x.dense_at] ** 2
    if x.sparse is not None:
        squares, middle = unit[x.sparse_at] ** 2, centre[x.sparse_at]
        lengths += x.sparse.power(2) @ squares - 2 * (x.sparse @ (middle * squares))
        lengths += middle**2 @ squares
    return float(((lengths + 1) * batch.weights_or_ones).max())


class Surface:
    """Over z = (x - centre) * unit, with the intercept as the last coordinate."""

    def __init__(self, sample: Sample, penalty: Penalty) -> None:
        system, columns = sample.system, sample.columns
        self.sample, self.family, self.intercept = sample, sample.study.family, columns.intercept
        self.centre = columns.mean[:-1] * columns.intercept
        self.unit = columns.usable / columns.sample_scale
        self.ridge = np.append(penalty.l2 * (penalty.scale * self.unit) ** 2, 0.0) / columns.weight
        self.hessian = np.zeros((columns.width + 1,) * 2)
        self.hessian[:-1, :-1] = system.gram.hi[:-1, :-1] * np.outer(self.unit, self.unit)
        self.hessian /= columns.weight
        self.products = np.append(system.correlations * self.unit / columns.weight, 0.0)
        self.variation = system.total_squares / columns.weight
        self.mean = float(columns.mean[-1]) * columns.intercept

    def read(self, w: Array) -> Reading:
        return self._from_moments(w) if self.family.squared_error else self._from_rows(w)

    def _from_moments(self, w: Array) -> Reading:
        gradient = self.hessian @ w
        gradient -= self.products
        miss = w[-1] - self.mean
        loss = max(self.variation + float(w @ (gradient - self.products)), 0.0) + miss * miss
        gradient += self.ridge * w
        gradient[-1] = 0.0 if abs(miss) < 1000 * EPSILON * abs(self.mean) else miss
        return Reading(float(loss), gradient, math.sqrt(max(loss, 1e-4 * self.variation)))

    def _from_rows(self, w: Array) -> Reading:
        task = partial(_slope, self.family, self.centre, w[:-1] * self.unit, w[-1])
        sums = self.sample.rows_for_iterating.reduce(task, operator.add, "Gradient")
        sums /= self.sample.columns.weight
        gradient = sums[:-1] * np.append(self.unit, self.intercept) + self.ridge * w
        return Reading(float(sums[-1]), gradient, math.sqrt(self.family.steepest))

    def landscape(self, stochastic: bool) -> Landscape:
        steepest, columns = self.family.steepest, self.sample.columns
        hessian = self.hessian.copy()
        hessian[-1, -1] = self.intercept
        values = np.linalg.eigvalsh(steepest * hessian + np.diag(self.ridge))
        row = 0.0
        if stochastic:
            task = partial(_longest_row, self.centre, self.unit)
            row = self.sample.rows.reduce(task, max, "Measuring") * columns.rows / columns.weight
        top = max(float(values[-1]), EPSILON)
        flattest = float(values[values > 1e-12 * top].min(initial=top))
        distance = float(columns.magnitude[-1]) or 1.0
        spread = float(columns.spread[-1]) or distance
        if not self.family.squared_error:  # the curvature is below its bound nearly everywhere
            distance, spread, flattest = 1.0, 1.0, flattest / 2
        return Landscape(top, flattest, float(values.sum()), steepest * row, distance, spread)
