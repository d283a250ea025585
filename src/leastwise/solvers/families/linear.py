"""Least squares: the mean is the linear predictor itself."""

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.solvers.families.family import Family


class Linear(Family):
    title = "Linear regression"
    loss_name = "mse"
    squared_error = True
    steepest = 1.0
    sql = "{}"

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: float) -> float:
        return mean

    def loss(self, eta: Array, y: Array) -> Array:
        return np.asarray((y - eta) ** 2)

    def expand(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        return self.loss(eta, y), y - eta, np.ones_like(eta)

    @staticmethod
    def slope(eta: float, y: float) -> float:
        return eta - y
