"""Logistic regression: P(y = 1) = 1 / (1 + exp(-eta))."""

import math

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.solvers.families.family import Family

# Past this the odds are held fixed, so that residual / curvature stays finite.
_FARTHEST = 100.0


class Logistic(Family):
    title = "Logistic regression"
    loss_name = "log_loss"
    binary = True
    tolerance = 1e-13
    steepest = 0.25
    sql = "1e0 / (1e0 + exp(-({})))"

    def mean(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return np.asarray(np.where(eta > 0, 1.0, odds) / (1 + odds))

    def link(self, mean: float) -> float:
        return math.log(mean / (1 - mean))

    def loss(self, eta: Array, y: Array) -> Array:
        return np.asarray(np.log1p(np.exp(-np.abs(eta))) + np.maximum((1 - 2 * y) * eta, 0.0))

    def expand(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        sign = 2 * y - 1
        margin = sign * eta
        odds = np.exp(-np.minimum(np.abs(eta), _FARTHEST))
        likelier = 1 / (1 + odds)
        loss = np.log1p(odds) - np.minimum(margin, 0.0)
        # The maximum picks the odds on the right side of zero and 1 on the wrong, with no branch.
        return loss, sign * likelier * np.maximum(odds, margin < 0), odds * likelier**2

    @staticmethod
    def slope(eta: float, y: float) -> float:
        return 0.5 + 0.5 * math.tanh(0.5 * eta) - y
