"""Multinomial logistic regression on a matrix in memory.

Minimises the weighted sum of log(sum_k exp(eta_k)) - eta_y, plus the penalty, by Newton steps
that conjugate gradients solve. With an l1 penalty, L-BFGS-B first finds which coefficients are
zero, and the Newton steps finish the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import newton
from leastwise.numerics.solvers.solution import Penalty, Solution

_MOST_STEPS = 100
_TOLERANCE = 1e-12


class _Loss:
    """Per unit of weight, over centred and scaled terms, with the intercepts as the last row."""

    def __init__(self, matrix: Operator, count: int, penalty: Penalty) -> None:
        columns, l1, l2 = matrix.columns, penalty.l1, penalty.l2
        self.matrix, self.shares = matrix, matrix.weights[:, None] / columns.weight
        self.truth = matrix.y[:, None] == np.arange(count)
        curvature = or_one(np.sqrt((matrix.squares + 4 * l2 * penalty.scale**2) / columns.weight))
        self.unit = np.append(columns.usable / curvature, matrix.intercept)[:, None]
        penalised = self.unit * np.append(penalty.scale, 0.0)[:, None]
        self.l1, self.l2 = l1 / columns.weight * penalised, l2 / columns.weight * penalised**2

    def predictors(self, w: Array) -> Array:
        coef = w * self.unit
        return np.asarray(self.matrix.x @ coef[:-1] - self.matrix.centre @ coef[:-1] + coef[-1])

    def _back(self, values: Array) -> Array:
        values = values * self.shares
        total = values.sum(axis=0)
        slopes = self.matrix.x.T @ values - np.outer(self.matrix.centre, total)
        return np.asarray(np.vstack([slopes, total]) * self.unit)

    def smooth(self, w: Array) -> tuple[float, Array, Array]:
        """The value and the gradient without the l1 part, and the probabilities."""
        from scipy import special

        logs = special.log_softmax(self.predictors(w), axis=1)
        value = np.sum(self.l2 * w * w) / 2 - np.sum((logs * self.shares)[self.truth])
        probabilities = np.exp(logs)
        return float(value), self._back(probabilities - self.truth) + self.l2 * w, probabilities

    def newton_step(self, gradient: Array, probabilities: Array, free: Array) -> Array:
        iterative = scipy_module("sparse.linalg")

        def curve(flat: Array) -> Array:
            step = flat.reshape(free.shape)
            change = probabilities * self.predictors(step)
            change -= probabilities * change.sum(axis=1, keepdims=True)
            return np.asarray((self._back(change) + (self.l2 + 1e-14) * step) * free).ravel()

        hessian = iterative.LinearOperator((free.size,) * 2, curve, dtype=np.float64)
        accuracy = float(np.clip(np.sqrt(np.abs(gradient).max()), 1e-3, 0.1))
        step = iterative.cg(hessian, -gradient.ravel(), rtol=accuracy, maxiter=2000)[0]
        return np.asarray(step.reshape(free.shape))


def _sparse_start(loss: _Loss, start: Array) -> Array:
    """With w = plus - minus and both at least zero, |w| is their sum, which is smooth."""
    optimize = scipy_module("optimize")

    def value_and_gradient(flat: Array) -> tuple[float, Array]:
        plus, minus = flat.reshape(2, *start.shape)
        value, gradient, _ = loss.smooth(plus - minus)
        both = np.array([loss.l1 + gradient, loss.l1 - gradient])
        return value + float(np.sum(loss.l1 * (plus + minus))), both.ravel()

    found = optimize.minimize(
        value_and_gradient,
        np.maximum([start, -start], 0.0).ravel(),
        method="L-BFGS-B",
        jac=True,
        bounds=optimize.Bounds(0, np.inf),
        options={"maxiter": 20_000, "maxfun": 40_000, "ftol": 0, "gtol": 1e-10},
    )
    return np.asarray(np.subtract(*found.x.reshape(2, *start.shape)))


class _Point(NamedTuple):
    w: Array
    value: float
    gradient: Array
    probabilities: Array


class _WithFixedSigns(newton.Objective[_Point, Array]):
    """Once it is known which coefficients are zero, and the others' signs, l1 is linear."""

    def __init__(self, loss: _Loss, start: Array) -> None:
        self.loss = loss
        self.pull = loss.l1 * np.sign(start)
        self.free = (start != 0) | (loss.l1 == 0)

    def at(self, w: Array) -> _Point:
        value, gradient, probabilities = self.loss.smooth(w)
        return _Point(w, value, gradient, probabilities)

    def value(self, point: _Point) -> float:
        l1 = self.pull * point.w
        return point.value + float(l1.sum()) if np.all(l1 >= 0) else math.inf

    def step(self, point: _Point) -> newton.Step[Array]:
        gradient = (point.gradient + self.pull) * self.free
        move = self.loss.newton_step(gradient, point.probabilities, self.free)
        return newton.Step(move, float(np.abs(gradient).max()))

    def moved(self, point: _Point, move: Array, share: float) -> _Point:
        return self.at(point.w + share * move)

    def violation(self, point: _Point) -> float:
        """How far the worst coefficient is from its optimality condition."""
        at_zero = np.abs(point.gradient) - self.loss.l1
        return float(np.where(self.free, np.abs(point.gradient + self.pull), at_zero).max())


def solve(matrix: Operator, count: int, penalties: list[Penalty]) -> list[Solution]:
    """A fit for each penalty, started from the last. `matrix.y` holds the classes, from 0 up.

    Each has the coefficients of the later classes, less those of the first.
    """
    coef, solutions = np.zeros((matrix.columns.width + 1, count)), []
    for penalty in penalties:
        loss = _Loss(matrix, count, penalty)
        start = coef / or_one(loss.unit)
        start = _sparse_start(loss, start) if penalty.l1 else start
        objective = _WithFixedSigns(loss, start)
        run = newton.minimise(objective, objective.at(start), _TOLERANCE, _MOST_STEPS)
        separated = penalty.absent and run.point.probabilities[loss.truth].max() > 1 - 1e-12
        if separated:  # a far-out row is certain too, but only at infinity do the steps stay long
            separated = np.ptp(loss.predictors(run.step.move), axis=1).max() > 1e-2
        coef = run.point.w * loss.unit
        gaps = coef[:, 1:] - coef[:, :1]
        solution = Solution(
            "newton-cg",
            Doubled(gaps[:-1]),
            Doubled(gaps[-1] - matrix.centre @ gaps[:-1]),
            kept=np.ones(matrix.columns.width, bool),
            error=math.nan,
            converged=objective.violation(run.point) < 1e-7 and not separated,
            iterations=run.iterations,
        )
        solutions.append(solution)
    return solutions
