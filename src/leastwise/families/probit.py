"""Probit regression: P(y = 1) is the normal distribution's share below eta."""

import math

import numpy as np

from leastwise.families.binomial import Binomial
from leastwise.families.family import Derivatives
from leastwise.families.links import NormalQuantile
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import inverse_mills_ratio, log_normal_cdf

_FARTHEST = 20.0  # past this the tail is held fixed, so that score / curvature stays finite


def _of_success(eta: Array) -> tuple[Array, Array]:
    """The score and the curvature of a row whose y is 1."""
    eta = np.minimum(eta, _FARTHEST)
    score = inverse_mills_ratio(eta)
    return score, np.where(eta < -1e4, 1.0, score * (score + eta))  # which would cancel there


class Probit(Binomial):
    """A failure at eta is a success at -eta."""

    name = "probit"
    title = "Probit regression"
    link = NormalQuantile()
    steepest = 1.0
    certain_eta = 4.75

    def deviance(self, eta: Array, y: Array) -> Array:
        if self.shares:
            likelihood = y * log_normal_cdf(eta) + (1 - y) * log_normal_cdf(-eta)
            return np.asarray(2 * (self.perfect_log_likelihood(y) - likelihood))
        return -2 * log_normal_cdf((2 * y - 1) * eta)

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        (up, up_curvature), (down, down_curvature) = _of_success(eta), _of_success(-eta)
        curvature = y * up_curvature + (1 - y) * down_curvature
        return Derivatives(self.deviance(eta, y), y * up - (1 - y) * down, curvature)

    def information(self, eta: Array) -> Array:
        return np.asarray(_of_success(eta)[0] * _of_success(-eta)[0])

    @staticmethod
    def row_gradient(eta: float, y: float) -> float:
        eta = min(max(eta, -20.0), 20.0)
        density, scaled = math.sqrt(2 / math.pi) * math.exp(-eta * eta / 2), eta / math.sqrt(2)
        return density * ((1 - y) / math.erfc(scaled) - y / math.erfc(-scaled))
