"""Gamma regression, for positive targets whose spread grows with their size: log(mean) = eta."""

import math

import numpy as np

from leastwise.families.family import Derivatives, Family, LikelihoodSums, Ratio, Uncertainty
from leastwise.families.links import Log
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import f_interval

_LEAST_GAP = -320.0  # below this log(y / mean) is held fixed, so that the curvature is never zero


class Gamma(Family):
    """The variance is the dispersion times the square of the mean."""

    name = "gamma"
    title = "Gamma regression"
    link = Log()
    requirement = (
        "A gamma model needs a target above 0. Mend it or, if zeros are real, use "
        + option("family", "tweedie")
    )
    estimates_dispersion = True
    weights_are_precisions = True
    extra_parameters = 1
    statistics = ("likelihood", *Family.statistics)
    ratio = Ratio("rate_ratio", "Mean ratio")

    def out_of_range(self, y: Array) -> Array:
        return y <= 0

    def deviance(self, eta: Array, y: Array) -> Array:
        """2 (y / mean - 1 - log(y / mean))"""
        return self.derivatives(eta, y).deviance

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        gap = np.log(y) - eta
        score = np.expm1(gap)
        return Derivatives(2 * (score - gap), score, np.exp(np.maximum(gap, _LEAST_GAP)))

    def information(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def first_guess(self, y: Array, mean: float) -> Array:
        return np.asarray(np.log(y))

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        return float(np.log(y) @ weights)

    def log_likelihood(self, sums: LikelihoodSums) -> float:
        """The log-likelihood as in R, where the shape is the inverse of the mean deviance."""
        if not sums.deviance > 0:
            return math.inf
        shape = sums.weight / sums.deviance
        each = shape * math.log(shape) - shape - math.lgamma(shape) - 0.5
        return sums.weight * each - sums.constant

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds from F, since a new target and its estimated mean are both near gamma."""
        shapes = uncertainty.weights / np.float64(uncertainty.scale) ** 2, 1 / uncertainty.eta_sd**2
        lower, upper = f_interval(
            2 * shapes[0], 2 * shapes[1], uncertainty.coverage, uncertainty.df
        )
        mean = self.link.mean(eta)
        return mean * lower, mean * upper
